"""Saves an array in NumPy's own format."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import scans
from tdbg.commands import cells, files
from tdbg.commands.cursor import Cursor
from tdbg.model.dtypes import Array, computable


def file_name(given: str) -> str:
    """A new file with no extension gets `.npy`, as from `numpy.save`."""
    is_whole = os.path.splitext(given)[1] or os.path.exists(os.path.expanduser(given))
    return given if is_whole or not os.path.basename(given) else f"{given}.npy"


def save(cursor: Cursor, array: Array, path: str) -> str:
    """Returns what to tell the user. A type that only ml_dtypes has is widened."""
    dtype = _saved_dtype(array.dtype)
    report = functools.partial(cursor.progress.report, f"writing {path}")
    with files.writing(cursor, path) as file:
        pieces = (piece for _, piece in scans.pieces(array, report))
        for data in encoded(array.shape, array.dtype, pieces):
            file.write(data)
    size = cells.size(array.size * dtype.itemsize)
    told = f"Wrote {dtype.name} {wording.index(array.shape)} to {path} ({size})."
    if dtype != array.dtype:
        told += f" NumPy has no {array.dtype.name}, so it was widened to {dtype.name}, exactly."
    return told


def encoded(
    shape: tuple[int, ...], dtype: np.dtype[Any], pieces: Iterable[Array]
) -> Iterator[bytes]:
    """The content of the file, from pieces of the array in row-major order."""
    header = io.BytesIO()
    fields = {"descr": _saved_dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)  # type: ignore[no-untyped-call,unused-ignore]
    yield header.getvalue()
    for piece in pieces:
        yield computable(piece).tobytes()


def _saved_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return computable(np.empty(0, dtype)).dtype
