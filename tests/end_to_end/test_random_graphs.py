"""On random graphs the fused plan, the unfused plan and PyTorch in float64 train and predict alike.

HPCTRAIN_TEST_GRAPHS sets the number of graphs on the CPU. A GPU gets one in six of them.
"""

import itertools
import os
import re
from dataclasses import dataclass

import h5py
import numpy as np
import pytest

import parity_cases
from harness.files import read_safetensors, write_config
from harness.optional import need_module
from harness.parity import check_metrics, check_tensors
from harness.runs import history
from harness.toy import TOY, write_toy

torch = need_module("torch")

from reference import random_cases  # noqa: E402
from reference.network import Network  # noqa: E402
from reference.settings import Settings, read_split  # noqa: E402
from reference.train import train  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
torch.set_num_threads(1)

GRAPHS = int(os.environ.get("HPCTRAIN_TEST_GRAPHS", 36))
RUNS = [*(("cpu", seed) for seed in range(GRAPHS)), *(("cuda", seed) for seed in range(1, GRAPHS, 6))]


@dataclass
class Case:
    sections: dict
    settings: Settings
    initial: dict
    tensors: dict
    records: list


def trained(settings, dtype):
    tensors, records = train(settings, dtype)
    return {name: tensor.numpy() for name, tensor in tensors.items()}, records


def is_fair(case):
    """Whether PyTorch's own float32 is well within the tolerances, and the loss has a gradient.

    Some graphs magnify rounding, such as those that normalise two values or a constant.
    """
    tensors, records = trained(case.settings, torch.float32)
    try:
        check_metrics(records, case.records, "fp32", share=0.1)
        check_tensors(tensors, case.tensors, case.initial, "fp32", share=0.1)
    except AssertionError:
        return False
    first, *_, last = (record["loss"] for record in case.records if record["event"] == "validation")
    return abs(first - last) > 1e-5


def can_learn(sections, settings):
    """Not so with probabilities for logits, norms of single values on every path, or labels of one class."""
    x, y = read_split(settings, "train")
    network = Network(settings["layers"], x.shape[1:]).double().eval()
    values, blind, bounded = {"input": x}, {"input": False}, {"input": False}
    for name, sources, layer in zip(network.names, network.sources, network.layers, strict=True):
        kind = sections["layers"][name].split()[0]
        values[name] = layer(*(values[source] for source in sources))
        is_single = isinstance(layer, torch.nn.GroupNorm) and values[name][0].numel() == layer.num_groups
        is_single |= kind in ("layernorm", "softmax") and values[name].shape[1] == 1
        blind[name] = is_single or all(blind[source] for source in sources)
        keeps_range = kind.endswith(("pool", "upsample", "dropout"))
        bounded[name] = kind in ("sigmoid", "softmax") or (keeps_range and bounded[sources[0]])
    loss, last = sections["train"]["loss"], network.names[-1]
    classes = set(y.unique().tolist()) - {sections["train"].get("ignore_index")}
    return not blind[last] and (loss in ("mse", "l1", "huber") or (not bounded[last] and len(classes) > 1))


def write_case(seed, folder):
    """The seed's first fair case. The program has no say in which that is."""
    for attempt in itertools.count():
        sections = random_cases.draw_case(seed, attempt)
        settings = Settings(parity_cases.write_inputs(f"graph {seed}", folder, sections))
        like = Network(settings["layers"], read_split(settings, "train")[0].shape[1:]).tensors()
        initial = parity_cases.write_initial_tensors(f"graph {seed}", folder, like)
        case = Case(sections, settings, initial, *trained(settings, torch.float64))
        if can_learn(sections, settings) and is_fair(case):
            return case


def write_unfused(settings):
    """`dropout 0` changes no value, but nothing is fused across it."""
    layers = {}
    for name, line in settings["layers"].items():
        layers[name] = re.sub(r"\b(n\d+)\b", r"after_\1", line)
        layers[f"after_{name}"] = "dropout 0"
    sections = {name: dict(keys) for name, keys in settings.items() if keys} | {"layers": layers}
    return write_config(settings.folder / "unfused.ini", sections, {"output": {"dir": "unfused"}})


def check_predictions(path, case, tensors):
    x, _ = read_split(case.settings, "validation")
    with torch.no_grad():
        expected = Network(case.settings["layers"], x.shape[1:]).double().load(tensors).eval()(x).numpy()
    with h5py.File(path) as file:
        np.testing.assert_allclose(file["predictions"], expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("device", "seed"), RUNS)
def test_fused_and_unfused_match_pytorch(hpctrain, tmp_path, device, seed):
    case = write_case(seed, tmp_path)
    config = tmp_path / "config.ini"
    print(config.read_text())
    hpctrain.train(config, "train.precision=fp32", device=device, ranks=3 if seed % 5 == 4 else None)
    hpctrain.train(write_unfused(case.settings), "train.precision=fp32", device=device)
    arguments = ["--input", "validation-*.h5", "--output", "predictions.h5", f"--set=runtime.device={device}"]
    hpctrain.run("predict", config, *arguments, "--set=train.precision=fp32", device=device).succeeded()

    fused, unfused = tmp_path / "out", tmp_path / "unfused"
    for folder in (fused, unfused):
        check_metrics(history(folder), case.records, "fp32")
        check_tensors(read_safetensors(folder), case.tensors, case.initial, "fp32")
    check_tensors(read_safetensors(fused), read_safetensors(unfused), case.initial, "fp32")
    check_predictions(tmp_path / "predictions.h5", case, read_safetensors(fused))
    frozen = case.settings["model"].get("freeze", "").split(",")
    for name, tensor in read_safetensors(fused).items():
        assert name.split(".")[0] not in frozen or tensor.tobytes() == case.initial[name].tobytes(), name


def test_dropout_0_really_unfuses(hpctrain, tmp_path):
    """In bf16 each step rounds its result, so more steps give other bits."""
    layers = {"n0": "conv 4", "n1": "batchnorm from=n0", "n2": "tanh from=n1", "n3": "linear 3 from=n2"}
    config = write_toy(tmp_path, {"layers": dict.fromkeys(TOY["layers"]) | layers})
    hpctrain.train(config, "train.precision=bf16")
    hpctrain.train(write_unfused(Settings(config)), "train.precision=bf16")
    assert history(tmp_path / "out")[0]["loss"] != history(tmp_path / "unfused")[0]["loss"]


def shapes_of_factors(case):
    network = Network(case["layers"], tuple(map(int, case["case"]["shape"].split(","))))
    for line, sources in zip(case["layers"].values(), network.sources, strict=True):
        if line.startswith("mul"):
            yield [network.shapes[source] for source in sources]


def test_the_first_graphs_use_every_kind_and_option(tmp_path):
    cases = [write_case(seed, tmp_path).sections for seed in range(36)]
    lines = [line.split() for case in cases for line in case["layers"].values()]
    used = {(kind, word.split("=")[0]) for kind, *words in lines for word in words}
    window = ["kernel", "stride", "padding"]
    assert used >= {
        *itertools.product(random_cases.KINDS, ["from"]),
        *itertools.product(["conv", "deconv"], [*window, "dilation", "groups", "bias"]),
        *itertools.product(["maxpool", "avgpool"], window),
        *itertools.product(["batchnorm", "groupnorm", "instancenorm", "layernorm"], ["eps"]),
        *[("deconv", "output_padding"), ("linear", "bias"), ("batchnorm", "momentum"), ("leaky_relu", "slope")],
        *[("elu", "alpha"), ("prelu", "init")],
    }
    assert {words[0].isdigit() for kind, *words in lines if kind == "prelu"} == {False, True}
    products = [shapes for case in cases for shapes in shapes_of_factors(case)]
    assert {len(shapes) for shapes in products} == {2, 3}
    assert any(len(set(shapes)) == 1 for shapes in products), "equal shapes"
    assert any(len(set(map(len, shapes))) > 1 for shapes in products), "a plain vector as a gate"
    assert any(len(set(shapes)) > len(set(map(len, shapes))) for shapes in products), "axes of length 1"
    assert {key for case in cases for key in case["train"]} >= {"class_weights", "ignore_index", "label_smoothing"}
    assert {case["case"]["shape"].count(",") for case in cases} == {0, 1, 2, 3}
    assert any(case["model"]["freeze"] for case in cases)
