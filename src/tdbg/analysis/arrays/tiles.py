"""An array of any size and rank as a small picture, which loses no NaN, Inf or outlier."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdbg.analysis.arrays import scans
from tdbg.model.dtypes import Array

_SHORT = 32


class Tiles(NamedTuple):
    """The array as a matrix, cut into tiles of `height` rows and `width` columns.

    The columns are the last dimension longer than 1, and the rows all those before it. A tile's
    peak is its NaN if it has one, else its element of the largest magnitude.
    """

    peaks: Array
    height: int
    width: int

    def narrowed(self, most: int) -> Tiles:
        """With neighbours merged, so that there are at most `most` columns of tiles."""
        factor = -(-self.peaks.shape[1] // most)
        starts = np.arange(0, self.peaks.shape[1], factor)
        low = np.minimum.reduceat(self.peaks, starts, axis=1)
        high = np.maximum.reduceat(self.peaks, starts, axis=1)
        return Tiles(_peaks(low, high), self.height, self.width * factor)


def tiles(
    array: Array, most_rows: int, most_columns: int, report: scans.Report = scans.unreported
) -> Tiles:
    """The array must have an element."""
    tiler = Tiler(array.shape, most_rows, most_columns)
    for position, piece in scans.pieces(np.atleast_1d(array.squeeze()), report):
        tiler.add(position, piece)
    return tiler.tiles()


class Tiler:
    """Makes the tiles from pieces of the matrix: some whole rows, or a part of one row."""

    def __init__(self, shape: Sequence[int], most_rows: int, most_columns: int) -> None:
        *leading, self.columns = [size for size in shape if size > 1] or [1]
        self.rows = math.prod(leading)
        self.height = _height(leading, -(-self.rows // most_rows))
        self.width = -(-self.columns // most_columns)
        self._low = np.full((-(-self.rows // self.height), -(-self.columns // self.width)), np.inf)
        self._high = -self._low

    def add(self, position: int, piece: Array) -> None:
        height, width = self.height, self.width
        top, left = divmod(position, self.columns)
        block = scans.real(piece).reshape(-1, piece.shape[-1])
        starts = np.arange(-(left % width), block.shape[1], width).clip(0)
        for row in range(top // height, (top + len(block) - 1) // height + 1):
            band = block[max(row * height - top, 0) : (row + 1) * height - top]
            # NumPy is slow along a short last dimension.
            band = np.asfortranarray(band) if band.shape[1] < _SHORT else band
            for extreme, found in ((np.minimum, self._low), (np.maximum, self._high)):
                touched = found[row, left // width :][: len(starts)]
                with np.errstate(all="ignore"):
                    extreme(touched, extreme.reduceat(extreme.reduce(band), starts), out=touched)

    def tiles(self) -> Tiles:
        return Tiles(_peaks(self._low, self._high), self.height, self.width)


def _peaks(low: Array, high: Array) -> Array:
    return np.where(-low > high, low, high)


def _height(sizes: Sequence[int], least: int) -> int:
    """Where it can, a tile does not straddle two indices of an outer dimension, such as samples."""
    height = 1
    for size in reversed(sizes):
        needed = -(-least // height)
        if needed <= size:
            divisors = (n for n in range(needed, 2 * needed) if size % n == 0)
            return height * (
                needed if height * size == math.prod(sizes) else next(divisors, needed)
            )
        height *= size
    return height
