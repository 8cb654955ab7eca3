"""A folder that tfdbg wrote, as the parts of a recording. Nothing is ever written to it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tdbg.model.dumps import Run
from tdbg.model.location import SourceFile
from tdbg.recording.dumped import event_sets, sites
from tdbg.recording.dumped.of_events import OfEvents
from tdbg.recording.dumped.source import Source
from tdbg.recording.part import Part
from tdbg.recording.status import Status
from tdbg.recording.typed import LAST_STEP
from tdbg.tfdbg import folders, places

_T = TypeVar("_T")


def read(path: Path) -> list[Part]:
    if (found := places.find(path)) is None:
        return []
    if found.version == 1:
        wrapped = [name for name in found.names if name.startswith(places.OF_WRAPPER)]
        others = ([name] for name in found.names if not name.startswith(places.OF_WRAPPER))
        return [_RunFolder(path, names) for names in (wrapped, *others) if names]
    runs = event_sets.by_run(os.fspath(path), found.names)
    return [_EventFolder(path, runs[-1], len(runs) - 1)]


class _Folder(Part):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.status = Status("", 0, 0, {}, 0, 0, framework=sites.FRAMEWORK, engine="tfdbg")
        self.status.ending, self._is_marked = "finished", False

    def note(self, damage: str) -> None:
        super().note(damage)
        self.status.ending, self.status.reason = "abandoned", "the dump is cut off or damaged"

    def check(self, most_bytes: float) -> None:
        """Its files are checked as they are read."""

    def _read_all(self, pattern: str, read: Callable[[Path], _T]) -> list[_T]:
        """It has none of a part's own files."""
        return []


class _RunFolder(_Folder):
    def __init__(self, path: Path, names: list[str]) -> None:
        super().__init__(path)
        runs = folders.read(os.fspath(path.absolute()), names, self.note)
        self.runs = dict(zip(_numbers(runs), runs, strict=True))
        self.status.rank = runs[0].facts.rank if runs else 0


class _EventFolder(_Folder):
    def __init__(self, path: Path, sets: list[event_sets.EventSet], earlier_runs: int) -> None:
        super().__init__(path)
        self._events = OfEvents(sets, earlier_runs, self.note)
        self.status.host = self._events.program.host
        self.status.versions = {sites.FRAMEWORK: sets[0].version} if sets[0].version else {}

    @property
    def dumped(self) -> Source:
        return self._events

    @functools.cached_property
    def sources(self) -> dict[str, SourceFile]:
        return self._events.program.sources()


def _numbers(runs: list[Run]) -> list[int]:
    """Runs that tdbg wrote keep their steps, unless those of several programs are mixed."""
    steps = [run.facts.global_step for run in runs]
    are_ours = all(run.facts.framework and 0 <= run.facts.global_step < LAST_STEP for run in runs)
    return steps if are_ours and len(set(steps)) == len(steps) else list(range(len(runs)))
