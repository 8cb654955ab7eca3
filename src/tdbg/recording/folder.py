"""A recording's folder: making one, finding one, and telling one from any other folder."""

from __future__ import annotations

import contextlib
import errno
import io
import itertools
import json
import os
import re
import socket
import stat
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.recording import launches, seats
from tdbg.recording.launches import Launch
from tdbg.version import VERSION

FORMAT = 1
DUMP = "tfdbg"  # in a manifest: the version of tfdbg that wrote the folder, if that did

# The files that a part has one of.
STATUS = "status.seg"
HARM = "harm.seg"
VERDICT = "verdict.seg"
HITS = "hits.seg"
RUNS = "run-*.seg"
STOP = "stop.seg"

CLIENT = "client"  # how the name of a listener's part begins

_MANIFEST = "recording.json"
_PARTS = "parts"
_MAILBOX = ".workers"
_REPORTED = ".reported"
_OPENER = ".opener"
_DEFAULT_HOME = ".tdbg"
_LAST_OUT = ".last-out"
_PRIVATE = 0o700
_LARGEST_MANIFEST = 2**24
_MARK = re.compile(r"\+([0-9a-f]{8})")
_JOB = "job"  # in a manifest: what other starts of the job know it by
_FOUNDING_SECONDS = 30  # for another machine's manifest to appear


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
        seats.give_up(path / _PARTS)
        opener(path).unlink(missing_ok=True)
        (path / _PARTS).rmdir()
        (path / _MANIFEST).unlink()
        (path / ".gitignore").unlink(missing_ok=True)
        if not keep_folder:
            path.rmdir()


def manifest(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What `recording.json` says, or a UsageError that says why `path` cannot be read."""
    name = shown(path)
    try:
        with open_file(Path(path, _MANIFEST)) as file:
            content = json.loads(file.read(_LARGEST_MANIFEST))
    except FileNotFoundError:
        if not os.path.exists(path):
            raise UsageError(f"there is no recording at {name}: no such folder.") from None
        if (whole := _around_client(path)) is not None:
            return manifest(whole)
        if (of_dump := _manifest_of_dump(path)) is not None:
            return of_dump
        raise UsageError(
            f"{name} is not a recording: it has no {_MANIFEST}, and no dump of tfdbg."
        ) from None
    except NotADirectoryError:
        raise UsageError(f"{name} is not a recording: a recording is a folder.") from None
    except OSError as error:
        raise UsageError(f"cannot read the recording {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        content = None
    damaged = UsageError(f"the recording {name} is damaged: its {_MANIFEST} is not valid.")
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise damaged
    if content["format"] > FORMAT:
        raise UsageError(
            f"{name} has format {content['format']}, and tdbg {VERSION} reads up to format "
            f"{FORMAT}. Upgrade tdbg to read it."
        )
    command = content.get("command")
    if content["format"] < 1 or not isinstance(command, list):
        raise damaged
    texts = [*command, *(content.get(key) for key in ("tdbg", "cwd", "created"))]
    if not all(isinstance(text, str) for text in texts):
        raise damaged
    try:
        datetime.fromisoformat(content["created"])
    except ValueError:
        raise damaged from None
    content.pop(DUMP, None)
    return content


def open_file(path: Path) -> io.FileIO:
    """For reading. A pipe or a device in a file's place would never end."""
    file = io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "It is no regular file")
    return file


def is_of_listener(manifest: dict[str, Any]) -> bool:
    """This is known before any client has come."""
    return bool(manifest["command"][:2] == ["tdbg", "listen"])


def latest() -> Path:
    """The newest recording in the default place, or the last one made with --out if newer."""
    home = default_home()
    candidates: list[Path] = []
    with contextlib.suppress(OSError):
        candidates += home.absolute().iterdir()
        candidates.append(Path(os.fsdecode((home / _LAST_OUT).read_bytes())))
    created: dict[Path, float] = {}
    for path in candidates:
        with contextlib.suppress(OSError, ValueError):
            created[path] = _created(path)
    if not created:
        raise UsageError(
            f"there is no recording in {shown(home)}. "
            "Name a recording's folder, or make one with `tdbg run script.py`."
        )
    return max(created, key=created.__getitem__)


def parts(path: Path) -> list[Path]:
    """The recording's parts, one folder for each recorded process, sorted by name."""
    if _around_client(path) is not None:
        return [path]
    try:
        with os.scandir(path / _PARTS) as found:
            names = [each.name for each in found if each.is_dir() and not each.name.startswith(".")]
        return [path / _PARTS / name for name in sorted(names)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UsageError(f"cannot read the recording {shown(path)}: {error.strerror}.") from None


def part_name(rank: int, pid: int, host: str) -> str:
    """With the host, so that parts which are copied together from several do not clash."""
    host = re.sub(r"[^A-Za-z0-9.-]", "_", host)[:64]
    return f"rank{rank}-pid{pid}-{host}+{os.urandom(4).hex()}"


def mark_of(part: Path) -> str:
    """What its files bear, to tell them from those of other parts. A renamed part has none."""
    found = _MARK.search(part.name)
    return found[1] if found else ""


def rank_by_name(part: Path) -> int:
    """For a part whose status cannot be read."""
    named = re.match(r"rank([0-9]{1,9})-", part.name)
    return int(named[1]) if named else 0


def new_part(path: Path, name: str) -> Path:
    part = path / _PARTS / name
    for number in itertools.count(2):
        # It exists if a process on another host, or before a restart, had the same id.
        with contextlib.suppress(FileExistsError):
            part.mkdir(_PRIVATE)
            break
        part = part.with_name(f"{name}-{number}")
    return part


def mailbox(path: Path) -> Path:
    """Where the workers of data loaders leave word while the program runs."""
    return path / _PARTS / _MAILBOX


def opener(path: Path) -> Path:
    """Holds the id and the host of the process that made the recording, until the run ends."""
    return path / _PARTS / _OPENER


def control_socket(path: Path, rank: int) -> Path:
    """Where a prompt listens for that rank of the running program."""
    return path / _PARTS / f".control-{rank}"


def size(path: Path) -> int:
    """The bytes in all parts, which may be changing meanwhile."""
    total = 0
    for folder, _, names in os.walk(path / _PARTS):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.stat(os.path.join(folder, name)).st_size
    return total


def count_runs(part: Path) -> int:
    return sum(1 for _ in part.glob(RUNS))


def harm_found(path: Path) -> bool:
    return any(os.path.isfile(part / HARM) for part in parts(path))


def was_stopped(path: Path) -> bool:
    """Whether a watchpoint stopped any of its processes."""
    return any(os.path.isfile(part / STOP) for part in parts(path))


def harm_is_unexplained(path: Path) -> bool:
    return any(
        os.path.isfile(part / HARM) and not os.path.isfile(part / VERDICT) for part in parts(path)
    )


def claim_report(path: Path) -> bool:
    """True for only one of the processes that ask, which then prints the run's report."""
    try:
        (path / _PARTS / _REPORTED).touch(0o600, exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def shown(path: str | os.PathLike[str]) -> str:
    """The path as a user would type it: relative, if it lies below the current folder."""
    try:
        relative = str(Path(path).absolute().relative_to(Path.cwd()))
    except (ValueError, OSError):
        return os.fspath(path)
    return os.path.join(os.curdir, relative) if relative.startswith("-") else relative


def _around_client(path: str | os.PathLike[str]) -> Path | None:
    """The recording, if this is a listener's part. Its clients may be unrelated programs."""
    part = Path(os.path.abspath(path))
    is_client = part.name.startswith(CLIENT) and part.parent.name == _PARTS
    whole = part.parent.parent
    return whole if is_client and os.path.isfile(whole / _MANIFEST) else None


def _manifest_of_dump(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    from tdbg.tfdbg import places

    if (found := places.find(path)) is None:
        return None
    created = datetime.fromtimestamp(os.stat(path).st_mtime).astimezone().isoformat()
    return {"tdbg": "", "command": [], "cwd": "", "created": created, DUMP: found.version}


def default_home() -> Path:
    return Path(os.environ.get("TDBG_DIR") or _DEFAULT_HOME)


def _created(path: Path) -> float:
    try:
        return datetime.fromisoformat(manifest(path)["created"]).timestamp()
    except UsageError:  # Still a candidate: an older run must not be reported in its place.
        return (path / _MANIFEST).stat().st_mtime


def _create_in_home(now: datetime, command: Sequence[str], home: Path) -> Path:
    home = home.absolute()
    with contextlib.suppress(FileExistsError):
        home.mkdir(parents=True)
    # $TDBG_DIR may hold the user's own files too, which git must go on seeing.
    ours = home.name == _DEFAULT_HOME or not any(home.iterdir())
    if ours:
        _ignore_in_git(home)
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
                f"{shown(path)} already exists, and tdbg never overwrites. "
                "Give --out a new folder, or put {time} in its name."
            )
    with contextlib.suppress(OSError):  # Fails, as it should, where there is no default place.
        (default_home() / _LAST_OUT).write_bytes(os.fsencode(path))
    return path


def _join(path: Path, launch: Launch) -> None:
    deadline = time.monotonic() + _FOUNDING_SECONDS
    while _is_being_made(path) and time.monotonic() < deadline:
        time.sleep(0.05)
    try:
        is_ours = manifest(path).get(_JOB) == launch.job
    except UsageError:
        is_ours = False
    if not is_ours:
        why = "it is not of this job, whose starts must have one command and rendezvous, or one "
        why += f"${launches.NAME_VARIABLE}"
    elif seats.is_too_late(path / _PARTS, launch, has_one_ended=not opener(path).exists()):
        why = "the job that it is of has ended"
    elif not seats.take(path / _PARTS, launch):
        why = "this share of the job has been started in it before"
    else:
        return
    raise UsageError(
        f"{shown(path)} already exists, and tdbg never overwrites: {why}. "
        "Give --out a new folder, the same for all of the job."
    )


def _is_being_made(path: Path) -> bool:
    """By a listing, since NFS may go on denying a file that was asked for by name too early."""
    names = set(os.listdir(path)) if path.is_dir() else set()
    return _PARTS in names and names <= {_PARTS, f"{_MANIFEST}.tmp"}


def _stamps(now: datetime) -> Iterator[str]:
    stamp = now.strftime("%Y%m%d-%H%M%S")
    return itertools.chain([stamp], (f"{stamp}-{n}" for n in itertools.count(2)))


def _claim(path: Path, now: datetime, command: Sequence[str], launch: Launch | None = None) -> bool:
    """Turn a missing or empty folder into a recording. False if the place is taken."""
    content = {
        "format": FORMAT,
        "tdbg": VERSION,
        "command": _without_variables(command),
        "cwd": os.getcwd(),
        "created": now.isoformat(),
        **({_JOB: launch.job} if launch else {}),
    }
    with contextlib.ExitStack() as undo:
        try:
            path.mkdir(_PRIVATE, parents=True)
            undo.callback(path.rmdir)
        except FileExistsError:
            if not path.is_dir() or any(path.iterdir()):
                return False
        try:
            # Of two runs that both saw an empty folder, only one gets past this.
            (path / _PARTS).mkdir(_PRIVATE)
        except FileExistsError:
            undo.pop_all()
            return False
        undo.callback((path / _PARTS).rmdir)
        undo.callback(opener(path).unlink, missing_ok=True)
        opener(path).touch(0o600)
        opener(path).write_text(f"{os.getpid()} {socket.gethostname()}")
        draft = path / f"{_MANIFEST}.tmp"
        undo.callback(draft.unlink, missing_ok=True)
        draft.touch(0o600)
        draft.write_text(json.dumps(content, indent=2) + "\n")
        draft.replace(path / _MANIFEST)
        undo.pop_all()
    return True


def _without_variables(command: Sequence[str]) -> list[str]:
    """As in `env TOKEN=secret python train.py`."""
    words, is_after_env = [], False
    for word in command:
        setting = re.match(r"\w+=", word) if is_after_env else None
        words.append(f"{setting[0]}..." if setting else word)
        is_after_env = os.path.basename(word) == "env" or (
            is_after_env and (bool(setting) or word.startswith("-"))
        )
    return words


def _ignore_in_git(folder: Path) -> None:
    ignore = folder / ".gitignore"
    if not ignore.exists() or ignore.stat().st_size == 0:  # A full disk leaves it empty.
        ignore.write_text("*\n")
