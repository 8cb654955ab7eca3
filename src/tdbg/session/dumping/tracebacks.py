"""The stacks of a step's ops as a CallTraceback, and the user's files that they name."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence

from tdbg.model.graph import Step
from tdbg.model.location import Frame, SourceFile, Stack, user_frame
from tdbg.model.op import Site
from tdbg.recording import sources
from tdbg.sinks.debug import packing
from tdbg.tfdbg import events, wire

_GRAPH_EXECUTION = 1
_CODE_DEF, _LOG_ENTRY, _GRAPH_TRACEBACK = 4, 1, 5  # the fields around an op's stack


class Tracebacks:
    def __init__(self) -> None:
        self.sources: dict[str, SourceFile] = {}
        self._versions = itertools.count(1)

    def of(self, step: Step, fetches: Sequence[str]) -> bytes:
        """Many ops share a stack and many stacks a frame, so each is encoded once."""
        strings = {"": 0}
        frames: dict[Frame, bytes] = {}
        stacks: dict[tuple[int, int], bytes] = {}
        entries = []
        for node in step.nodes():
            if (key := (id(node.site.stack), id(node.site.related))) not in stacks:
                for frame in (stack := _shown(node.site)):
                    if frame not in frames:
                        frames[frame] = self._trace(frame, strings)
                stacks[key] = packing.field(_CODE_DEF, b"".join(frames[f] for f in reversed(stack)))
            entry = wire.encode(events.OpLogEntry(node.name)) + stacks[key]
            entries.append(packing.field(_LOG_ENTRY, entry))
        table = [events.IdToString(number, text) for text, number in strings.items()]
        log = b"".join([*entries, wire.encode(events.OpLog(id_to_string=table))])
        call = events.CallTraceback(
            _GRAPH_EXECUTION, json.dumps([[], fetches]), graph_version=next(self._versions)
        )
        return wire.encode(call) + packing.field(_GRAPH_TRACEBACK, log)

    def _trace(self, frame: Frame, strings: dict[str, int]) -> bytes:
        if frame.is_user and frame.file not in self.sources:
            self.sources[frame.file] = sources.snapshot(frame.file)
        lines = self.sources[frame.file].lines if frame.is_user else []
        texts = frame.file, frame.function, "".join(lines[frame.line - 1 : frame.line]).strip()
        ids = [strings.setdefault(text, len(strings)) for text in texts]
        return wire.encode(events.CodeDef([events.Trace(frame.line, *ids)]))


def _shown(site: Site) -> Stack:
    """The innermost frame of the user's is the line that tdbg shows, also for a backward op."""
    return site.stack if user_frame(site.stack) else site.stack + site.related
