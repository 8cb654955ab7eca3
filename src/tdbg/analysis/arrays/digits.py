"""Elements as text: the fewest digits that read back to the same value in their own type."""

from __future__ import annotations

import functools
import itertools
import math
from decimal import Decimal
from typing import Any

import numpy as np

from tdbg.model.dtypes import NUMPY_DTYPES, Array

# The most significant digits that a value needs, by the size of its type in bytes.
_MOST_DIGITS = {1: 3, 2: 5, 4: 9, 8: 17}
_EXTENDED_DIGITS = 36
_LOWEST_PLAIN_EXPONENT = -4


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or dtype.name in NUMPY_DTYPES


def texts(elements: Array, precision: int = 0) -> list[str]:
    """Of a row of elements. A `precision` other than 0 limits the significant digits."""
    if elements.dtype.kind in "biu":
        return list(map(str, elements.tolist()))
    if elements.dtype.kind == "c":
        return [_complex_text(value, precision) for value in elements]
    return [float_text(value, precision) for value in elements]


def float_text(value: np.generic, precision: int = 0) -> str:
    """NaN, Inf and -Inf are the only texts with a capital letter."""
    # An extended float can lie beyond the range of Python's.
    number: Any = value if isinstance(value, np.longdouble) else float(value)
    if number != number or abs(number) == math.inf:
        return "NaN" if number != number else "Inf" if number > 0 else "-Inf"
    if not number:
        return "-0" if math.copysign(1, number) < 0 else "0"
    plain = plain_digits(value.dtype)
    # As short as 65500, and exact: 65504.
    if abs(number) < 10 ** min(plain, precision or plain) and number == int(number):
        return str(int(number))
    if isinstance(value, np.floating):
        decimal = Decimal(np.format_float_scientific(value))
    else:
        decimal = _shortest(number, value.dtype)
    if precision and len(decimal.as_tuple().digits) > precision:
        decimal = Decimal(np.format_float_scientific(number, precision - 1, unique=False))
    return decimal_text(decimal, min(plain, precision or plain))


def extreme_text(extreme: float, dtype: np.dtype[Any]) -> str:
    """A summary's finite min or max, as that element is printed."""
    if dtype.kind in "biu" and abs(extreme) < 2**53:
        return str(int(extreme))
    is_other = dtype.kind in "iuc" or dtype.itemsize > 8
    return float_text(np.float64(extreme) if is_other else dtype.type(extreme))


def decimal_text(number: Decimal, plain: int = 6) -> str:
    """With an exponent if it is small, or has more than `plain` digits before the point."""
    if not number:
        return "0"
    is_plain = _LOWEST_PLAIN_EXPONENT <= number.adjusted() < plain
    mantissa, _, exponent = format(number, "f" if is_plain else "e").partition("e")
    mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def plain_digits(dtype: np.dtype[Any]) -> int:
    """The most digits that a float's text has before its point."""
    return max(_most_digits(dtype), 5)


def longest_fraction(dtype: np.dtype[Any], precision: int = 0) -> int:
    """The most characters that a float's text has from its point on."""
    digits = min(_most_digits(dtype), precision or _EXTENDED_DIGITS)
    return digits + len("e-45" if dtype.itemsize <= 4 else "e-324") + (dtype.itemsize > 8)


def _most_digits(dtype: np.dtype[Any]) -> int:
    return _MOST_DIGITS.get(dtype.itemsize, _EXTENDED_DIGITS)


def _complex_text(value: np.complexfloating[Any, Any], precision: int) -> str:
    real, imaginary = float_text(value.real, precision), float_text(value.imag, precision)
    return f"{real}{'+' * (imaginary[0] != '-')}{imaginary}j"


@functools.lru_cache(maxsize=2**16)
def _shortest(number: float, dtype: np.dtype[Any]) -> Decimal:
    """For bfloat16 and the 8-bit floats, which NumPy cannot print so."""
    candidates = (f"{number:.{places}e}" for places in itertools.count())
    with np.errstate(all="ignore"):
        return Decimal(next(s for s in candidates if float(dtype.type(float(s))) == number))
