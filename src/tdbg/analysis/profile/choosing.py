"""Which of a profile's ops are looked at, and in what order."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tdbg.analysis.profile.profiles import Profile
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node
from tdbg.model.location import Frame
from tdbg.model.op import Site

_T = TypeVar("_T")
Pattern = re.Pattern[str] | None


class Interval(NamedTuple):
    """Of nanoseconds, with both ends. `text` is how it was typed."""

    low: float
    high: float
    text: str = ""


@dataclass(frozen=True)
class Choice:
    """With `file`, the lines are those of an op's innermost call in such a file.

    `place` is the end of the `FILE:LINE` at which an op is listed, so its callers do not match.
    """

    device: Pattern = None
    name: Pattern = None
    op: Pattern = None
    file: Pattern = None
    first_line: int | None = None
    stop_line: int | None = None
    total_time: Interval | None = None
    op_time: Interval | None = None
    start: Interval | None = None
    phase: str | None = None
    module: str | None = None
    place: str | None = None


def choose(profile: Profile, choice: Choice) -> Array:
    """The positions of the ops that pass."""
    passes, nodes = np.ones(len(profile.nodes), bool), profile.nodes
    for interval, column in (
        (choice.total_time, profile.total_time),
        (choice.op_time, profile.op_time),
        (choice.start, profile.start),
    ):
        if interval is not None:
            passes &= (column >= interval.low) & (column <= interval.high)
    tests = [by_site(nodes, lambda node: _site_passes(node, choice))]
    if choice.device is not None:
        matching = set(filter(choice.device.search, set(profile.devices)))
        tests.append([device in matching for device in profile.devices])
    if choice.name is not None:
        tests.append([bool(choice.name.search(node.name)) for node in nodes])
    if choice.phase is not None:
        tests.append([node.phase == choice.phase for node in nodes])
    return np.flatnonzero(passes & np.array(tests, bool).all(axis=0))


def ordered(profile: Profile, chosen: Array, sort_by: str, *, reverse: bool) -> Array:
    numbers = {
        "start_time": profile.start,
        "op_time": profile.op_time,
        "total_time": profile.total_time,
        "memory": profile.memory,
    }
    if sort_by in numbers:
        keys = numbers[sort_by][chosen]
        return chosen[np.argsort(-keys if reverse else keys, kind="stable")]
    column: Sequence[Any] = profile.devices
    if sort_by == "node":
        column = [node.name for node in profile.nodes]
    elif sort_by == "op_type":
        column = [node.site.op for node in profile.nodes]
    elif sort_by == "line":
        column = by_site(profile.nodes, place_of)
    return np.array(sorted(chosen.tolist(), key=column.__getitem__, reverse=reverse), int)


def by_site(nodes: Sequence[Node], ask: Callable[[Node], _T]) -> list[_T]:
    """An answer for each node, where those of one site have the same."""
    answers = {site: ask(node) for site, node in {node.site: node for node in nodes}.items()}
    return [answers[node.site] for node in nodes]


def place_of(node: Node) -> tuple[str, int]:
    return (node.location or ("", 0))[:2]


def lists_file(profile: Profile, name: str) -> bool:
    """Whether any op is listed in that file, named as in a choice's `place`."""
    return any(_ends_in(path, name) for path, _ in by_site(profile.nodes, place_of))


def frame_in(site: Site, is_wanted: Callable[[str], object]) -> Frame | None:
    """The innermost call in such a file. For a backward op, that is mostly its forward op's."""
    return next((frame for frame in site.stack + site.related if is_wanted(frame.file)), None)


def _ends_in(path: str, end: str) -> bool:
    return f"/{path}".endswith(f"/{end}")


def _site_passes(node: Node, choice: Choice) -> bool:
    site = node.site
    if choice.op is not None and not choice.op.search(site.op):
        return False
    if choice.module and not f"{site.scope}.".startswith(f"{choice.module}."):
        return False
    if choice.module == "" and site.scope:
        return False
    if choice.place and not _ends_in("{}:{}".format(*place_of(node)), choice.place):
        return False
    if (choice.file, choice.first_line, choice.stop_line) == (None, None, None):
        return True
    frame = node.location if choice.file is None else frame_in(site, choice.file.search)
    if frame is None or frame.line < (choice.first_line or 0):
        return False
    return choice.stop_line is None or frame.line < choice.stop_line
