"""Which samples of the batch, and of the data set, the bad elements belong to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.elements import Element, through_view
from tdbg.analysis.origins import movement
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.dtypes import computable
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage
from tdbg.recording.part import Part

_KEEP_ORDER = ("embedding", "gather")  # of their indices, which is that of the batch


class Samples(NamedTuple):
    """`rows` of a batch of `size` hold bad elements, and `chosen` holds the origin's."""

    size: int
    rows: list[int]
    chosen: int
    source: str  # of the chosen one, such as "item 75 of the data set"; empty if unknown


def find(part: Part, replayer: Replayer, trail: Trail) -> Samples | None:
    loaded = _first_loaded(trail)
    (tensor, at), indices = loaded or (trail.origin, [])
    size, shape = len(indices) or _batch_size(tensor.node), tensor.layout.shape
    if not at or tensor.deliberate or not replayer.is_at_hand(tensor):
        return None
    if not loaded and (size < 2 or not _runs_along_batch(tensor, size)):
        return None
    values, chosen = computable(replayer.value(tensor)), at[0] * size // shape[0]
    # Beside a mask, the other samples' Inf may be just that.
    is_bad = np.isnan(values) if trail.origin_at else ~np.isfinite(values)
    rows = sorted({chosen, *np.flatnonzero(is_bad.reshape(size, -1).any(axis=1)).tolist()})
    if indices := indices or _indices_behind(tensor, size):
        return Samples(size, rows, chosen, f"item {indices[chosen]} of the data set")
    return Samples(size, rows, chosen, _row_of_data(part, replayer, tensor, size, chosen))


def _batches(node: Node) -> Iterator[tuple[list[Tensor], list[int]]]:
    for other in node.block.nodes:
        if other.meaning == families.BATCH and other.kwargs.get("indices"):
            yield other.inputs, other.kwargs["indices"]


def _first_loaded(trail: Trail) -> tuple[Element, list[int]] | None:
    """The loader's batch that the value came in with."""
    for element in trail.path[trail.origin_at :]:
        tensor = element.tensor
        if tensor.node.stage is Stage.LOADING:
            for tensors, indices in _batches(tensor.node):
                if tensor in tensors and tensor.layout.shape[:1] == (len(indices),):
                    return element, indices
    return None


def _batch_size(node: Node) -> int:
    node = node.forward or node
    calls = node.block.batches
    started = [size for first, size in calls if first <= node.position]
    return started[-1] if started else calls[0][1] if calls else 0


def _ancestors(tensor: Tensor) -> Iterator[Tensor]:
    seen, waiting = {tensor}, [tensor]
    while waiting:
        yield (tensor := waiting.pop())
        if tensor.node.stage not in (Stage.LOADING, Stage.SETUP):
            fresh = [source for source in dict.fromkeys(tensor.sources) if source not in seen]
            seen.update(fresh)
            waiting += fresh


def _runs_along_batch(tensor: Tensor, size: int) -> bool:
    """Whether its first dimension is the batch, perhaps merged with the next, and in its order."""
    rows, node = tensor.layout.shape[0], tensor.node
    if node.phase in ("optimizer", "input") or not rows or rows % size:
        return False
    inputs = (node.forward or node).inputs
    if all(map(_is_of_weights, inputs)):
        return False
    if rows != size and not any(_merges(source, size, rows) for source in inputs):
        return False
    return not any(_reorders(other.node, size) for other in _ancestors(tensor))


def _is_of_weights(tensor: Tensor) -> bool:
    """Whether no data went into it, so that a dimension of the batch's size is a coincidence."""
    roots = (other for other in _ancestors(tensor) if not other.sources and other.layout.shape)
    return all(root.own_name for root in roots)


def _reorders(node: Node, size: int) -> bool:
    is_reorder = node.meaning in families.REORDERS and node.meaning not in _KEEP_ORDER
    return is_reorder and node.inputs[0].layout.shape[:1] == (size,)


def _merges(tensor: Tensor, size: int, rows: int) -> bool:
    node = tensor.node
    if node.kind is not Kind.VIEW or tensor.layout.shape[:1] != (rows,):
        return False
    return node.inputs[0].layout.shape[:1] == (size,)


def _indices_behind(tensor: Tensor, size: int) -> list[int]:
    ancestors = set(_ancestors(tensor))
    feeding = [indices for tensors, indices in _batches(tensor.node) if ancestors & set(tensors)]
    return feeding[0] if len(feeding) == 1 and len(feeding[0]) == size else []


def _row_of_data(part: Part, replayer: Replayer, tensor: Tensor, size: int, row: int) -> str:
    """For a batch that was sliced or indexed out of larger tensors, if they all agree."""
    found = set()
    for batch in _taken_batches(tensor, size):
        rest = batch.layout.shape[1:]
        base, at = _in_data(part, replayer, Element(batch, (row, *(0 for _ in rest))))
        leading = len(base.layout.shape) - len(rest)
        is_larger = base.layout.count > batch.layout.count and not base.own_name
        if at and is_larger and leading > 0 and base.layout.shape[leading:] == rest:
            found.add(at[:leading])
    if len(found) != 1:
        return ""
    (at,) = found
    return f"row {at[0]} of the data" if len(at) == 1 else f"at {wording.index(at)} in the data"


def _taken_batches(tensor: Tensor, size: int) -> list[Tensor]:
    """The indices that pick a batch are as long as it is, but are not data."""
    alike = (t for t in _ancestors(tensor) if t.layout.shape[:1] == (size,) and t.layout.count)
    taken = list(filter(_is_taken_from_data, alike))
    indices = {t for batch in taken for rows in batch.node.inputs[1:] for t in _ancestors(rows)}
    return [batch for batch in taken if batch not in indices]


def _is_taken_from_data(tensor: Tensor) -> bool:
    node = tensor.node
    if node.kind is Kind.VIEW or node.meaning in ("index", "index_select"):
        return bool(node.inputs) and _is_taken_from_data(node.inputs[0])
    return (node.kind is Kind.LEAF or node.stage is Stage.SETUP) and not tensor.own_name


def _in_data(part: Part, replayer: Replayer, element: Element) -> Element:
    """Follows the views and the indexing that `_is_taken_from_data` found."""
    node = element.tensor.node
    if node.kind is Kind.LEAF or (node.stage is Stage.SETUP and node.kind is not Kind.VIEW):
        return movement.in_base(movement.written_earlier(part, element) or element)
    try:
        is_view = node.kind is Kind.VIEW
        earlier = through_view(element) if is_view else movement.moved_from(replayer, element)
    except ValueUnavailable:
        earlier = None
    return _in_data(part, replayer, earlier) if earlier else Element(element.tensor, None)
