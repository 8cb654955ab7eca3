"""What a verdict rests on: recorded ops, or only tfdbg's dumps, which tell less."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tdbg.analysis.job import Job
from tdbg.commands.cells import counted


class Basis(NamedTuple):
    """All that a report says in other words of dumps."""

    searched: str  # what was looked through for harm
    over_disk: str
    doubt: str = ""  # the verdict, if no NaN or Inf could have shown
    lacks: Sequence[str] = ()
    cut_short: str = "recording stopped early: "  # before the reason


def basis_of(job: Job) -> Basis:
    part, steps = job.part, counted(job.steps, "step")
    if part is None or part.dumped is None or not part.has_only_dumps:
        lost = "Not all values fitted in --max-disk, so some tensors cannot be recomputed."
        basis = Basis(steps, lost)
    else:
        doubt = f"cannot tell whether there is NaN or Inf in the {steps} dumped"
        basis = Basis(
            f"the dumps of {steps}",
            "Not all dumps fitted in --max-disk.",
            "" if job.can_tell else doubt,
            list(part.dumped.lacks(is_harmed=part.harm is not None)),
        )
    return basis._replace(cut_short="") if job.dump_version else basis
