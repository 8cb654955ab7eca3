"""A whole recording: its parts, and what they add up to."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path

from tdbg.analysis import tallies
from tdbg.analysis.collector import collector_paused
from tdbg.analysis.ranks import findings as of_ranks
from tdbg.analysis.ranks import origin as across_ranks
from tdbg.analysis.roster import Roster
from tdbg.analysis.verdict import Verdict
from tdbg.model.graph import Tensor
from tdbg.model.hits import Halt, Tally
from tdbg.model.outcome import Finding, Harmed
from tdbg.recording import folder
from tdbg.recording.liveness import is_being_written
from tdbg.recording.part import Part
from tdbg.recording.segment import MALFORMED, Damaged, complaint


class Job:
    def __init__(self, path: Path, parts: list[Part] | None = None) -> None:
        """With `parts`, it looks at those alone."""
        self.manifest = folder.manifest(path)
        self.path = path
        self._is_all = parts is None
        self.parts = parts or _read(path, is_dump=bool(self.dump_version))
        # No process has looked for harm in these, so the reader does.
        self._of_dumps = [part for part in self.parts if part.has_only_dumps]
        for part in self._of_dumps:
            part.harm = part.harm or _harm_in_dumps(part)

    @functools.cached_property
    def roster(self) -> Roster:
        """All parts of the recording, also those that it does not look at."""
        if self._is_all or self.dump_version:
            return Roster(self.parts)
        own = {part.path.name: part for part in self.parts}
        paths = (path for path in folder.parts(self.path) if path.name not in own)
        return Roster([*self.parts, *(Part(path, lazily=True) for path in paths)])

    @property
    def alone(self) -> Part | None:
        """The one part that it was told to look at."""
        return None if self._is_all else self.parts[0]

    @property
    def missing_ranks(self) -> list[int]:
        """None is missed by a look at one part alone."""
        return [] if self.alone else self.roster.missing

    def of_rank(self, name: str | None) -> Job:
        """What one part says by itself. With no name, it is this job."""
        if name is None:
            return self
        job = Job(self.path, [part := self.roster.find(name)])
        job.roster = self.roster
        if self.roster.is_several:
            part.check(float("inf"))
        return job

    @property
    def dump_version(self) -> int | None:
        """1 or 2 for a folder that tfdbg wrote."""
        return self.manifest.get(folder.DUMP)

    @functools.cached_property
    def part(self) -> Part | None:
        """The part that bore the harmful value, or else `first`."""
        return self.first and across_ranks.bearer(self.first, self.parts)

    @functools.cached_property
    def first(self) -> Part | None:
        """The part that says the most: the first harm, else a stop, an error or the longest run."""
        if self._is_all:
            self.roster.damaged()  # Of equal parts, a sound one is preferred.

        def rank(part: Part) -> tuple[float, ...]:
            harm_step = part.harm.step if part.harm else float("inf")
            has_failed = part.status.failure is not None
            # Ranks that still run overtake each other, and a page would jump between them.
            is_rank = part.status.world_size > 1 and part.steps_told > 0
            is_racing = is_rank and is_being_written(part.path, part.status)
            return (
                harm_step,
                # Ranks share their gradients, so a rank with a bad loss is nearer the cause.
                part.harm is not None and part.harm.kind == "gradient",
                part.halt.hit.step if part.halt else float("inf"),
                not (has_failed and (part.steps_told or part.step_count)),
                -float("inf") if is_racing else -part.steps_told,
                bool(part.damage),
                part.status.rank,
            )

        first = min(self.parts, key=rank, default=None)
        return (first and self._damaged_bearer(first)) or first

    def _damaged_bearer(self, harmed: Part) -> Part | None:
        """Damage may break the trail to a rank, whose own harm still shows that it bore it."""
        arrival = harmed.status.exchange and harmed.status.exchange.arrival
        damaged = [part for part in self.parts if part.damage and part.harm and arrival]
        for part in (
            damaged if damaged and across_ranks.bearer(harmed, self.parts) is harmed else ()
        ):
            with contextlib.suppress(Damaged):
                if (own := self._verdict_of(part)) is not None and own.arrival is None:
                    return part
        return None

    @property
    def status(self) -> str:
        if any(part.found_harm for part in self.parts):
            return "nonfinite"
        endings = {part.status.ending for part in self.parts}
        if "failed" in endings:
            return "error"
        is_whole = endings == {"finished"} and self.steps and self.can_tell
        if not is_whole or (self._is_all and not self.roster.is_whole):
            return "incomplete"
        return "incomplete" if any(part.damage for part in self._of_dumps) else "ok"

    @property
    def can_tell(self) -> bool:
        """False for dumps in which no NaN or Inf would show."""
        return all(part.dumped.can_tell() for part in self._of_dumps if part.dumped)

    @property
    def steps(self) -> int:
        told = (part.steps_told for part in self.parts)
        return max(self.part.step_count, *told) if self.part else 0

    @functools.cached_property
    def findings(self) -> list[Finding]:
        """What several ranks found at one place is given once."""
        found: dict[tuple[object, ...], Finding] = {}
        for part in sorted(self.parts, key=lambda part: part is not self.part):
            for each in part.status.findings:
                found.setdefault(_place(each), each)
        return [*(of_ranks.of_job(self.parts) if self._is_all else ()), *found.values()]

    def finders_of(self, finding: Finding) -> list[Part]:
        """There are none of one that only several parts together show."""
        return [part for part in self.parts if _place(finding) in map(_place, part.status.findings)]

    def finder_of(self, finding: Finding) -> Part | None:
        """The part to look at it in."""
        finders = self.finders_of(finding)
        return finders[0] if finders and self.part not in finders else self.part

    @property
    def tallies(self) -> list[Tally]:
        return tallies.merged(sorted(self.parts, key=lambda part: part is not self.part))

    @property
    def halt(self) -> Halt | None:
        """The hit of a watchpoint that stopped the run."""
        parts = (part for part in (self.part, *self.parts) if part is not None)
        return next((part.halt for part in parts if part.halt), None)

    @functools.cached_property
    def verdict(self) -> Verdict | None:
        """Of several parts, one whose harm cannot be explained does not bar reading the others."""
        try:
            with collector_paused(defers=True):
                own = self._verdict_of(self.first)
        except Damaged:
            if not self.roster.is_several:
                raise
            return None
        if own is None or self.first is None or not self._is_all:
            return own
        return across_ranks.followed(own, self.first, self.parts)

    def _verdict_of(self, part: Part | None) -> Verdict | None:
        try:
            if part is not None and part.found_harm and (stored := part.verdict()) is not None:
                return Verdict.from_json(stored)
        except MALFORMED as error:
            assert part is not None
            part.note(complaint(folder.VERDICT, error))
        if part is None or part.harm is None:
            if self.status == "nonfinite":
                raise Damaged(
                    f"{folder.shown(self.path)} found harm, but its record of it is damaged."
                )
            return None
        # The recording process died before it had explained the harm, or is still at it.
        if (harmed := part.tensor(part.harm.tensor)) is None:
            raise Damaged(
                f"{folder.shown(self.path)} found harm, but the ops that led to it are missing."
            )
        return _explained(part, part.harm, harmed)


def _place(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.severity, finding.tensor, finding.file, finding.line


# Each of these imports what only few recordings need.


def _read(path: Path, *, is_dump: bool) -> list[Part]:
    if is_dump:
        from tdbg.recording.dumped import parts

        return parts.read(path)
    paths = folder.parts(path)
    if not paths and not (path / folder.PARTS).is_dir():
        raise Damaged(f"{folder.shown(path)} is damaged: it has no folder {folder.PARTS}.")
    return [Part(each, lazily=len(paths) > 1) for each in paths]


def _harm_in_dumps(part: Part) -> Harmed | None:
    from tdbg.analysis.dumped import harm

    return harm.find(part.dumped) if part.dumped else None


def _explained(part: Part, harm: Harmed, harmed: Tensor) -> Verdict:
    if part.has_only_dumps:
        from tdbg.analysis.dumped import explain as of_dumps

        return of_dumps.explain(part, harm, harmed)
    from tdbg.analysis.origins.explain import explain
    from tdbg.analysis.replaying.replay import Replayer

    return explain(part, Replayer(part, part.status), harm, harmed).verdict
