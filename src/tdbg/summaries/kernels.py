"""Which implementations of the summary can run here, and which one is used."""

from __future__ import annotations

import os
from collections.abc import Callable

from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.summaries import fallback
from tdbg.summaries.walk import Walk

Reader = Callable[[int], bytes]

try:
    import tdbg.summaries._kernel as _kernel
except ImportError:
    _COMPILED: tuple[str, ...] = ()
else:
    _COMPILED = _kernel.KERNELS

# Fastest first.
AVAILABLE = (*_COMPILED, "numpy")
KERNEL = "numpy" if os.environ.get("TDBG_NO_KERNEL") else AVAILABLE[0]


def use_threads(pool: object) -> None:
    """`pool` is a capsule of a `ThreadPool`, as csrc/pieces.h has it."""
    if _COMPILED:
        _kernel.use_threads(pool)


def plan(kernel: str, dtype: str, walk: Walk) -> Reader:
    if kernel == "numpy":
        return fallback.Plan(NUMPY_DTYPES[dtype], walk).read
    # The interpreter has a fast path for calls to a built-in method with one argument.
    return _kernel.Plan(kernel, dtype, *walk).read
