"""All-reduces on hosts whose NVSwitch would reduce in an order of its own."""

from harness.files import read_safetensors
from harness.site import Rank

STEPS = ("train.epochs=12", "train.max_steps=12", "train.precision=fp32", "train.micro_batch=8")


def weights_of(site, output, *settings, **options):
    run = site.start([Rank()] * 3, "--nvswitch", *STEPS, *settings, output=output, **options)
    run.ran_on(0, 1, 2)
    return run, read_safetensors(run.output)["fc.weight"].tobytes()


def test_the_same_job_gives_the_same_bits_unless_the_user_asks_for_the_switch(site):
    first = weights_of(site, "first")[1]
    assert weights_of(site, "second")[1] == first
    run, in_switch = weights_of(site, "third", env={"NCCL_NVLS_ENABLE": "1"})
    assert in_switch != first
    run.warned("NCCL_NVLS_ENABLE=1", "differ from run to run")
