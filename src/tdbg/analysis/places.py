"""The lines besides the origin's that a report shows, since the fix often lies in one of them."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.analysis import culprit, wording
from tdbg.analysis.elements import Element, number
from tdbg.analysis.origin import Trail
from tdbg.analysis.replay import Replayer
from tdbg.analysis.scene import Offence
from tdbg.analysis.verdict import Place
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Frame, user_frame
from tdbg.model.op import Kind, Stage, flatten
from tdbg.recording.part import Part

_NOUNS = {
    "zero": "The 0",
    "negative": "The negative value",
    "large": "The large value",
    "empty": "That input",
    "value": "That operand",
}


def made_at(tensor: Tensor) -> Frame | None:
    """Where a tensor's elements were computed. For one from an earlier step, its last write."""
    node = tensor.node
    if node.kind is Kind.LEAF:
        return user_frame(node.site.related) or node.location
    return node.location


def around_origin(trail: Trail) -> Iterator[Place]:
    node = trail.origin.tensor.node
    own, forward = user_frame(node.site.stack), node.site.related
    if node.stage is Stage.BACKWARD and own and (frame := _call_of_function(forward)):
        yield Place("Its forward pass", frame, "")
    elif (inner := _library_frame(node)) is not None:
        yield Place("Inside the library", inner, node.op)
    if trail.origin_at:
        birth = trail.path[0].tensor.node
        fills = (t.node for t, _ in trail.path[: trail.origin_at] if t.node.op in families.MOVES)
        writer = birth if birth.outputs[0].layout.shape else next(fills, birth)
        if writer.location:
            yield Place("The mask was written here", writer.location, writer.name)
    if node.is_from_outside or node.kind is Kind.OPAQUE:
        notes = [note for note in node.block.notes if note.position <= _last_loading(node)]
        for note in list(dict.fromkeys((n.message, n.frame) for n in notes))[-2:]:
            if note[1] is not None:
                yield Place("NumPy warned while the data was made", note[1], note[0])


def of_culprit(
    part: Part, replayer: Replayer, chain: list[Element], offence: Offence
) -> Iterator[Place]:
    """The line that computed the operand, and the line where its offence began."""
    computed = [e for e in chain if e.tensor.node.kind in (Kind.COMPUTE, Kind.OPAQUE)]
    last = chain[-1]
    if computed and computed[0] is not last and (frame := made_at(computed[0].tensor)):
        yield Place(f"{_NOUNS[offence]} was made here", frame, _label(part, replayer, computed[0]))
    if (frame := made_at(last.tensor)) is None or (last.tensor.own_name and offence == "value"):
        return
    heading = (
        f"{_NOUNS[offence]} {'goes back to' if computed[:1] not in ([], [last]) else 'was made'}"
    )
    if last.tensor.node.kind is Kind.LEAF:
        what = last.tensor.own_name or "data"
        heading = f"{_NOUNS[offence]} comes from {what} that was last written"
    yield Place(
        f"{heading} here".replace("back to here", "back to this"),
        frame,
        _label(part, replayer, last),
    )


def _label(part: Part, replayer: Replayer, element: Element) -> str:
    tensor, at = element
    value = number(replayer, element) if replayer.is_at_hand(tensor) else None
    name = "element " if tensor.node.kind is Kind.LEAF and not tensor.own_name else tensor.name
    if value is None or at is None:
        content = f", {wording.value_range(tensor.summary)}" if tensor.summary else ""
        where = (
            f"{name}{wording.index(at)} of " if at else "" if name == "element " else f"{name} is "
        )
        return f"{where}{tensor.layout}{content if tensor.layout.count else ''}"
    text = f"{name}{wording.index(at) if at else ''} is {wording.figure(value)}"
    before = culprit.a_step_before(part, tensor)
    if before is not None:
        pairs = zip(flatten(tensor.node.args), flatten(before.node.args), strict=False)
        for now, then in pairs:
            if isinstance(now, float) and isinstance(then, int | float) and now != then:
                text += f"; its argument is {wording.figure(now)}, and was {wording.figure(then)} a step before"
    return text


def _call_of_function(stack: tuple[Frame, ...]) -> Frame | None:
    """The user's line, or for a custom autograd function the line that applied it."""
    applied = [
        at for at, frame in enumerate(stack) if frame.function == "apply" and not frame.is_user
    ]
    return user_frame(stack[applied[0] :] if applied else stack)


def _library_frame(node: Node) -> Frame | None:
    """The line of a library's model or optimizer, where the user's line only calls into it."""
    stack = node.site.stack if user_frame(node.site.stack) else node.site.related
    inner = [frame for frame in stack[: stack.index(own)]] if (own := user_frame(stack)) else []
    if node.kind is not Kind.COMPUTE or node.stage is Stage.LOADING:
        return None
    return next((frame for frame in inner if not _is_plumbing(frame)), None)


def _is_plumbing(frame: Frame) -> bool:
    path = frame.file.replace("\\", "/")
    return "/torch/" in path and not any(
        f"/torch/{name}/" in path for name in ("optim", "distributions")
    )


def _last_loading(node: Node) -> int:
    """A batch's tensors are logged just before the warnings that came with them."""
    later = node.block.nodes[node.position :]
    batch = next((other for other in later if other.op == families.BATCH), node)
    return batch.position if node.stage is Stage.LOADING else node.position
