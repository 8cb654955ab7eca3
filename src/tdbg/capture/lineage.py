"""Follows non-finite values as they are made, so that they can be traced across any gap."""

from __future__ import annotations

import weakref

from tdbg.capture.intent import is_deliberate
from tdbg.capture.log import Memory, OpLog, Value
from tdbg.model import families
from tdbg.model.op import Kind

_MOST_TAINTS = 8
_MOST_PINS = 8


class Lineage:
    def __init__(self) -> None:
        self._tainted: weakref.WeakSet[Memory] = weakref.WeakSet()

    def trace(self, log: OpLog) -> None:
        """Work out the intent and the birth of the non-finite values logged since last time."""
        flagged, log.flagged = log.flagged, []
        for value in sorted(flagged, key=lambda value: value.position):
            site, inputs = log.sites[value.node], log.inputs_of(value.node)
            kind, memory = site.kind, log.memories[value.buffer]
            carriers = [source for source in inputs if source.birth]
            value.deliberate = is_deliberate(log, value)
            value.birth = _likeliest(value, carriers).birth or log.ref(value)
            if kind in (Kind.LEAF, Kind.REREAD, Kind.VIEW):
                _inherit(log, value, value, is_only_source=not carriers)
            elif site.op in families.GATHERS and inputs[0].buffer >= 0 and not inputs[0].ready:
                _inherit(log, value, inputs[0], is_only_source=True)
            if not memory.taints or (
                kind in (Kind.COMPUTE, Kind.OPAQUE) and _adds(value, carriers)
            ):
                memory.taints = (log.ref(value), *memory.taints[: _MOST_TAINTS - 1])
                memory.tainted_by = value
                self._tainted.add(memory)
            if value.deliberate:
                log.deliberate.append(value.position)
            else:
                log.has_suspects = True

    def pins(self) -> list[int]:
        """The blocks that made non-finite values which are still in the program's memory."""
        ranks: dict[int, tuple[bool, bool]] = {}
        for memory in list(self._tainted):
            source = memory.tainted_by
            if source is None or source.birth is None or _was_cleaned(memory, source):
                memory.taints, memory.tainted_by = (), None
                self._tainted.discard(memory)
                continue
            for ref in (source.birth, *memory.taints):
                rank = source.deliberate, ref is not source.birth
                ranks[ref.serial] = min(rank, ranks.get(ref.serial, rank))
        return sorted(ranks, key=lambda serial: (ranks[serial], serial))[:_MOST_PINS]


def _inherit(log: OpLog, value: Value, source: Value, *, is_only_source: bool) -> None:
    """Pass on what is known of the memory that `source` lies in, and `value` is taken from."""
    memory = log.memories[source.buffer]
    if (last := memory.tainted_by) is None or last.birth is None:
        return
    if is_only_source:
        value.deliberate, value.birth = last.deliberate, last.birth
    if taints := [ref for ref in memory.taints if ref.serial != log.serial]:
        log.earlier[source.position] = [*taints, last.birth]


def _likeliest(value: Value, carriers: list[Value]) -> Value:
    """The input that a non-finite value most likely stems from, or else the value itself."""
    suspects = [source for source in carriers if value.deliberate or not source.deliberate]
    return min(suspects, key=lambda source: not source.summary.nan, default=value)


def _adds(value: Value, carriers: list[Value]) -> bool:
    """Whether a write brought non-finite elements, and did not just leave some in place."""
    return not carriers or any(
        source.buffer != value.buffer or source.summary.nonfinite < value.summary.nonfinite
        for source in carriers
    )


def _was_cleaned(memory: Memory, source: Value) -> bool:
    return len(memory.taints) == 1 and any(
        view.ready and not view.is_nonfinite and view.layout.covers(source.layout)
        for view in memory.views.values()
    )
