"""The default place of recordings, and the one that is meant when none is named."""

from __future__ import annotations

import contextlib
import os
from datetime import datetime
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.recording import folder

NAME_OF_HOME = ".tdbg"
_LAST_OUT = ".last-out"


def default_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("TDBG_DIR") or NAME_OF_HOME))


def latest() -> Path:
    """The newest recording in the default place, or the last one made with --out if newer."""
    home = default_home()
    candidates: list[Path] = []
    with contextlib.suppress(OSError):
        candidates += home.absolute().iterdir()
        with folder.open_file(home / _LAST_OUT) as note:
            candidates.append(Path(os.fsdecode(note.readall())))
    created: dict[Path, float] = {}
    for path in candidates:
        with contextlib.suppress(OSError, ValueError):
            created[path] = _created(path)
    if not created:
        raise UsageError(
            f"there is no recording in {folder.shown(home)}. "
            "Name a recording's folder, or make one with `tdbg run script.py`."
        )
    return max(created, key=created.__getitem__)


def note_latest(recording: Path) -> None:
    """Of one that lies elsewhere."""
    with contextlib.suppress(OSError):  # Fails, as it should, where there is no default place.
        (note := default_home() / _LAST_OUT).touch(0o600)
        note.write_bytes(os.fsencode(recording))


def _created(path: Path) -> float:
    try:
        return datetime.fromisoformat(folder.manifest(path)["created"]).timestamp()
    except UsageError:  # Still a candidate: an older run must not be reported in its place.
        return (path / folder.MANIFEST).stat().st_mtime
