"""Two recordings, step by step and rank by rank."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from tdbg.analysis import roster
from tdbg.analysis.diff import lines, traces
from tdbg.analysis.diff.agreement import Tolerance
from tdbg.analysis.diff.flow import Flow
from tdbg.analysis.diff.parting import Parting
from tdbg.analysis.diff.steps import StepPair
from tdbg.analysis.diff.walk import Fork
from tdbg.analysis.job import Job
from tdbg.errors import UsageError
from tdbg.model.graph import Ref, Tensor
from tdbg.model.op import Kind
from tdbg.recording import folder
from tdbg.recording.part import Part, describe_steps

Report = Callable[[str], None]


class Unrelated(UsageError):
    """Two runs have nothing that could be compared."""


class RankPair:
    """One process of each run. `shown` is the step in which they part, or else the last one."""

    def __init__(self, a: Part, b: Part, tolerance: Tolerance, report: Report) -> None:
        self.a, self.b, self.tolerance, self._report = a, b, tolerance, report
        self.with_ops = sorted(set(a.kept_steps) & set(b.kept_steps))
        self.traced: Collection[int] = ()
        self.has_digests = False
        self.shown: StepPair | None = None
        self._opening = self.step(self.with_ops[0]) if self.with_ops else None
        self.parting = self._search()

    @property
    def names(self) -> dict[str, str]:
        """A's name for each of B's weights."""
        return self._opening.results.names if self._opening else {}

    @property
    def is_resharded(self) -> bool:
        """Only their losses can be compared then."""
        return self._opening is not None and self._opening.results.is_resharded

    @property
    def common_steps(self) -> int:
        return min(self.a.step_count, self.b.step_count)

    def ends_equal(self) -> bool:
        """Whether the weights of the last common step are known to be equal, bit for bit."""
        last = self.shown
        return (
            last is not None and last.number == self.common_steps - 1 and last.has_equal_weights()
        )

    def step(self, number: int) -> StepPair:
        if self.shown is None or self.shown.number != number:
            self._report(f"comparing step {number}")
            self.shown = StepPair(self.a, self.b, number, self.tolerance)
        return self.shown

    def _search(self) -> Parting | None:
        a, b, opening = self.a, self.b, self._opening
        kept = set(self.with_ops)
        is_exact = self.tolerance.is_exact and not self.is_resharded
        trace = traces.by_digests(a, b, kept) if is_exact else None
        self.has_digests = trace is not None
        if trace is None or (trace.parting is None and len(trace.steps) < self.common_steps):
            names = None if self.is_resharded else self.names
            history = traces.by_history(a, b, names, self.tolerance, kept)
            self.has_digests &= set(history.steps) <= kept.union(trace.steps if trace else ())
            trace = traces.Trace(history.parting, {*history.steps, *(trace.steps if trace else ())})
        coarse, self.traced = trace
        if not kept and not self.traced:
            raise Unrelated(f"have no step in common: A has {_kept(a)}, and B has {_kept(b)}.")
        can_tell = bool(self.traced)
        for number in self.with_ops:
            if coarse is not None and number > coarse.step:
                break
            is_end = number in (self.with_ops[0], self.with_ops[-1])
            if not is_end and self._is_identical(number):
                continue
            pair = self.step(number)
            fork = pair.fork()
            if pair is opening and (fork or not pair.results.pairs) and not pair.are_related():
                raise Unrelated("have nothing in common: no ops, shapes or source lines match.")
            if fork is not None:
                return self._explain(pair, fork)
            can_tell = can_tell or pair.can_tell()
        if not can_tell:
            raise Unrelated("have no tensor in common whose values or summary both of them hold.")
        return coarse and self._placed(coarse)

    def _placed(self, coarse: Parting) -> Parting:
        """Step 0 holds the setup too, so it is the last choice."""
        nearest = sorted(self.b.kept_steps, key=lambda n: (not n, abs(n - coarse.step)))
        found = (lines.stand_in(coarse, Flow(self.b.step(n))) for n in nearest[:2])
        coarse.stand_in = next(filter(None, found), None)
        return coarse

    def _is_identical(self, number: int) -> bool:
        """In every summary and hash, which is told without reading the ops."""
        ours, theirs = self.a.packed(number), self.b.packed(number)
        if not ours or [x.sections[-1] for x in ours] != [y.sections[-1] for y in theirs]:
            return False
        hashes = [b"".join(block.hashes for block in blocks) for blocks in (ours, theirs)]
        if all(hashes):
            return hashes[0] == hashes[1]
        sides = zip(hashes, (self.a, self.b), strict=True)
        return not all(hashed or number in part.steps_with_values for hashed, part in sides)

    def _explain(self, pair: StepPair, fork: Fork) -> Parting:
        """What a step only inherits is followed into the step that wrote it."""
        noticed, parting = pair.number, pair.explain(fork)
        while (at := parting.fork) and at.shape == "op" and at.b.kind is Kind.LEAF:
            x, y = _as_written(self.a, at.x), _as_written(self.b, at.y)
            if x is None or y is None or x.node.block.step != y.node.block.step:
                break
            earlier = StepPair(self.a, self.b, y.node.block.step, self.tolerance)
            if (found := earlier.fork([(x, y)])) is None or found.b.ref >= at.b.ref:
                break
            pair, parting = earlier, earlier.explain(found)
        self.shown = pair
        if parting.kind == "unknown" and parting.fork and parting.fork.b.kind is Kind.LEAF:
            parting.since = max((n for n in self.with_ops if n < pair.number), default=0)
            parting.hint = f"--hash --steps {parting.since}:{pair.number + 1}"
        if pair.number < noticed - 1:
            parting.message += f" It first changes a result in step {noticed}."
        return parting


@dataclass
class Comparison:
    """`first` is the rank that differs first, or else the lowest."""

    a: Job
    b: Job
    ranks: dict[int, RankPair]
    first: int
    notes: list[str]
    has_every_rank: bool

    @property
    def pair(self) -> RankPair:
        return self.ranks[self.first]

    @property
    def part_name(self) -> str | None:
        """What `--rank` calls the part of B that is shown, if B has several."""
        return self.b.roster.name_of(self.pair.b) if self.b.roster.is_several else None


def compare(a: Job, b: Job, tolerance: Tolerance, report: Report = lambda _: None) -> Comparison:
    both = f"{folder.shown(a.path)} and {folder.shown(b.path)}"
    for job in (a, b):
        job.roster.damaged()
    ours, theirs = _by_rank(a), _by_rank(b)
    if len(ours) == len(theirs) == 1 and not (a.roster.has_ranks and b.roster.has_ranks):
        ours = dict(zip(theirs, ours.values(), strict=True))
    if not (common := sorted(ours.keys() & theirs.keys())):
        raise UsageError(f"{both} have no rank in common.")
    frameworks = [parts[common[0]].status.framework for parts in (ours, theirs)]
    if (
        all(frameworks)
        and frameworks[0] != frameworks[1]
        and not (a.dump_version or b.dump_version)
    ):
        raise UsageError("{} have nothing in common: A ran {}, and B {}.".format(both, *frameworks))
    ranks, notes, refusals = {}, [], []
    for rank in common:
        try:
            ranks[rank] = RankPair(ours[rank], theirs[rank], tolerance, report)
        except UsageError as error:
            refusals.append(f"{both} {error}" if isinstance(error, Unrelated) else str(error))
            notes.append(f"Rank {rank} was not compared: {refusals[-1]}")
    if not ranks:
        raise UsageError(refusals[0])
    for letter, job, parts in (("A", a, ours), ("B", b, theirs)):
        if alone := sorted(parts.keys() - set(common)):
            notes.append(f"Left out: only {letter} has {roster.describe(alone)}.")
        if job.roster.missing:
            notes.append(f"Missing from {letter}: {roster.describe(job.roster.missing)}.")
        notes += [f"In {letter}, {part.path.name}: {d}" for part in job.parts for d in part.damage]
    sizes = len(ours), len(theirs), a.roster.world_size, b.roster.world_size
    orders = {rank: pair.parting.order for rank, pair in ranks.items() if pair.parting}
    if not orders:
        _require_whole(both, a, b)
    first = min(orders, key=orders.__getitem__, default=min(ranks))
    tied = [rank for rank, order in orders.items() if order == orders[first]]
    if tied[1:] and (parting := ranks[first].parting) and parting.fork is None:
        notes.insert(0, f"It shows at once on {roster.describe(tied)}, so any may have begun it.")
    return Comparison(a, b, ranks, first, notes, len(ranks) >= max(sizes))


def _require_whole(both: str, a: Job, b: Job) -> None:
    """Before two runs are called the same, as the difference may lie in what is lost."""
    for letter, job in (("A", a), ("B", b)):
        faults = [f"{part.path.name}: {text}" for part in job.parts for text in part.damage]
        if job.roster.missing:
            faults.append(f"there is no part of {roster.describe(job.roster.missing)}.")
        if faults:
            raise UsageError(
                f"{both} agree as far as they can be read, but may differ in the rest. "
                f"In {letter}, {faults[0]}"
            )


def _by_rank(job: Job) -> dict[int, Part]:
    """Of the processes of one rank, the one that ran longest."""
    parts = sorted(job.parts, key=lambda part: (part.step_count, part is job.part))
    found = {part.status.rank: part for part in parts if part.step_count}
    if not found:
        damage = "".join(f" {each}" for part in parts for each in part.damage[:1])
        raise UsageError(f"{folder.shown(job.path)} has no step to compare.{damage}")
    return found


def _kept(part: Part) -> str:
    return describe_steps(part.kept_steps)


def _as_written(part: Part, leaf: Tensor) -> Tensor | None:
    """A leaf's values, in the kept block that made them."""
    block, facts = leaf.node.block, leaf.node.kwargs
    if isinstance(serial := facts.get("block"), int):
        blocks = [found] if serial < block.serial and (found := part.block(serial)) else []
    else:
        steps = [number for number in (block.step - 1, block.step) if part.packed(number)]
        blocks = [b for n in steps for b in part.step(n).blocks if Ref(b.serial, 0) < leaf.ref]
        blocks = [each for each in blocks if each is not block]
    for earlier in reversed(blocks):
        written = [t for t in earlier.tensors if t.node.kind not in (Kind.VIEW, Kind.LEAF)]
        if "buffer" in facts:
            written = [tensor for tensor in written if tensor.buffer == facts["buffer"]]
        shape, summary = leaf.layout.shape, leaf.summary
        equal = [t for t in written if t.layout.shape == shape and t.summary == summary]
        if summary is not None and equal:
            return equal[-1]
        if "buffer" in facts:  # It was written in part.
            return next((t for t in reversed(written) if t.node.kind is not Kind.REREAD), None)
    return None
