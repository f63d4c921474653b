"""`hpctrain pack` takes each input once, with its own target, and replaces nothing of the user's."""

import h5py
import numpy as np
import pytest

from harness.files import write_hdf5


@pytest.fixture
def pack(hpctrain, tmp_path):
    """Each file's values are its place in its list."""

    def run(inputs, targets):
        for place, name in enumerate(inputs):
            np.save(tmp_path / name, np.full((len(targets), 3), place))
        for place, name in enumerate(targets):
            np.save(tmp_path / name, np.full(len(inputs), place))
        return hpctrain.run("pack", "--inputs", *inputs, "--targets", *targets, "--output", "p")

    return run


def test_the_same_data_twice_is_refused(hpctrain, tmp_path):
    write_hdf5(tmp_path / "a.h5", x=np.ones((4, 3)))
    write_hdf5(tmp_path / "b.h5", x=h5py.ExternalLink(tmp_path / "a.h5", "x"))
    (tmp_path / "c.h5").symlink_to("a.h5")
    for other in ("a.h5", "b.h5", "c.h5"):
        hpctrain.run("pack", "--inputs", "a.h5", other, "--output", "p").refused(64, f"twice: a.h5 and {other}")


@pytest.mark.parametrize(
    ("inputs", "targets", "words"),
    [
        (["x0.npy", "x1.npy", "x2.npy"], ["y1.npy", "y0.npy"], "y1.npy before y0.npy"),
        (["x_train.npy"], ["y_test.npy"], "different splits"),
        (["era_20000101.npy", "era_20010101.npy"], ["lab2001.npy", "lab2002.npy"], "do not tell"),
        (["cats.npy", "dogs.npy"], ["lab_b.npy", "lab_a.npy"], "do not tell"),
    ],
)
def test_doubtful_pairs_are_refused(pack, inputs, targets, words):
    pack(inputs, targets).refused(64, words)


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [
        (["era_20000101-20001231.npy", "era_20010101-20011231.npy"], ["lab2000.npy", "lab2001.npy"]),
        (["cats.npy", "dogs.npy"], ["lab_a.npy", "lab_b.npy"]),
    ],
)
def test_lists_in_natural_order_are_paired(pack, tmp_path, inputs, targets):
    pack(inputs, targets).succeeded()
    with h5py.File(tmp_path / "p-000.h5") as file:
        assert list(file["x"][:, 0]) == list(file["y"]) == [0, 0, 1, 1]


def test_a_file_that_only_looks_like_a_shard_is_kept(hpctrain, tmp_path):
    write_hdf5(tmp_path / "p-000.h5", {"axes": "NHWC"}, x=np.ones((4, 8, 8, 3)), y=np.ones((4, 8, 8)))
    before = (tmp_path / "p-000.h5").read_bytes()
    np.save(tmp_path / "x.npy", np.ones((3, 2)))
    hpctrain.run("pack", "--inputs", "x.npy", "--output", "p", "--overwrite").refused(74, "p-000.h5")
    assert (tmp_path / "p-000.h5").read_bytes() == before
