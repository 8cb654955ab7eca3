"""What can stand in backticks: `[device:]node:slot[:DebugOp][[n]][@STEP]`."""

from __future__ import annotations

import re
from typing import NamedTuple

from tdbg.analysis.arrays import scans
from tdbg.commands.browsing import dumps
from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.dumps import IDENTITY, NAN_COUNT, NUMERIC_SUMMARY, Header
from tdbg.model.graph import Tensor
from tdbg.tfdbg import debug_ops

_DEBUG_OPS = (IDENTITY, NAN_COUNT, NUMERIC_SUMMARY)
_AT_STEP = re.compile(r"(?P<rest>.+?)\s*@\s*(?P<step>-?[0-9]{1,18})", re.DOTALL)
_DUMP = re.compile(r"(?P<rest>.+?)(:(?P<op>Debug\w+))?(\[(?P<number>[^][]*)\])?", re.DOTALL)
_DEVICE = re.compile(
    r"(/job:\w+)?(/replica:\d+)?(/task:\d+)?/?(device:)?"
    r"(?P<kind>cpu|gpu|cuda|mps|xpu|tpu)(:(?P<number>\d+))?:(?P<rest>.+)",
    re.IGNORECASE | re.DOTALL,
)


class Reference(NamedTuple):
    tensor: Tensor
    step: int
    debug_op: str = IDENTITY


def resolve(cursor: Cursor, text: str) -> Reference:
    """A name may hold any character, so each reading is tried only after the plainer ones."""
    text = text.strip()
    if not text:
        raise UsageError("there is no tensor's name between two backticks.")
    if cursor.find_tensor(text) is None and (match := _AT_STEP.fullmatch(text)):
        with cursor.visiting(int(match["step"])):
            return _in_step(cursor, match["rest"])
    return _in_step(cursor, text)


def split_watch_key(cursor: Cursor, name: str) -> tuple[str, str]:
    """The tensor's name and the debug op. A name with none stands for DebugIdentity."""
    rest, _, debug_op = name.rpartition(":")
    is_key = (
        debug_op in _DEBUG_OPS and cursor.find_tensor(name) is None and cursor.find_tensor(rest)
    )
    return (rest, debug_op) if is_key else (name, IDENTITY)


def values_of(cursor: Cursor, reference: Reference) -> Array:
    """Those that its debug op gives in tfdbg."""
    tensor = reference.tensor
    if tensor.layout.form == "text" and cursor.is_confined:
        raise UsageError(f"{tensor.name} holds strings, which the page shows only with `pt`.")
    if reference.debug_op == IDENTITY:
        return cursor.array(tensor)
    dump = None if cursor.present(tensor) else dumps.of_op(cursor, tensor, reference.debug_op)
    if dump is not None and (dumped := dump.contents().array) is not None:
        return dumped
    if tensor.layout.form == "text":
        raise UsageError(f"{reference.debug_op} does not apply to strings.")
    recorded = None if cursor.present(tensor) else tensor.summary
    summary = recorded or scans.summary_of(cursor.array(tensor))
    header = Header(tensor.layout.dtype, tensor.layout.shape, is_initialized=True)
    return debug_ops.of_summary(debug_ops.DebugOp(reference.debug_op), header, summary)


def _in_step(cursor: Cursor, text: str) -> Reference:
    if (tensor := _on_device(cursor, text)) is not None:
        return Reference(tensor, cursor.index.number)
    match = _DUMP.fullmatch(text)
    assert match is not None
    device = _DEVICE.fullmatch(match["rest"])
    tensor = _on_device(cursor, match["rest"]) or cursor.tensor((device or match)["rest"])
    debug_op, number = match["op"] or IDENTITY, (match["number"] or "").strip()
    if re.fullmatch("[0-9]{1,18}", number) and dumps.repeats(cursor, tensor)[1:]:
        tensor = dumps.numbered(cursor, tensor, int(number), debug_op)
    elif match["number"] is not None and number != "0":
        raise UsageError(
            f"in backticks, [{match['number']}] picks a dump, and a step has only dump 0. "
            f"For a slice, write `{match['rest']}`[{match['number']}]."
        )
    if debug_op not in _DEBUG_OPS:
        raise UsageError(f"there is no debug op {debug_op}. There are {', '.join(_DEBUG_OPS)}.")
    return Reference(tensor, cursor.index.number, debug_op)


def _on_device(cursor: Cursor, text: str) -> Tensor | None:
    tensor, match = cursor.find_tensor(text), _DEVICE.fullmatch(text)
    if tensor is not None or match is None:
        return tensor
    if (tensor := cursor.find_tensor(match["rest"])) is not None:
        device = tensor.layout.device.lower().rpartition("/")[2].removeprefix("device:")
        kind, _, number = device.replace("gpu", "cuda").partition(":")
        is_same_kind = match["kind"].lower().replace("gpu", "cuda") == kind
        if not is_same_kind or match["number"] not in (None, number or "0"):
            given = text[: match.start("rest") - 1]
            raise UsageError(f"{tensor.name} was on {tensor.layout.device}, not on {given}.")
    return tensor
