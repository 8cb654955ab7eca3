"""What a rule is, and how it tells of what it has found."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence, Set
from dataclasses import replace
from typing import ClassVar, NamedTuple

from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse
from tdbg.analysis.findings.run import Run
from tdbg.model.location import Frame
from tdbg.model.outcome import Clue, Finding

_MOST_FINDINGS = 8  # of one kind
_MOST_TENSORS = 200
_MOST_SUSPICIONS = 1000
_SIGHTINGS = 3


class Found(NamedTuple):
    """`reach` names the weights that it affects. If it is empty, that may be any."""

    finding: Finding
    reach: frozenset[str]
    keys: frozenset[int]  # of those weights, since a later model may have the same names


class Rule:
    """A subclass in `rules/` is in use. Each run has its own instance.

    `explains` lists the kinds of finding that this one's fault can lead to. A `key` stands for one
    cause, and has at most one finding.
    """

    kind: ClassVar[str]
    explains: ClassVar[tuple[str, ...]] = ()
    sees_light: ClassVar[bool] = False  # whether it looks at blocks whose ops have no summaries

    def __init__(self, run: Run) -> None:
        self.run = run
        self.found: dict[Hashable, Found] = {}
        self._sightings: dict[Hashable, list[int]] = {}
        self._ended: set[Hashable] = set()

    def glance(self, pulse: Pulse) -> bool:
        """For each block, so it must be quick. Says whether `check` should see this one."""
        return False

    def sees_evaluation(self, pulse: Pulse) -> bool:
        """Whether it would look at this block, which does not train."""
        return False

    def check(self, look: Look) -> None:
        raise NotImplementedError

    def is_open(self, key: Hashable) -> bool:
        return key in self.found and key not in self._ended

    @property
    def has_open_warning(self) -> bool:
        return any(each.finding.severity == "warning" for each in self.found.values())

    def persists(self, look: Look, key: Hashable) -> int | None:
        """Notes that a state holds. Gives its first step, once three looks have seen it."""
        if len(self._sightings) > _MOST_SUSPICIONS:
            self._sightings = {}
        steps = self._sightings.setdefault(key, [])
        if len(steps) < _SIGHTINGS and look.step not in steps:
            steps.append(look.step)
        look.wants_another |= len(steps) < _SIGHTINGS
        return steps[0] if len(steps) == _SIGHTINGS else None

    def lapses(self, key: Hashable) -> None:
        """Notes that a state does not hold, or a long run would add up sightings by chance."""
        del self._sightings.get(key, [])[:1]

    def report(
        self,
        look: Look,
        key: Hashable,
        message: str,
        advice: str,
        *,
        tensors: Sequence[str],
        clues: Iterable[tuple[Frame | None, str]],
        since: int | None = None,
        is_warning: bool = True,
        reach: Iterable[str] = (),
    ) -> None:
        """The first of `tensors` is the one to look at, and the first of `clues` is the cause."""
        warnings = sum(each.finding.severity == "warning" for each in self.found.values())
        if (
            key not in self.found
            and (warnings if is_warning else len(self.found)) >= _MOST_FINDINGS
        ):
            return
        shown = list({frame: Clue(frame, label) for frame, label in clues if frame}.values())
        file, line = shown[0].frame[:2] if shown else (None, None)
        finding = Finding(
            self.kind,
            "warning" if is_warning else "info",
            look.step if since is None else since,
            tensors[0],
            message,
            advice,
            file,
            line,
            shown,
            list(tensors[:_MOST_TENSORS]),
            look.step,
        )
        self._ended.discard(key)
        names = frozenset(reach)
        self.found[key] = Found(finding, names, self._keys(names))

    def withdraw_for(self, look: Look, weights: Set[str]) -> None:
        """Withdraw each finding that reaches any of these."""
        for key, found in list(self.found.items()):
            if not found.reach.isdisjoint(weights):
                self.withdraw(look, key)

    def withdraw(self, look: Look, key: Hashable) -> None:
        """The state is over. A warning becomes a note that says so, and a note is dropped."""
        self._sightings.pop(key, None)
        if self.is_open(key) and self._keys(self.found[key].reach) == self.found[key].keys:
            found = self.found.pop(key)
            finding = found.finding
            if finding.severity == "warning":
                message = f"{finding.message} That was over by step {look.step}."
                self.found[key] = found._replace(
                    finding=replace(finding, severity="info", message=message)
                )
                self._ended.add(key)
                if len(self._ended) > _MOST_FINDINGS:
                    oldest = next(each for each in self.found if each in self._ended)
                    del self.found[oldest]
                    self._ended.remove(oldest)

    def _keys(self, weights: Set[str]) -> frozenset[int]:
        records = self.run.weights
        return frozenset(records[name].weight.key for name in weights & records.keys())
