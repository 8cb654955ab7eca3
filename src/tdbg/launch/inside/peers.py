"""Errors that only follow from our stop of a job."""

import sys

from tdbg.launch.settings import Settings


def follows_from_our_stop(error: object) -> bool:
    """A traceback from each other rank, and one from their launcher, would bury the report."""
    if "torch.distributed" not in sys.modules or not isinstance(error, Exception):
        return False
    try:
        from pathlib import Path

        from tdbg.recording import signals
        from tdbg.session.ranks import errors

        settings = Settings.inherited()
        is_stopped = settings and signals.stopped_jobs(Path(settings.folder))
        return bool(is_stopped) and errors.follows_from_a_stop(error)
    except Exception:
        return False
