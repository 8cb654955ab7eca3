"""Tensors' elements, in safetensors files."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.recording.segment import MALFORMED, Damaged, replacing

# safetensors' NumPy interface lacks the other types. They are stored as their bytes.
_NATIVE = {name for name, dtype in NUMPY_DTYPES.items() if dtype.type.__module__ == "numpy"} - {
    "complex64",
    "complex128",
}


def tensor_key(serial: int, position: int) -> str:
    return f"{serial}/tensor/{position}"


def random_key(serial: int, position: int) -> str:
    return f"{serial}/random/{position}"


def write(path: Path, arrays: Mapping[str, Array]) -> int:
    stored, notes = {}, {}
    for key, array in arrays.items():
        whole = np.asarray(array, order="C")
        raw = whole.reshape(-1).view(np.uint8)
        stored[key] = whole if whole.dtype.name in _NATIVE else raw
        notes[key] = json.dumps([whole.dtype.name, whole.shape, zlib.crc32(raw.data)])
    with replacing(path) as draft:
        return draft.write_bytes(save(stored, metadata=notes))


def keys(path: Path) -> list[str]:
    try:
        with safe_open(path, "np") as file:
            return list(file.keys())
    except (SafetensorError, OSError):
        raise Damaged(f"{path.name} is damaged: it is no safetensors file.") from None


def read(path: Path, key: str) -> Array:
    try:
        with safe_open(path, "np") as file:
            dtype, shape, checksum = json.loads(file.metadata()[key])
            raw = file.get_tensor(key).reshape(-1).view(np.uint8)
        if zlib.crc32(raw.data) == checksum:
            array: Array = raw.view(NUMPY_DTYPES[dtype]).reshape(shape)
            return array
    except (SafetensorError, OSError, *MALFORMED):
        pass
    raise Damaged(f"{path.name} is damaged: the checksum of a tensor in it is wrong.")
