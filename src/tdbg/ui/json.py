"""A view's data as strict JSON."""

from __future__ import annotations

import json
import math
from typing import Any, TextIO

from tdbg.commands.views import View


def show(view: View, stream: TextIO) -> None:
    stream.write(json.dumps(_strict(view.data), indent=2, allow_nan=False) + "\n")


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
