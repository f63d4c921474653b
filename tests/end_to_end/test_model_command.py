"""`hpctrain model`."""

import itertools
import re

import pytest

from harness.files import write_config
from harness.masks import write_masks
from harness.runs import history, snapshot, tensor_bytes
from harness.toy import TOY, write_toy

BUILT_INS = {
    "cosmoflow": (write_toy, {"width": 2}),  # it has dropout
    "resnet18": (write_toy, {"width": 2, "freeze": "layer1"}),
    "unet": (write_masks, {"width": 2}),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_the_printed_layers_train_exactly_as_the_built_in_model_does(hpctrain, tmp_path, name):
    write, options = BUILT_INS[name]
    no_layers = {"layers": dict.fromkeys([*TOY["layers"], "head"]), "optimizer": {"lr": 0.01}}
    config = write(tmp_path, no_layers, {"model": {"name": name, **options}})
    listing = hpctrain.run("model", config).succeeded().stdout
    hpctrain.train(config, "output.dir=built-in")

    write(tmp_path, no_layers, {"model": {"freeze": options.get("freeze")}})
    config.write_text(config.read_text().replace("[layers]", listing))
    hpctrain.train(config)
    for file in ("model.safetensors", "best.safetensors"):
        assert tensor_bytes(tmp_path / "out" / file) == tensor_bytes(tmp_path / "built-in" / file)
    assert history(tmp_path / "out") == history(tmp_path / "built-in")
    assert hpctrain.run("model", config).succeeded().stdout == listing


@pytest.mark.parametrize("ranks", [None, 2])
def test_it_prints_the_section_once_and_needs_no_gpu_and_writes_nothing(hpctrain, tmp_path, ranks):
    config = write_toy(tmp_path, {"runtime": {"device": "cuda"}, "optimizer": {"milestones": 1}})
    before = snapshot(tmp_path)
    result = hpctrain.run("model", config, "--set=layers.fc=linear 7", ranks=ranks, device="cpu").succeeded()
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert [line.split()[0] for line in lines if not line.startswith("#")] == ["[layers]", *TOY["layers"]]
    assert "fc = linear 7 # 7 119 224" in lines
    assert len(result.messages("warning")) == 1
    assert snapshot(tmp_path) == before
    assert not (tmp_path / "out").exists()


def test_it_touches_no_gpu(site):
    run = site.start(1, command=["model"])
    assert run.wait().succeeded().stdout.startswith("[layers]")
    assert run.traced("contexts") == [[]]


def test_a_layer_that_does_not_fit_is_reported_with_its_line(hpctrain, tmp_path):
    write_toy(tmp_path)
    config = write_config(tmp_path / "odd.ini", TOY, {"layers": {"sum": "add from=pool,fc"}})
    result = hpctrain.run("model", config)
    result.refused(78, "odd.ini:12", "4x2x2 and 3")
    assert result.stdout == ""


def plan_tables(text):
    """For each program, its arena's size and a dictionary for each operand, with its step's columns filled in."""
    programs = {}
    for section in text.split("\n\n")[1:]:
        title, headings, *lines = section.splitlines()
        starts = [match.start() for match in re.finditer(r"\S+", headings)]
        rows = []
        for line in lines:
            cells = [line[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True)]
            row = dict(zip(headings.split(), cells, strict=True))
            rows.append({name: cell or rows[-1][name] for name, cell in row.items()})
        programs[title.split(":")[0]] = int(re.search(r"arena of (\d+) bytes", title)[1]), rows
    return programs


@pytest.mark.parametrize("back_end", ["cpu", "cuda"])
def test_the_plan_shows_each_operand_and_its_place_without_a_device(hpctrain, tmp_path, back_end):
    config = write_toy(tmp_path, {"runtime": {"device": back_end}, "train": {"micro_batch": 8, "precision": "fp32"}})
    before = snapshot(tmp_path)
    text = hpctrain.run("model", config, "--plan", device="cpu").succeeded().stdout
    assert snapshot(tmp_path) == before
    assert text.startswith(f"The plan for {back_end} in fp32, for one micro-batch of N = 8")
    programs = plan_tables(text)
    assert list(programs) == ["training", "update", "inference"]

    arena_bytes, rows = programs["training"]
    gradient = [(row["operand"], row["in"]) for row in rows if (row["layer"], row["kind"]) == ("fc", "linear weights")]
    assert gradient == [
        ("reads input", "arena"),
        ("reads output's gradient", "arena"),
        ("updates weights' gradient", "state"),
    ]
    assert {"input", "target", "fc.weight", "fc.weight.grad", "bucket 0"} <= {row["value"] for row in rows}

    values = {}
    for row in rows:
        if row["in"] == "arena":
            first, last = map(int, row["live"].split("-"))
            assert first <= int(row["step"]) <= last
            values[row["value"]] = first, last, int(row["offset"]), int(row["offset"]) + int(row["bytes"])
    assert arena_bytes - 256 < max(end for *_, end in values.values()) <= arena_bytes
    for (first, last, start, end), (first_2, last_2, start_2, end_2) in itertools.combinations(values.values(), 2):
        assert last < first_2 or last_2 < first or end <= start_2 or end_2 <= start
