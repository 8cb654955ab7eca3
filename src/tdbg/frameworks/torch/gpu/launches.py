# mypy: disable-error-code="import-not-found, import-untyped"
"""Works out the Triton kernels' arguments for a layout or a list. Importing this needs Triton."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.gpu import triton_kernel as kernel
from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.model.layout import Layout
from tdbg.model.summary import ROW
from tdbg.summaries.walk import simplify

_MOST_DIMENSIONS = 4
_MOST_STRIDED = 2**31  # elements, whose indices the kernel divides in 32 bits
_TILES_PER_PROGRAM = 2  # at least, in a large tensor
_MOST_SHARES = 1023  # into which the whole tiles of a launch are divided
# Beyond those shares, a tensor may need a program for its last tiles and one for what is left.
LONGEST_LIST = (kernel.MOST_PROGRAMS.value - _MOST_SHARES) // 2

# What a program of a list reads: its tensor's address, row and count of elements, and that tensor's
# first program and count of programs. Each has a copy of its own, so that none has to search.
ORDER = struct.Struct("<3q2i")

# Takes the addresses of the tensor, of its row and of the scratch memory, and a stream's handle.
Launch = Callable[[int, int, int, int], None]


class Work(NamedTuple):
    programs: int
    numbers: tuple[int, ...]  # the kernel's arguments from `count` on


def prepare(layout: Layout) -> Launch | None:
    """None for the rare layout that the kernel cannot walk. Its device must be the current one."""
    if (work := divide(layout)) is None:
        return None
    run, handles, table = _load("summarize", layout.dtype, layout.device)
    grid, rest = (work.programs, 1, 1), (table, *work.numbers, *constants(layout.dtype))

    def launch(address: int, row: int, scratch: int, stream: int) -> None:
        run(*grid, stream, *handles, address, row, scratch, *rest)

    return launch


def divide(layout: Layout) -> Work | None:
    """Share out a tensor that has elements among the kernel's programs."""
    shape, strides, _, repeats = simplify(layout.shape, layout.strides, 1)
    count, missing = math.prod(shape), _MOST_DIMENSIONS - len(shape)
    if missing < 0 or (len(shape) > 1 and count >= _MOST_STRIDED):
        return None
    tiles, rest = divmod(count, kernel.TILE.value)
    each = _tiles_per_program(tiles)
    sizes, steps = (*shape[::-1], *[1] * missing)[:-1], (*strides[::-1], *[0] * missing)
    numbers = count, each * kernel.TILE.value, repeats, *sizes, *steps
    return Work(-(-tiles // each) + bool(rest), numbers)


def divide_list(addresses: Sequence[int], counts: Sequence[int], row: int) -> tuple[bytes, int]:
    """The orders for dense tensors whose rows follow each other from `row` on, and the share."""
    tile, pack, row_size = kernel.TILE.value, ORDER.pack, ROW.size
    share = tile * _tiles_per_program(sum(counts) // tile)
    orders, first = [], 0
    for address, count in zip(addresses, counts, strict=True):
        rest = count % tile
        programs = -((rest - count) // share) + (rest > 0)
        orders.append(pack(address, row, count, first, programs) * programs)
        first += programs
        row += row_size
    return b"".join(orders), share


def launch_list(
    like: Layout, orders: int, size: int, share: int, scratch: int, stream: int
) -> None:
    """Takes the address and size of the orders. The tensors' device must be the current one."""
    run, handles, table = _load("summarize_list", like.dtype, like.device)
    arguments = orders, scratch, table, share, *constants(like.dtype)
    run(size // ORDER.size, 1, 1, stream, *handles, *arguments)


def _tiles_per_program(tiles: int) -> int:
    return max(-(-tiles // _MOST_SHARES), _TILES_PER_PROGRAM)


def constants(dtype: str) -> tuple[Any, str]:
    """The type that the kernel loads, and what it makes of that."""
    if dtype == "bool":
        return tl.uint8, "bool"
    if dtype == "bfloat16":  # Older cards lack the type.
        return tl.uint16, "bfloat16"
    if dtype.startswith("float8"):  # Which of them Triton can convert depends on the card.
        return tl.uint8, "table"
    if dtype.startswith("complex"):
        return tl.float32 if dtype == "complex64" else tl.float64, "complex"
    return getattr(tl, dtype), "real"


def new_scratch(device: str) -> torch.Tensor:
    with internals.unobserved():
        return torch.zeros(kernel.SCRATCH_BYTES, dtype=torch.uint8, device=device)


@functools.cache
def _table(dtype: str, device: str) -> torch.Tensor | None:
    if not dtype.startswith("float8"):
        return None
    with internals.unobserved(), np.errstate(all="ignore"):
        values = np.arange(256, dtype=np.uint8).view(NUMPY_DTYPES[dtype]).astype(np.float32)
        return torch.from_numpy(values).to(device)


@functools.cache
def _load(name: str, dtype: str, device: str) -> tuple[Any, tuple[Any, ...], int]:
    """A kernel's launcher, the arguments that follow the stream, and the address of its table."""
    compiled, table = _compile(getattr(kernel, name), dtype), _table(dtype, device)
    # As Inductor calls it. `compiled[grid]` would build a report for profilers at each launch.
    run = compiled.run  # This loads it, so it comes before `function`.
    handles = compiled.function, compiled.packed_metadata, None, None, None
    return run, handles, 0 if table is None else table.untyped_storage().data_ptr()


def _compile(function: Any, dtype: str) -> Any:
    return function.warmup(
        *[0] * (len(function.arg_names) - len(constants(dtype))),
        *constants(dtype),
        grid=(1,),
        num_warps=kernel.WARPS,
        maxnreg=kernel.REGISTERS,
        enable_fp_fusion=dtype != "complex128",  # Its magnitudes must round as on the host.
    )
