"""Installing the build."""

import re
import subprocess
from pathlib import Path


def install(build: Path, prefix: Path) -> Path:
    cmake = re.search(r"^CMAKE_COMMAND:INTERNAL=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
    # Naming the only component leaves the install_manifest.txt of a real installation alone.
    command = [cmake, "--install", build, "--prefix", prefix, "--component", "Unspecified"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return prefix


def install_and_move(build: Path, prefix: Path) -> Path:
    return install(build, prefix.with_name("first place")).rename(prefix)
