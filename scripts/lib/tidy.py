"""Run clang-tidy on a build's C++ units, and fail if a tracked source is in none of them.

Kernels are reached through the simulator, which compiles them as C++. A unit is skipped if it has passed before with
the same command, configuration and files. Run this from the project's root.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path.cwd()
TIDY = ["clang-tidy-14", "--quiet", "--config-file=.clang-tidy", "--extra-arg=-Wno-unknown-warning-option"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hpctrain/tidy"
# It is there for its <<<...>>> launch, which is not C++.
NVCC_ONLY = ":!tests/gpusim/checks/chevrons.cu"


@dataclass(frozen=True)
class Outcome:
    files: list[Path]
    verdict: str


def output_of(command: list[str], folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


@cache
def digest(text: bytes | Path) -> str:
    """The same for a clone in another folder."""
    data = text.read_bytes() if isinstance(text, Path) else text
    return hashlib.sha256(data.replace(bytes(ROOT), b"")).hexdigest()


def files_read(unit: dict[str, str]) -> list[Path]:
    command = shlex.split(unit["command"])
    output = command.index("-o")
    rule = output_of([*command[:output], *command[output + 2 :], "-M"], Path(unit["directory"]))
    return [Path(unit["directory"], name).resolve() for name in shlex.split(rule.replace("\\\n", ""))[1:]]


def lint(build: Path, unit: dict[str, str]) -> Outcome:
    files = files_read(unit)
    inputs = [Path(__file__), ROOT / ".clang-tidy", *files]
    mark = PASSED / digest(" ".join([unit["command"], *map(digest, inputs)]).encode())
    if mark.exists():
        return Outcome(files, "unchanged")
    run = subprocess.run([*TIDY, "-p", str(build), unit["file"]], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        print(f"{unit['file']}:\n{run.stdout}{run.stderr}", flush=True)
        return Outcome(files, "failed")
    mark.touch()
    return Outcome(files, "passed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    units = json.loads((arguments.build / "compile_commands.json").read_text())
    units = [unit for unit in units if not shlex.split(unit["command"])[0].endswith("nvcc")]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(partial(lint, arguments.build), units))

    covered = {file for outcome in outcomes for file in outcome.files}
    sources = output_of(["git", "ls-files", "*.cpp", "*.cu", NVCC_ONLY]).splitlines()
    missed = [name for name in sources if Path(name).exists() and ROOT / name not in covered]
    for name in missed:
        print(f"error: {name} is in no unit that clang-tidy reads")
    verdicts = [outcome.verdict for outcome in outcomes]
    print("clang-tidy:", ", ".join(f"{verdicts.count(word)} {word}" for word in ("passed", "unchanged", "failed")))
    return int(bool(missed) or "failed" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
