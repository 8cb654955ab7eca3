"""A hash of a tensor's elements, whatever their layout in memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xxhash

from tdbg.model.dtypes import Array

NO_HASH = 0
_PIECE = 2**16  # elements, so that a piece that is rearranged stays in the cache
_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def content_hash(array: Array, *, may_have_nan: bool = True, may_have_zero: bool = True) -> int:
    """The 64-bit XXH3 of the elements in C order, and never `NO_HASH`.

    All NaNs count as one value, and so do both zeros. To know that there is none saves time.
    """
    digest = xxhash.xxh3_64()
    is_plain = not (may_have_nan or may_have_zero) or array.dtype.kind in "biu"
    for piece in (array.reshape(-1),) if is_plain and array.flags.c_contiguous else _pieces(array):
        if not is_plain:
            piece = piece.view(piece.real.dtype) if piece.dtype.kind == "c" else piece
            if may_have_nan or _has_negative_zero(piece):
                piece = _canonical(piece)
        digest.update(piece.view(np.uint8).data)
    return digest.intdigest() or 1


def _pieces(array: Array) -> Iterator[Array]:
    if array.size <= _PIECE:
        yield np.ascontiguousarray(array).reshape(-1)
        return
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    rows = _PIECE * len(array) // array.size
    for start in range(0, len(array), rows or 1):
        yield from _pieces(array[start : start + rows] if rows else array[start])


def _has_negative_zero(piece: Array) -> bool:
    """Its bits are those of the least integer."""
    size = piece.itemsize
    return bool(piece.size) and int(piece.view(_SIGNED[size]).min()) == -(1 << 8 * size - 1)


def _canonical(piece: Array) -> Array:
    with np.errstate(all="ignore"):
        # The sum of -0 and 0 is 0. NumPy is slow at the narrow types, so those go by float32.
        wide = piece if piece.itemsize >= 4 else piece.astype(np.float32)
        wide = wide + wide.dtype.type(0)
        wide[np.isnan(wide)] = np.nan
        return wide.astype(piece.dtype, copy=False)
