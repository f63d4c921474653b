#!/usr/bin/env python3
"""Count what the CUDA back end launches in one eager step of each GPU workload, from the simulator's trace.

The models keep their layers but are tiny. A call of cuDNN or cuBLAS counts once, though it may launch several kernels.
"""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

from runs import PreparedWorkload, simulator
from workloads import ON_GPU

LAUNCH = re.compile(r"\b(cudaLaunchKernel|cuDNN|cublas\w*(?:Gemm|Matmul)\w*|cudaMem(?:set|cpy)\w*)\b")


def count_launches(prepared: PreparedWorkload, build: Path, steps: int) -> Counter[str]:
    folder = prepared.folder / str(steps)
    settings = ["runtime.device=cuda", "runtime.cuda_graph=false", "train.precision=bf16", f"train.max_steps={steps}"]
    prepared.hpctrain(
        simulator(build, "--trace", folder / "trace", "--trace-calls"), [*settings, f"output.dir={folder}/run"]
    )
    return Counter(LAUNCH.findall((folder / "trace/calls.txt").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with tests and the CUDA back end")
    build = parser.parse_args().build.resolve()
    with tempfile.TemporaryDirectory() as folder:
        for workload in ON_GPU:
            prepared = PreparedWorkload(workload.tiny(), Path(folder), build)
            step = count_launches(prepared, build, 2) - count_launches(prepared, build, 1)
            calls = ", ".join(f"{count} {call}" for call, count in step.most_common())
            print(f"{workload.name}: {step.total()} launches a step: {calls}")


if __name__ == "__main__":
    main()
