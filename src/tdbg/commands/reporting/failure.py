"""The parts of a report that show an exception which no NaN or Inf caused."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.origins import failures, places
from tdbg.analysis.origins.failures import Input
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Headline, Paragraph, Section, ViewPart
from tdbg.model.location import Frame
from tdbg.model.op import Stage
from tdbg.model.outcome import Failure
from tdbg.recording.part import Part

_MOST_INPUTS = 6
_LONGEST_MESSAGE = 600


def failure_data(part: Part) -> dict[str, Any] | None:
    if (failure := part.status.failure) is None:
        return None
    node, frame, inputs = failures.examine(part, failure)
    return {
        "type": failure.type,
        "message": failure.message,
        "step": failure.step,
        "rank": part.status.rank,
        "op": node and node.op,
        "node": node and node.name,
        **_position(frame),
        "inputs": [_input_data(each) for each in inputs],
    }


def failure_parts(
    part: Part, failure: Failure, excerpts: Excerpts, *, full: bool
) -> Iterator[ViewPart]:
    node, frame, inputs = failures.examine(part, failure)
    what = wording.op_name(node.op) if node else "the program"
    phase = "the backward pass of " if node and node.stage is Stage.BACKWARD else ""
    when = f" in {phase}step {failure.step}" if part.step_count else ""
    when += f" on rank {part.status.rank}" * (part.status.world_size > 1)
    yield Headline(f"{what} raised {failure.type}{when}; no NaN or Inf caused it", "bad")
    if frame is not None:
        yield excerpts.of(frame, node.name if node else "", "bad", context=2)
    if message := failure.message.strip():
        is_cut = not full and len(message) > _LONGEST_MESSAGE
        lines = (message[:_LONGEST_MESSAGE] + " ..." if is_cut else message).splitlines()
        yield Section("Error", [Paragraph(line) for line in lines])
    if node and (reason := failures.reason(node)):
        yield Section("Why", [Paragraph(reason)])
    if node and (inner := places.library_frame(node)):
        yield Section("Inside", [excerpts.of(inner, "", "warn")])
    if inputs:
        shown = inputs if full else inputs[:_MOST_INPUTS]
        more = [Paragraph(f"... {len(inputs) - len(shown)} more")] if shown != inputs else []
        yield Section("Inputs", [*_inputs(shown, excerpts), *more])
    if full and failure.stack:
        yield Section("Stack", [*excerpts.stack(failure.stack)])


def _inputs(inputs: list[Input], excerpts: Excerpts) -> Iterator[ViewPart]:
    """Inputs that were made on one line share an excerpt."""
    yield from (Paragraph(f"{each.description}.") for each in inputs if each.frame is None)
    marks = [(each.frame, each.description) for each in inputs if each.frame]
    if marks:
        yield Paragraph("Made here:")
    for _, (first, *others) in itertools.groupby(marks, key=lambda mark: mark[0][:2]):
        yield excerpts.with_marks(excerpts.of(*first, "warn"), others)


def _input_data(each: Input) -> dict[str, Any]:
    layout = each.tensor.layout
    data = {"name": each.name, "tensor": each.tensor.name, "dtype": layout.dtype}
    return {**data, "shape": layout.shape, **_position(each.frame)}


def _position(frame: Frame | None) -> dict[str, Any]:
    return {"file": frame and frame.file, "line": frame and frame.line}
