"""A hash of a tensor's elements, whatever their layout in memory."""

from __future__ import annotations

import hashlib

import numpy as np

from tdbg.model.dtypes import INEXACT, Array

NO_HASH = 0
_PIECE = 2**16  # elements, so that a piece that is rearranged stays in the cache


def content_hash(array: Array, *, is_plain: bool = False) -> int:
    """The first 64 bits of the SHA-1 of the elements in C order, and never `NO_HASH`.

    All NaNs count as one value, and so do both zeros. `is_plain` promises that there is neither.
    """
    digest = hashlib.sha1(usedforsecurity=False)
    _feed(digest, array, is_plain or array.dtype.name not in INEXACT)
    return int.from_bytes(digest.digest()[:8], "little") or 1


def _feed(digest: hashlib._Hash, array: Array, is_plain: bool) -> None:
    if array.size > _PIECE:
        if array.flags.c_contiguous:
            array = array.reshape(-1)
        rows = _PIECE * len(array) // array.size
        for start in range(0, len(array), rows or 1):
            _feed(digest, array[start : start + rows] if rows else array[start], is_plain)
        return
    piece = np.ascontiguousarray(array).reshape(-1)
    digest.update((piece if is_plain else _canonical(piece)).view(np.uint8).data)


def _canonical(piece: Array) -> Array:
    if piece.dtype.name.startswith("complex"):
        piece = piece.view(piece.real.dtype)
    with np.errstate(all="ignore"):
        # The sum of -0 and 0 is 0. NumPy is slow at the narrow types, so those go by float32.
        wide = piece if piece.itemsize >= 4 else piece.astype(np.float32)
        wide = wide + wide.dtype.type(0)
        wide[np.isnan(wide)] = np.nan
        return wide.astype(piece.dtype, copy=False)
