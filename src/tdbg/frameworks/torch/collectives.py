"""Gives each collective its group and its number, by which other ranks know the same one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from tdbg.capture.log import UNREAD, OpLog, Value
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.calls import BACKWARD, Call
from tdbg.frameworks.torch.observer import Observer
from tdbg.model import exchange, families
from tdbg.model.location import user_frame
from tdbg.model.op import Kind, Site

_FROM_ROOT = ("broadcast", "scatter")
_OF_ONE_SIZE = ("all_reduce", "broadcast", "reduce")
_PACKS = families.CASTS | families.names("cat stack clone div mul sub foreach_copy")
_DEEPEST_PACKING = 6
_MOST_SITES = 10_000


class Collectives:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._recorder = observer, observer.recorder
        self._ledger = observer.recorder.ledger
        self._groups: dict[str, tuple[str, list[int]]] = {}
        self._last: tuple[Site, OpLog, int] | None = None
        self._sums: set[Site] = set()

    def forget_groups(self) -> None:
        """Their names are given out anew."""
        self._groups = {}

    def group_of(self, process_group: Any) -> str:
        return self._known(process_group)[0]

    def note(self, call: Call, args: Sequence[Any], kwargs: Any) -> None:
        """Before the op runs, as it may never return."""
        spec, kind = call.spec, call.spec.collective
        named = dict(zip(spec.parameters, args, strict=False)) | (kwargs or {})
        try:
            group, ranks = self._known(named.get("process_group", named.get("group_name")))
        except (KeyError, ValueError, RuntimeError):  # It was not made by `torch.distributed`.
            return
        me = dist.get_rank()
        if kind in exchange.PAIRED:
            group = _pair(group, ranks, me, named)
        gives = kind not in ("recv", "barrier")
        if kind in _FROM_ROOT:
            gives = ranks[named["root_rank" if "root_rank" in named else "src"]] == me
        given = call.inputs if gives else []
        for tensor, value in zip(call.tensors, given, strict=False):
            if value.row is UNREAD:  # A rank may be asked what it sent, and see no harm itself.
                self._observer.tracker.read_summary(tensor)
        number = self._ledger.count(group) + (not self._is_retry(call))
        facts = {exchange.KIND: kind, exchange.GROUP: group, exchange.NUMBER: number}
        facts[exchange.GIVES] = gives
        call.arguments = (*call.arguments[:-1], (call.arguments[-1] or {}) | facts)
        outer = self._observer.backward_thread.backward_call if call.stage == BACKWARD else ()
        frame = user_frame(call.site.stack) or user_frame(outer)
        size = _size(call.inputs) if kind in _OF_ONE_SIZE else ""
        step = self._recorder.timeline.step
        self._ledger.add(exchange.Call(group, number, kind, step, frame, size), call.log, given)
        if kind == "all_reduce" and self._recorder.steps.is_training:
            self._look_for_averaging(call)

    def _known(self, given: Any) -> tuple[str, list[int]]:
        if isinstance(given, torch.ScriptObject):
            given = dist.ProcessGroup.unbox(given)
        name = given if isinstance(given, str) else getattr(given, "group_name", None)
        if name is None:
            raise ValueError("it names no group")
        if name not in self._groups:
            process_group = internals.process_group(name)
            ranks = dist.get_process_group_ranks(process_group)
            self._groups[name] = exchange.group_of(name, ranks), ranks
        return self._groups[name]

    def _is_retry(self, call: Call) -> bool:
        """An op is read again after a pause that has changed its inputs."""
        last, log = self._last, call.log
        self._last = call.site, log, len(log.sites)
        if last is None or last[0] is not call.site or last[1] is not log:
            return False
        return not any(log.sites[at] is call.site for at in range(last[2], len(log.sites)))

    def _look_for_averaging(self, call: Call) -> None:
        """Ranks that sum their weights mean them to differ in between."""
        if call.stage == BACKWARD or call.site in self._sums:
            return
        if len(self._sums) > _MOST_SITES:
            self._sums.clear()
        self._sums.add(call.site)
        log, values = call.log, call.inputs
        buffers = {log.named[name].buffer for name in self._recorder.buffers & log.named.keys()}
        for _ in range(_DEEPEST_PACKING):
            values = [v for v in values if v.buffer >= 0 and v.buffer not in buffers]
            if any(log.memories[v.buffer].is_weight and v.layout.count > 1 for v in values):
                self._ledger.averages_weights = True
                return
            nodes = {v.node for v in values if _only_packs(log, v.node)}
            values = [source for node in nodes for source in log.inputs_of(node)]


def _only_packs(log: OpLog, node: int) -> bool:
    site = log.sites[node]
    is_packing = site.kind in (Kind.VIEW, Kind.REREAD) or site.meaning in _PACKS
    return is_packing and log.stages[node] != BACKWARD and node not in log.differentiable


def _pair(group: str, ranks: list[int], me: int, named: dict[str, Any]) -> str:
    name = group.rpartition("@")[0]
    if "dst" in named:
        return f"{name}@{me},{ranks[named['dst']]}#{named['tag']}"
    if "src" in named:
        return f"{name}@{ranks[named['src']]},{me}#{named['tag']}"
    return f"{name}@{me}#{exchange.ANY_SOURCE}"


def _size(values: Sequence[Value]) -> str:
    count = sum(value.layout.count for value in values)
    return f"{values[0].layout.dtype}[{count}]" if values else ""
