"""That the build's own checks can fail: the one for two classes of one name, and CI's stages in the background."""

import re
import shutil
import subprocess

import pytest

from harness.program import ROOT

WINDOW = "namespace hpctrain::data {\n\nstruct Window {\n  int size;\n};\n\n}  // namespace hpctrain::data\n"
HIDDEN = WINDOW.replace("\nstruct", "namespace {\n\nstruct").replace("};\n", "};\n\n}  // namespace\n")
AFTER_HIDDEN = WINDOW.replace("\nstruct", "namespace {\nint unused;\n}  // namespace\n\nstruct")
TEMPLATE = WINDOW.replace("struct Window", "template <typename T>\nclass alignas(64) Window final")


@pytest.mark.parametrize(
    ("files", "clash"),
    [
        ({"a.hpp": WINDOW, "b.hpp": WINDOW}, True),
        ({"a.hpp": WINDOW, "b.cpp": WINDOW}, True),
        ({"a.cpp": AFTER_HIDDEN, "b.cu": TEMPLATE}, True),
        ({"a.hpp": WINDOW, "b.cpp": HIDDEN, "c.cpp": HIDDEN}, False),
        ({"a.cpp": WINDOW, "b.cpp": WINDOW.replace("::data", "::models")}, False),
    ],
)
def test_two_classes_of_one_name_do_not_compile(hpctrain, tmp_path, files, clash):
    for name, text in files.items():
        (tmp_path / name).write_text(f"// {name}\n{text}")
    script = ["-DOUTPUT=all.cpp", f"-DSOURCES={';'.join(files)}", "-P", ROOT / "tests/one_definition.cmake"]
    subprocess.run(["cmake", *script], cwd=tmp_path, check=True)
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", (hpctrain.build / "CMakeCache.txt").read_text(), re.M)[1]
    result = subprocess.run(
        [compiler, "-std=c++20", "-fsyntax-only", "all.cpp"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode != 0) == clash, result.stderr
    if clash:
        assert all(word in result.stderr for word in ("Window", *files)), result.stderr


@pytest.mark.parametrize(
    ("lines", "code", "words"),
    [
        ("begin a First 0 true; begin b Second 5 true; finish a b", 0, "Second took"),
        ("begin a First 0 stumble; begin b Second 5 sleep 600; finish a b", 1, "its output\nerror: First failed"),
        ("begin a First 0 sleep 600; false", 1, "First"),
        ("begin a First 0 sleep 600", 1, "First was never waited for"),
    ],
)
def test_a_script_passes_only_if_its_stages_in_the_background_do(tmp_path, lines, code, words):
    shutil.copytree(ROOT / "scripts/lib", tmp_path / "scripts/lib")
    script = "set -euo pipefail; source scripts/lib/setup.sh; source scripts/lib/overlap.sh\n"
    script += f"stumble() {{ echo its output; false; true; }}\n{lines}"
    # A stage that outlived the script would hold the pipe open.
    result = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60
    )
    assert result.returncode == code, result.stdout
    assert words in result.stdout
