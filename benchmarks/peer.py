"""Time a configuration's steps in PyTorch's fastest mode, and print a line of JSON. compare.py starts it.

Its data is already transformed, channels last and on the device. On a GPU it is timed both eager and compiled; on a
CPU only eager, since compiling gained nothing there.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from reference.network import Network
from reference.settings import Settings, read_split
from reference.update import make_optimizer
from workloads import WARM_UP_STEPS

RANK, RANKS = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0)), int(os.environ.get("OMPI_COMM_WORLD_SIZE", 1))


def seconds_each(work: Callable[[], object], count: int, device: str) -> float:
    """After the first few of `count` calls."""

    def now() -> float:
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    for _ in range(WARM_UP_STEPS):
        work()
    start = now()
    for _ in range(count - WARM_UP_STEPS):
        work()
    return (now() - start) / (count - WARM_UP_STEPS)


class Training:
    def __init__(self, settings: Settings, device: str, precision: str) -> None:
        self.settings, self.device, self.in_bf16 = settings, device, precision == "bf16"
        x, y = read_split(settings, "train")
        self.layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        self.x = x.to(device, torch.bfloat16 if self.in_bf16 else torch.float32, memory_format=self.layout)
        self.y = (y.float() if y.is_floating_point() else y).to(device)
        self.network = Network(settings["layers"], x.shape[1:]).to(device, memory_format=self.layout)
        self.optimizer = make_optimizer(settings, list(self.network.parameters()), fused=True)
        self.criterion = F.cross_entropy if settings.has_class_targets() else F.mse_loss

    def step(self, model: Callable[[Tensor], Tensor], samples: int) -> None:
        rows = torch.randint(len(self.x), (samples,), device=self.device)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.in_bf16):
            output = model(self.x[rows].contiguous(memory_format=self.layout))
        self.optimizer.zero_grad()
        self.criterion(output.float(), self.y[rows]).backward()
        self.optimizer.step()

    def rate(self, model: Callable[[Tensor], Tensor]) -> float:
        batch, steps = (int(self.settings["train"][key]) for key in ("batch", "max_steps"))
        return batch / seconds_each(lambda: self.step(model, batch // RANKS), steps, self.device)

    def flops_a_sample(self) -> float:
        """Of the convolutions and linear layers, forward and backward."""
        network = Network(self.settings["layers"], self.x.shape[1:]).to("meta")
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(2, *self.x.shape[1:], device="meta")).sum().backward()
        return float(counter.get_total_flops()) / 2

    def gpu_peak(self) -> float:
        """The FLOP/s of a large matrix product."""
        matrix = torch.randn(8192, 8192, dtype=self.x.dtype, device="cuda")
        return 2 * 8192**3 / seconds_each(lambda: matrix @ matrix, 20, "cuda")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("device", choices=("cpu", "cuda"))
    parser.add_argument("precision", choices=("bf16", "fp32"))
    parser.add_argument("--count-flops", action="store_true", help="which takes memory")
    given = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # as hpctrain's fp32 is strict
    if given.device == "cpu":
        torch.set_num_threads(1)

    training = Training(Settings(given.config), given.device, given.precision)
    model = training.network
    if RANKS > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = given.config.resolve().with_name(f"store-{os.getppid()}")
        dist.init_process_group("gloo", init_method=store.as_uri(), rank=RANK, world_size=RANKS)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    report = {"version": torch.__version__, "eager": training.rate(model)}
    if given.device == "cuda":
        report |= {"compiled": training.rate(torch.compile(model)), "peak": training.gpu_peak()}
    if RANK == 0:
        if given.count_flops:
            report["flops"] = training.flops_a_sample()
        print(json.dumps(report), flush=True)
    if RANKS > 1:
        dist.barrier()
        os._exit(0)  # An orderly exit now and then aborts in gloo's teardown.


if __name__ == "__main__":
    main()
