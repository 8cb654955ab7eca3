"""The user's lines behind a graph that runs as Python code, as under the backend `aot_eager`."""

from __future__ import annotations

import linecache
import re
from types import FrameType
from typing import Any

import torch

from tdbg.capture.stacks import Place
from tdbg.capture.weak import dropping

_GENERATED = "<eval_with_key>"
_CALL = re.compile(r'^ *File "(.+)", line (\d+), in (.+)$(?:\n {4}(.*))?', re.MULTILINE)


class TracedPlaces:
    def __init__(self) -> None:
        self._traces: dict[int, tuple[dict[int, str], Any]] = {}  # by id of the code, then by line

    def behind(self, frame: FrameType, line: int) -> list[Place]:
        """The calls that this line was traced from, the innermost first."""
        if not frame.f_code.co_filename.startswith(_GENERATED):
            return []
        if (key := id(frame.f_code)) not in self._traces:
            self._traces[key] = _traces_by_line(frame), dropping(frame.f_code, self._traces, key)
        calls = _CALL.findall(self._traces[key][0].get(line, ""))
        return [
            (path, int(number), function)
            for path, number, function, text in reversed(calls)
            # A graph that was loaded from a file may be older than the source.
            if text.strip() == linecache.getline(path, int(number)).strip()
        ]


def _traces_by_line(frame: FrameType) -> dict[int, str]:
    module, code = frame.f_locals.get("self"), frame.f_code
    if not isinstance(module, torch.fx.GraphModule):
        return {}
    nodes = list(module.graph.nodes)
    indices = getattr(module, "_lineno_map", None) or {}
    is_current = getattr(type(module).forward, "__code__", None) is code
    if not is_current or max(filter(None, indices.values()), default=0) != len(nodes) - 1:
        return {}  # The graph has been edited since this code was made from it.
    return {
        code.co_firstlineno + offset: nodes[index].stack_trace or ""
        for offset, index in indices.items()
        if index is not None
    }
