"""Follows non-finite values as they are made, so that they can be traced across any gap."""

from __future__ import annotations

from tdbg.capture.intent import is_deliberate
from tdbg.capture.log import Memory, OpLog, Value
from tdbg.capture.weak import WeakValues
from tdbg.model import families
from tdbg.model.graph import Ref
from tdbg.model.op import Kind

_MOST_TAINTS = 8
_MOST_PINS = 8
_LONG_BLOCK = 20_000  # nodes, with which a block is worth its memory only for a birth


class Taint:
    """What is known of the non-finite elements in a buffer. It dies with that buffer."""

    def __init__(self, older: Taint | None, write: Ref, value: Value, birth: Ref) -> None:
        # The writes that put such elements there, the latest first, and the bytes that they span.
        self.writes: tuple[Ref, ...] = (write, *(older.writes[: _MOST_TAINTS - 1] if older else ()))
        self.start: int = min(value.layout.start, older.start if older else value.layout.start)
        self.stop: int = max(value.layout.stop, older.stop if older else 0)
        self.value, self.birth = value, birth  # of the latest


class Lineage:
    def __init__(self) -> None:
        self._taints: WeakValues[int, Taint] = WeakValues()  # by id
        self._long: set[int] = set()  # serials

    def trace(self, log: OpLog) -> None:
        """Work out the intent and the birth of the non-finite values logged since last time."""
        flagged, log.flagged = log.flagged, []
        for value in sorted(flagged, key=lambda value: value.position):
            site, inputs = log.sites[value.node], log.inputs_of(value.node)
            kind, memory = site.kind, log.memories[value.buffer]
            carriers = [source for source in inputs if source.birth]
            # What was never written may hold anything, and is harmless until it is used.
            is_garbage = (
                memory.holes is not None and kind in (Kind.LEAF, Kind.REREAD) and not carriers
            )
            value.deliberate = is_garbage or is_deliberate(log, value)
            value.birth = _likeliest(value, carriers).birth or log.ref(value)
            if kind in (Kind.LEAF, Kind.REREAD, Kind.VIEW):
                _inherit(log, value, value, is_only_source=not carriers)
            elif site.meaning in families.GATHERS and inputs[0].buffer >= 0 and not inputs[0].ready:
                _inherit(log, value, inputs[0], is_only_source=True)
            is_write = kind in (Kind.COMPUTE, Kind.OPAQUE) and _adds(value, carriers)
            if memory.taint is None or is_write:
                memory.taint = Taint(memory.taint, log.ref(value), value, value.birth)
                self._taints[id(memory.taint)] = memory.taint
            if value.deliberate:
                log.deliberate.append(value.position)
            else:
                log.suspects.append(value)

    def pins(self, closed: OpLog) -> list[int]:
        """The blocks that made non-finite values which are still in the program's memory."""
        if is_tainted := bool(self._taints):
            _drop_cleaned(closed.memories)
        closed.memories.clear()  # Only the program keeps them alive now.
        if not is_tainted:
            return []
        ranks: dict[int, tuple[bool, bool]] = {}
        for taint in list(self._taints.values()):
            for ref in (taint.birth, *taint.writes):
                rank = taint.value.deliberate, ref is not taint.birth
                ranks[ref.serial] = min(rank, ranks.get(ref.serial, rank))
        if len(closed.sites) > _LONG_BLOCK:
            self._long.add(closed.serial)
        self._long.intersection_update(ranks)
        worthy = (serial for serial in ranks if not (serial in self._long and ranks[serial][1]))
        return sorted(worthy, key=lambda serial: (ranks[serial], serial))[:_MOST_PINS]


def _inherit(log: OpLog, value: Value, source: Value, *, is_only_source: bool) -> None:
    """Pass on what is known of the memory that `source` lies in, and `value` is taken from."""
    if (taint := log.memories[source.buffer].taint) is None:
        return
    if is_only_source:
        value.deliberate, value.birth = taint.value.deliberate, taint.birth
    if writes := [ref for ref in taint.writes if ref.serial != log.serial]:
        log.earlier[source.position] = [*writes, taint.birth]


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


def _drop_cleaned(memories: list[Memory]) -> None:
    for memory in memories:
        if (taint := memory.taint) is not None:
            finite = (v.layout for v in memory.views().values() if v.ready and not v.is_nonfinite)
            if any(x.dense and x.start <= taint.start and taint.stop <= x.stop for x in finite):
                memory.taint = None
