"""The two sides of a comparison: one tensor in two steps, with as much as each has kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tdbg.analysis import wording
from tdbg.analysis.arrays import scans
from tdbg.analysis.arrays.differences import ShapesDiffer
from tdbg.analysis.arrays.slices import Selection
from tdbg.analysis.figures import trends
from tdbg.commands import cells
from tdbg.commands.arguments import step_among
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import display
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind
from tdbg.model.summary import Summary


@dataclass(frozen=True, eq=False)
class Side:
    """`tensor` is None if only the run's history has it. `changed` is the stepper's note."""

    step: int
    tensor: Tensor | None
    summary: Summary | None
    values: Array | None = None
    why_no_values: str = ""
    changed: str = ""
    is_rounded: bool = False
    rank: str | None = None  # if the other side is of another
    caution: str = ""

    @property
    def warnings(self) -> list[str]:
        """In which ways its values are not those that the program had, or may mislead."""
        rounded = [f"In step {self.step}, it {display.ROUNDED}"] * self.is_rounded
        changed = [f"Step {self.step}: {self.changed}"] * bool(self.changed)
        return rounded + changed + [self.caution] * bool(self.caution)

    def summarised(self, cursor: Cursor, selection: Selection) -> Side:
        """With the summary of its selected values, if it has values."""
        is_recorded = self.summary and not (self.changed or self.is_rounded)
        if self.values is None or (is_recorded and selection.is_everything):
            return self
        report = display.reporter(cursor, "summarising")
        return replace(self, summary=scans.summary_of(selection.of(self.values), report))


def read(cursor: Cursor, tensor: Tensor, against: int | None) -> tuple[Side, Side]:
    """The tensor in the step that is looked at, and in `against` or else the step before."""
    step, number = cursor.index.number, other_step(cursor, against)
    if number == step and cursor.present(tensor) is None:
        raise UsageError(
            f"that compares step {step} with itself. Give --against another step, "
            f"or change {tensor.name} in the stepper first."
        )
    if (twin := twin_in(cursor, tensor, number)) is None:
        other = from_history(cursor, tensor, number)
        if other.summary and other.summary.count != tensor.layout.count:
            raise _other_shape(tensor, cells.counted(other.summary.count, "element"), number)
    elif twin.layout.shape != tensor.layout.shape:
        raise _other_shape(tensor, f"shape {wording.index(twin.layout.shape)}", number)
    else:
        other = side_of(cursor, twin, number, as_recorded=number == step)
    return side_of(cursor, tensor, step, as_recorded=False), other


def twin_in(cursor: Cursor, tensor: Tensor, step: int) -> Tensor | None:
    """The tensor of the same name in another step, if that step's ops are kept."""
    is_kept = step in cursor.part.kept_steps
    return cursor.index_of(step).step.tensors.get(tensor.name) if is_kept else None


def mismatches(current: Side, other: Side) -> Iterator[str]:
    """Signs that the name does not mean the same in both steps."""
    if (tensor := current.tensor) is None or (twin := other.tensor) is None:
        return
    if twin.layout.dtype != tensor.layout.dtype:
        yield f"In step {other.step} it is {twin.layout.dtype}."
    # Names count a step's ops, so after a branch one name can mean two things.
    ours, theirs = (wording.place(each.node.location) for each in (tensor, twin))
    if ours != theirs and Kind.LEAF not in (twin.node.kind, tensor.node.kind):
        yield f"It is made at {ours} in step {current.step}, but at {theirs} in {other.step}."


def may_have_previous(cursor: Cursor, tensor: Tensor) -> bool:
    """As far as can be told without reading another step."""
    step, part = cursor.index.number, cursor.part
    return step > 0 and (step - 1 in part.kept_steps or tensor.name in part.history.names)


def other_step(cursor: Cursor, against: int | None) -> int:
    part, step = cursor.part, cursor.index.number
    if against is None:
        if not step:
            raise UsageError("step 0 has no step before it. --against STEP names a later one.")
        return step - 1
    count = max(part.step_count, part.kept_steps[-1] + 1)  # A paused step is not counted yet.
    return step_among(count, against)


def side_of(cursor: Cursor, tensor: Tensor, step: int, *, as_recorded: bool) -> Side:
    side = Side(step, tensor, tensor.summary)
    if tensor.layout.form == "text":
        raise ValueUnavailable(f"{tensor.name} holds strings, which only `pt` and `eval` show.")
    try:
        if not as_recorded and (present := cursor.present(tensor)) is not None:
            return replace(side, values=present.values, changed=present.note)
        values = cursor.recorded_array(tensor)
    except ValueUnavailable as error:
        if tensor.summary is None:
            raise
        return replace(side, why_no_values=str(error))
    return replace(side, values=values, is_rounded=cursor.values.is_rounded(tensor))


def from_history(cursor: Cursor, tensor: Tensor, step: int) -> Side:
    part = cursor.part
    if step in part.kept_steps:
        why = f"step {step} has no tensor {tensor.name}."
    else:
        why = f"the ops of step {step} were not kept. To keep them and its values, "
        why += f"record again with --steps {step}:{step + 1}."
    summary = trends.gather(part, tensor, ()).summaries.get(step)
    if summary is None:
        raise ValueUnavailable(f"{why} `trend` shows which steps have a summary of {tensor.name}.")
    return Side(step, None, summary, why_no_values=why)


def _other_shape(tensor: Tensor, theirs: str, step: int) -> ShapesDiffer:
    return ShapesDiffer(
        f"{tensor.name} has shape {wording.index(tensor.layout.shape)} in step "
        f"{tensor.node.block.step} and {theirs} in step {step}, so its elements cannot be paired. "
        "`trend` shows the statistics of both."
    )
