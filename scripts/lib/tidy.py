"""Run clang-tidy on a build's C++ units, and fail if a tracked source is in none of them.

A unit is a target's sources in one batch. Kernels are reached through the simulator, which compiles them as C++. Each
of the product's sources must also compile alone, since in a batch it could lean on a neighbour's includes. A unit is
skipped if it has passed before with the same command, configuration and files. Run this from the project's root.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path.cwd()
TIDY = ["clang-tidy-14", "--quiet", "--config-file=.clang-tidy", "--extra-arg=-Wno-unknown-warning-option"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hpctrain/tidy"
PLUGIN = ROOT / "scripts/lib/tidy_scope.cpp"
STANDARD_HEADERS = ROOT / "tests/support/standard_headers.hpp"
PRODUCT = {"core", "io", "models", "runtime"}
# The first is there for its <<<...>>> launch, which is not C++. The second is part of the linter.
NOT_LINTED = (":!tests/gpusim/checks/chevrons.cu", f":!{PLUGIN.relative_to(ROOT)}")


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


class Tools:
    """Makes the plugin and the precompiled headers in `folder`, each when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._made: dict[tuple[str, ...], Path] = {}
        self._lock = threading.Lock()

    def plugin(self) -> Path:
        headers = output_of(["llvm-config-14", "--includedir"]).strip()
        return self._make("clang++-14", "-std=c++17", "-shared", "-fPIC", "-isystem", headers, str(PLUGIN))

    def headers(self, options: list[str], is_test: bool) -> Path:
        """Clang takes them only if they were made with the unit's language options."""
        kept = [word for word in options if word.startswith(("-std=", "-O", "-f", "-pthread", "-DNDEBUG", "-DGTEST_"))]
        kept += ["-include", "gmock/gmock.h"] if is_test else []
        return self._make("clang++-14", "-w", *kept, "-fpch-instantiate-templates", str(STANDARD_HEADERS))

    def _make(self, *command: str) -> Path:
        with self._lock:
            if command not in self._made:
                made = self._folder / f"tool-{len(self._made)}"
                output_of([*command, "-o", str(made)])
                self._made[command] = made
            return self._made[command]


def options_of(unit: dict[str, str]) -> list[str]:
    command = shlex.split(unit["command"])
    return command[1 : command.index("-o")]


def files_read(unit: dict[str, str]) -> list[Path]:
    compiler = shlex.split(unit["command"])[0]
    rule = output_of([compiler, *options_of(unit), unit["file"], "-M"], Path(unit["directory"]))
    return [Path(unit["directory"], name).resolve() for name in shlex.split(rule.replace("\\\n", ""))[1:]]


def is_product_source(file: Path) -> bool:
    return file.suffix == ".cpp" and file.is_relative_to(ROOT) and file.relative_to(ROOT).parts[0] in PRODUCT


def lint(build: Path, tools: Tools, unit: dict[str, str]) -> Outcome:
    files = files_read(unit)
    inputs = [Path(__file__), ROOT / ".clang-tidy", PLUGIN, STANDARD_HEADERS, *files]
    mark = PASSED / digest(" ".join([unit["command"], *map(digest, inputs)]).encode())
    if mark.exists():
        return Outcome(files, "unchanged")
    is_test = any(file.name == "gtest.h" for file in files)
    headers = ["-include-pch", str(tools.headers(options_of(unit), is_test))]
    extras = [f"--extra-arg={word}" for word in headers]
    commands = [[*TIDY, f"--load={tools.plugin()}", *extras, "-p", str(build), unit["file"]]]
    if batched := [str(file) for file in files[1:] if is_product_source(file)]:
        commands.append(["clang++-14", *options_of(unit), *headers, "-w", "-fsyntax-only", *batched])
    runs = [subprocess.run(command, capture_output=True, text=True, check=False) for command in commands]
    if complaints := [run.stdout + run.stderr for run in runs if run.returncode != 0]:
        print(f"{unit['file']}:", *complaints, sep="\n", flush=True)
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
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(partial(lint, arguments.build, Tools(Path(folder))), units))

    covered = {file for outcome in outcomes for file in outcome.files}
    sources = output_of(["git", "ls-files", "*.cpp", "*.cu", *NOT_LINTED]).splitlines()
    missed = [name for name in sources if Path(name).exists() and ROOT / name not in covered]
    for name in missed:
        print(f"error: {name} is in no unit that clang-tidy reads")
    verdicts = [outcome.verdict for outcome in outcomes]
    print("clang-tidy:", ", ".join(f"{verdicts.count(word)} {word}" for word in ("passed", "unchanged", "failed")))
    return int(bool(missed) or "failed" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
