"""A device's ops as nested spans: phases, the modules in them, and the ops in those."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tdbg.analysis.index import enclosing
from tdbg.analysis.profile.profiles import Profile
from tdbg.model import exchange
from tdbg.model.dtypes import Array
from tdbg.model.op import Stage


@dataclass(slots=True)
class Span:
    """A phase has depth 0. `op` is a position in the profile, or -1 for a phase or a module."""

    name: str
    phase: str
    depth: int
    start: float
    end: float
    op: int = -1


def spans(profile: Profile, chosen: Array) -> dict[str, list[Span]]:
    """By device, and each before those inside it. A phase or module has its ops' total time."""
    found: dict[str, list[Span]] = {}
    open_spans: dict[str, list[Span]] = {}
    columns = (c[chosen].tolist() for c in (profile.start, profile.op_time, profile.total_time))
    for at, start, op_time, total in zip(chosen.tolist(), *columns, strict=True):
        node, device, end = profile.nodes[at], profile.devices[at], start + op_time
        listed, around = found.setdefault(device, []), open_spans.setdefault(device, [])
        path = _path(node.stage, node.site.scope)
        # Autograd's own ops, which store a gradient, would cut each module into pieces.
        is_own = node.stage is Stage.BACKWARD and node.forward is None and not node.site.scope
        if is_own and exchange.is_collective(node):
            del around[1:]  # The wait for other ranks is no cost of the module before it.
        if not (is_own and around and around[0].name == path[0]):
            shared = 0
            while shared < min(len(path), len(around)) and around[shared].name == path[shared]:
                shared += 1
            begins = max(end - total, around[0].end if around else 0)
            around[shared:] = new = [
                Span(path[depth], path[0], depth, min(begins, start), end)
                for depth in range(shared, len(path))
            ]
            listed += new
        for span in around:
            span.end = end
        listed.append(Span(node.site.op, path[0], len(around), start, end, at))
    return found


def trace_events(profile: Profile, chosen: Array, process: int, name: str) -> Iterator[Any]:
    """In Chrome's trace format, with a thread for each device."""
    yield {"ph": "M", "pid": process, "name": "process_name", "args": {"name": name}}
    for thread, (device, listed) in enumerate(spans(profile, chosen).items(), 1):
        place = {"pid": process, "tid": process * 100 + thread}
        yield {"ph": "M", **place, "name": "thread_name", "args": {"name": device}}
        for span in listed:
            # In whole nanoseconds, so that no span ends after the one around it.
            start, end = round(span.start), round(span.end)
            event = {"ph": "X", **place, "name": span.name, "ts": start / 1e3}
            event["dur"] = (end - start) / 1e3
            if span.op < 0:
                event["cat"] = "module" if span.depth else "phase"
            else:
                event |= {"cat": "op", "args": _facts(profile, span.op)}
            yield event


@functools.lru_cache(maxsize=4096)
def _path(stage: Stage, scope: str) -> tuple[str, ...]:
    return "setup" if stage is Stage.SETUP else stage.phase, *enclosing(scope)[-2::-1]


def _facts(profile: Profile, at: int) -> dict[str, Any]:
    node = profile.nodes[at]
    frame = node.location
    return {
        "node": node.name,
        "source": frame and f"{frame.file}:{frame.line}",
        "inputs": [str(tensor.layout) for tensor in node.inputs[:8]],
        "new_bytes": int(profile.memory[at]),
    }
