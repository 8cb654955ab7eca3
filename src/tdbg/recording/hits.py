"""The files of watchpoints: their tallies, and the hit that stopped the program."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from tdbg.model.hits import REASONS, Gap, Halt, Streak, Tally
from tdbg.recording import segment, typed

_WORDS = ("condition", "function", "action", "kind")  # among a watchpoint's fields


def pack(tallies: list[Tally], room: int) -> bytes:
    """The tensors that came last are left out until it fits."""
    most = max((len(each) for t in tallies for each in (t.streaks, t.gaps)), default=0)
    while True:
        section = segment.deflate(segment.dump_json([_fields(tally, most) for tally in tallies]))
        if len(section) <= room or most <= 1:
            return section
        most //= 2


def write(path: Path, section: bytes) -> int:
    return segment.write(path, {}, [section])


def read(path: Path) -> list[Tally]:
    return [_tally(fields) for fields in segment.load_json(segment.read(path).sections[0])]


def write_halt(path: Path, halt: Halt) -> int:
    return segment.write(path, halt._asdict())


def read_halt(path: Path) -> Halt:
    fields = segment.read(path).header
    return halt_of(*(fields[name] for name in Halt._fields))


def halt_of(watchpoint: int, hit: list[Any], is_before_update: bool) -> Halt:
    return typed.decode(Halt, [watchpoint, hit, is_before_update])


def _fields(tally: Tally, most: int) -> dict[str, Any]:
    streaks = list(tally.streaks.values())
    return vars(tally) | {
        "unlisted": tally.unlisted + sum(streak.count for streak in streaks[most:]),
        "streaks": [
            {"first": s.first, "latest": s.latest, "spans": s.spans, "count": s.count}
            for s in streaks[:most]
        ],
        "gaps": [*map(vars, itertools.islice(tally.gaps.values(), most))],
    }


def _tally(fields: dict[str, Any]) -> Tally:
    tally = typed.decode(Tally, fields | {"streaks": {}, "gaps": {}})
    tally.streaks = {s.first.tensor: s for s in typed.decode(list[Streak], fields["streaks"])}
    tally.gaps = {gap.tensor: gap for gap in typed.decode(list[Gap], fields["gaps"])}
    for streak in tally.streaks.values():
        typed.require({*map(len, streak.spans)} == {2}, "a tensor's steps")
    typed.require(len(tally.steps) in (0, 2), "a watchpoint's steps")
    reasons = set(tally.reasons).union(*(gap.reasons for gap in tally.gaps.values()))
    if unknown := reasons - REASONS.keys():
        raise typed.Unknown(f"the reason {min(unknown)!r:.60}")
    typed.require({"action"} <= tally.fields.keys(), "a watchpoint")
    for key, value in tally.fields.items():
        if key in _WORDS or not isinstance(value, int | float):
            typed.decode(list[str] if type(value) is list and key not in _WORDS else str, value)
    return tally
