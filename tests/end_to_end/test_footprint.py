"""What a run on the CPU takes of the host's memory."""

import re
import sys

import pytest

from harness.files import write_shards
from harness.toy import TOY, toy_samples, write_toy

MEBIBYTE = 1 << 20
ONE_QUIET_EPOCH = {"data": {"validation": None}, "train": {"epochs": 1}, "output": {"log_every": 100_000}}
REPORT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, close_fds=False);"
    "sys.stderr.write(f'peak: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10}\\n')"
)


@pytest.fixture(autouse=True)
def ordinary_allocator(hpctrain):
    if hpctrain.has_address_sanitizer():
        pytest.skip("AddressSanitizer has an allocator of its own")


@pytest.mark.parametrize(
    ("hosts", "setting"),
    [("a", "runtime.threads=2"), ("aa", "train.precision=bf16"), ("aabb", "optimizer.clip_norm=1")],
)
def test_a_steady_step_allocates_only_within_onednn(hpctrain, tmp_path, hosts, setting):
    config = write_toy(tmp_path, ONE_QUIET_EPOCH, {"data": {"augment": "flip"}})
    write_shards(tmp_path / "train", *toy_samples(8000, 0))
    libraries = [hpctrain.build / "tests/end_to_end/libcount_allocations.so"]
    if len(set(hosts)) > 1:
        if "cuda" not in hpctrain.devices:
            pytest.skip("pretended hosts need the GPU simulator")
        libraries.append(hpctrain.build / "tests/gpusim/lib/libgpusim_host.so")
    wrappers = [["env", f"GPUSIM_HOST={host}", f"LD_PRELOAD={':'.join(map(str, libraries))}"] for host in hosts]

    def allocations(steps):
        settings = (setting, f"train.max_steps={steps}", f"output.dir=out-{steps}")
        result = hpctrain.train(config, *settings, device="cpu", ranks=len(hosts), wrappers=wrappers)
        counts = [int(count) for count in re.findall(r"allocations: (\d+)", result.stderr)]
        assert len(counts) == len(hosts)
        assert min(counts) > 100
        return sum(counts)

    # A few depend on timing, as when a message arrives before it is expected. One a step on one rank would be 400.
    assert allocations(500) - allocations(100) < 200


def peaks(hpctrain, config, *settings):
    result = hpctrain.train(
        config, *settings, device="cpu", ranks=2, wrappers=[[sys.executable, "-c", REPORT_PEAK]] * 2
    )
    planned = re.search(r"([\d.]+) MiB of memory a rank", result.stdout + result.stderr)
    return sorted(int(peak) for peak in re.findall(r"peak: (\d+)", result.stderr)), planned


def test_a_small_run_does_not_pay_for_the_gpu_libraries(hpctrain, tmp_path):
    (_, largest), _ = peaks(hpctrain, write_toy(tmp_path))
    assert largest < 120 * MEBIBYTE


def test_starting_and_ending_take_no_copy_of_the_state(hpctrain, tmp_path):
    (_, small), _ = peaks(hpctrain, write_toy(tmp_path), "output.dir=small")
    weights = 64 * MEBIBYTE
    layers = dict.fromkeys(TOY["layers"]) | {f"wide{index}": "linear 1024" for index in range(17)}
    changes = {"layers": layers | {"head": "linear 3"}, "train": {"max_steps": 1}, "data": {"validation": None}}
    (other, first), planned = peaks(hpctrain, write_toy(tmp_path, changes))
    expected = small + float(planned[1]) * MEBIBYTE
    assert other < expected + weights / 2
    # Rank 0 holds the starting weights while it loads them.
    assert first < expected + 3 * weights / 2
