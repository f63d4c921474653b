"""The archives of each PyTorch in exports/ keep opening."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness.files import write_config, write_hdf5

EXPORTS = Path(__file__).parent / "exports"


@pytest.mark.parametrize("version", ["2.9", "2.13"])
def test_an_archive_gives_the_outputs_that_its_pytorch_did(hpctrain, tmp_path, device, version):
    write_hdf5(tmp_path / "d.h5", x=np.sin(np.arange(384)).reshape(2, 4, 6, 8), y=np.arange(2))
    sections = {"data": {"train": "d.h5", "input_axes": "NCHW"}, "model": {"file": EXPORTS / f"pytorch-{version}.pt2"}}
    config = write_config(tmp_path / "c.ini", sections, {"train": {"precision": "fp32"}, "output": {"dir": "out"}})
    hpctrain.train(config, "optimizer.lr=0", "model.freeze=norm", device=device)
    expected = json.loads((EXPORTS / f"pytorch-{version}.json").read_text())
    np.testing.assert_allclose(hpctrain.predict(config, "d.h5", device=device), expected, atol=1e-5)
