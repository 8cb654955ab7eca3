"""Shows a run to the rules: each block at a glance, and a few in full."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tdbg.analysis.collector import collector_paused
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse, Structure
from tdbg.analysis.findings.rule import Found, Rule
from tdbg.analysis.findings.run import Run
from tdbg.model.columns import Columns
from tdbg.model.conduct import Conduct
from tdbg.model.graph import Step, stem
from tdbg.model.op import Kind, Site, Stage
from tdbg.model.outcome import Finding
from tdbg.recording import blocks

_EARLY_LOOKS = frozenset({0, 1, 2, 9, 16, 32, 64, 128})
_STEPS_PER_LOOK = 256
_STEPS_PER_CENSUS = 8
# Looks that rules ask for are rationed, which bounds their cost whatever the program does.
_MOST_EXTRA_LOOKS, _STEPS_PER_EXTRA_LOOK = 12, 16
_LAST_LOOKS = 3
_MOST_SITES = 100_000
_MOST_UNCOUNTED_BLOCKS = 16
_LAG = 3  # A cause may seem to begin this many steps after its effect was seen.


def is_due(step: int) -> bool:
    return step in _EARLY_LOOKS or step % _STEPS_PER_LOOK == 0


def wants_summaries(step: int) -> bool:
    """In light mode. A glance at these is all that some rules get between two looks."""
    return is_due(step) or step % (16 if step < _STEPS_PER_LOOK else 64) == 0


def wants_census(step: int) -> bool:
    return step in _EARLY_LOOKS or step % _STEPS_PER_CENSUS == 0


class _Earlier(NamedTuple):
    """The ops of a step before a block, which the names of its nodes count.

    Few blocks are looked at, so counting waits until many have gathered.
    """

    counted: collections.Counter[str]
    uncounted: tuple[tuple[list[Site], list[int]], ...] = ()

    def with_block(self, block: Columns) -> _Earlier:
        ops = block.sites, block.stages
        if len(self.uncounted) < _MOST_UNCOUNTED_BLOCKS:
            return _Earlier(self.counted, (*self.uncounted, ops))
        return _Earlier(self.stems(), (ops,))

    def stems(self) -> collections.Counter[str]:
        stems = self.counted.copy()
        ops = itertools.chain.from_iterable(itertools.starmap(zip, self.uncounted))
        for (site, stage), count in collections.Counter(ops).items():
            stems[stem(site, Stage(stage))] += count
        return stems


_NO_OPS = _Earlier(collections.Counter())


class Checker:
    def __init__(
        self, run: Run, rules: list[Rule], on_error: Callable[[Rule, Exception], None]
    ) -> None:
        """A rule that raises is handed to `on_error`, and is not asked again."""
        self.run, self._rules, self._working, self._on_error = run, rules, rules, on_error
        self._structure: Structure | None = None
        self._known_sites: set[Site] = set()
        self._extra_looks = float(_MOST_EXTRA_LOOKS)
        self._wants_another = False
        self._owes_look = False  # for what a light block could not show
        self._looked_at = -1
        self._latest: collections.deque[tuple[Pulse, _Earlier]]
        self._latest = collections.deque(maxlen=_LAST_LOOKS)
        self._step, self._in_step = -1, _NO_OPS

    @property
    def wants_summaries(self) -> bool:
        is_wanted = self._owes_look or self._wants_another or bool(self.run.readings)
        return is_wanted and self._extra_looks >= 1

    def add(self, block: Columns, conduct: Conduct) -> bool:
        """Says whether it was looked at, and so whether the findings may have changed."""
        is_wanted = False
        if self._structure is None or not self._structure.fits(block):
            self._structure = Structure(block)
            is_wanted = self._has_new_sites(block)
        pulse = Pulse(block, conduct, self._structure)
        self.run.add(pulse)
        earlier = self._in_step if block.step == self._step else _NO_OPS
        self._step, self._in_step = block.step, earlier.with_block(block)
        if pulse.is_training or not self.run.backward_passes:
            self._latest.append((pulse, earlier))
            is_wanted |= (self._wants_another or self._owes_look) and not conduct.is_light
        self._extra_looks = min(self._extra_looks + 1 / _STEPS_PER_EXTRA_LOOK, _MOST_EXTRA_LOOKS)
        for rule in self._working:
            try:
                is_wanted |= rule.glance(pulse)
            except Exception as error:
                self._retire(rule, error)
        if not (is_due(block.step) and pulse.is_training):
            if not is_wanted or self._extra_looks < 1:
                return False
            self._extra_looks -= 1
        self._look(pulse, earlier, is_last=False)
        return True

    def conclude(self) -> None:
        for pulse, earlier in self._latest:
            is_last = pulse is self._latest[-1][0]
            is_known = all(update.holder in self.run.courses for update in pulse.updates)
            if is_last or (is_known and pulse.block.serial > self._looked_at):
                self._look(pulse, earlier, is_last=is_last)

    def findings(self, is_heard: Callable[[Finding], bool]) -> list[Finding]:
        """Warnings first, each followed by those that it explains."""
        found = [(r, each) for r in self._rules for each in r.found.values() if is_heard(each[0])]
        found.sort(key=lambda item: (item[1].finding.severity != "warning", item[1].finding.step))
        causes = {
            id(effect): next((c for r, c in found if _explains(r, c, effect)), None)
            for _, effect in found
        }

        def with_effects(cause: Found, caused_by: str | None) -> list[Finding]:
            effects = (each for _, each in found if causes[id(each)] is cause)
            later = [f for effect in effects for f in with_effects(effect, cause.finding.kind)]
            return [replace(cause.finding, caused_by=caused_by), *later]

        return [f for _, each in found if not causes[id(each)] for f in with_effects(each, None)]

    def _look(self, pulse: Pulse, earlier: _Earlier, *, is_last: bool) -> None:
        rules = [rule for rule in self._working if pulse.is_training or rule.sees_evaluation(pulse)]
        if pulse.conduct.is_light:
            rules = [rule for rule in rules if rule.sees_light]
        if pulse.is_training:
            self._owes_look = pulse.conduct.is_light
        if not rules or not (pulse.is_training or pulse.conduct.passes):
            return
        with _graph(pulse.block, earlier) as step:
            is_first = earlier is _NO_OPS
            self._show(Look(self.run, pulse, step, is_first_block=is_first, is_last=is_last), rules)

    def _show(self, look: Look, rules: list[Rule]) -> None:
        pulse = look.pulse
        for tensor, name in look.weights.items() if pulse.is_training else ():
            self.run.weights[name].see(pulse.step, tensor.summary)
        for rule in rules:
            try:
                rule.check(look)
            except Exception as error:
                self._retire(rule, error)
        if pulse.is_training and not pulse.conduct.is_light:
            self._wants_another, self._looked_at = look.wants_another, pulse.block.serial

    def _has_new_sites(self, block: Columns) -> bool:
        if len(self._known_sites) > _MOST_SITES:
            self._known_sites = set()
        known = len(self._known_sites)
        self._known_sites.update(site for site in block.sites if site.kind is not Kind.LEAF)
        return len(self._known_sites) > known

    def _retire(self, rule: Rule, error: Exception) -> None:
        self._working = [other for other in self._working if other is not rule]
        self._on_error(rule, error)


@contextlib.contextmanager
def _graph(columns: Columns, earlier: _Earlier) -> Iterator[Step]:
    """It is taken apart afterwards, and the garbage collector never sees it.

    So many new objects would set off a full collection, which takes ten times as long as the look.
    """
    with collector_paused(defers=True):
        block = blocks.as_graph(columns)
        step = Step(columns.step, [block], earlier.stems())
        yield step
        for node in block.nodes:
            node.inputs, node.outputs, node.forward = [], [], None
        block.nodes, block.tensors, block.named, block.losses = [], [], {}, []
        step.tensors = {}


def _explains(rule: Rule, cause: Found, effect: Found) -> bool:
    return (
        effect.finding.kind in rule.explains
        and cause.finding.severity == "warning"
        and cause.finding.step <= (effect.finding.shown_in or 0) + _LAG
        and not (cause.reach and effect.reach and cause.reach.isdisjoint(effect.reach))
    )
