"""Which copy of cuDNN a build takes, where there are several."""

import subprocess

import pytest

from harness.program import ROOT

PROJECT = """cmake_minimum_required(VERSION 3.25)
project(probe NONE)
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
include("{root}/cmake/ImportLibrary.cmake")
hpctrain_import(Probe probe.h NAMES probe libprobe.so.9 ROOTS ${{ROOTS}} HINTS ${{HINTS}})
file(WRITE "${{CMAKE_BINARY_DIR}}/found" "${{Probe_LIBRARY}} ${{Probe_INCLUDE_DIR}} ${{missing}}")
"""
COPIES = {
    "system": ("lib/x86_64-linux-gnu/libprobe.so", "include/x86_64-linux-gnu/probe.h"),
    "wheel": ("lib/libprobe.so.9", "include/probe.h"),
    "runtime_only": ("lib/libprobe.so",),
}


@pytest.mark.parametrize(
    ("settings", "taken"),
    [
        ({"CMAKE_SYSTEM_PREFIX_PATH": "system"}, "system"),
        ({"CMAKE_SYSTEM_PREFIX_PATH": "system", "ROOTS": "wheel"}, "wheel"),
        ({"CMAKE_SYSTEM_PREFIX_PATH": "system", "HINTS": "wheel"}, "wheel"),
        ({"CMAKE_PREFIX_PATH": "system", "ROOTS": "wheel"}, "wheel"),
        ({"CMAKE_PREFIX_PATH": "system", "HINTS": "wheel"}, "system"),
        ({"CMAKE_PREFIX_PATH": "runtime_only", "HINTS": "wheel"}, "wheel"),
    ],
)
def test_the_library_and_the_header_come_from_one_copy(tmp_path, settings, taken):
    for copy, files in COPIES.items():
        for file in files:
            (tmp_path / copy / file).parent.mkdir(parents=True)
            (tmp_path / copy / file).touch()
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=ROOT))
    options = [f"-D{name}={tmp_path / copy}" for name, copy in settings.items()]
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], check=True)
    library, header = (tmp_path / taken / file for file in COPIES[taken])
    assert (tmp_path / "build/found").read_text().split() == [str(library), str(header.parent)]
