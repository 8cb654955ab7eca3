"""Steps whose ops are gone, by what every step leaves: its history and, with `--hash`, a digest."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.diff.agreement import Tolerance, agree, sums_alike
from tdbg.analysis.diff.causes import other_rates
from tdbg.analysis.diff.parting import Cause, Parting
from tdbg.model.dtypes import Array
from tdbg.model.graph import LEARNING_RATE, LOSS
from tdbg.model.summary import ROW_DTYPE, Summary
from tdbg.recording import digests
from tdbg.recording.digests import Digests
from tdbg.recording.part import Part

_BYTES = f"V{ROW_DTYPE.itemsize}"


class Trace(NamedTuple):
    """The first difference that shows, and the steps that could be compared."""

    parting: Parting | None
    steps: Collection[int]


def by_digests(a: Part, b: Part, skipped: Collection[int]) -> Trace | None:
    """None unless both runs have them. `skipped` are the steps that are compared op by op."""
    one, other = digests.read(a.path, a.note), digests.read(b.path, b.note)
    if one is None or other is None:
        return None
    span = max(one.span, other.span)
    ours, theirs = (digests.folded(each.rows, span // each.span) for each in (one, other))
    # A run that was cut short may have left a part of its last step.
    ends = [d.steps - (p.status.ending != "finished") for d, p in ((one, a), (other, b))]
    is_whole = one.steps == other.steps == min(ends)
    count = len(ours) if is_whole else min(ends) // span
    ours, theirs, covered = ours[:count], theirs[:count], range(min(count * span, *ends))
    # A sum of 0 says that nothing was hashed, as with the gradients inside compiled code.
    differs = {
        name: (ours[name] != theirs[name]) & (ours[name] != 0) & (theirs[name] != 0)
        for name in digests.ROW.names or ()
    }
    differs["gradients"] &= span == 1  # Only some steps of a span may have them.
    for at in np.flatnonzero(differs["loss"] | differs["gradients"] | differs["weights"]).tolist():
        fields = {name for name, column in differs.items() if column[at]}
        unlike = _recorded_otherwise(ours, theirs, differs, at)
        fields -= unlike
        first, last = at * span, min((at + 1) * span, len(covered)) - 1
        since = max(first - 1, 0) if "weights" in fields else first
        if all(step in skipped for step in range(since, last + 1)):
            continue
        if span > 1:
            basis = f"To fit --max-disk, each digest stands for {span} steps."
            message = "The hashes of the loss or the weights differ."
            return Trace(_coarse(last, since, "forward", "unknown", message, basis, ()), covered)
        names = _differing_weights(one, other, at if "weights" in fields else at + 1)
        parting = _of_digest(a, b, since, fields, names)
        if unlike and parting.phase == "forward" and parting.kind == "unknown":
            parting.message += " The data may differ too: the runs recorded it in other forms."
        for letter, late, early in (("A", one, other), ("B", other, one)):
            if "weights" not in fields and _holds_two_steps(late.rows, early.rows, at):
                parting.phase, parting.kind = "optimizer", "code"
                parting.message = (
                    f"{letter} skips an update: this step has the data of two of the other run's."
                )
        return Trace(parting, covered)
    return Trace(None, covered)


def _recorded_otherwise(
    ours: Array, theirs: Array, differs: Mapping[str, Array], at: int
) -> set[str]:
    """The sources that tell nothing in a row, as they also differed while the results agreed.

    Compiled code has other sources in the steps in which it was opened, and only those have
    gradients.
    """
    in_a, in_b = (rows["gradients"][: at + 1] != 0 for rows in (ours, theirs))
    is_like = ((in_a == in_a[at]) & (in_b == in_b[at]))[:at]
    is_untried = in_a[at] != in_b[at] and not is_like.any()
    return {name for name in ("data", "random") if is_untried or differs[name][:at][is_like].any()}


def _holds_two_steps(rows: Array, others: Array, step: int) -> bool:
    def hashed(table: Array, name: str, at: int) -> int:
        return int(table[name][at]) * pow(2 * at + 1, -1, 2**16) % 2**16

    for name in ("data", "random") if step + 1 < len(others) else ():
        first, second = hashed(others, name, step), hashed(others, name, step + 1)
        if first and second and hashed(rows, name, step) == (first + second) % 2**16:
            return True
    return False


def _of_digest(a: Part, b: Part, step: int, fields: set[str], names: list[str]) -> Parting:
    kind: Cause = "unknown"
    if "weights" in fields:
        rates = other_rates(a, b, step)
        phase, kind = "optimizer", "argument" if rates else kind
        message = "The loss and the gradients agree, but the weights then differ."
        message += rates or _later_rates(a, b, step)
    elif "data" in fields:
        phase, kind, message = "input", "data", "The data that leads to the loss differs."
    elif "random" in fields:
        phase, kind, message = "forward", "random_state", "An op draws other random numbers."
    elif "loss" in fields:
        phase, message = "forward", "The loss differs, though the weights agree."
    else:
        phase, message = "backward", "The loss agrees, but the gradients differ."
    if names:
        message += f" The step leaves other values in {wording.listing(names, 4)}."
    basis = "Each step has a digest of its hashes."
    return _coarse(step, step, phase, kind, message, basis, names)


def _later_rates(a: Part, b: Part, step: int) -> str:
    """A sentence to append, for a step whose history was thinned too."""
    ours, theirs = (part.history.series(LEARNING_RATE) for part in (a, b))
    later = min((n for n in ours.keys() & theirs.keys() if n >= step), default=None)
    if later is None or not (rates := other_rates(a, b, later)):
        return ""
    return f"{rates.removesuffix('.')} by step {later}."


def _differing_weights(one: Digests, other: Digests, step: int) -> list[str]:
    """As that step begins, by B's names."""
    if step in one.details and step in other.details:
        known = set(one.details[step].tolist())
        terms = zip(other.names, other.details[step].tolist(), strict=False)
        return [name for name, term in terms if term and term not in known]
    if step >= min(len(one.rows), len(other.rows)):
        return []
    change, moment = (
        (int(other.rows[name][step]) - int(one.rows[name][step])) % 2**32
        for name in ("weights", "locator")
    )
    lone = [name for n, name in enumerate(other.names, 1) if n * change % 2**32 == moment]
    return lone if len(lone) == 1 and change else []


def by_history(
    a: Part,
    b: Part,
    names: Mapping[str, str] | None,
    tolerance: Tolerance,
    skipped: Collection[int],
) -> Trace:
    """`names` gives A's name for each of B's. Without them, only the losses are compared."""
    ours, theirs = a.history, b.history
    numbers = {name: at for at, name in enumerate(ours.names) if name != LEARNING_RATE}
    if names is None:
        names, numbers = {}, {name: at for name, at in numbers.items() if _is_loss(name)}
    in_a = np.array([numbers.get(names.get(name, name), -1) for name in theirs.names], np.int64)
    width = len(ours.names) + 1
    rows_a, rows_b = ours.entries[::-1], theirs.entries[::-1]  # Of two entries, the later holds.
    _, at_a, at_b = np.intersect1d(
        rows_a["step"] * width + rows_a["name"] + 1,
        rows_b["step"] * width + in_a[rows_b["name"]] + 1,
        return_indices=True,
    )
    rows_a, rows_b = rows_a[at_a], rows_b[at_b]
    covered = set(rows_b["step"].tolist())
    is_unequal = _bytes(rows_a) != _bytes(rows_b)
    is_strict = sums_alike(a, b) and tolerance.is_exact
    step = -1
    found: list[str] = []
    for at in np.flatnonzero(is_unequal & ~np.isin(rows_b["step"], list(skipped))):
        number, name, row = rows_b[at].item()
        if found and number != step:
            break
        x, y = Summary(*rows_a["summary"][at].item()), Summary(*row)
        if min(x.zero, y.zero) >= 0 and not agree(x, y, tolerance, is_strict and x.count == 1):
            step = number
            found.append(theirs.names[name])
    if not found:
        return Trace(None, covered)
    steps, counts = np.unique(rows_b["step"], return_counts=True)
    whole = steps[(steps < step) & (counts == counts.max())].tolist()
    agreed = max([-1, *whole, *(number for number in skipped if number < step)])
    return Trace(_of_history(a, b, step, agreed, found), covered)


def _of_history(a: Part, b: Part, step: int, agreed: int, found: list[str]) -> Parting:
    losses = [name for name in found if _is_loss(name)]
    gradients = [name.removesuffix(".grad") for name in found if name.endswith(".grad")]
    weights = [name for name in found if name not in losses and not name.endswith(".grad")]
    basis = "Each step keeps the summaries of its loss, weights and gradients."
    if agreed < step - 1:
        basis = "The history was thinned, and no step before this one shows a difference."
    if weights:
        last = max(step - 1, 0)
        rates = other_rates(a, b, last)
        message = f"The step leaves other values in {wording.listing(weights, 4)}.{rates}"
        kind: Cause = "argument" if rates else "unknown"
        since = min(max(agreed, 0), last)
        parting = _coarse(last, since, "optimizer", kind, message, basis, weights)
    else:
        what = "The loss differs." if losses else "The loss agrees, but the gradients differ."
        phase = "forward" if losses else "backward"
        since = step if agreed == step - 1 else max(agreed, 0)
        parting = _coarse(step, since, phase, "unknown", what, basis, gradients)
    parting.certainty = "likely" if parting.since == parting.step else "unsure"
    return parting


def _coarse(
    step: int, since: int, phase: str, kind: Cause, message: str, basis: str, names: Collection[str]
) -> Parting:
    hint = f"--hash --steps {since}:{step + 1}"
    return Parting(step, phase, kind, message, "exact", basis, None, since, tuple(names), hint)


def _is_loss(name: str) -> bool:
    return name.partition("_")[0] == LOSS and "." not in name


def _bytes(entries: Array) -> Array:
    return np.ascontiguousarray(entries["summary"]).view(_BYTES)
