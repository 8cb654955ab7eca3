"""The arithmetic of a comparison, against Python's exact numbers."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tdbg.analysis.arrays import slices
from tdbg.analysis.arrays.differences import Counts, ShapesDiffer, between
from tdbg.model.dtypes import FLOATS, INTEGERS, NUMPY_DTYPES

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "complex64"])
@pytest.mark.parametrize(
    ("tolerance", "bound", "shown"),
    [(0, 0, [1, 2, 3, -4]), (50, 2, [0, 0, 3, -4]), (75, 3, [0, 0, 0, -4]), (100, 4, [0, 0, 0, 0])],
)
def test_the_tolerance_is_mindinsights(dtype, tolerance, bound, shown):
    current, other = np.array([[2, 3, 4, -3], [1, 1, 1, 1]]).astype(NUMPY_DTYPES[dtype])
    found = between(current, other, tolerance=tolerance)
    assert (found.bound, found.values.tolist()) == (bound, shown)
    assert found.summary.zero == found.counts.tolerated == shown.count(0)
    assert [change.difference for change in found.largest] == [d for d in shown[::-1] if d]


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_a_difference_right_at_the_bound_is_tolerated(dtype):
    current = np.arange(101).astype(dtype)
    for percent in range(101):
        assert between(current, current * 0, tolerance=percent).counts.tolerated == percent


def test_the_bound_is_that_of_the_whole_whatever_the_slice():
    current = np.array([[1.0, 6], [100, INF]])
    found = between(current, np.zeros((2, 2)), selection=slices.select((2, 2), "[0]"), tolerance=5)
    assert (found.bound, found.values.tolist(), found.largest[0].at) == (5, [0, 6], (0, 1))


@settings(deadline=None, database=None)
@given(st.data(), st.sampled_from(sorted(INTEGERS | {"bool"})))
def test_integers_never_wrap(data, dtype):
    current, other = data.draw(arrays.arrays(dtype, (2, 4)))
    exact = [int(a) - int(b) for a, b in zip(current, other, strict=True)]
    found = between(current, other)
    is_float = found.values.dtype.kind == "f"
    assert found.values.tolist() == (list(map(float, exact)) if is_float else exact)
    assert found.counts.equal == exact.count(0)


def test_neighbours_among_huge_integers_differ():
    current = np.array([2**64 - 1, 0, 2**64 - 1], np.uint64)
    other = np.array([2**64 - 2, 2**64 - 1, 2**64 - 1], np.uint64)
    assert between(current, other).values.tolist() == [1, -(2.0**64), 0]


@pytest.mark.parametrize("dtype", sorted(FLOATS - {"float64", "float8_e8m0fnu"}))
def test_finite_floats_have_a_finite_difference(dtype):
    import ml_dtypes

    most = float(ml_dtypes.finfo(NUMPY_DTYPES[dtype]).max)
    current = np.array([most, -most]).astype(NUMPY_DTYPES[dtype])
    assert between(current, current[::-1]).values.tolist() == [2 * most, -2 * most]


def test_nan_and_inf_are_told_apart_and_never_tolerated():
    current = np.array([NAN, INF, 1, 1, INF, NAN, -INF, NAN, 3, 1], np.float32)
    other = np.array([1, 1, NAN, INF, -INF, INF, -INF, NAN, 1, 1], np.float32)
    found = between(current, other, tolerance=100, most_listed=9)
    np.testing.assert_array_equal(found.values, [NAN, INF, NAN, -INF, INF, NAN, 0, NAN, 0, 0])
    assert found.counts == Counts(
        equal=1,
        tolerated=1,
        became_nonfinite=2,
        became_finite=2,
        other_nonfinite=2,
        same_nonfinite=2,
    )
    assert (found.bound, found.largest) == (2, [])
    assert [change.at for change in found.nonfinite] == [(at,) for at in range(6)]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_scalars_and_empty_arrays(shape):
    found = between(np.full(shape, 3.0), np.full(shape, 1.0), tolerance=10)
    assert (found.values.shape, found.values.sum()) == (shape, 0 if shape else 2)
    assert [change.at for change in found.largest] == ([] if shape else [()])


def test_shapes_must_be_equal_even_where_they_broadcast():
    with pytest.raises(ShapesDiffer, match=r"\[3, 1\] and \[3\]"):
        between(np.ones((3, 1)), np.ones(3))


def test_large_arrays_of_any_layout_take_little_more_than_the_result():
    random = np.random.default_rng(0)
    current = random.integers(0, 2000, (3000, 2000)).astype(np.float32)
    other = random.integers(0, 2000, (2000, 3000)).astype(np.float32).T
    tracemalloc.start()
    found = between(current, other, tolerance=50, most_listed=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * current.nbytes
    exact = current - other
    np.testing.assert_array_equal(found.values, exact * (abs(exact) > abs(exact).max() / 2))
    order = np.argsort(-abs(exact), axis=None, kind="stable")[:20]
    assert [c.at for c in found.largest] == list(
        zip(*np.unravel_index(order, exact.shape), strict=True)
    )
    assert sum(found.counts) == exact.size
