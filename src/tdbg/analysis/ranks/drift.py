"""Weights that should be the same on several ranks, and are not.

Checksums show which ranks differ. The histories of two of them then tell where, when and why.
"""

from __future__ import annotations

import collections
import functools
from typing import Literal

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.ranks import DRIFT
from tdbg.analysis.ranks.peers import Peers, Rank, in_words
from tdbg.model import exchange
from tdbg.model.dtypes import Array
from tdbg.model.graph import LEARNING_RATE
from tdbg.model.location import Frame
from tdbg.model.op import Kind, Stage
from tdbg.model.outcome import Clue, Finding
from tdbg.model.summary import COUNTS
from tdbg.recording import ranks as files
from tdbg.recording.history import History

_MOST_TENSORS = 200
_ROUNDING = 1e-12  # The last bits of a sum depend on the order of its terms.


def findings(peers: Peers) -> list[Finding]:
    """At most one, for the groups of a mesh all show the same fault."""
    if any(rank.exchange.averages_weights for rank in peers.values()):
        return []
    samples: dict[str, dict[tuple[int, int], dict[int, int]]] = {}
    for rank in peers.values():
        for group, rows in rank.exchange.replicas.items():
            for step, calls, checksum in rows:
                by_rank = samples.setdefault(group, {}).setdefault((step, calls), {})
                by_rank[rank.number] = checksum
    differing = [(g, found) for g in sorted(samples, reverse=True) if (found := _odd(samples[g]))]
    # Reading histories is what costs, so it is done for one declared group and for the rest.
    for group, (usual, odd) in differing[:1] + [d for d in differing[1:] if not d[0]]:
        if (finding := _examine(group, peers[usual], peers[odd[0]], odd)) is not None:
            return [finding]
    return []


def _odd(samples: dict[tuple[int, int], dict[int, int]]) -> tuple[int, list[int]] | None:
    """A rank of the majority and those that differ from it, at the last step that most reached."""
    checksums = samples[max(samples, key=lambda key: (len(samples[key]), key))]
    ((usual, _),) = collections.Counter(checksums.values()).most_common(1)
    odd = [number for number, checksum in checksums.items() if checksum != usual]
    return (next(n for n in checksums if checksums[n] == usual), odd) if odd else None


class _Series:
    """One tensor on two ranks, at the steps that both have it finite."""

    def __init__(self, one: Array, other: Array) -> None:
        self.steps, here, there = np.intersect1d(one["step"], other["step"], return_indices=True)
        a, b = one["summary"][here], other["summary"][there]
        is_known = (a["zero"] >= 0) & (b["zero"] >= 0) & (_count(a) == _count(b)) & (_count(a) > 0)
        is_known &= sum(each[name] for each in (a, b) for name in COUNTS[:3]) == 0
        self.steps, self.a, self.b = self.steps[is_known], a[is_known], b[is_known]
        self.differs = _differ(self.a, self.b)

    @property
    def since(self) -> int | None:
        """The step from which on they differ."""
        if not self.differs[-1:].any():
            return None
        return int(self.steps[np.flatnonzero(~self.differs).max(initial=-1) + 1])

    @property
    def began_constant(self) -> bool:
        return bool(self.a["min"][0] == self.a["max"][0])

    def agrees(self, before: int) -> bool:
        """Whether they were once equal, and not merely both 0."""
        return bool((~self.differs & (self.a["mean_abs"] > 0) & (self.steps < before)).any())

    def differs_in(self, step: int) -> bool:
        return bool(self.differs[self.steps == step].any())


class _Pair:
    def __init__(self, usual: Rank, odd: Rank) -> None:
        self._tables = _by_name(usual.part.history), _by_name(odd.part.history)
        self.names = [name for name in self._tables[0] if name in self._tables[1]]
        self.series = functools.cache(self._series)

    def _series(self, name: str) -> _Series:
        nothing = next(iter(self._tables[0].values()))[:0]
        return _Series(*(table.get(name, nothing) for table in self._tables))


def _examine(group: str, usual: Rank, odd: Rank, all_odd: list[int]) -> Finding | None:
    replicas, pair = files.read_replicas(odd.part.path), _Pair(usual, odd)
    names = replicas.names.get(group, []) if pair.names else []
    began = {name: since for name in names if (since := pair.series(name).since) is not None}
    severity: Literal["warning", "info"] = "warning"
    if group == exchange.UNDECLARED:
        began, severity = _meant_as_replicas(began, pair, usual.exchange.is_split)
    if not began:
        return None
    drifted = sorted(began, key=began.__getitem__)
    name, step = drifted[0], began[drifted[0]]
    series = pair.series(name)
    reason, advice, clue = _why(name, step, pair, (usual, odd), replicas)
    if group == exchange.UNDECLARED and step:
        advice += f" If each rank is meant to have its own, use `--silence {DRIFT}:NAME`."
    message = (
        f"{wording.listing(drifted, 3)} {'differ' if drifted[1:] else 'differs'} between rank "
        f"{usual.number} and {in_words(all_odd)}. {reason}{_gap_in_words(name, series)}"
    )
    file, line = clue.frame[:2] if clue else (None, None)
    clues, tensors = [clue] if clue else [], drifted[:_MOST_TENSORS]
    return Finding(DRIFT, severity, step, name, message, advice, file, line, clues, tensors)


def _gap_in_words(name: str, series: _Series) -> str:
    """With as many digits as show it."""
    for digits in (6, 9, 12):
        one, other = (f"{each['mean'][-1]:.{digits}g}" for each in (series.a, series.b))
        if one != other:
            return f" By step {series.steps[-1]}, the mean of {name} was {one} against {other}."
    return ""


def _meant_as_replicas(
    began: dict[str, int], pair: _Pair, is_split: bool
) -> tuple[dict[str, int], Literal["warning", "info"]]:
    """Of weights that nothing declares to be replicas. They may be shards, stages or experts."""
    ever = 1 << 62
    # Equal weights that got equal gradients were being trained as one.
    chosen = {
        name: since
        for name, since in began.items()
        if pair.series(name).agrees(since) and pair.series(f"{name}.grad").agrees(since)
    }
    if chosen or is_split:
        return chosen, "warning"
    shared = {
        name for name in pair.names if name.endswith(".grad") and pair.series(name).agrees(ever)
    }
    began_equal = {name for name, since in began.items() if pair.series(name).steps[0] < since}
    if any(f"{name}.grad" not in shared for name in began.keys() - began_equal):
        # The ranks have weights of their own, and a bias or a gain begins equal whatever the seed.
        began_equal = {name for name in began_equal if not pair.series(name).began_constant}
    chosen = {n: since for n, since in began.items() if f"{n}.grad" in shared or n in began_equal}
    return chosen, "warning" if shared else "info"


def _why(
    name: str, step: int, pair: _Pair, ranks: tuple[Rank, Rank], replicas: files.Replicas
) -> tuple[str, str, Clue | None]:
    def at(frame: Frame | None, label: str) -> Clue | None:
        return Clue(frame, label) if frame else None

    steps = pair.series(name).steps
    before = int(steps[steps < step].max(initial=-1))
    if lone := _lone_writer(ranks, name, {before, step}):
        number, frame = lone
        return (
            f"{wording.place(frame)} wrote it on rank {number}, and not on the other.",
            "Make that change on every rank, or broadcast the weight afterwards.",
            at(frame, f"only on rank {number}"),
        )
    if before < 0:
        return (
            "They were not equal to begin with.",
            "Initialise with the same seed on every rank, or broadcast the weights from one.",
            at(replicas.update_at, "updates different weights"),
        )
    if pair.series(f"{name}.grad").differs_in(before):
        if lone := _lone_writer(ranks, f"{name}.grad", {before}):
            number, frame = lone
            return (
                f"In step {before}, {wording.place(frame)} changed the gradients on rank {number}, "
                "and not on the other.",
                "Clip or scale the gradients on every rank.",
                at(frame, f"only on rank {number}"),
            )
        return (
            f"In step {before} the ranks applied different gradients, so those were not averaged.",
            "With DDP, call the wrapper and not the module inside it, keep every weight within "
            "it, and make the last backward pass of a step outside `no_sync`. By hand, all-reduce "
            "every gradient before it is clipped or applied.",
            at(replicas.backward_at, "leaves different gradients"),
        )
    if (rates := pair.series(LEARNING_RATE)).differs_in(before):
        both = (
            wording.figure(each["max"][rates.steps == before][0]) for each in (rates.a, rates.b)
        )
        return (
            f"In step {before} their learning rates were {' and '.join(both)}.",
            "Step the scheduler on every rank, and give it only numbers that all ranks share.",
            at(replicas.update_at, "with different learning rates"),
        )
    return (
        f"They were equal in step {before}, and no gradient or learning rate explains it.",
        "Look for code that writes the weights or the optimizer's state with a rank's own "
        "numbers, and for an update that only some ranks skip.",
        at(replicas.update_at, "the last update before they differed"),
    )


def _lone_writer(ranks: tuple[Rank, Rank], name: str, steps: set[int]) -> tuple[int, Frame] | None:
    writers = [_writers(rank, name, steps) for rank in ranks]
    for rank, own, others in zip(ranks, writers, writers[::-1], strict=True):
        if own and others is not None and (lone := [key for key in own if key not in others]):
            return rank.number, own[lone[0]]
    return None


def _writers(rank: Rank, name: str, steps: set[int]) -> dict[tuple[str, int], Frame] | None:
    """The lines that wrote a tensor, or None if those steps have been thinned away.

    Those that only compute a gradient are left out, as ranks may rightly take other branches.
    """
    steps = steps - {-1}
    if not steps.issubset(rank.part.kept_steps):
        return None
    frames: dict[tuple[str, int], Frame] = {}
    for number in sorted(steps):
        for block in rank.part.step(number).blocks:
            if (weight := block.named.get(name)) is not None:
                # The later step shows the weight before its own update.
                written = block.tensors[: weight.position + 1 if number == max(steps) else None]
                nodes = (tensor.node for tensor in written if tensor.buffer == weight.buffer)
                if name.endswith(".grad"):
                    nodes = (node for node in nodes if node.stage is Stage.OPTIMIZER)
                places = (n.location for n in nodes if n.kind in (Kind.COMPUTE, Kind.OPAQUE))
                frames |= {frame[:2]: frame for frame in places if frame}
    return frames


def _by_name(history: History) -> dict[str, Array]:
    """The latest entry comes first, as that is the one that holds."""
    entries = history.entries[::-1]
    entries = entries[np.argsort(entries["name"], kind="stable")]
    numbers, starts = np.unique(entries["name"], return_index=True)
    return dict(
        zip((history.names[n] for n in numbers), np.split(entries, starts[1:]), strict=False)
    )


def _count(summaries: Array) -> Array:
    total: Array = np.sum([summaries[name] for name in COUNTS], axis=0)
    return total


def _differ(a: Array, b: Array) -> Array:
    exact = [a[name] != b[name] for name in (*COUNTS, "min", "max")]
    sums = [abs(a[name] - b[name]) > _ROUNDING * a["mean_abs"] for name in ("mean", "mean_abs")]
    differs: Array = np.any([*exact, *sums], axis=0)
    return differs
