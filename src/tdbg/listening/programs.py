"""Remembers graphs and tracebacks, which a client sends only once.

TensorFlow opens a new connection for each run, and yet another for tracebacks, and names itself in
none. So a run with no graph is matched to those of its host by what it feeds, fetches and dumps.
"""

from __future__ import annotations

import collections
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from tdbg.model.dumps import RunFacts
from tdbg.tfdbg import events, wire
from tdbg.tfdbg.graphs import DEBUG_NODE, GraphDef

_MOST_PROGRAMS = 256
_MOST_TRACEBACKS = 64


class Peer(NamedTuple):
    host: str
    port: str

    @classmethod
    def of(cls, address: str) -> Peer:
        """From gRPC's form, such as `ipv4:10.0.0.7:51234`."""
        host, _, port = address.partition(":")[2].rpartition(":")
        return cls(host.replace("%5B", "[").replace("%5D", "]"), port)


@dataclass
class Program:
    """The graphs of runs that are alike."""

    graphs: dict[str, bytes] = field(default_factory=dict)  # by device
    nodes: set[str] = field(default_factory=set)
    traceback: bytes | None = None
    peer: Peer = Peer("", "")  # noqa: RUF009
    facts: RunFacts = field(default_factory=RunFacts)  # of the latest run

    def add_graph(self, device: str, data: bytes) -> list[tuple[str, int, str]]:
        """Gives the node, slot and debug op of each gated watch in it."""
        gated = []
        for node in wire.decode(GraphDef, data).node:
            self.nodes.add(node.name)
            is_gated = any(a.key == "gated_grpc" and a.value and a.value.b for a in node.attr)
            name, _, rest = node.name.removeprefix(DEBUG_NODE).rpartition(":")
            if is_gated and (slot := rest.partition("_")[0]).isdecimal() and len(slot) < 10:
                gated.append((name, int(slot), node.op))
        self.graphs[device] = data
        return gated


class _Traceback(NamedTuple):
    peer: Peer
    nodes: frozenset[str]
    data: bytes


class Programs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._programs = collections.deque[Program](maxlen=_MOST_PROGRAMS)  # the latest first
        self._tracebacks = collections.deque[_Traceback](maxlen=_MOST_TRACEBACKS)

    def add_traceback(self, peer: Peer, data: bytes) -> None:
        log = wire.decode(events.CallTraceback, data).graph_traceback
        if log is not None:  # That of an eager call belongs to no run.
            nodes = frozenset(entry.name for entry in log.log_entries)
            with self._lock:
                self._tracebacks.appendleft(_Traceback(peer, nodes, data))

    def add(self, peer: Peer, program: Program, facts: RunFacts) -> None:
        def likeness(each: _Traceback) -> tuple[bool, int]:
            return each.peer == peer, len(each.nodes & program.nodes)

        with self._lock:
            of_host = (each for each in self._tracebacks if each.peer.host == peer.host)
            best = max(of_host, key=likeness, default=None)
            if best is not None and not best.nodes.isdisjoint(program.nodes):
                program.traceback = best.data
        self.note_run(peer, program, facts)

    def candidates(self, peer: Peer, facts: RunFacts) -> list[Program]:
        """Those that a run with no graph may be of, the likeliest first."""

        def unlikeness(program: Program) -> tuple[bool, bool]:
            is_next = program.facts.executor_step_index + 1 == facts.executor_step_index
            return program.peer != peer, not is_next

        with self._lock:
            alike = [
                program
                for program in self._programs
                if program.peer.host == peer.host and _call(program.facts) == _call(facts)
            ]
            return sorted(alike, key=unlikeness)

    def note_run(self, peer: Peer, program: Program, facts: RunFacts) -> None:
        with self._lock:
            program.peer, program.facts = peer, facts
            others = [each for each in self._programs if each is not program]
            self._programs = collections.deque([program, *others][:_MOST_PROGRAMS], _MOST_PROGRAMS)


def _call(facts: RunFacts) -> object:
    if facts.framework:  # tdbg names its process, and sends a graph whenever that changes.
        return facts.process
    return facts.input_names, facts.output_names, facts.target_nodes
