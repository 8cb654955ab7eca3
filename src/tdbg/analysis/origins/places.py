"""The lines besides the origin's that a report shows, since the fix often lies in one of them."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.analysis import wording
from tdbg.analysis.origins import culprit, movement
from tdbg.analysis.origins.culprit import Chain, Link
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.verdict import Place
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Frame, Stack, user_frame
from tdbg.model.op import Kind, Stage, flatten
from tdbg.recording.part import Part
from tdbg.supported import FRAMEWORKS

_NOUNS = {
    "zero": "The 0",
    "negative": "The negative value",
    "large": "The large value",
    "empty": "That input",
    "value": "That value",
}


def made_at(tensor: Tensor) -> Frame | None:
    """Where a tensor's elements were computed. For one from an earlier step, its last write."""
    node = tensor.node
    return user_frame(node.site.related) if node.kind is Kind.LEAF else node.location


def library_frame(node: Node) -> Frame | None:
    """The line of a library's model or optimizer, where the user's line only calls into it."""
    if node.kind not in (Kind.COMPUTE, Kind.VIEW) or node.stage is Stage.LOADING:
        return None
    stack = node.site.stack if user_frame(node.site.stack) else node.site.related
    inner = stack[: stack.index(own)] if (own := user_frame(stack)) else ()
    return next((frame for frame in inner if not _is_plumbing(frame)), None)


def around_origin(trail: Trail) -> Iterator[Place]:
    node = trail.origin.tensor.node
    is_own_backward = node.stage is Stage.BACKWARD and user_frame(node.site.stack)
    # A compiled backward graph has the lines of the forward code, and the user applied nothing.
    is_compiled = any("_aot_autograd" in frame.file for frame in node.site.stack)
    if is_own_backward and not is_compiled and (frame := _call_of_function(node.site.related)):
        yield Place("forward", "That code runs in the backward pass of this call", frame, "")
    elif frame := library_frame(node):
        yield Place("library", "The op itself is in a library", frame, "")
    if trail.origin_at:
        birth = trail.path[0].tensor.node
        fills = (
            t.node for t, _ in trail.path[: trail.origin_at] if t.node.meaning in families.MOVES
        )
        writer = birth if birth.outputs[0].layout.shape else next(fills, birth)
        if frame := made_at(writer.outputs[0]):
            yield Place("source", "The mask comes from here", frame, "writes the mask")
    if node.is_from_outside or node.kind is Kind.OPAQUE:
        yield from _hints(node)


def of_culprit(part: Part, chain: Chain, subject: str = "The operand") -> Iterator[Place]:
    """The line that computed the operand, and the line where its offence began."""
    links = _without_literal(chain.links)
    first, last = links[0], links[-1]
    computed = (link for link in links[:-1] if _computes(link.node))
    maker = next(computed, None)
    is_near = maker is not None and maker.node.block is first.node.block
    if maker and is_near and first.offence != "empty" and (frame := maker.node.location):
        yield Place("source", f"{subject} is computed here", frame, _label(part, maker))
    zero = next((link for link in links if link.offence != first.offence), last)
    if zero is not last and (frame := zero.node.location):
        yield Place("source", "That value is computed from this 0", frame, _label(part, zero))
    noun = _NOUNS[first.offence if zero is last else last.offence]
    heading, frame = _beginning(part, last, noun, chain.is_unsure)
    is_early = last.node.block is not first.node.block or last.node.stage is Stage.SETUP
    is_data = is_early or last.node.meaning in ("fill", "copy")
    if frame is not None and not (last.element.tensor.own_name and last.offence == "value"):
        yield Place("source", heading, frame, _label(part, last, as_data=is_data))


def _computes(node: Node) -> bool:
    return node.kind in (Kind.COMPUTE, Kind.OPAQUE) and node.meaning not in movement.OPS


def _without_literal(links: list[Link]) -> list[Link]:
    """Of `x[3] = 0`, the write says more than the 0."""
    for at in range(len(links) - 1, 0, -1):
        node, user = links[at].node, links[at - 1].node
        is_literal = node.is_from_outside and links[at].element.tensor.layout.count == 1
        frames = {frame and frame[:2] for frame in (node.location, user.location)}
        if not ((is_literal or node.kind is Kind.VIEW) and len(frames) == 1):
            return links[: at + 1]
    return links[:1]


def _beginning(part: Part, last: Link, noun: str, is_unsure: bool) -> tuple[str, Frame | None]:
    """Says no more than is known about the end of a chain."""
    tensor, node = last.element.tensor, last.node
    if node.kind is not Kind.LEAF and not is_unsure:
        return f"{noun} comes from here", node.location
    if node.kind is not Kind.LEAF:
        return f"{noun} was there after this op, and perhaps before", node.location
    written = made_at(tensor)
    is_ruled_out = last.element.at is not None and movement.last_writer(part, tensor) is not None
    if written is None or is_ruled_out:
        return f"{noun} was already in {tensor.own_name or 'the data'} here", node.location
    if last.offence == "empty":
        return f"{noun} comes from here", written
    holder = tensor.own_name or "a tensor"
    return f"{noun} is in {holder}, which this line wrote last (perhaps in other elements)", written


def _label(part: Part, link: Link, *, as_data: bool = False) -> str:
    tensor, at = link.element
    is_unnamed = not tensor.own_name and (as_data or link.node.kind is Kind.LEAF)
    if at is None or link.value is None:
        has_range = tensor.summary is not None and link.offence != "empty"
        content = f", {wording.value_range(tensor.summary)}" if tensor.summary and has_range else ""
        return f"{'' if is_unnamed else f'{tensor.name} is '}{tensor.layout}{content}"
    is_flag = tensor.layout.dtype == "bool"
    value = str(bool(link.value)) if is_flag else wording.exact_figure(link.value)
    if not is_unnamed:
        return f"{tensor.name}{wording.index(at) if at else ''} is {value}{_change(part, tensor)}"
    base, at = movement.in_base(link.element)
    return f"element {wording.index(at)} of {base.layout} is {value}" if at else f"it is {value}"


def _change(part: Part, tensor: Tensor) -> str:
    """A number that the user's code gave the op, if it was another a step before."""
    before, stack = culprit.a_step_before(part, tensor), tensor.node.site.stack
    if before is None or before.node.location != tensor.node.location:
        return ""
    for now, then in zip(flatten(tensor.node.args), flatten(before.node.args), strict=False):
        is_changed = isinstance(now, float) and isinstance(then, int | float) and now != then
        if is_changed and stack and stack[0].is_user:
            return f"; its argument {wording.figure(now)} was {wording.figure(then)} a step before"
    return ""


def _call_of_function(stack: Stack) -> Frame | None:
    """The user's line, or for a custom autograd function the line that applied it."""
    applied = (at for at, f in enumerate(stack) if f.function == "apply" and not f.is_user)
    return user_frame(stack[next(applied, 0) :])


def _is_plumbing(frame: Frame) -> bool:
    path = frame.file.replace("\\", "/")
    is_telling = any(f"/torch/{name}/" in path for name in ("optim", "distributions"))
    return any(f"/{name}/" in path for name in FRAMEWORKS) and not is_telling


def _hints(node: Node) -> Iterator[Place]:
    # A batch's tensors are logged just before the notes that came with them.
    later = node.block.nodes[node.position :] if node.stage is Stage.LOADING else []
    end = next((other for other in later if other.meaning == families.BATCH), node).position
    notes = [(note.message, note.frame) for note in node.block.notes if note.position <= end]
    for message, frame in list(dict.fromkeys(notes))[-2:]:
        if frame is not None:
            yield Place("hint", "This went wrong shortly before the data arrived", frame, message)
