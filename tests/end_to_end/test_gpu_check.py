"""`hpctrain check` compares a training step on each GPU with the CPU: it finds wrong kernels, and nothing else."""

import re

import numpy as np
import pytest

from harness.files import read_safetensors, write_config, write_safetensors, write_shards
from harness.site import Rank, on_hosts
from harness.toy import write_toy

AGREED = "gave the CPU's loss, gradients and update on"
LAYERS = {
    "fc": None,
    "conv1": "conv 8 padding=1",
    "norm1": "batchnorm",
    "act1": "relu",
    "conv2": "conv 8 padding=1",
    "act2": "gelu",
    "pool": "maxpool",
    "drop": "dropout 0.2",
    "out": "linear 3",
}


@pytest.fixture(autouse=True)
def both_back_ends(request, hpctrain):
    if "without_the_cpu" not in request.node.name:
        hpctrain.need("cpu")


def assert_agrees(hpctrain, config, *settings):
    result = hpctrain.run("check", config, *(f"--set={setting}" for setting in settings), device="cuda").succeeded()
    assert f"{AGREED} 1 of 1 GPU" in result.stdout, str(result)


def write_job(folder, x, y, *sections, axes=()):
    write_shards(folder / "train", x, y, axes=axes)
    base = {"data": {"train": "train-*.h5"}, "train": {"batch": len(x)}, "output": {"dir": "out"}}
    return write_config(folder / "config.ini", base, *sections)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("cudnn_y@2:scaled", "layer 'conv2' (forward, conv)"),
        ("cudnn_dx:tail", "layer 'conv2' (backward, conv data)"),
        ("cudnn_dw@2:scaled", "layer 'conv1' (backward, conv weights)"),
        ("cublasGemmEx@2:tail", "layer 'out' (backward, linear weights)"),
        ("norm_act_kernel:tail", "layer 'norm1' (forward, batchnorm+relu)"),
        ("norm_backward_kernel:scaled", "layer 'norm1' (backward, batchnorm+relu)"),
        ("affine_gradients_kernel:scaled", "layer 'out' (backward, bias)"),
        ("dropout_kernel@2:scaled", "layer 'drop' (backward, dropout)"),
        ("cross_entropy_kernel:scaled", "the loss after layer 'out'"),
        ("update_weights_kernel:scaled", "the update (optimizer)"),
        ("dropout_kernel@2:overrun", "has been overwritten since"),
    ],
)
def test_a_wrong_kernel_is_found_at_its_layer(site, wrong, words):
    site.configure({"layers": LAYERS})
    site.check(Rank(), f"--wrong {wrong}").refused(69, "disagrees with the CPU", words)


@pytest.mark.parametrize("wrong", ["norm_backward_kernel:scaled", "cudnn_dw:tail"])
def test_one_wrong_gpu_of_several_is_named_with_its_host(site, wrong):
    site.configure({"layers": LAYERS})
    run = site.check([*on_hosts("node1", "node2"), Rank(f"--host node2 --wrong {wrong}")])
    error = run.refused(69, "of rank 2 on node2", "H100")
    assert [uuid in error for uuid in run.uuids()] == [False, False, True]


def test_a_sweep_compares_each_model_once_and_ends_at_a_wrong_gpu(site):
    sweep = {"layers.conv2": "conv 8 | conv 4", "optimizer.lr": "0.1 | 0.2", "ranks_per_trial": 2}
    site.configure({"layers": LAYERS, "data": {"validation_fraction": 0.25}, "sweep": sweep})
    sound = site.check(2)
    assert sound.ran_on(0, 1).stdout.count(f"{AGREED} 2 of 2 GPUs") == 2
    assert not sound.output.exists()
    # The first model has two convolutions, so this is the second model's last.
    site.check([Rank(), Rank("--wrong cudnn_y@4:scaled")]).refused(69, "trial ", "of rank 1 on", "layer 'conv2'")


def test_a_gpu_is_compared_even_if_its_group_has_no_trial_or_its_run_has_finished(site):
    site.start(Rank()).ran_on(0)
    site.check(Rank(), "--wrong cublasGemmEx:scaled").wait().refused(69, "layer 'fc'")
    site.configure({"data": {"validation_fraction": 0.25}, "sweep": {"train.seed": "0|1"}})
    site.check([Rank(), Rank(), Rank("--wrong cublasGemmEx:scaled")], output="sweep").refused(69, "of rank 2 on")


def test_a_gpu_that_the_run_fills_is_still_compared(site):
    layers = {"fc": None, "wide": "conv 16 padding=64", "pool": "global_avgpool", "out": "linear 3"}
    site.configure({"layers": layers, "train": {"batch": 48}})
    assert AGREED in site.check(Rank(), "--memory 48M").ran_on(0).stdout


def test_a_model_that_fits_only_in_bf16_is_said_to_be_left_out(site):
    site.configure({"layers": {"fc": None, "wide": "conv 64 padding=96", "pool": "global_avgpool", "out": "linear 3"}})
    run = site.check(Rank(), "--memory 48M")
    assert "but for what was left out" in run.ran_on(0).stdout
    run.warned("left out", "even one sample in fp32")


def test_a_model_too_slow_for_the_cpu_is_said_to_be_left_out(site):
    layers = {"fc": None, "wide": "conv 256 padding=512", "deep": "conv 512 kernel=7", "pool": "global_avgpool"}
    site.configure({"layers": layers | {"out": "linear 3"}, "train": {"batch": 1}, "runtime": {"threads": 1}})
    run = site.check(Rank())
    log = run.ran_on(0).stdout
    assert AGREED not in log
    assert "but for what was left out" in log
    run.warned("left out", "one sample would take about", "1m00s is allowed")


def test_a_step_that_overflows_is_not_blamed_on_the_gpu(site):
    site.configure({"layers": {"big": "scale 1e30", "bigger": "scale 1e30"}})
    run = site.check(Rank())
    run.ran_on(0)
    run.warned("left out", "layer 'bigger'", "not finite")


def test_a_build_without_the_cpu_back_end_says_so(hpctrain, site):
    run = site.check(Rank())
    result = run.ran_on(0)
    built = "cpu" in hpctrain.devices
    assert (AGREED in result.stdout, "no CPU back end" in result.stderr) == (built, not built)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ({"name": "convnet"}, (1, 12, 12)),
        ({"name": "resnet50", "width": 2, "stem": "7x7"}, (3, 16, 16)),
        ({"name": "resnet18", "width": 4, "freeze": "conv1, bn1, layer2"}, (3, 8, 8)),
    ],
    ids=["convnet", "deep-batch-norm", "frozen"],
)
def test_classifiers_on_two_samples_raise_no_alarm(hpctrain, tmp_path, model, shape):
    x = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    assert_agrees(hpctrain, write_job(tmp_path, x, np.arange(2), {"model": model}, axes=["NCHW"]))


@pytest.mark.parametrize(
    ("norm", "train", "optimizer"),
    [
        ("instance", {"loss": "dice"}, {"name": "lamb", "clip_norm": 1}),
        ("group", {"ignore_index": 9, "label_smoothing": 0.1, "class_weights": "1, 50, 2"}, {"name": "adamw"}),
    ],
)
def test_segmentation_with_augmentation_raises_no_alarm(hpctrain, tmp_path, norm, train, optimizer):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(3, 2, 8, 8)).astype(np.float32), random.integers(0, 3, (3, 8, 8))
    job = {"model": {"name": "unet", "width": 4, "depth": 2, "norm": norm}, "train": train, "optimizer": optimizer}
    config = write_job(tmp_path, x, y, job, axes=["NCHW", "NHW"])
    assert_agrees(hpctrain, config, "data.augment=flip, rot90, shift=2")


@pytest.mark.parametrize("loss", ["mse", "l1", "huber", "bce"])
def test_gradients_that_are_zero_in_theory_raise_no_alarm(hpctrain, tmp_path, loss):
    """Each norm cancels the biases before it, and the inputs are far from zero and nearly alike."""
    random = np.random.default_rng(0)
    x = (1000 + random.normal(size=(2, 2, 64))).astype(np.float32)
    layers = {
        "conv": "conv 8",
        "own": "instancenorm",
        "mix": "conv 8 kernel=1",
        "up": "upsample 2",
        "down": "avgpool",
        "norm": "batchnorm",
        "hidden": "linear 64",
        "last": "batchnorm eps=1e-12",
        "out": "linear 2",
    }
    job = {"layers": layers, "train": {"loss": loss}, "optimizer": {"name": "adam", "weight_decay": 0.1}}
    assert_agrees(hpctrain, write_job(tmp_path, x, np.eye(2, dtype=np.float32), job, axes=["NCW", "NC"]))


GATED = {
    "conv": "conv 8 padding=1",
    "norm": "layernorm",
    "act": "prelu 8",
    "mean": "global_avgpool",
    "squeeze": "linear 4",
    "bend": "elu alpha=0.5",
    "excite": "linear 8",
    "gate": "softmax",
    "gated": "mul from=act,gate",
    "leak": "prelu",
    "out": "linear 3",
}


@pytest.mark.parametrize("mean", [0, 1000])
def test_gates_and_layer_norms_raise_no_alarm(hpctrain, tmp_path, mean):
    x = (mean + np.random.default_rng(0).normal(size=(3, 5, 12, 12))).astype(np.float32)
    layers = {"first": "layernorm"} | GATED
    assert_agrees(hpctrain, write_job(tmp_path, x, np.arange(3), {"layers": layers}, axes=["NCHW"]))


@pytest.mark.parametrize(
    ("kernel", "layer"),
    [("layer_norm_backward_kernel", "norm"), ("softmax_kernel", "gate"), ("column_sums_kernel", "leak")],
)
def test_a_wrong_kernel_of_a_gate_or_layer_norm_is_found(site, kernel, layer):
    site.configure({"layers": {"fc": None} | GATED})
    site.check(Rank(), f"--wrong {kernel}:scaled").refused(69, "disagrees with the CPU", f"layer '{layer}'")


def test_long_sums_over_a_plain_background_raise_no_alarm_and_hide_no_fault(hpctrain, tmp_path):
    x = np.full((2, 1, 256, 256), 200, np.uint8)
    x[..., 240:] = np.random.default_rng(0).integers(0, 256, (2, 1, 256, 16))
    layers = {"conv": "conv 2 padding=1", "norm": "batchnorm", "out": "conv 1 kernel=1"}
    job = {"layers": layers, "train": {"loss": "mse"}}
    config = write_job(tmp_path, x, (x > 128).astype(np.float32), job, axes=["NCHW", "NCHW"])
    assert_agrees(hpctrain, config)
    hpctrain.run("check", config, device="cuda", simulator=["--wrong", "cudnn_dw@2:scaled"]).refused(69, "layer 'conv'")


def test_relus_and_pools_that_are_all_on_a_tie_raise_no_alarm(hpctrain, tmp_path):
    """The residual is minus the norm's output, so rounding alone decides each ReLU."""
    x = np.random.default_rng(0).normal(size=(4, 8, 8, 8)).astype(np.float32)
    layers = {
        "one": "batchnorm",
        "minus": "scale -1",
        "two": "batchnorm from=input",
        "sum": "add from=two,minus",
        "act": "relu",
        "pool": "maxpool",
        "out": "linear 2",
    }
    config = write_job(tmp_path, x, np.arange(4) % 2, {"layers": layers}, axes=["NCHW"])
    hpctrain.train(config, "train.max_steps=1", "output.dir=first", device="cpu")
    tensors = read_safetensors(tmp_path / "first")
    for norm in ("one", "two"):
        tensors |= {f"{norm}.weight": np.linspace(0.7, 1.9, 8), f"{norm}.bias": np.linspace(-0.4, 0.3, 8)}
    write_safetensors(tmp_path / "tied.safetensors", tensors)
    assert_agrees(hpctrain, config, "model.init=tied.safetensors")


def test_a_model_that_is_sure_of_its_answers_raises_no_alarm_and_hides_no_fault(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config, "train.epochs=30", "output.dir=first", device="cpu")
    init = "model.init=first/model.safetensors"
    assert_agrees(hpctrain, config, init)
    wrong = hpctrain.run("check", config, f"--set={init}", device="cuda", simulator=["--wrong", "cudnn_dw:scaled"])
    assert re.search(r"layer 'conv'.* \d+ of 36 values wrong in the weights' gradient", wrong.refused(69))
