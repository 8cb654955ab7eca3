"""Data on its way to the page, and text on its way back.

A path that is not UTF-8 has lone surrogates in Python, which no URL can hold. So in the page
they are characters for private use.
"""

from __future__ import annotations

import json
import re
from typing import Any

_SHIFT = 0x100000
_SURROGATE, _STAND_IN = re.compile("[\ud800-\udfff]"), re.compile("[\U0010d800-\U0010dfff]")


def for_page(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return _SURROGATE.sub(lambda match: chr(ord(match[0]) + _SHIFT), text)


def from_page(text: str) -> str:
    return _STAND_IN.sub(lambda match: chr(ord(match[0]) - _SHIFT), text)
