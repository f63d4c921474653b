"""report.html shows what the output folder holds, as it ends and on demand."""

import json
import re
import shutil
import signal
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness.files import read_metrics
from harness.runs import last_logged_step
from harness.sweeps import HALVING, read_table
from harness.toy import write_toy

HOSTILE = "<img src=x onerror=alert(1)>&amp;'"


class Page(HTMLParser):
    """Asserts that the tags nest, and that the page neither runs nor fetches anything."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.links: list[str] = []
        self.text: dict[str, list[str]] = {}  # by the id of each enclosing element, and by "header"
        self.rows: dict[str, list[list[str]]] = {}
        self._open: list[tuple[str, str | None]] = []
        source = (folder / "report.html").read_text()
        assert not re.search(r"url\(|@import|\b(nan|inf)\b", source)
        self.feed(source)
        assert not self._open

    def _names(self) -> list[str]:
        return [name for _, name in self._open if name]

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        assert tag not in ("script", "img", "link", "iframe", "object")
        assert not [name for name in attributes if name == "src" or name.startswith("on")]
        self.links += [attributes["href"]] if "href" in attributes else []
        for name in self._names():
            if tag == "tr":
                self.rows.setdefault(name, []).append([])
            elif tag == "td":
                self.rows[name][-1].append("")
        if tag != "meta":
            self._open.append((tag, tag if tag == "header" else attributes.get("id")))

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        for name in self._names():
            self.text.setdefault(name, []).append(data)
            if any(tag == "td" for tag, _ in self._open):
                self.rows[name][-1][-1] += data

    def table(self, section: str) -> list[list[str]]:
        return self.rows[section][1:]


def test_a_finished_run_has_a_report_with_its_own_figures(hpctrain, tmp_path, device):
    hpctrain.train(write_toy(tmp_path), ranks=2, device=device)
    out = tmp_path / "out"
    page = Page(out)
    assert {"finished", f"{read_metrics(out, 'validation')[-1]['loss']:#.4g}"} <= set(page.text["header"])
    for step in read_metrics(out, "step"):
        assert f"step {step['step']}: training loss {step['loss']:.4g}" in page.text["loss"]
    assert {"accuracy", "lr", "throughput"} <= page.text.keys()
    assert {"rank 0 ", "rank 1 "} <= set(page.text["time"])
    counts = json.loads((out / "confusion.json").read_text())["counts"]
    assert [[int(cell) for cell in row[:-1]] for row in page.table("confusion")] == counts
    for row, seat in zip(page.table("placement"), json.loads((out / "placement.json").read_text()), strict=True):
        assert row[:2] == [str(seat["rank"]), seat["host"]]
        assert device == "cpu" or row[-1] == seat["gpu_uuid"]
    assert not page.links


def test_a_resumed_run_shows_each_attempt(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config, "train.max_steps=3")
    hpctrain.train(config, ranks=2)
    page = Page(tmp_path / "out")
    assert [row[3:5] for row in page.table("restarts")] == [["1", "1\u20133"], ["2", "4\u201310"]]
    assert "resumed after step 3" in page.text["loss"]


def test_it_is_drawn_during_a_run_and_when_that_stops(hpctrain, tmp_path):
    out = tmp_path / "out"
    job = hpctrain.start(write_toy(tmp_path, {"train": {"epochs": 1000000}}))
    job.wait_until(lambda: last_logged_step(out) > 3)
    assert hpctrain.run("report", "out").succeeded().stdout == "out/report.html\n"
    assert "running, or killed" in Page(out).text["header"]
    job.process.send_signal(signal.SIGTERM)
    assert job.wait().code == 75
    assert "stopped by a signal" in Page(out).text["header"]


def test_a_run_that_diverges_says_so(hpctrain, tmp_path):
    hpctrain.run(write_toy(tmp_path, {"optimizer": {"lr": 1e30}})).refused(70, "diverged")
    assert "training diverged at step" in "".join(Page(tmp_path / "out").text["header"])


def test_a_folder_without_attempts_or_with_torn_files_is_drawn_too(hpctrain, tmp_path):
    hpctrain.train(write_toy(tmp_path))
    out = tmp_path / "out"
    shutil.rmtree(out / "attempts")
    for name in "metrics.jsonl", "confusion.json", "placement.json":
        (out / name).write_bytes((out / name).read_bytes()[:-9])
    hpctrain.run("report", "out", ranks=2).succeeded()
    page = Page(out)
    assert "finished" in page.text["header"]
    assert "loss" in page.text
    assert not {"confusion", "placement", "restarts"} & page.text.keys()


def test_a_sweep_shows_its_table_and_links_to_its_trials(hpctrain, tmp_path, device):
    hpctrain.train(write_toy(tmp_path, HALVING), ranks=2, device=device)
    out = tmp_path / "out"
    page = Page(out)
    expected = [[f"trial-{int(row['trial']):03}", row["status"], row["optimizer.lr"]] for row in read_table(out)]
    assert [[row[1], row[-3], row[-2]] for row in page.table("ranking")] == expected
    assert [row[0] for row in page.table("failures")] == ["trial-008", "trial-009"]
    assert {"trial-curves", "key-0", "key-1", "time", "placement"} <= page.text.keys()
    assert len(set(page.links)) == 10
    for link in page.links:
        Page((out / link).parent)


def test_names_and_values_stay_text(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"data": {"train": None}, "sweep": {"data.train": f"train-0.h5 | {HOSTILE}.h5"}})
    shutil.copy(tmp_path / "train-2.h5", tmp_path / f"{HOSTILE}.h5")
    hpctrain.train(config, f"output.dir={HOSTILE}")
    page = Page(tmp_path / HOSTILE)
    assert HOSTILE in page.text["header"]
    assert sum(f"/{HOSTILE}.h5" in row[-1] for row in page.table("ranking")) == 1
    assert HOSTILE in "".join(Page(tmp_path / HOSTILE / "trial-001").text["settings"])


@pytest.mark.parametrize(
    ("given", "words"),
    [("absent", "cannot read the folder"), (".", "One such is ./out"), ("config.ini", "runs/config")],
)
def test_anything_but_an_output_folder_is_refused(hpctrain, tmp_path, given, words):
    hpctrain.train(write_toy(tmp_path))
    hpctrain.run("report", given).refused(65, words)
    assert not (tmp_path / "report.html").exists()


def test_a_report_that_cannot_be_written_costs_a_run_only_a_warning(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config, "train.max_steps=3")
    (tmp_path / "out/report.html").unlink()
    (tmp_path / "out/report.html").mkdir()
    (warning,) = hpctrain.train(config).messages("warning")
    assert "the report is not up to date" in warning
    hpctrain.run("report", "out").refused(74, "report.html")
