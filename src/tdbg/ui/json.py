"""A view's data as strict JSON."""

from __future__ import annotations

import json
import math
from typing import Any, TextIO

import numpy as np

from tdbg.analysis.elements import computable
from tdbg.commands.views import Lazy, View


def show(view: View, stream: TextIO) -> None:
    stream.write(json.dumps(strict(view.data), indent=2, allow_nan=False) + "\n")


def show_line(data: dict[str, Any], stream: TextIO) -> None:
    stream.write(json.dumps(strict(data), allow_nan=False) + "\n")
    stream.flush()


def strict(value: Any) -> Any:
    """Plain dicts and lists. A non-finite number becomes a string, and a complex one a pair."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, dict):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Lazy):
        return [strict(item) for item in value]
    if isinstance(value, complex):
        return [strict(value.real), strict(value.imag)]
    if isinstance(value, np.ndarray | np.generic):
        array = computable(np.asarray(value))
        is_plain = array.dtype.kind in "biu" or (array.dtype.kind == "f" and array.itemsize <= 8)
        return array.tolist() if is_plain and np.isfinite(array).all() else strict(_items(array))
    return str(value)


def _items(array: Any) -> Any:
    """`tolist` leaves extended floats as NumPy scalars."""
    return array.astype({"f": float, "c": complex}.get(array.dtype.kind, array.dtype)).tolist()
