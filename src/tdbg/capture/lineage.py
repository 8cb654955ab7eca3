"""Follows non-finite values as they are made, so that they can be traced across any gap."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from tdbg.capture.intent import is_deliberate
from tdbg.capture.log import Memory, OpLog, Value
from tdbg.capture.weak import WeakValues
from tdbg.model import families
from tdbg.model.graph import Ref
from tdbg.model.op import Kind

_MOST_TAINTS = 8
_MOST_PINS = 8
_LONG_BLOCK = 20_000  # nodes, with which a block is worth its memory only for a birth

_Rank = tuple[bool, bool]  # whether it is deliberate, and whether it is of a write and no birth
_RANKS: list[_Rank] = [*itertools.product((False, True), (False, True))]  # the strongest first


class _Claim:
    """A reason to keep a block. It lives as long as any of the taints that share it."""

    __slots__ = ("__weakref__",)


class Taint:
    """What is known of the non-finite elements in a buffer. It dies with that buffer."""

    __slots__ = ("birth", "claims", "is_deliberate", "start", "stop", "writes")

    def __init__(self, older: Taint | None, write: Ref, value: Value, birth: Ref) -> None:
        # The writes that put such elements there, the latest first, and the bytes that they span.
        self.writes: tuple[Ref, ...] = (write, *(older.writes[: _MOST_TAINTS - 1] if older else ()))
        self.start: int = min(value.layout.start, older.start if older else value.layout.start)
        self.stop: int = max(value.layout.stop, older.stop if older else 0)
        self.is_deliberate, self.birth = value.deliberate, birth  # of the latest
        self.claims: tuple[_Claim, ...] = ()


class Lineage:
    def __init__(self) -> None:
        # By a block's serial and the claim's rank. There may be a million taints, as in a replay
        # buffer of masked scores, so nothing goes through them all.
        self._claims: WeakValues[tuple[int, _Rank], _Claim] = WeakValues()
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
                self._claim_blocks(memory.taint)
            if value.deliberate:
                log.deliberate.append(value.position)
            else:
                log.suspects.append(value)

    def drop_cleaned(self, memories: list[Memory]) -> None:
        for memory in memories if self._claims else ():
            if (taint := memory.taint) is not None:
                views = memory.views().values()
                finite = (v.layout for v in views if v.ready and not v.is_nonfinite)
                if any(x.dense and x.start <= taint.start and taint.stop <= x.stop for x in finite):
                    memory.taint = None

    def pins(self, closed: OpLog, pinned: Iterable[int]) -> list[int]:
        """Of that block and those pinned so far, the makers of non-finite values that live on."""
        if not self._claims:
            return []
        ranks = {
            serial: rank
            for serial in {*pinned, closed.serial}
            for rank in reversed(_RANKS)
            if (serial, rank) in self._claims
        }
        if len(closed.sites) > _LONG_BLOCK:
            self._long.add(closed.serial)
        self._long.intersection_update(ranks)
        worthy = (serial for serial in ranks if not (serial in self._long and ranks[serial][1]))
        return sorted(worthy, key=lambda serial: (ranks[serial], serial))[:_MOST_PINS]

    def _claim_blocks(self, taint: Taint) -> None:
        keys = {(write.serial, (taint.is_deliberate, True)) for write in taint.writes}
        keys.add((taint.birth.serial, (taint.is_deliberate, False)))
        taint.claims = tuple([self._claims.setdefault(key, _Claim()) for key in keys])


def _inherit(log: OpLog, value: Value, source: Value, *, is_only_source: bool) -> None:
    """Pass on what is known of the memory that `source` lies in, and `value` is taken from."""
    if (taint := log.memories[source.buffer].taint) is None:
        return
    if is_only_source:
        value.deliberate, value.birth = taint.is_deliberate, taint.birth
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
