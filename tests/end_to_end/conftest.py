import os
from collections.abc import Iterator
from pathlib import Path

import pytest

# Tests run side by side, and an OpenMP thread that spins takes the CPU from the one that it waits for.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
pytest.register_assert_rewrite("harness")

from harness.program import Program  # noqa: E402 (its asserts are rewritten as it is imported)
from harness.site import Site  # noqa: E402


@pytest.fixture
def hpctrain(tmp_path: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Program]:
    """The program, with tmp_path as its working folder. No job outlives the test."""
    program = Program(tmp_path, tmp_path_factory.mktemp("jobs"))
    yield program
    program.end_jobs()


@pytest.fixture
def site(hpctrain: Program, tmp_path_factory: pytest.TempPathFactory) -> Site:
    """Hosts with simulated GPUs, which all of a test's jobs share."""
    return Site(hpctrain, tmp_path_factory.mktemp("site"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    """Repeats a test on each back end."""
    return request.param
