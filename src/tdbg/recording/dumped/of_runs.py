"""The runs of a part, or of a folder in version 1, as steps."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.dumped import DumpedStep
from tdbg.model.dumps import IDENTITY, Dump, Run, RunFacts
from tdbg.model.graph import LOSS, Tensor
from tdbg.model.summary import ROW, Health, Summary, figures_of
from tdbg.recording import history
from tdbg.recording.dumped import run_step, sites
from tdbg.recording.dumped.outputs import OnDamage, Outputs, summary_of
from tdbg.recording.dumped.run_graph import by_execution, by_tensor
from tdbg.recording.dumped.source import Lead, Source
from tdbg.recording.history import History, StepRows
from tdbg.tfdbg import partitions

_MOST_REMEMBERED = 100_000
_MOST_IDLE_RUNS = 16  # such as those that fetch a counter or a batch
_LATEST_SEARCHED = 2  # runs that update weights, since a later fetch would show the earlier ones


class _Glance(NamedTuple):
    """At what a run fetched or, if some of that was not dumped, at all that was."""

    rows: StepRows | None
    missing: list[str]
    is_fetch_known: bool
    has_bad_fetch: bool
    has_other_nonfinite: bool
    can_tell: bool
    damage: list[str]


# A part that grows is read again and again, and its earlier runs stay as they are.
_glances: dict[tuple[object, ...], _Glance] = {}


class OfRuns(Source):
    knows_fetches = True

    def __init__(self, path: Path, runs: dict[int, Run], on_damage: OnDamage) -> None:
        super().__init__()
        self._path, self._runs, self._on_damage = path.absolute(), runs, on_damage
        self.numbers = sorted(number for number in runs if number >= 0)
        senders = (run.facts.framework for run in runs.values())
        self.framework = (sender := next(filter(None, senders), "")) or sites.FRAMEWORK
        self._are_steps = bool(sender)
        self.most_idle_steps = 0 if sender else _MOST_IDLE_RUNS
        self._glance = functools.cache(self._take_glance)
        self._has_nonfinite: dict[tuple[int, bool], bool] = {}
        self._by_name = functools.lru_cache(maxsize=4)(self._dumps_by_name)

    def dumps_of(self, tensor: Tensor) -> list[Dump]:
        """Of a tensor that the part's own ops made."""
        if (number := tensor.node.block.step) not in self._runs:
            return []
        return self._by_name(number).get((tensor.node.name, tensor.slot), [])

    def holds(self, tensor: Tensor) -> bool:
        return self._identity(tensor) is not None

    def values_of(self, tensor: Tensor) -> Array | None:
        """Only a name ties a dump to a recorded tensor, so its summary has to agree."""
        dump = self._identity(tensor)
        if dump is None or (array := dump.contents().array) is None:
            return None
        if tensor.summary and (summary := summary_of(array)):
            return array if summary.agrees_with(tensor.summary, 1e-4) else None
        return array

    def has_values(self, number: int) -> bool:
        return self._runs[number].has_values

    def has_nonfinite(self, number: int, *, only_nan: bool) -> bool:
        if (key := (number, only_nan)) not in self._has_nonfinite:
            found = map(_health, _figures(self._runs[number].dumps, self._on_damage))
            is_bad = any(each.is_nonfinite and not (only_nan and each.nan == 0) for each in found)
            self._has_nonfinite[key] = is_bad
        return self._has_nonfinite[key]

    def history(self) -> History:
        return history.of_steps(filter(None, (self._glance(n).rows for n in self.numbers)))

    def leads(self) -> Iterator[Lead]:
        later = []  # Only of tdbg's own steps is it known which results matter.
        for number in self.numbers:
            glance = self._glance(number)
            if glance.has_bad_fetch or (glance.has_other_nonfinite and self._are_steps):
                yield Lead(number, "fetches" if glance.has_bad_fetch else "results")
            elif glance.has_other_nonfinite:
                later.append(Lead(number))
        yield from later
        updates = [n for n in self.numbers if self._runs[n].facts.target_nodes]
        for number in updates[-_LATEST_SEARCHED:]:
            if self.has_nonfinite(number, only_nan=True):
                yield Lead(number)
        if self.numbers and self._runs[self.numbers[-1]].facts.names:
            yield Lead(self.numbers[-1], "updates")

    def can_tell(self) -> bool:
        return any(self._glance(number).can_tell for number in self.numbers)

    def lacks(self, *, is_harmed: bool) -> Iterator[str]:
        glances = [self._glance(number) for number in self.numbers if not is_harmed]
        runs = [run for run in self._runs.values() if run.has_values or run.dumps]
        if not runs:
            yield "No tensor was dumped."
            return
        if not all(run.graphs for run in runs):
            yield "A run has no graph, so its ops and their inputs are not known."
        if cut := [n for n, run in self._runs.items() if not run.is_complete]:
            yield f"Some dumps of step {cut[0]} have not arrived, or did not fit."
        if is_harmed and not any(run.traceback for run in runs):
            others = "Version 2 has them, and so has `tdbg run`."
            others = "The recording of the same run has them." if self._are_steps else others
            yield f"The dump holds no source lines. {others}"
        if not any(map(self.has_values, self.numbers)):
            yield f"No tensor was watched with {IDENTITY}, so there are no values."
        if name := next((name for each in reversed(glances) for name in each.missing), None):
            yield f"Nothing tells whether {name} is finite, though it was fetched."
        elif any(each.is_fetch_known for each in glances):
            yield "Only what was fetched is judged. `lt -f has_inf_or_nan` looks at the rest."

    def _build(self, number: int) -> DumpedStep:
        return run_step.build(number, self._runs[number], self._on_damage)

    def _dumps_by_name(self, number: int) -> dict[tuple[str, int], list[Dump]]:
        return {key[1:]: dumps for key, dumps in by_tensor(self._runs[number]).items()}

    def _identity(self, tensor: Tensor) -> Dump | None:
        header = tensor.layout.dtype, tensor.layout.shape, True
        identities = (dump for dump in self.dumps_of(tensor) if dump.key.debug_op == IDENTITY)
        return next((dump for dump in identities if dump.header() == header), None)

    def _take_glance(self, number: int) -> _Glance:
        run = self._runs[number]
        key = self._path, number, run.stamp, hash((*run.facts.losses, *run.facts.output_names))
        if (glance := _glances.get(key)) is None:
            glance = _glance_at(number, run)
            if len(_glances) >= _MOST_REMEMBERED:
                _glances.clear()
            if run.stamp is not None and not glance.damage:
                _glances[key] = glance
        for text in glance.damage:
            self._on_damage(text)
        return glance


def _glance_at(number: int, run: Run) -> _Glance:
    names = dict.fromkeys([*run.facts.losses, *run.facts.output_names])
    edges = {partitions.edge(name) for name in names}
    dumps = {key: each for key, each in by_tensor(run).items() if key[1:] in edges}
    damage: list[str] = []
    last = {
        key[1:]: Outputs(by_execution(each)[-1], damage.append, _is_bounded(run, key, each))
        for key, each in dumps.items()
    }
    fetched, missing = {}, []
    for name in names:
        outputs = last.get(partitions.edge(name))
        if figures := outputs and outputs.figures():
            fetched[name] = figures
        if (not figures or _health(figures).is_nonfinite is None) and not _is_no_number(outputs):
            missing.append(name)
    known = [_health(each).is_nonfinite for each in fetched.values()]
    others: set[bool | None] = set()
    if (missing or not fetched) and not any(known):
        others = {_health(each).is_nonfinite for each in _figures(run.dumps, damage.append)}
    rows, can_tell = _rows(number, run.facts, fetched), False in (*known, *others)
    return _Glance(rows, missing, bool(fetched), any(known), True in others, can_tell, damage)


def _rows(number: int, facts: RunFacts, fetched: dict[str, Summary | Health]) -> StepRows | None:
    """Without a word on the losses, a fetched number that is called so stands for one."""
    scalars = (name for name, each in fetched.items() if each.count == 1)
    losses = facts.losses or [name for name in scalars if LOSS in name.lower()]
    names = {f"{LOSS}_{n}" if n > 1 else LOSS: name for n, name in enumerate(losses, 1)}
    found = ((own, fetched.get(name)) for own, name in (names | facts.names).items())
    rows = {own: ROW.pack(*figures_of(each)) for own, each in found if isinstance(each, Summary)}
    return StepRows(number, tuple(rows), b"".join(rows.values())) if rows else None


def _is_no_number(outputs: Outputs | None) -> bool:
    return outputs is not None and outputs.layout().form in ("text", "handle")


def _is_bounded(run: Run, key: tuple[str, str, int], dumps: list[Dump]) -> bool:
    device = key[0]
    if any(dump.key.debug_op == IDENTITY for dump in dumps) or device not in run.graphs:
        return False
    try:
        return key[1:] in partitions.read(bytes(run.graphs[device]())).bounded
    except (UsageError, ValueError):
        return False


def _figures(dumps: list[Dump], on_damage: OnDamage) -> Iterator[Summary | Health]:
    """The latest first, as those are the likeliest to be non-finite."""
    return filter(None, (Outputs([dump], on_damage, False).figures() for dump in reversed(dumps)))


def _health(figures: Summary | Health) -> Health:
    return Health.of(figures) if isinstance(figures, Summary) else figures
