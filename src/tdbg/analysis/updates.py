"""Which ops of a step write its weights, buffers and optimizer state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tdbg.model.graph import Block, Tensor
from tdbg.model.op import Kind


def is_gradient(name: str) -> bool:
    return name.endswith(".grad")


def is_optimizer_state(name: str, block: Block) -> bool:
    return not is_gradient(name) and name.rpartition(".")[0] in block.named


def writes_by_tensor(blocks: Iterable[Block]) -> dict[Tensor, list[Tensor]]:
    """For each named tensor that is written later in its block, those writes in order."""
    found: dict[Tensor, list[Tensor]] = defaultdict(list)
    for block in blocks:
        by_buffer: dict[int, dict[Tensor, None]] = defaultdict(dict)
        for name, tensor in block.named.items():
            if not is_gradient(name) and not tensor.layout.form:
                by_buffer[tensor.buffer][tensor] = None
        for write in block.tensors:
            if write.buffer in by_buffer and write.node.kind in (Kind.COMPUTE, Kind.OPAQUE):
                for tensor in by_buffer[write.buffer]:
                    if tensor.position < write.position and tensor.layout.overlaps(write.layout):
                        found[tensor].append(write)
    return dict(found)
