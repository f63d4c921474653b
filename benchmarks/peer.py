"""Time a configuration's steps in PyTorch's fastest mode, and print a line of JSON. compare.py starts it.

Its data is already transformed, channels last and on the device. Compiled, it runs in CUDA graphs on a GPU.
"""

import argparse
import copy
import itertools
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, conv_flop_count

from peer_models import EXPORTED
from reference.network import Network
from reference.settings import Settings, read_split
from reference.update import make_optimizer
from reference.vit import vit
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


def convolution_backward_flops(dy: torch.Size, x: torch.Size, weights: torch.Size, *rest: Any, **_: object) -> int:
    """PyTorch's own formula overlooks the groups of a weight gradient."""
    is_transposed, wanted = rest[4], rest[7]
    return int(conv_flop_count(x, weights, dy, is_transposed) * sum(wanted[:2]))


def make_network(name: str, settings: Settings, shape: tuple[int, ...]) -> nn.Module:
    model = settings["model"]
    if "file" in model:
        return EXPORTED[name]()
    if name == "vit":
        width = model.getint("width")
        return vit(shape, model.getint("outputs"), width, depth=12, heads=max(1, width // 64), patch=16)
    return Network(settings["layers"], shape)


class Training:
    def __init__(self, name: str, settings: Settings, device: str, precision: str) -> None:
        self.settings, self.device, self.in_bf16 = settings, device, precision == "bf16"
        x, y = read_split(settings, "train")
        layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        self.x = x.to(device, torch.bfloat16 if self.in_bf16 else torch.float32, memory_format=layout)
        self.y = (y.float() if y.is_floating_point() else y).to(device)
        self.network = make_network(name, settings, x.shape[1:]).to(device)
        for parameter in self.network.parameters():
            if parameter.dim() == x.dim():
                parameter.data = parameter.data.contiguous(memory_format=layout)
        self.optimizer = make_optimizer(settings, list(self.network.parameters()), fused=True)
        self.criterion = F.cross_entropy if settings.has_class_targets() else F.mse_loss

    def rate(self, model: nn.Module, compiled: bool) -> float:
        def loss_of(x: Tensor, y: Tensor) -> Tensor:
            with torch.autocast(self.device, torch.bfloat16, enabled=self.in_bf16):
                output = model(x)
            return self.criterion(output.float(), y)

        mode = "reduce-overhead" if self.device == "cuda" else None
        forward = torch.compile(loss_of, mode=mode) if compiled else loss_of
        batch, steps = (int(self.settings["train"][key]) for key in ("batch", "max_steps"))
        batches = itertools.cycle(zip(self.x.split(batch // RANKS), self.y.split(batch // RANKS), strict=True))

        def step() -> None:
            self.optimizer.zero_grad()
            forward(*next(batches)).backward()
            self.optimizer.step()

        return batch / seconds_each(step, steps, self.device)

    def flops_a_sample(self) -> float:
        """Of the convolutions and matrix products, forward and backward."""
        network = copy.deepcopy(self.network).to("meta")
        formulas = {torch.ops.aten.convolution_backward: convolution_backward_flops}
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
            network(torch.empty(2, *self.x.shape[1:], device="meta")).sum().backward()
        return float(counter.get_total_flops()) / 2

    def gpu_peak(self) -> float:
        """The FLOP/s of a large matrix product."""
        matrix = torch.randn(8192, 8192, dtype=self.x.dtype, device="cuda")
        return 2 * 8192**3 / seconds_each(lambda: matrix @ matrix, 20, "cuda")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("name", help="of the workload")
    parser.add_argument("device", choices=("cpu", "cuda"))
    parser.add_argument("precision", choices=("bf16", "fp32"))
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    parser.add_argument("--count-flops", action="store_true", help="which takes memory")
    given = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # as hpctrain's fp32 is strict
    if given.device == "cpu":
        torch.set_num_threads(1)

    training = Training(given.name, Settings(given.config), given.device, given.precision)
    model = training.network
    if RANKS > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = given.config.resolve().with_name(f"store-{os.getppid()}")
        dist.init_process_group("gloo", init_method=store.as_uri(), rank=RANK, world_size=RANKS)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    report = {"version": torch.__version__, "eager": training.rate(model, False)}
    if given.compile:
        report["compiled"] = training.rate(model, True)
    if given.device == "cuda":
        report["peak"] = training.gpu_peak()
    if RANK == 0:
        if given.count_flops:
            report["flops"] = training.flops_a_sample()
        print(json.dumps(report), flush=True)
    if RANKS > 1:
        dist.barrier()
        os._exit(0)  # An orderly exit now and then aborts in gloo's teardown.


if __name__ == "__main__":
    main()
