"""The kit for a GPU machine stays small, and needs nothing but itself, Python and NVIDIA's libraries."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness.optional import unavailable
from harness.program import ROOT
from harness.site import OWN_MOUNTS

MOST_BYTES = 45_000_000
# The C and C++ runtimes, and NVIDIA's.
THE_MACHINES_OWN = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|cudart|cublas(Lt)?|cudnn.*|nccl)\.so")


def run(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    return result.returncode, result.stdout


def test_the_kit_is_small_and_checks_a_simulated_gpu_from_a_bare_folder(hpctrain, tmp_path):
    hpctrain.need("cpu")
    hpctrain.need("cuda")
    cache = (hpctrain.build / "CMakeCache.txt").read_text()
    if not re.search(r"^CMAKE_CUDA_ARCHITECTURES:\w+=90$", cache, re.M):
        pytest.skip("the kit is for sm_90 alone, as the ci and kit presets build it")
    if hpctrain.has_address_sanitizer() or "/usr/lib/x86_64-linux-gnu/openmpi" not in cache:
        pytest.skip("the kit is made of a plain build with Debian's libraries")

    code, log = run(ROOT / "scripts/pack-kit.sh", hpctrain.build, "packed/kit", cwd=tmp_path)
    assert code == 0, log
    archive = tmp_path / "packed/kit.tar.gz"
    assert archive.stat().st_size < MOST_BYTES
    (tmp_path / "bare").mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path / "bare"], check=True)
    kit = tmp_path / "bare/kit"

    # This machine has the libraries that the other will lack, so the run alone would not miss them.
    binaries = [*kit.glob("libexec/*"), *kit.glob("lib/*/*.so"), *kit.glob("tests/gpusim/lib/**/*.so")]
    _, needs = run("ldd", *binaries, env={"LD_LIBRARY_PATH": f"{kit}/lib:{kit}/tests/gpusim/lib"})
    libraries = dict(re.findall(r"(\S+) => (\S+)", needs))
    assert any(name.startswith("libhdf5") for name in libraries)
    outside = [name for name, path in libraries.items() if not path.startswith(str(kit))]
    assert [name for name in outside if not THE_MACHINES_OWN.match(name)] == []

    hidden = dict.fromkeys([tmp_path / "packed", hpctrain.build, ROOT])
    hide = " && ".join(f"mount -t tmpfs tmpfs {shlex.quote(str(folder))}" for folder in hidden)
    if run(*OWN_MOUNTS, "sh", "-c", hide)[0] != 0:
        unavailable("hiding the checkout needs the right to mount in a namespace of its own")
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": tmp_path, "TMPDIR": tmp_path}
    environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    script = f"{hide} && exec kit/scripts/gpu-check.sh --simulate --brief --output results"
    code, log = run(*OWN_MOUNTS, "sh", "-c", script, cwd=kit.parent, env=environment)
    logs = {path.stem: path.read_text() for path in (kit.parent / "results").glob("*.log")}
    assert code == 0, log + "".join(logs.get(step, "") for step in re.findall(r"^failed +(\S+)", log, re.M))
    steps = {"device", "conformance", "operators", "kernels", "parity", "replay", "profile", "check", "train"}
    steps |= {"attention", "tiles", "speed"}
    assert steps <= set(re.findall(r"^passed +(\S+)", log, re.M)), log
    for program in ("conformance", "operators", "kernels"):
        assert re.search(r"PASSED +\] [1-9]", logs[program]), logs[program]
    assert "gave the CPU's loss, gradients and update on 1 of 1 GPU" in logs["check"]
