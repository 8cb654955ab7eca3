"""The runs in a folder of version 1. Names give all but their metadata, so no tensor is read."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tdbg.model.dumps import Dump, Key, Run, RunFacts
from tdbg.tfdbg import event_files, places
from tdbg.tfdbg.event_files import TensorFile
from tdbg.tfdbg.files import DumpDamaged

_TIME = r"_(?P<time>\d{1,18})(-(?P<clash>\d{1,9}))?"
_METADATA = re.compile(rf"{places.METADATA}.*{_TIME}", re.ASCII)
_GRAPH = re.compile(rf"{places.GRAPH}.*?{_TIME}", re.ASCII)
_TENSOR = re.compile(
    rf"(?P<node>.+)_(?P<slot>\d{{1,9}})_(?P<op>[^_]+){_TIME}", re.ASCII | re.DOTALL
)
_LAST_CHECKED = 256  # files: a writer that was killed leaves its last ones cut off


class _Graph(NamedTuple):
    time: int
    device: str
    name: str


def read(root: str, folders: list[str], on_damage: Callable[[str], None]) -> list[Run]:
    """In the order of their time. `folders` lie in `root`, or are "" for itself."""
    timed = [each for folder in folders for each in _Folder(root, folder, on_damage).runs()]
    runs = [run for _, run in sorted(timed, key=lambda each: each[0])]
    graphs: dict[object, dict[str, Callable[[], bytes]]] = {}
    for run in runs:  # Only the first of like runs has the graph.
        facts = run.facts
        kind = facts.framework or repr([facts.input_names, facts.output_names, facts.target_nodes])
        run.graphs = graphs[kind] = graphs.get(kind, {}) | run.graphs
    last = [dump for run in runs[-_LAST_CHECKED:] for dump in run.dumps[-_LAST_CHECKED:]]
    for dump in last[-_LAST_CHECKED:]:
        try:
            dump.header()
        except DumpDamaged as error:
            on_damage(str(error))
    return runs


def device_name(folder: str) -> str:
    """Such as "/job:my_job/device:XLA_CPU:0" for ",job_my_job,device_XLA_CPU_0"."""
    pieces = (piece.replace("_", ":", 1) for piece in folder.removeprefix(places.DEVICE).split(","))
    return "/".join(re.sub(r"^(device:.+)_(\d+)$", r"\1:\2", piece) for piece in pieces)


class _Folder:
    def __init__(self, root: str, folder: str, on_damage: Callable[[str], None]) -> None:
        self._root, self._on_damage = root, on_damage
        self._starts: list[tuple[int, RunFacts]] = []
        self._graphs: list[_Graph] = []
        self._dumps: list[tuple[int, int, Dump]] = []
        self._strangers: list[str] = []
        for entry in self._entries(folder):
            name = os.path.join(folder, entry.name)
            if match := _METADATA.fullmatch(entry.name):
                self._starts.append((int(match["time"]), self._facts(name)))
            elif entry.name.startswith(places.DEVICE):
                self._add_device(name, entry)
        if self._strangers:
            more = f", and so are {len(self._strangers) - 1:,} more" * bool(self._strangers[1:])
            on_damage(f"{min(self._strangers)} is no file of a dump and is left out{more}.")

    def runs(self) -> list[tuple[int, Run]]:
        """A graph is written before its run's metadata, and the tensors after it."""
        self._dumps.sort(key=lambda each: each[:2])
        starts = sorted(self._starts, key=lambda each: (each[0], each[1].session_run_index))
        if not starts and (found := [*self._dumps[:1], *self._graphs]):
            starts = [(found[0][0], RunFacts())]
        times, runs = [time for time, _ in starts], [Run(facts) for _, facts in starts]
        for time, device, name in sorted(self._graphs):
            run = runs[min(bisect.bisect_left(times, time), len(runs) - 1)]
            run.graphs[device] = functools.partial(event_files.graph, self._root, name)
        for time, _, dump in self._dumps:
            runs[max(bisect.bisect_right(times, time) - 1, 0)].dumps.append(dump)
        return list(zip(times, runs, strict=True))

    def _facts(self, name: str) -> RunFacts:
        try:
            return event_files.facts(self._root, name)
        except DumpDamaged as error:
            self._on_damage(str(error))
            return RunFacts()

    def _add_device(self, folder: str, entry: os.DirEntry[str]) -> None:
        if not entry.is_dir(follow_symlinks=False):
            self._strangers.append(folder)
            return
        device, scopes = device_name(entry.name), [""]
        while scopes:
            scope = scopes.pop()
            for each in self._entries(f"{folder}/{scope}"):
                name = f"{folder}/{scope}{each.name}"
                if each.is_dir(follow_symlinks=False):
                    scopes.append(f"{scope}{each.name}/")
                elif match := _GRAPH.fullmatch(each.name):
                    # In a subfolder, tdbg leaves one of all steps for TensorFlow's reader.
                    self._graphs += [_Graph(int(match["time"]), device, name)] * (not scope)
                elif match := _TENSOR.fullmatch(each.name):
                    node, slot, op, time, _, clash = match.groups()
                    key = Key(device, self._node(scope + node, name), int(slot), op, int(time))
                    self._dumps.append(
                        (key.time, int(clash or 0), TensorFile(key, self._root, name))
                    )
                elif not each.name.startswith("."):
                    self._strangers.append(name)

    def _node(self, path: str, name: str) -> str:
        """tdbg escapes with "%" what no path can hold, and a file's name may be no UTF-8."""
        if "%" in path:
            with contextlib.suppress(DumpDamaged):
                return event_files.node(self._root, name)
        return path if path.isascii() else os.fsencode(path).decode(errors="replace")

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(os.path.join(self._root, folder)) as entries:
                yield from entries
        except OSError as error:
            self._on_damage(f"{folder or 'The folder'} cannot be read: {error.strerror}.")
