"""The parts of a report that show an exception which no NaN or Inf caused."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tdbg.analysis.places import made_at
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Headline, Paragraph, Section, ViewPart
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Frame, user_frame
from tdbg.model.op import Kind
from tdbg.model.outcome import Failure
from tdbg.recording.part import Part

_MOST_INPUTS = 6
_LONGEST_MESSAGE = 600


def failure_data(part: Part) -> dict[str, Any] | None:
    if (failure := part.status.failure) is None:
        return None
    node = failure.node and part.node(failure.node)
    frame = _frame(failure, node)
    return {
        "type": failure.type,
        "message": failure.message,
        "step": failure.step,
        "op": node and node.op,
        "node": node and node.name,
        **_position(frame),
        "inputs": [
            {
                "name": name,
                "tensor": t.name,
                "dtype": t.layout.dtype,
                "shape": t.layout.shape,
                **_position(_made(t)),
            }
            for name, t in _inputs(part, failure, node)
        ],
    }


def failure_parts(
    part: Part, failure: Failure, excerpts: Excerpts, *, full: bool
) -> Iterator[ViewPart]:
    node = failure.node and part.node(failure.node)
    frame = _frame(failure, node)
    what = f"{node.op} raised" if node else "the program raised"
    when = f" in step {failure.step}" if part.step_count else ""
    yield Headline(f"{what} {failure.type}{when}; no NaN or Inf caused it", "bad")
    if frame is not None:
        yield excerpts.of(frame, node.name if node else "", "bad", context=2)
    if message := failure.message.strip():
        is_cut = not full and len(message) > _LONGEST_MESSAGE
        lines = (message[:_LONGEST_MESSAGE] + " ..." if is_cut else message).splitlines()
        yield Section("Error", [Paragraph(line) for line in lines])
    for name, tensor in _inputs(part, failure, node)[: None if full else _MOST_INPUTS]:
        base, made = _base(tensor), _made(tensor)
        known = f" (a view of {base.own_name})" if base.own_name else ""
        known = f" ({tensor.own_name})" if tensor.own_name else known
        text = Paragraph(f"{name} is {tensor.layout}{known}{', made here:' if made else '.'}")
        yield Section("Input", [text, *([excerpts.of(made, "", "warn")] if made else [])])
    if full and failure.stack:
        yield Section("Stack", [excerpts.of(each, "", "plain") for each in reversed(failure.stack)])


def _frame(failure: Failure, node: Node | None) -> Frame | None:
    return node.location if node else user_frame(failure.stack) or next(iter(failure.stack), None)


def _position(frame: Frame | None) -> dict[str, Any]:
    return {"file": frame and frame.file, "line": frame and frame.line}


def _inputs(part: Part, failure: Failure, node: Node | None) -> list[tuple[str, Tensor]]:
    if node is None:
        return [(name, t) for name, ref in failure.operands.items() if (t := part.tensor(ref))]
    inputs = []
    for name, value in node.operands():
        if isinstance(value, list):
            inputs += [(f"{name}[{i}]", t) for i, t in enumerate(value) if isinstance(t, Tensor)]
        elif isinstance(value, Tensor):
            inputs.append((name, value))
    return inputs


def _base(tensor: Tensor) -> Tensor:
    """Looks through the views that a library took inside the user's line."""
    while tensor.node.kind is Kind.VIEW and tensor.node.inputs:
        stack = tensor.node.site.stack
        if stack and stack[0].is_user and not tensor.node.inputs[0].own_name:
            break
        tensor = tensor.node.inputs[0]
    return tensor


def _made(tensor: Tensor) -> Frame | None:
    return made_at(_base(tensor))
