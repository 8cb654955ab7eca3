"""Making a new recording, or joining the one that another share of the job has made."""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.recording import folder, launches, liveness, seats
from tdbg.recording.folder import FORMAT, JOB, MANIFEST, PARTS, PRIVATE
from tdbg.recording.home import NAME_OF_HOME, default_home, note_latest
from tdbg.recording.launches import Launch
from tdbg.version import VERSION

_FOUNDING_SECONDS = 30  # for another machine's manifest to appear
_PYTHON_OR_SCRIPT = re.compile(r"([^=]*/)?python[\d.]*|[^=]*\.py")
_SHELL_WORD = r"""("[^"]*"|'[^']*'|\\.|\S)*"""


def create(out: str | os.PathLike[str] | None, command: Sequence[str]) -> Path:
    """Make a new recording of `command` and return its absolute path.

    If the command starts only a share of a job, it joins the recording that another share has made
    at `out`. A full disk raises OSError, since the program should still run. Any other
    obstacle is the user's to remove, and raises UsageError.
    """
    if out is not None and not os.fspath(out):
        raise UsageError("--out needs the name of a folder.")
    now = datetime.now().astimezone()
    place = default_home() if out is None else Path(out)
    launch = launches.of(command, os.environ)
    if launch is not None and (out is None or "{time}" in os.fspath(out)):
        is_one_job = launch.waits_for_others or launches.rank_and_world_size(os.environ)[1]
        if is_one_job and not launch.number:
            say("this is a share of a job. For one recording, give each the same fixed --out.")
        launch = None
    try:
        if out is None:
            path = _create_in_home(now, command, place)
        else:
            path = _create_at(place, now, command, launch)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UsageError(
            f"cannot record to {place}: {error.strerror}. Choose another folder with --out."
        ) from None
    return path


def create_in(home: Path, command: Sequence[str]) -> Path:
    """As `create` does in the default place, but never a share of a job. Raises OSError."""
    return _create_in_home(datetime.now().astimezone(), command, home)


def discard(path: Path, *, keep_folder: bool) -> None:
    """Undo `create`, for a program that could not be started."""
    with contextlib.suppress(OSError):
        seats.give_up(path / PARTS)
        folder.opener(path).unlink(missing_ok=True)
        (path / PARTS).rmdir()
        (path / MANIFEST).unlink()
        (path / ".gitignore").unlink(missing_ok=True)
        if not keep_folder:
            path.rmdir()


def restore(path: Path, known: dict[str, Any] | None) -> dict[str, Any] | None:
    """Make what is missing of a running program's recording, whose manifest may be `known`.

    Gives the manifest. Raises FileExistsError if another run has taken the place.
    """
    if (path / MANIFEST).exists():
        with contextlib.suppress(UsageError):
            found = folder.manifest(path)
            if known is not None and known["created"] != found["created"]:
                raise FileExistsError(errno.EEXIST, "Another run has taken its folder")
            known = found
        (path / PARTS).mkdir(PRIVATE, exist_ok=True)
        return known
    if path.parent.name == NAME_OF_HOME or path.parent == default_home().absolute():
        _make_home(path.parent)
    path.mkdir(PRIVATE, parents=True, exist_ok=True)
    (path / PARTS).mkdir(PRIVATE, exist_ok=True)
    content = known or _manifest(datetime.now().astimezone(), [sys.executable, *sys.argv])
    _write_manifest(path, content, _own_draft(path))
    return content


def list_parts(path: Path) -> None:
    """Once the run has ended, so that a part's loss shows. That of a rank does anyway."""
    with contextlib.suppress(OSError, UsageError):
        parts = folder.parts(path)
        if parts and not any(map(folder.rank_by_name, parts)):
            content = folder.manifest(path) | {PARTS: [part.name for part in parts]}
            _write_manifest(path, content, _own_draft(path))


def _own_draft(path: Path) -> Path:
    """Several processes may write the manifest at once."""
    return path / PARTS / f".{os.urandom(4).hex()}.tmp"


def _make_home(home: Path) -> None:
    with contextlib.suppress(FileExistsError):
        home.mkdir(parents=True)
    # $TDBG_DIR may hold the user's own files too, which git must go on seeing.
    if home.name == NAME_OF_HOME or not any(home.iterdir()):
        _ignore_in_git(home)


def _create_in_home(now: datetime, command: Sequence[str], home: Path) -> Path:
    _make_home(home := home.absolute())
    for stamp in _stamps(now):
        if _claim(path := home / stamp, now, command):
            break
    if not (home / ".gitignore").exists():
        (path / ".gitignore").touch(0o600)
        _ignore_in_git(path)
    return path


def _create_at(out: Path, now: datetime, command: Sequence[str], launch: Launch | None) -> Path:
    for stamp in _stamps(now):
        path = Path(os.path.expanduser(str(out).replace("{time}", stamp))).resolve()
        is_new = _claim(path, now, command, launch)
        if launch is not None:
            _join(path, launch)
        if is_new or launch is not None:
            break
        if "{time}" not in str(out) or stamp not in str(path):
            raise UsageError(
                f"{folder.shown(path)} already exists, and tdbg never overwrites. "
                "Give --out a new folder, or put {time} in its name."
            )
    note_latest(path)
    return path


def _join(path: Path, launch: Launch) -> None:
    deadline = time.monotonic() + _FOUNDING_SECONDS
    while _is_being_made(path) and time.monotonic() < deadline:
        time.sleep(0.05)
    try:
        is_ours = folder.manifest(path).get(JOB) == launch.job
    except UsageError:
        is_ours = False
    if not is_ours:
        why = "it is not of this job, whose starts must have one command and rendezvous, or one "
        why += f"${launches.NAME_VARIABLE}"
    elif seats.is_too_late(path / PARTS, launch, has_one_ended=not folder.opener(path).exists()):
        why = "the job that it is of has ended"
    elif not seats.take(path / PARTS, launch):
        why = "this share of the job has been started in it before"
    else:
        return
    raise UsageError(
        f"{folder.shown(path)} already exists, and tdbg never overwrites: {why}. "
        "Give --out a new folder, the same for all of the job."
    )


def _is_being_made(path: Path) -> bool:
    """By a listing, since NFS may go on denying a file that was asked for by name too early."""
    names = set(os.listdir(path)) if path.is_dir() else set()
    return PARTS in names and names <= {PARTS, f"{MANIFEST}.tmp"}


def _stamps(now: datetime) -> Iterator[str]:
    stamp = now.strftime("%Y%m%d-%H%M%S")
    return itertools.chain([stamp], (f"{stamp}-{n}" for n in itertools.count(2)))


def _claim(path: Path, now: datetime, command: Sequence[str], launch: Launch | None = None) -> bool:
    """Turn a missing or empty folder into a recording. False if the place is taken."""
    content = _manifest(now, command) | ({JOB: launch.job} if launch else {})
    with contextlib.ExitStack() as undo:
        try:
            path.mkdir(PRIVATE, parents=True)
            undo.callback(path.rmdir)
        except FileExistsError:
            if not path.is_dir() or any(path.iterdir()):
                return False
        try:
            # Of two runs that both saw an empty folder, only one gets past this.
            (path / PARTS).mkdir(PRIVATE)
        except FileExistsError:
            undo.pop_all()
            return False
        undo.callback((path / PARTS).rmdir)
        undo.callback(folder.opener(path).unlink, missing_ok=True)
        liveness.sign(folder.opener(path))
        _write_manifest(path, content, path / f"{MANIFEST}.tmp")
        undo.pop_all()
    return True


def _manifest(now: datetime, command: Sequence[str]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "tdbg": VERSION,
        "command": _without_variables(command),
        "cwd": os.getcwd(),
        "created": now.isoformat(),
    }


def _write_manifest(path: Path, content: dict[str, Any], draft: Path) -> None:
    try:
        draft.touch(0o600)
        draft.write_text(json.dumps(content, indent=2) + "\n")
        draft.replace(path / MANIFEST)
    finally:
        draft.unlink(missing_ok=True)


def _without_variables(command: Sequence[str]) -> list[str]:
    """As `env`, `sudo`, `srun --export` and `sh -c` set them. The program's own arguments stay."""
    words, name = list(command), "[A-Z_][A-Z0-9_]*"
    for at, word in enumerate(command):
        if _PYTHON_OR_SCRIPT.fullmatch(word):
            break
        is_shell_line = at and re.fullmatch(r"-\w*c", command[at - 1])
        value = _SHELL_WORD if is_shell_line else ".*"
        words[at] = re.sub(rf"(?s)(?<![\w.-])({name}=){value}", r"\1...", word)
        if os.path.basename(word) == "env":
            name = r"\w+"
    return words


def _ignore_in_git(folder: Path) -> None:
    ignore = folder / ".gitignore"
    if not ignore.exists() or ignore.stat().st_size == 0:  # A full disk leaves it empty.
        ignore.write_text("*\n")
