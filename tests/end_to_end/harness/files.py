"""Writing the program's inputs and reading its outputs."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np


def write_shards(
    prefix: Path, x: np.ndarray, y: np.ndarray, counts: Sequence[int] = (), axes: Sequence[str] = ()
) -> list[Path]:
    """Cut the samples into PREFIX-0.h5 and so on, of `counts` rows each. `axes` are the attributes of x and y."""
    paths = []
    first = 0
    for index, count in enumerate(counts or [len(x)]):
        paths.append(prefix.with_name(f"{prefix.name}-{index}.h5"))
        with h5py.File(paths[-1], "w") as file:
            file["x"], file["y"] = x[first : first + count], y[first : first + count]
            for name, letters in zip("xy", axes, strict=False):
                file[name].attrs["axes"] = letters
        first += count
    assert first == len(x) == len(y)
    return paths


def write_hdf5(path: Path, attributes: Mapping[str, Any] | None = None, **datasets: Any) -> None:
    """The attributes are the first dataset's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file[next(iter(datasets))].attrs.update(attributes or {})


def write_config(path: Path, *layers: Mapping[str, Mapping[str, object]]) -> Path:
    """Write {section: {key: value}}. Later mappings override earlier ones, and None removes a key."""
    merged: dict[str, dict[str, object]] = {}
    for sections in layers:
        for section, keys in sections.items():
            merged.setdefault(section, {}).update(keys)
    lines = []
    for section, keys in merged.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in keys.items() if value is not None), ""]
    path.write_text("\n".join(lines))
    return path


def read_metrics(path: Path, event: str | None = None) -> list[dict]:
    """The records of a JSON lines file, or of an output folder's metrics.jsonl."""
    text = (path / "metrics.jsonl" if path.is_dir() else path).read_text()
    return [record for record in map(json.loads, text.splitlines()) if event in (None, record["event"])]


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """The float32 tensors of a file, or of an output folder's model.safetensors."""
    data = (path / "model.safetensors" if path.is_dir() else path).read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] in ("I64", "BOOL"):
            continue
        assert entry["dtype"] == "F32", name
        begin, end = entry["data_offsets"]
        tensors[name] = np.frombuffer(data[start + begin : start + end], "<f4").reshape(entry["shape"])
    return tensors


def read_dataset(path: Path, name: str = "predictions") -> np.ndarray:
    with h5py.File(path) as file:
        return file[name][...]


def write_safetensors(path: Path, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None = None) -> Path:
    """Write the tensors as float32."""
    header, data = {"__metadata__": dict(metadata)} if metadata else {}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + 4 * tensor.size]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path
