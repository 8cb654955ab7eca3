"""Runs each test on every implementation, and holds the reference that they are compared with."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import astuple
from fractions import Fraction

import numpy as np
import pytest

from tdbg.model.dtypes import Array
from tdbg.model.summary import Summary
from tdbg.summaries import kernels, summarize

# Allows for rounding to float64 where results are denormal.
DENORMAL_SLACK = 1e-322
# When all of a block's 70 or so float32 additions in a row round the same way.
WORST_MEAN_ERROR = 5e-6


def as_float(element: complex) -> float:
    if not isinstance(element, complex):
        return float(element)
    if math.isnan(element.real) or math.isnan(element.imag):
        return math.nan
    if math.isinf(element.real) or math.isinf(element.imag):
        return math.inf
    return min(math.hypot(element.real, element.imag), sys.float_info.max)


def exact_moments(values: list[float]) -> tuple[float, float, float]:
    """Mean, mean absolute value and variance, from sums of integers."""
    ratios = [value.as_integer_ratio() for value in values]
    denominator = max(bottom for _, bottom in ratios)
    integers = [top * (denominator // bottom) for top, bottom in ratios]
    mean = Fraction(sum(integers), len(values) * denominator)
    mean_abs = Fraction(sum(map(abs, integers)), len(values) * denominator)
    variance = Fraction(sum(n * n for n in integers), len(values) * denominator**2) - mean**2
    return float(mean), float(mean_abs), float(min(variance, Fraction(sys.float_info.max)))


def reference(array: Array) -> Summary:
    with np.errstate(invalid="ignore"):
        wide = array.astype(complex if array.dtype.kind == "c" else float)
    values = [as_float(element) for element in wide.ravel().tolist()]
    finite = [value for value in values if math.isfinite(value)]
    return Summary(
        sum(map(math.isnan, values)),
        values.count(-math.inf),
        values.count(math.inf),
        sum(value < 0 for value in finite),
        finite.count(0),
        sum(value > 0 for value in finite),
        *((min(finite), max(finite), *exact_moments(finite)) if finite else [math.nan] * 5),
    )


def assert_close(actual: Summary, expected: Summary, rounding: float) -> None:
    """`rounding` is the relative error that the elements themselves may have."""
    assert astuple(actual)[:6] == astuple(expected)[:6]
    if math.isnan(expected.min):
        assert all(map(math.isnan, astuple(actual)[6:]))
        return
    slack = rounding * expected.magnitude + DENORMAL_SLACK if rounding else 0
    assert abs(actual.min - expected.min) <= slack
    assert abs(actual.max - expected.max) <= slack
    assert actual.min <= actual.mean <= actual.max
    mean_slack = WORST_MEAN_ERROR * expected.mean_abs + DENORMAL_SLACK
    assert abs(actual.mean - expected.mean) <= mean_slack
    assert abs(actual.mean_abs - expected.mean_abs) <= mean_slack
    assert actual.variance >= 0
    if not (actual.variance == math.inf and expected.magnitude > 1e153):
        allowed = 1e-4 * expected.variance + slack * (2 * math.sqrt(expected.variance) + slack)
        assert abs(actual.variance - expected.variance) <= allowed + DENORMAL_SLACK


@pytest.fixture(scope="session")
def check() -> Callable[[Array], None]:
    """Asserts that all implementations agree with the reference, and with each other."""

    def check_array(array: Array) -> None:
        expected = reference(array)
        with np.errstate(all="raise"):
            summaries = [summarize(array, _kernel=kernel) for kernel in kernels.AVAILABLE]
        for summary in summaries:
            assert_close(summary, expected, rounding=5e-16 if array.dtype.kind == "c" else 0)
        assert len({repr(astuple(summary)[:8]) for summary in summaries}) == 1

    return check_array


@pytest.fixture(params=kernels.AVAILABLE)
def kernel(request: pytest.FixtureRequest) -> str:
    return str(request.param)
