"""How `whatif` tells what it found."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.changing.branch import Branch
from tdbg.analysis.changing.whatif import Answer, Outcome, Place, role_of
from tdbg.analysis.replaying.variants import Variant
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import (
    Column,
    Headline,
    Paragraph,
    Phrase,
    Section,
    Text,
    Tone,
    View,
    ViewPart,
    unstyled,
)
from tdbg.model.graph import Tensor

_HEADLINES: dict[Answer, tuple[str, Tone]] = {
    "gone": ("the harm is gone", "good"),
    "remains": ("the harm is still there", "bad"),
    "moved": ("the harm is still there, and is born elsewhere", "bad"),
    "unknown": ("replay cannot tell what becomes of the harm", "warn"),
    "none": ("this step does no harm", "good"),
    "new": ("this step does harm, which it did not before", "bad"),
    "elsewhere": ("replay cannot tell, as the harm lies in another step", "warn"),
}
_MOST_ROWS = 8
_COLUMNS = [
    Column("checked", 0, rank=1),
    Column("tensor", 0, narrowest=24),
    Column("recorded", 0),
    Column("now", 0),
]


def answer_view(cursor: Cursor, question: str, branch: Branch, outcome: Outcome) -> View:
    if outcome.answer == "none" and cursor.part.harm is not None:
        outcome = _in_another_step(cursor, branch, outcome)
    text, tone = _HEADLINES[outcome.answer]
    parts: list[ViewPart] = [Headline(f"{question}, {text}.", tone)]
    why = _why(cursor, outcome)
    parts += [Paragraph(why)] if why else []
    parts += _table(cursor, outcome.places) if outcome.places else []
    parts += [Section("Note", [*map(Paragraph, outcome.notes)])] if outcome.notes else []
    data = {
        "step": cursor.index.number,
        "answer": outcome.answer,
        "harm_gone": {"gone": True, "remains": False, "moved": False}.get(outcome.answer),
        "explanation": f"{question}, {text}. {unstyled(why)}".strip(),
        "origin": outcome.birth and _birth_data(outcome.birth),
        "reaches": outcome.reached and outcome.reached.name,
        "checked": list(map(_place_data, outcome.places)),
        "notes": outcome.notes,
    }
    return View(data, parts)


def _in_another_step(cursor: Cursor, branch: Branch, outcome: Outcome) -> Outcome:
    """All that can be told is what becomes of the value on its way out of this step."""
    harm, verdict, step = cursor.part.harm, cursor.verdict, cursor.index.step
    assert harm is not None
    harmed = cursor.part.tensor(harm.tensor)
    number = harmed.node.block.step if harmed else harm.step
    notes = [f"The harm is in step {number}, and a change is not carried to another step."]
    path = [hop.tensor for hop in verdict.path if hop.step == step.number] if verdict else []
    if path and (last := step.tensors.get(path[-1])) is not None:
        now = branch[last]
        cursor.values.replayer.sweep([now] if now is not last else [])
        if now.summary is not None:
            state = "still not finite" if now.is_nonfinite else "now finite"
            notes.append(f"The value leaves this step in {last.name}, which is {state}.")
    return replace(outcome, answer="elsewhere", notes=[*notes, *outcome.notes])


def _why(cursor: Cursor, outcome: Outcome) -> Text:
    birth, reached = outcome.birth, outcome.reached
    if birth is None or reached is None:
        if outcome.failure is None:
            return ""
        tensor, error = outcome.failure
        if isinstance(tensor.node, Variant):
            return str(cursor.values.explained(tensor, error))
        return f"{tensor.name} cannot be recomputed: {error}"
    node, role = birth.node, role_of(birth)
    links = cursor.links_in(node.block.step)
    value = wording.bad_kinds(birth.summary) if birth.summary else "NaN or Inf"
    verb = "is still born at" if outcome.answer == "remains" else "is now born at"
    text: list[str | Phrase] = [f"{value} {verb} ", links.node(node.name, "strong")]
    if isinstance(place := cells.place_link(links, node), Phrase):
        text += [" (", place, ")"]
    if node.block.step != cursor.index.number:
        text.append(f" in step {node.block.step}")
    goal = f"the loss {reached.name}" if reached.kind == "loss" else reached.name
    text.append(f", and reaches {goal}.")
    if role == "injection":
        text.append(" It is in the value that was given.")
    elif role == "cast":
        wide = node.inputs[0]
        size = f", up to {wording.figure(wide.summary.magnitude)}" if wide.summary else ""
        text.append(
            f" It is finite in {wide.layout.dtype}{size}, but too large to go back to "
            f"{birth.layout.dtype}. Widen the ops that read it too."
        )
    elif not isinstance(node, Variant):
        text.append(" The change does not reach that op.")
    return text


def _table(cursor: Cursor, places: list[Place]) -> list[ViewPart]:
    """The losses, and what is or was not finite, come first."""
    ranked = sorted(
        places, key=lambda p: (p.kind != "loss", not p.is_bad, not p.recorded.is_nonfinite)
    )
    rows: list[list[Text]] = []
    for place in ranked[:_MOST_ROWS]:
        name = cursor.links.tensor(place.recorded.name)._replace(text=place.name)
        rows.append([Phrase(place.kind, "faint"), name, cells.content(place.recorded), _now(place)])
    parts: list[ViewPart] = [cells.listing(_COLUMNS, rows)]
    if rest := ranked[_MOST_ROWS:]:
        bad = sum(place.is_bad for place in rest)
        text = f"... {len(rest):,} more{f', {bad:,} not finite' * bool(bad)}"
        parts.append(Paragraph(Phrase(text, "faint")))
    return [Section("", parts)]


def _now(place: Place) -> Phrase:
    if place.now is place.recorded:
        return Phrase("the same", "faint")
    return cells.content(place.now) if place.now.summary else Phrase("not known", "warn")


def _birth_data(birth: Tensor) -> dict[str, Any]:
    node, frame = birth.node, birth.node.location
    return {
        "step": node.block.step,
        "phase": node.phase,
        "op": node.op,
        "node": node.name,
        "tensor": birth.name,
        "file": frame and frame.file,
        "line": frame and frame.line,
    }


def _place_data(place: Place) -> dict[str, Any]:
    return {
        "kind": place.kind,
        "name": place.name,
        "recorded": cells.summary_data(place.recorded.summary),
        "summary": cells.summary_data(place.now.summary),
    }
