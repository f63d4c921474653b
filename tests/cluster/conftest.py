import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "end_to_end"))
pytest.register_assert_rewrite("harness", "schedulers", "stage")

from schedulers import Cluster, GridEngine, Slurm  # noqa: E402 (their asserts are rewritten as they are imported)
from stage import Stage, open_to_all  # noqa: E402

from harness.program import Program  # noqa: E402
from harness.toy import write_toy  # noqa: E402


@pytest.fixture(scope="session")
def area() -> Iterator[Path]:
    """Not under TMPDIR, which may be private, or too long for a socket's name."""
    if os.environ.get("HPCTRAIN_TEST_CLUSTERS") != "1":
        pytest.skip("real schedulers need root and their packages: run scripts/test.sh --clusters")
    with tempfile.TemporaryDirectory(prefix="hpctrain-", dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def local(area: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Program]:
    """The program on this host, for the runs that the clusters' must match."""
    program = Program(area, tmp_path_factory.mktemp("jobs"))
    program.need("cuda")
    yield program
    program.end_jobs()


@pytest.fixture(scope="session")
def build(area: Path, local: Program) -> Path:
    """A copy, since the test user may be unable to read the checkout."""
    shutil.copytree(local.build / "tests/gpusim/lib", area / "build/tests/gpusim/lib", symlinks=True)
    shutil.copy(local.binary, area / "build")
    open_to_all(area / "build")
    return area / "build"


@pytest.fixture(scope="session")
def one_rank(area: Path, local: Program) -> Path:
    """The output folder of the toy job on one GPU."""
    (area / "one-rank").mkdir()
    local.train(write_toy(area / "one-rank"), device="cuda")
    return area / "one-rank/out"


@pytest.fixture
def stage(area: Path, build: Path) -> Stage:
    stage = Stage(Path(tempfile.mkdtemp(prefix="my checkout ", dir=area)), build)
    write_toy(stage.folder)
    return stage


@pytest.fixture(scope="session")
def hosts(area: Path) -> Iterator[Cluster]:
    with closing(Cluster(area / "hosts")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def slurm_cluster(area: Path) -> Iterator[Slurm]:
    with closing(Slurm(area / "slurm")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def sge_cluster(area: Path) -> Iterator[GridEngine]:
    with closing(GridEngine(area / "sge")) as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm_cluster: Slurm) -> Iterator[Slurm]:
    yield slurm_cluster
    slurm_cluster.clear()


@pytest.fixture
def sge(sge_cluster: GridEngine) -> Iterator[GridEngine]:
    yield sge_cluster
    sge_cluster.clear()
