"""A view's data as plain lists and dicts, and as strict JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any, TextIO

import numpy as np

from tdbg.commands.views import Lazy, View
from tdbg.model.dtypes import computable


def show(view: View, stream: TextIO) -> None:
    stream.write(json.dumps(strict(view.data), indent=2, allow_nan=False) + "\n")


def show_line(data: dict[str, Any], stream: TextIO) -> None:
    stream.write(json.dumps(strict(data), allow_nan=False) + "\n")
    stream.flush()


def plain_data(value: Any) -> Any:
    """Every NaN becomes the same object, so that equal data compare equal."""
    return _converted(value, _plain_scalar)


def strict(value: Any) -> Any:
    """A non-finite number becomes a string, and a complex one a pair."""
    return _converted(value, _strict_scalar)


def _plain_scalar(value: Any) -> Any:
    return math.nan if isinstance(value, float) and math.isnan(value) else value


def _strict_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, complex):
        return [_strict_scalar(value.real), _strict_scalar(value.imag)]
    return value if isinstance(value, str | int) or value is None else str(value)


def _converted(value: Any, scalar: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {str(key): _converted(item, scalar) for key, item in value.items()}
    if isinstance(value, list | tuple | Lazy):
        return [_converted(item, scalar) for item in value]
    if not isinstance(value, np.ndarray | np.generic):
        return scalar(value)
    array = computable(np.asarray(value))
    kind = array.dtype.kind
    # `tolist` would leave extended floats as NumPy scalars.
    items = array.astype({"f": float, "c": complex}.get(kind, array.dtype), copy=False).tolist()
    is_done = kind in "biu" or (kind == "f" and np.isfinite(array).all())
    return items if is_done else _converted(items, scalar)
