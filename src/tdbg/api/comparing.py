"""Two recordings, from Python."""

from __future__ import annotations

import os

from tdbg.analysis.job import Job
from tdbg.api.views import View
from tdbg.commands.diff.view import of_runs
from tdbg.commands.last_resort import last_resort
from tdbg.recording import folder


def diff(
    a: str | os.PathLike[str], b: str | os.PathLike[str], *, rtol: float = 0, atol: float = 0
) -> View:
    """Where two runs first part, as `tdbg diff` shows it. `data` is that command's JSON."""
    first, second = folder.named(a), folder.named(b)
    with last_resort():
        return View(of_runs(first, Job(second), rtol, atol))
