"""Whether a program tested a non-finite value, and whether it raised because of one."""

from __future__ import annotations

import re

from tdbg import imported
from tdbg.capture.log import OpLog, Value
from tdbg.model import families
from tdbg.model.dtypes import INEXACT
from tdbg.model.location import Stack
from tdbg.model.op import Kind

_SPEAKS_OF_NAN = re.compile(r"(?<![a-z])(is)?_?(nans?|infs?|infinity|(in)?finite)(?![a-z])", re.I)
_RECENT_NODES = 32
_MOST_HOPS = 64
_LINES_OF_A_CHECK = 5


def tested_by(log: OpLog, node: int) -> Value | None:
    """The non-finite value that a node's inputs are, or are flags or indices made from."""
    waiting = log.inputs_of(node)
    for _ in range(_MOST_HOPS):
        if not waiting:
            break
        value = waiting.pop(0)
        if value.is_nonfinite and (value.summary.nan or not value.deliberate):
            return value
        if value.layout.dtype not in INEXACT:
            waiting += log.inputs_of(value.node)
    return None


def skipped_loss(log: OpLog) -> Value | None:
    """A non-finite, differentiable number that the program looked at."""
    for node, site in enumerate(log.sites):
        value = tested_by(log, node) if site.meaning in families.READBACKS else None
        while value is not None and value.layout.count == 1:
            maker = log.sites[value.node]
            if maker.kind is not Kind.VIEW and maker.meaning != "abs":  # as isfinite() takes them
                if value.node in log.differentiable:
                    return value
                break
            value = log.inputs_of(value.node)[0]
    return None


def cause_of_check(log: OpLog, message: str, stack: Stack) -> Value | None:
    """The non-finite value that made Python code raise or exit, if it seems that one did."""
    recent = range(len(log.sites) - 1, max(len(log.sites) - _RECENT_NODES, 0) - 1, -1)
    readbacks = [node for node in recent if log.sites[node].meaning in families.READBACKS]
    if _SPEAKS_OF_NAN.search(message) or _SPEAKS_OF_NAN.search(_lines_before(stack)):
        tested = (tested_by(log, node) for node in readbacks)
        if found := next(filter(None, tested), None):
            return found
    if _SPEAKS_OF_NAN.search(message):  # such as another library's check of a NumPy array
        made = (value for node in recent for value in log.outputs_of(node))
        return next((value for value in made if value.is_suspect), None)
    if readbacks[:1] == [len(log.sites) - 1] and _is_just_after(log.sites[-1].stack, stack):
        is_flag = all(value.layout.dtype == "bool" for value in log.inputs_of(readbacks[0]))
        return tested_by(log, readbacks[0]) if is_flag else None
    return None


def _lines_before(stack: Stack) -> str:
    """The check that ends at the innermost frame, if that frame raises or exits on purpose."""
    if not stack:
        return ""
    file, last = stack[0].file, stack[0].line
    if not re.search(r"\b(raise|assert|exit|quit)\b", imported.line(file, last)):
        return ""
    lines = (imported.line(file, line) for line in range(last - _LINES_OF_A_CHECK, last + 1))
    return "".join(line.partition("#")[0] for line in lines)


def _is_just_after(test: Stack, raised: Stack) -> bool:
    return bool(_lines_before(raised)) and any(
        (frame.file, frame.function) == (raised[0].file, raised[0].function)
        and 0 <= raised[0].line - frame.line <= _LINES_OF_A_CHECK
        for frame in test
    )
