"""An installed copy that has been moved, as one from the archive has. tests/cluster submits its job scripts."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from harness.files import write_shards
from harness.installed import install_and_move
from harness.jobs import Job, Result
from harness.optional import unavailable
from harness.program import OPEN_MPI, ROOT, SCHEDULERS, Program

BRIEFLY = ["--set", "train.max_steps=2"]


def contents(folder: Path) -> dict[Path, int]:
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def prefix(hpctrain: Program, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """No test may write to it."""
    prefix = install_and_move(hpctrain.build, tmp_path_factory.mktemp("installed") / "site's software")
    before = contents(prefix)
    yield prefix
    assert contents(prefix) == before


@pytest.fixture
def run_script(hpctrain: Program, prefix: Path, tmp_path_factory: pytest.TempPathFactory):
    if "cpu" not in hpctrain.devices:
        pytest.skip("the cpu back end was not built")

    def run(name: str, *arguments: str) -> Result:
        logs = tmp_path_factory.mktemp("logs")
        env = {name: value for name, value in os.environ.items() if not name.startswith(SCHEDULERS)}
        env |= OPEN_MPI | {"TMPDIR": str(logs), "CUDA_VISIBLE_DEVICES": ""}
        return Job([str(prefix / "share/hpctrain" / name), *arguments], hpctrain.folder, env, logs).wait()

    return run


def test_the_program_finds_its_libraries_without_the_build_or_ld_library_path(hpctrain, prefix):
    program = prefix / "bin/hpctrain"
    assert subprocess.check_output([program, "--version"], env={}, text=True).startswith("hpctrain ")
    dynamic = subprocess.check_output([shutil.which("readelf") or os.environ["READELF"], "-d", program], text=True)
    assert "(RPATH)" not in dynamic
    folders = [Path(name) for path in re.findall(r"\(RUNPATH\).*\[(.*)]", dynamic) for name in path.split(":")]
    assert [one for one in folders if "stubs" in one.parts or one.is_relative_to(hpctrain.build)] == []
    assert all(folder.is_absolute() for folder in folders)
    if "cuda" in hpctrain.devices:
        # cuBLAS is opened at run time, so starting shows nothing about it.
        cache = (hpctrain.build / "CMakeCache.txt").read_text()
        cublas = Path(re.search(r"^CUDA_cublas_LIBRARY:FILEPATH=(.*)", cache, re.MULTILINE)[1]).parent.resolve()
        assert cublas in [folder.resolve() for folder in folders] or cublas.is_relative_to("/usr/lib")


def test_the_demo_trains_in_the_working_folder_and_keeps_edits(run_script, tmp_path):
    (tmp_path / "data/fashion-mnist").mkdir(parents=True)
    images = np.random.default_rng(0).integers(0, 256, (320, 28, 28), np.uint8)
    for split in "train", "test":
        write_shards(tmp_path / "shard", images, np.arange(320) % 10, counts=[40] * 8)
        for number, shard in enumerate(sorted(tmp_path.glob("shard*"))):
            shard.rename(tmp_path / f"data/fashion-mnist/{split}-{number:03}.h5")
    run_script("scripts/demo.sh", "--data-only").succeeded()
    with (tmp_path / "config.ini").open("a") as config:
        config.write("[output]\ndir = mine\n")
    run_script("scripts/demo.sh", *BRIEFLY).succeeded()
    assert (tmp_path / "mine/model.safetensors").exists()


def test_the_demo_leaves_another_config_ini_alone(run_script, tmp_path):
    (tmp_path / "config.ini").write_text("[data]\n")
    run_script("scripts/demo.sh").refused(1, "config.ini", "another folder")
    assert [path.name for path in tmp_path.iterdir()] == ["config.ini"]


def test_an_example_makes_its_data_and_trains_in_the_working_folder(run_script, tmp_path):
    run_script("examples/run.sh", "motifs", *BRIEFLY).succeeded()
    assert (tmp_path / "runs/motifs/model.safetensors").exists()


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.ini")), ids=lambda path: path.stem)
def test_an_example_trains_into_the_folder_that_its_script_looks_in(example):
    assert f"\ndir = ../runs/{example.stem}\n" in example.read_text()


def test_every_example_and_page_is_installed(prefix):
    for source, copy in ("examples", "share/hpctrain/examples"), ("docs", "share/doc/hpctrain/docs"):
        names = [path.relative_to(ROOT / source) for path in (ROOT / source).rglob("*")]
        assert [name for name in names if "__pycache__" not in name.parts and not (prefix / copy / name).exists()] == []
    assert "Apache License" in (prefix / "share/doc/hpctrain/LICENSE").read_text()


@pytest.mark.parametrize("linked", [False, True], ids=["in place", "linked into a site's tree"])
def test_the_module_file_follows_the_tree(hpctrain, tmp_path, linked):
    module = os.environ.get("LMOD_CMD") or shutil.which("modulecmd") or unavailable("there is no module command")
    prefix = install_and_move(hpctrain.build, tmp_path / "moved")  # Lmod cannot read a path with a space
    modules = prefix / "share/modulefiles"
    if linked:
        (tmp_path / "site/hpctrain").mkdir(parents=True)
        (tmp_path / "site/hpctrain/1").symlink_to(next(modules.glob("hpctrain/*")))
        modules = tmp_path / "site"
    script = '''
        eval "$("$0" bash load hpctrain)" && command -v hpctrain && echo "$HPCTRAIN_ROOT"
        eval "$("$0" bash unload hpctrain)" && echo "$PATH${HPCTRAIN_ROOT:-}"'''
    env = {"PATH": "/usr/bin:/bin", "MODULEPATH": str(modules), "HOME": str(tmp_path)}
    lines = subprocess.check_output(["bash", "-c", script, module], env=env, text=True).splitlines()
    assert lines == [f"{prefix}/bin/hpctrain", f"{prefix}/share/hpctrain", "/usr/bin:/bin"]
