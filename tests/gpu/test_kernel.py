"""The Triton kernel gives the C kernel's answers: on a GPU, or else in Triton's interpreter."""

import math
from dataclasses import astuple

import numpy as np
import pytest
import torch

from tdbg.frameworks.torch.buffers import Plans, to_numpy
from tdbg.model.dtypes import FLOATS, INEXACT, NUMPY_DTYPES, largest, smallest
from tdbg.model.summary import NO_ROW, Summary
from tdbg.summaries import summarize

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TILE = 4096
VIEWS = {
    "unaligned": lambda x: x[1:],
    "every third": lambda x: x[::3],
    "transposed": lambda x: x.view(96, -1).T,
    "columns": lambda x: x.view(96, -1)[:, 5:70],
    "four dimensions": lambda x: x.view(8, 6, 4, -1)[:7, :5, :3, 1::2],
    "broadcast": lambda x: x[:700].view(70, 1, 10).expand(70, 9, 10),
    "overlapping": lambda x: x[:500].unfold(0, 20, 3),
    "one number": lambda x: x[17],
}


def on_gpu(storage, layout):
    from tdbg.frameworks.torch import cuda

    gpus, row = cuda.gpus(), bytearray(NO_ROW)
    assert gpus.start(row, storage, layout, gpus.lane(storage, layout.gpu, True))
    gpus.wait()
    return row


def interpreted(storage, layout):
    from tdbg.frameworks.torch import launches, triton_kernel

    work, table = launches.divide(layout), launches.table_of(layout.dtype, "cpu")
    row, scratch = torch.zeros(len(NO_ROW), dtype=torch.uint8), launches.new_scratch("cpu")
    places = [t.data_ptr() for t in (row, scratch, scratch if table is None else table)]
    with np.errstate(all="ignore"):
        triton_kernel.summarize[work.programs,](
            storage.data_ptr() + layout.start,
            *places,
            *work.numbers,
            *launches.constants(layout.dtype),
        )
    return row.numpy().tobytes()


@pytest.fixture
def check(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")

    def check_tensor(tensor):
        run = on_gpu if DEVICE == "cuda" else interpreted
        found = Summary.unpack(run(*Plans().locate(tensor)))
        expected = summarize(to_numpy(tensor))
        assert repr(astuple(found)[:8]) == repr(astuple(expected)[:8])
        assert found.agrees_with(expected), (found, expected)
        assert found.variance == pytest.approx(expected.variance, 1e-4, 1e-320, nan_ok=True)

    return check_tensor


def as_tensor(values, dtype):
    with np.errstate(all="ignore"):
        array = np.ascontiguousarray(values).astype(NUMPY_DTYPES[dtype])
    return torch.from_numpy(array.view(np.uint8)).to(DEVICE).view(getattr(torch, dtype))


def numbers(count, dtype="float32"):
    values = np.random.default_rng(count).normal(2, 20, count)
    values[::5] = 0
    if dtype.startswith(("uint", "float8_e8m0")):
        return np.abs(values)
    return values + 1j * values[::-1] if dtype.startswith("complex") else values


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_dtype(dtype, check):
    values = numbers(3 * TILE + 77, dtype)
    check(as_tensor(values, dtype))
    check(as_tensor(values, dtype)[5::2])
    if dtype in INEXACT:
        values[[3, TILE + 9, 2 * TILE + 1, -1]] = math.nan, math.inf, -math.inf, math.nan
        check(as_tensor(values, dtype))
        check(as_tensor(np.full(TILE + 1, math.nan), dtype))


@pytest.mark.parametrize("dtype", sorted(FLOATS - {"float32", "float64"}))
def test_every_bit_pattern(dtype, check):
    size = NUMPY_DTYPES[dtype].itemsize
    check(as_tensor(np.arange(256**size, dtype=f"u{size}").view(NUMPY_DTYPES[dtype]), dtype))


@pytest.mark.parametrize("count", [1, 127, 1025, TILE - 1, TILE, 2 * TILE, 2 * TILE + 1, 5 * TILE])
def test_every_kind_of_size(count, check):
    check(as_tensor(numbers(count), "float32"))


@pytest.mark.parametrize("view", VIEWS)
def test_strided_tensors(view, check):
    values = numbers(3 * TILE)
    values[101] = -math.inf
    check(VIEWS[view](as_tensor(values, "float32")))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_the_ends_of_the_range(dtype, check):
    values = numbers(3 * TILE, dtype) / 128
    for scale in (largest(dtype), 1e12, 1e-15, 1e-25, smallest(dtype) * 1e9):
        check(as_tensor(values * scale, dtype))


def test_data_that_barely_varies_or_has_one_outlier(check):
    values = numbers(3 * TILE)
    check(as_tensor(np.full(3 * TILE, 0.1), "float32"))
    check(as_tensor(1000 + values * 1e-5, "float32"))
    values[0] = 1e7
    check(as_tensor(values, "float32"))


def test_more_programs_than_the_last_one_has_lanes(check):
    values = numbers(270 * TILE + 5) + np.arange(270 * TILE + 5) / 10_000
    values[: 2 * TILE], values[-3 * TILE] = math.nan, math.inf
    check(as_tensor(values, "float32"))
