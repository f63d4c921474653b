"""The sm_90 machine code of the kernels that move the most bytes, as NVIDIA's disassembler shows it."""

import functools
import os
import re
import shutil
import subprocess

import pytest

from harness.optional import unavailable
from harness.program import ROOT

PACKED = r"<(BFloat16, 8|Float16, 8|float, 4)[,>]"
# For each kernel: its instances on whole packs, and what narrower accesses it needs beside those of 16 bytes.
HOT_KERNELS = {
    "moments_kernel": (PACKED, ()),
    "norm_act_kernel": (PACKED, ()),
    "activation_backward_kernel": (PACKED, ()),
    "norm_backward_kernel": (PACKED, ()),
    "norm_add_relu_kernel": ("<", ("STG.E.U8",)),  # the mask
    "relu_mask_backward_kernel": ("<", ("LDG.E.U8",)),
    "two_norms_backward_kernel": ("<", ()),
    "max_pool_kernel": (r"<B?Float16, 8", ()),  # With floats, a pack's choices take only 8 bytes.
    "max_pool_backward_kernel": (r"<B?Float16, 8", ()),
    "sum_windows_kernel": (PACKED, ()),
    "spread_windows_kernel": (PACKED, ()),
    "copy_slice_kernel": (PACKED, ()),
    "accumulate_kernel": (PACKED, ()),
    "layer_norm_backward_kernel": (PACKED, ("LDG.E",)),  # a row's statistics
    "load_dense_input_kernel": ("<", ("LDG.E.64",)),  # the table of channels
}


@functools.cache
def memory_accesses(binary):
    """For each kernel, its instructions that touch global or local memory, in order."""
    path = os.pathsep.join([*map(str, ROOT.glob("build/disassembler/nvidia/*/bin")), os.environ["PATH"]])
    if not shutil.which("cuobjdump", path=path) or not shutil.which("nvdisasm", path=path):
        unavailable("cuobjdump and nvdisasm are not on PATH; scripts/test.sh --ci installs them")
    listing = subprocess.check_output(["cuobjdump", "-sass", "-arch=sm_90", binary], env=os.environ | {"PATH": path})
    listing = subprocess.check_output("c++filt", input=listing).decode()
    kernels = re.sub(r"hpctrain::(models::)?(cuda::)?|\bvoid ", "", listing).split("Function : ")[1:]
    if not kernels:
        pytest.skip("the build has no code for sm_90")
    return {code.partition("(")[0]: re.findall(r"\b(?:LDG|STG|LDL|STL)\b\S*", code) for code in kernels}


@pytest.fixture
def accesses(hpctrain):
    hpctrain.need("cuda")
    return memory_accesses(hpctrain.binary)


@pytest.mark.parametrize("kernel", HOT_KERNELS)
def test_a_hot_kernel_moves_16_bytes_at_a_time_and_spills_nothing(accesses, kernel):
    instances, allowed = HOT_KERNELS[kernel]
    found = {name: set(used) for name, used in accesses.items() if re.match(kernel + instances, name)}
    assert len(found) >= 2
    for name, used in found.items():
        assert {access.removesuffix(".CONSTANT") for access in used} - set(allowed) == {"LDG.E.128", "STG.E.128"}, name


@pytest.mark.parametrize(("window", "places"), [("1, 2", 4), ("1, 3", 9), ("2, 2", 8)])
def test_the_usual_max_pools_are_unrolled(accesses, window, places):
    """Two more loads fetch the norm's weights."""
    assert accesses[f"max_pool_kernel<BFloat16, 8, Unrolled<{window}> >"].count("LDG.E.128") == places + 2
