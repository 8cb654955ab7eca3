"""Which samples of the batch, and of the data set, the bad elements belong to."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.elements import computable
from tdbg.analysis.origin import Trail
from tdbg.analysis.replay import Replayer
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage


def describe(replayer: Replayer, trail: Trail) -> str:
    """Such as "sample 11 of the batch, which is item 75 of the data set". Empty if unknown."""
    loaded = _first_loaded(trail)
    tensor = trail.origin.tensor if loaded is None else loaded[0]
    size = _batch_size(tensor.node) if loaded is None else len(loaded[1])
    array, shape = replayer.peek(tensor), tensor.layout.shape
    if array is None or not shape or (size < 2 and loaded is None):
        return ""
    if loaded is None and not _runs_along_batch(tensor, size):
        return ""
    rows = np.flatnonzero(~np.isfinite(computable(array)).reshape(size, -1).all(axis=1)).tolist()
    if tensor.deliberate or not rows:
        return ""
    at = trail.origin.at
    if trail.origin_at and at and tensor is trail.origin.tensor and len(rows) == size:
        rows = [at[0] * size // shape[0]]  # The other samples may hold only a harmless mask.
    if len(rows) == size > 1:
        return f"all {size} samples of the batch"
    indices = loaded[1] if loaded else _indices_behind(tensor, size)
    noun, item = ("sample", "is item") if len(rows) == 1 else ("samples", "are items")
    text = f"{noun} {wording.listing(rows)} of the batch of {size}"
    if indices:
        text += f", which {item} {wording.listing([indices[row] for row in rows])} of the data set"
    return text


def _batches(node: Node) -> Iterator[tuple[list[Tensor], list[int]]]:
    for other in node.block.nodes:
        if other.op == families.BATCH and other.kwargs.get("indices"):
            yield other.inputs, other.kwargs["indices"]


def _first_loaded(trail: Trail) -> tuple[Tensor, list[int]] | None:
    """The loader's batch that the value came in with."""
    for tensor, _ in trail.path[trail.origin_at :]:
        if tensor.node.stage is Stage.LOADING:
            for tensors, indices in _batches(tensor.node):
                if tensor in tensors and tensor.layout.shape[:1] == (len(indices),):
                    return tensor, indices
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
        if tensor.node.stage is not Stage.LOADING:
            fresh = [source for source in tensor.sources if source not in seen]
            seen.update(fresh)
            waiting += fresh


def _runs_along_batch(tensor: Tensor, size: int) -> bool:
    """Whether its first dimension is the batch, perhaps merged with the next, and in its order."""
    rows = tensor.layout.shape[0]
    node = tensor.node
    if node.phase in ("optimizer", "input") or not rows or rows % size:
        return False
    inputs = (node.forward or node).inputs
    if rows != size and not any(_merges(source, size, rows) for source in inputs):
        return False
    return not any(
        other.node.op in families.REORDERS
        and other.node.op not in ("embedding", "gather")
        and other.node.inputs[0].layout.shape[:1] == (size,)
        for other in _ancestors(tensor)
    )


def _merges(tensor: Tensor, size: int, rows: int) -> bool:
    node = tensor.node
    if node.kind is not Kind.VIEW or tensor.layout.shape[:1] != (rows,):
        return False
    return node.inputs[0].layout.shape[:1] == (size,)


def _indices_behind(tensor: Tensor, size: int) -> list[int]:
    ancestors = set(_ancestors(tensor))
    feeding = [indices for tensors, indices in _batches(tensor.node) if ancestors & set(tensors)]
    return feeding[0] if len(feeding) == 1 and len(feeding[0]) == size else []
