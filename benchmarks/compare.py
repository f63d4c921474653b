"""Trains the same models with hpctrain and PyTorch in turns, and prints the medians. compare.sh sets it up."""

import argparse
import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from runs import OurRun, PreparedWorkload, run, simulator
from workloads import ON_CPU, ON_GPU, find_workload

TWO_RANKS = ("mpirun", "-np", 2)
ONE_RANK = ("mpirun", "-np", 1, "--bind-to", "none")
HEADINGS = ("Workload", "Precision", "hpctrain, samples/s", "PyTorch", "Ratio", "Its range", "Share of the peak")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_headings(*headings: str) -> None:
    print()
    print_row(*headings)
    print("|" + "---|" * len(headings))


def ratios(firsts: Iterable[float], seconds: Iterable[float]) -> list[float]:
    """Round by round, so that a machine whose speed drifts favours neither."""
    return [first / second for first, second in zip(firsts, seconds, strict=True)]


def rates_of(runs: Iterable[OurRun]) -> list[float]:
    return [one.rate for one in runs]


def best_rates_of(reports: Iterable[dict[str, Any]]) -> list[float]:
    return [max(one["eager"], one.get("compiled", 0)) for one in reports]


def print_rates(name: str, precision: str, ours: Sequence[float], theirs: Sequence[float], limit: float) -> None:
    each = ratios(ours, theirs)
    rates = f"{median(ours):,.1f}", f"{median(theirs):,.1f}"
    spread = f"{min(each):.2f} to {max(each):.2f}"
    print_row(name, precision, *rates, f"{median(each):.2f}", spread, f"{median(ours) / limit:.0%}")


def measure_cpu_peaks(build: Path) -> dict[str, float]:
    """Of two ranks at once, which may share a core or a power budget."""
    first, second = map(json.loads, run(*TWO_RANKS, build / "benchmarks/peak_flops")[0].splitlines())
    return {precision: first[precision] + second[precision] for precision in first}


def compete_on_one_core(prepared: PreparedWorkload, precision: str, peak: float, given: argparse.Namespace) -> None:
    settings = ["runtime.device=cpu", f"train.precision={precision}", "runtime.threads=1"]
    ours, theirs = [], []
    for _ in range(given.rounds):
        ours.append(prepared.time_ours((), settings).rate)
        theirs.append(prepared.time_theirs((), "cpu", precision, *given.peer_options))
    print_rates(prepared.workload.name, precision, ours, best_rates_of(theirs), peak / 2 / theirs[0]["flops"])


def compete_on_cpu(
    prepared: PreparedWorkload, precision: str, peak: float, given: argparse.Namespace, in_detail: bool
) -> list[tuple[str, str]]:
    """Prints the rates, and returns the other figures."""
    if not prepared.workload.is_built_in:
        compete_on_one_core(prepared, precision, peak, given)
        return []
    clock = ("env", f"LD_PRELOAD={given.build}/benchmarks/libmpi_init_clock.so")
    settings = ["runtime.device=cpu", f"train.precision={precision}", "runtime.threads=1"]
    peer = (TWO_RANKS, "cpu", precision)
    scales = in_detail and prepared.workload.name == "resnet18"
    ours, theirs, threaded, alone = [], [], [], []
    for _ in range(given.rounds):
        ours.append(prepared.time_ours((*TWO_RANKS, *clock), settings))
        if in_detail:
            threaded.append(prepared.time_ours(ONE_RANK, [*settings[:-1], "runtime.threads=2"]).rate)
        if scales:
            alone.append(prepared.time_ours(ONE_RANK, settings).rate)
        theirs.append(prepared.time_theirs(*peer))
    rates = rates_of(ours)
    print_rates(prepared.workload.name, precision, rates, best_rates_of(theirs), peak / theirs[0]["flops"])
    if not in_detail:
        return []

    first_step = median(one.first_step for one in ours if one.first_step is not None)
    step = prepared.workload.batch / median(rates)
    figures = [
        ("one rank of two threads, over two ranks", f"{median(ratios(threaded, rates)):.2f}"),
        ("from MPI_Init to the first step's end", f"{first_step:.2f} s, of which a steady step is {step:.2f} s"),
    ]
    if scales:
        our_bytes = median(one.peak_bytes for one in ours)
        their_bytes = prepared.time_theirs(*peer, for_speed=False)["peak_bytes"]
        memory = f"{our_bytes / their_bytes:.2f}: {our_bytes / 2**20:.0f} against {their_bytes / 2**20:.0f} MiB"
        figures += [
            ("two ranks, over one", f"{median(ratios(rates, alone)):.2f}"),
            ("the largest rank's peak memory, over PyTorch's", memory),
        ]
    return figures


def compare_on_cpu(prepared_workloads: Sequence[PreparedWorkload], given: argparse.Namespace) -> None:
    peaks = measure_cpu_peaks(given.build)
    print(
        "Measured peak of two ranks:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s in {name}" for name, peak in peaks.items())
    )
    if "bf16" not in peaks and not given.precisions:
        print("This CPU has no bf16 instructions, so bf16 is left out. --precisions bf16 asks for it.")
    precisions = given.precisions or sorted(peaks)
    print_headings(*HEADINGS)
    figures = [
        (prepared.workload.name, *figure)
        for precision in precisions
        for prepared in prepared_workloads
        for figure in compete_on_cpu(
            prepared, precision, peaks.get(precision, peaks["fp32"]), given, precision == precisions[0]
        )
    ]
    if figures:
        print_headings("Workload", f"In {precisions[0]}", "Measured")
    for figure in figures:
        print_row(*figure)


def compete_on_gpu(prepared: PreparedWorkload, precision: str, given: argparse.Namespace) -> None:
    name = prepared.workload.name
    launcher = simulator(given.build) if given.simulate else ()
    settings = ["runtime.device=cuda", f"train.precision={precision}"]
    fastest = [*settings, "train.deterministic=false"]
    if given.profiles:
        profile, _ = prepared.hpctrain(launcher, fastest, "--profile")
        if not given.simulate:
            (given.profiles / f"profile-{name}-{precision}.txt").write_text(profile)
    ours, theirs = [], []
    for _ in range(given.rounds):
        ours.append(prepared.time_ours(launcher, fastest).rate)
        if not given.simulate:
            # At once, so that these figures are kept if PyTorch fails or runs out of time.
            repeatable = prepared.time_ours(launcher, settings).rate
            print(f"{name} in {precision}: {ours[-1]:,.1f} samples/s, and {repeatable:,.1f} deterministic", flush=True)
        if given.pytorch:
            theirs.append(prepared.time_theirs((), "cpu" if given.simulate else "cuda", precision, *given.peer_options))
    if given.simulate:
        print(f"{name} in {precision} ran under the simulator, whose timings mean nothing")
    elif theirs:
        last = theirs[-1]
        modes = ", ".join(f"{last[mode]:,.1f} {mode}" for mode in ("compiled", "eager") if mode in last)
        print(f"PyTorch {last['version']}: {modes}. Measured peak: {last['peak'] / 1e12:.0f} TFLOP/s")
        print_headings(*HEADINGS)
        print_rates(name, precision, ours, best_rates_of(theirs), last["peak"] / last["flops"])
        print()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/compare.sh", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a build with tests")
    parser.add_argument("--workloads", nargs="+", metavar="NAME", help="by default all")
    parser.add_argument("--precisions", nargs="+", choices=("bf16", "fp32"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--profiles", type=Path, metavar="DIR", help="of --gpu: keep the tables of --profile there")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--simulate", action="store_true", help="--gpu and --tiny, on the simulator")
    given = parser.parse_args()
    given.build, given.pytorch = given.build.resolve(), os.environ.get("HPCTRAIN_PYTORCH")
    given.gpu, given.tiny = given.gpu or given.simulate, given.tiny or given.simulate
    given.peer_options = [] if given.eager or given.tiny else ["--compile"]
    names = [workload.name for workload in (ON_GPU if given.gpu else ON_CPU)]
    chosen = [
        find_workload(name, given.gpu) or parser.error(f"{name} is not among the workloads: {', '.join(names)}")
        for name in given.workloads or names
    ]
    if given.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if not given.pytorch and not given.gpu:
        parser.error("HPCTRAIN_PYTORCH must name a Python with PyTorch; benchmarks/compare.sh sees to that")
    given.workloads = [workload.tiny() if given.tiny else workload for workload in chosen]
    return given


def main() -> None:
    given = parse_arguments()
    if given.tiny:
        print("The sizes are tiny, so this only shows that the comparison runs.")
    with tempfile.TemporaryDirectory() as folder:
        prepared_workloads = (
            PreparedWorkload(one, Path(folder), given.build, given.pytorch) for one in given.workloads
        )
        if not given.gpu:
            compare_on_cpu(list(prepared_workloads), given)
            return
        for prepared in prepared_workloads:
            for precision in given.precisions or ["bf16"]:
                compete_on_gpu(prepared, precision, given)


if __name__ == "__main__":
    main()
