"""Summaries see each element once, wherever the strides put it."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdbg.model.dtypes import NUMPY_DTYPES
from tdbg.model.summary import Summary
from tdbg.summaries import reader, summarize
from tdbg.summaries.walk import Walk, simplify

SEEDED = settings(derandomize=True, database=None, deadline=None)


def sample(dtype, count):
    values = np.random.default_rng(count).normal(0, 20, count)
    values[3::41] = -math.inf
    values[7::1009] = math.inf
    with np.errstate(all="ignore"):
        return values.astype(NUMPY_DTYPES[dtype])


def misaligned(values, by):
    copy = np.empty(by + values.nbytes, np.uint8)[by:].view(values.dtype)
    copy[:] = values
    return copy


@settings(SEEDED, max_examples=300)
@given(
    dtype=st.sampled_from(sorted(NUMPY_DTYPES)),
    dims=st.lists(st.tuples(st.integers(1, 8), st.integers(-9, 9)), max_size=4),
    misalignment=st.integers(0, 3),
)
def test_any_strides(check, dtype, dims, misalignment):
    shape, strides = [size for size, _ in dims], [stride for _, stride in dims]
    reaches = [(size - 1) * stride for size, stride in dims]
    # No spare elements, so that a sanitizer sees any read outside the tensor.
    memory = misaligned(sample(dtype, 1 + sum(map(abs, reaches))), misalignment)
    first = -sum(reach for reach in reaches if reach < 0)
    itemsize = memory.itemsize
    byte_strides = [stride * itemsize for stride in strides]
    view = np.ndarray(shape, memory.dtype, memory.view(np.uint8), first * itemsize, byte_strides)
    check(view)
    row = reader(dtype, shape, strides)(view.ctypes.data)
    assert repr(Summary.unpack(row)) == repr(summarize(view))


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float32", "float64", "int64", "complex128"])
@pytest.mark.parametrize("length", [3, 33, 64, 96, 600, 2048, 2100])
def test_rows_with_gaps(check, dtype, length):
    rows = 2 + 2200 // length
    padded = sample(dtype, 2 * (rows + 1) * (length + 5)).reshape(2, rows + 1, length + 5)
    check(padded[:, 1:, 5:])


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex128"])
def test_long_row_with_a_step(check, dtype):
    check(sample(dtype, 27_000)[::-3])


def test_gaps_do_not_reach_the_range_of_positive_rows(check):
    padded = np.zeros((40, 70), np.float32)
    padded[:, :64] = np.arange(40 * 64, 0, -1).reshape(40, 64)
    check(padded[:, :64])


def test_stride_that_is_no_multiple_of_the_element_size(check):
    records = np.zeros(100, [("flag", "u1"), ("value", "f4")])
    records["value"] = sample("float32", 100)
    check(records["value"])


@pytest.mark.parametrize("dtype", sorted(NUMPY_DTYPES))
def test_empty_tensor_at_address_zero(kernel, dtype):
    summary = Summary.unpack(reader(dtype, (3, 0, 2), (0, 0, 1), _kernel=kernel)(0))
    assert repr(summary) == repr(Summary(*[0] * 6, *[math.nan] * 5))


def test_broadcast_elements_are_counted_without_being_visited(kernel):
    view = np.broadcast_to(np.array([-1, 3, math.nan], np.float32), (10**15, 3))
    assert summarize(view, _kernel=kernel) == Summary(
        10**15, 0, 0, 10**15, 0, 10**15, -1, 3, 1, 2, 4
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int32"])
def test_row_does_not_depend_on_alignment(kernel, dtype):
    values = sample(dtype, 5001)
    read = reader(dtype, values.shape, (1,), _kernel=kernel)
    copies = [misaligned(values, by) for by in range(64)]
    assert len({read(copy.ctypes.data) for copy in copies}) == 1


def test_permuted_flipped_and_broadcast_tensor_becomes_one_run():
    assert simplify((4, 1, 5, 2, 3), (4, 999, 0, 48, -16), 4) == Walk((24,), (4,), -32, 5)
