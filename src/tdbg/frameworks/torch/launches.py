# mypy: disable-error-code="import-not-found, import-untyped"
"""Works out the Triton kernel's arguments for a layout. Importing this needs Triton."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch import triton_kernel as kernel
from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.model.layout import Layout
from tdbg.summaries.layout import simplify

_MOST_DIMENSIONS = 4
_MOST_STRIDED = 2**31  # elements, whose indices the kernel divides in 32 bits
_TILES_PER_PROGRAM = 2  # at least, in a large tensor

# Takes the addresses of the tensor, of its row and of the scratch memory, and a stream's handle.
Launch = Callable[[int, int, int, int], None]


class Work(NamedTuple):
    programs: int
    numbers: tuple[int, ...]  # the kernel's arguments from `count` on


def prepare(layout: Layout) -> Launch | None:
    """None for the rare layout that the kernel cannot walk. Its device must be the current one."""
    if (work := divide(layout)) is None:
        return None
    compiled, table = _compile(layout.dtype, layout.device)
    # As Inductor calls it. `compiled[grid]` would build a report for profilers at each launch.
    run, grid = compiled.run, (work.programs, 1, 1)
    handles = compiled.function, compiled.packed_metadata, None, None, None
    table_address = 0 if table is None else table.untyped_storage().data_ptr()
    rest = table_address, *work.numbers, *constants(layout.dtype)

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
    each = max(-(-tiles // (kernel.MOST_PROGRAMS.value - 1)), _TILES_PER_PROGRAM)
    sizes, steps = (*shape[::-1], *[1] * missing)[:-1], (*strides[::-1], *[0] * missing)
    numbers = count, each * kernel.TILE.value, repeats, *sizes, *steps
    return Work(-(-tiles // each) + bool(rest), numbers)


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


def table_of(dtype: str, device: str) -> torch.Tensor | None:
    if not dtype.startswith("float8"):
        return None
    with internals.unobserved(), np.errstate(all="ignore"):
        values = np.arange(256, dtype=np.uint8).view(NUMPY_DTYPES[dtype]).astype(np.float32)
        return torch.from_numpy(values).to(device)


@functools.cache
def _compile(dtype: str, device: str) -> tuple[Any, torch.Tensor | None]:
    compiled = kernel.summarize.warmup(
        *[0] * 14,
        *constants(dtype),
        grid=(1,),
        num_warps=kernel.WARPS,
        maxnreg=kernel.REGISTERS,
        enable_fp_fusion=dtype != "complex128",  # Its magnitudes must round as on the host.
    )
    return compiled, table_of(dtype, device)
