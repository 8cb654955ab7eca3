"""Saves an array in NumPy's own format."""

from __future__ import annotations

import functools
import os

import numpy as np

from tdbg.analysis import scans, wording
from tdbg.analysis.elements import computable
from tdbg.commands import cells, files
from tdbg.commands.cursor import Cursor
from tdbg.model.dtypes import Array


def save(cursor: Cursor, array: Array, path: str) -> str:
    """Returns what to tell the user. A type that only ml_dtypes has is widened.

    A new file with no extension gets `.npy`, as from `numpy.save`.
    """
    path += "" if os.path.splitext(path)[1] or os.path.exists(path) else ".npy"
    dtype = computable(np.empty(0, array.dtype)).dtype
    header = {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    report = functools.partial(cursor.progress.report, f"writing {path}")
    with files.writing(cursor, path) as file:
        np.lib.format.write_array_header_1_0(file, header)  # type: ignore[no-untyped-call,unused-ignore]
        for _, piece in scans.pieces(array, report):
            file.write(computable(piece).tobytes())
    size = cells.size(array.size * dtype.itemsize)
    told = f"Wrote {dtype.name} {wording.index(array.shape)} to {path} ({size})."
    if dtype != array.dtype:
        told += f" NumPy has no {array.dtype.name}, so it was widened to {dtype.name}, exactly."
    return told
