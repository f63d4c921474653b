"""Chunks as the plugins for blosc, lz4 and bitshuffle write them, made with the compressors' own libraries.

Installing the plugins would let HDF5 decode for the program under test.
"""

import ctypes
import ctypes.util
import functools
import itertools
import struct
from collections.abc import Callable
from typing import NamedTuple

import h5py
import numpy as np


class Filter(NamedTuple):
    number: int
    values: tuple[int, ...]
    encode: Callable[[bytes], bytes]


@functools.cache
def _load(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(ctypes.util.find_library(library))


def _compress(library: str, function: str, data: bytes, arguments: Callable[..., tuple[object, ...]]) -> bytes:
    room = ctypes.create_string_buffer(2 * len(data) + 1024)
    call = getattr(_load(library), function)
    size = call(*arguments(room, ctypes.c_size_t(len(room)), ctypes.c_size_t(len(data))))
    assert size > 0
    return room.raw[:size]


def _lz4(data: bytes) -> bytes:
    return _compress("lz4", "LZ4_compress_default", data, lambda room, most, size: (data, room, size, most))


def _zstd(data: bytes) -> bytes:
    return _compress("zstd", "ZSTD_compress", data, lambda room, most, size: (room, most, data, size, 3))


def _cut(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data), size)]


def _framed(size: int, block_bytes: int, blocks: list[bytes]) -> bytes:
    return struct.pack(">QI", size, block_bytes) + b"".join(struct.pack(">I", len(one)) + one for one in blocks)


def blosc(width: int, codec: str, shuffle: int) -> Filter:
    """`shuffle` is 0 for none, 1 for bytes and 2 for bits."""

    def encode(data: bytes) -> bytes:
        options = (codec.encode(), ctypes.c_size_t(0), 1)
        start = (5, shuffle, ctypes.c_size_t(width))
        return _compress(
            "blosc", "blosc_compress_ctx", data, lambda room, most, size: (*start, size, data, room, most, *options)
        )

    return Filter(32001, (2, 2, width), encode)


def lz4(block_bytes: int = 1 << 30) -> Filter:
    def encode(data: bytes) -> bytes:
        blocks = [min(block, _lz4(block), key=len) for block in _cut(data, block_bytes)]
        return _framed(len(data), min(block_bytes, len(data)), blocks)

    return Filter(32004, (block_bytes,), encode)


def bitshuffle(width: int, codec: str, block: int = 0) -> Filter:
    """`block` counts elements, and is 0 for the default."""
    number, compress = {"none": (0, None), "lz4": (2, _lz4), "zstd": (3, _zstd)}[codec]
    block_bytes = width * (block or max(8192 // width // 8 * 8, 128))

    def planes(data: bytes) -> bytes:
        bits = np.unpackbits(np.frombuffer(data, "u1").reshape(-1, width), axis=1, bitorder="little")
        return np.packbits(bits.T, axis=1, bitorder="little").tobytes()

    def encode(data: bytes) -> bytes:
        end = len(data) - len(data) % (8 * width)
        blocks = [planes(one) for one in _cut(data[:end], block_bytes)]
        body = _framed(len(data), block_bytes, list(map(compress, blocks))) if compress else b"".join(blocks)
        return body + data[end:]

    return Filter(32008, (0, 5, width, block, number), encode)


def add_filtered(file: h5py.File, name: str, values: np.ndarray, chunks: tuple[int, ...], how: Filter) -> h5py.Dataset:
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_filter(how.number, h5py.h5z.FLAG_OPTIONAL, how.values)
    dataset = file.create_dataset(name, values.shape, values.dtype, chunks=chunks, dcpl=creation)
    for corner in itertools.product(*map(range, itertools.repeat(0), values.shape, chunks)):
        part = values[tuple(slice(at, at + size) for at, size in zip(corner, chunks, strict=True))]
        whole = np.pad(part, [(0, size - have) for size, have in zip(chunks, part.shape, strict=True)])
        dataset.id.write_direct_chunk(corner, how.encode(whole.tobytes()))
    return dataset
