"""What lies where in a recording's folder, and the manifest that tells it from any other."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import os
import re
import stat
from datetime import datetime
from pathlib import Path
from typing import Any

from tdbg.errors import UsageError
from tdbg.version import VERSION

FORMAT = 1
MANIFEST = "recording.json"
PARTS = "parts"

# Keys of a manifest.
JOB = "job"  # what other starts of the job know it by
DUMP = "tfdbg"  # the version of tfdbg that wrote the folder, if that did

# The files that a part has one of.
STATUS = "status.seg"
HARM = "harm.seg"
VERDICT = "verdict.seg"
HITS = "hits.seg"
STOP = "stop.seg"

RUNS = "run-*.seg"
PRIVATE = 0o700

_CLIENT = "client"  # how the name of a listener's part begins
_MAILBOX = ".workers"
_OPENER = ".opener"
_LARGEST_MANIFEST = 2**24
_PART = re.compile(r"rank0-[\w.-]{1,99}\+[0-9a-f]{8}", re.ASCII)
_MARK = re.compile(r"\+([0-9a-f]{8})")


def manifest(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What `recording.json` says, or a UsageError that says why `path` cannot be read."""
    name = shown(path)
    try:
        with open_file(Path(path, MANIFEST)) as file:
            content = json.loads(file.read(_LARGEST_MANIFEST))
    except FileNotFoundError:
        if not os.path.exists(path):
            raise UsageError(f"there is no recording at {name}: no such folder.") from None
        if (whole := _around_client(path)) is not None:
            return manifest(whole)
        if (of_dump := _manifest_of_dump(path)) is not None:
            return of_dump
        raise UsageError(
            f"{name} is not a recording: it has no {MANIFEST}, and no dump of tfdbg."
            + _what_was_meant(Path(path))
        ) from None
    except NotADirectoryError:
        hint = _what_was_meant(Path(path))
        raise UsageError(f"{name} is not a recording: a recording is a folder.{hint}") from None
    except OSError as error:
        raise UsageError(f"cannot read the recording {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        content = None
    damaged = UsageError(f"the recording {name} is damaged: its {MANIFEST} is not valid.")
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


def named(name: str | os.PathLike[str]) -> Path:
    """A recording's path, from what a user gave."""
    if not os.fspath(name):  # An unset variable must not stand for the current folder.
        raise UsageError("the name of a recording is empty.")
    return Path(os.path.expanduser(name))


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


def parts(path: Path) -> list[Path]:
    """The recording's parts, one folder for each recorded process, sorted by name.

    One that is known to be lost is among them, so that a reader tells of its files as missing.
    """
    if _around_client(path) is not None:
        return [path]
    try:
        with os.scandir(path / PARTS) as found:
            names = [each.name for each in found if _is_part(each)]
        return [path / PARTS / name for name in sorted([*names, *_lost_parts(path, names)])]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UsageError(f"cannot read the recording {shown(path)}: {error.strerror}.") from None


def part_name(rank: int, pid: int, host: str) -> str:
    """With the host, so that parts which are copied together from several do not clash."""
    host = re.sub(r"[^A-Za-z0-9.-]", "_", host)[:64]
    return _marked(f"rank{rank}-pid{pid}-{host}")


def client_name(number: int) -> str:
    """Of a listener's part."""
    return _marked(f"{_CLIENT}{number}")


def mark_of(part: Path) -> str:
    """What its files bear, to tell them from those of other parts. A renamed part has none."""
    found = _MARK.search(part.name)
    return found[1] if found else ""


def rank_by_name(part: Path) -> int:
    """For a part whose status cannot be read."""
    named = re.match(r"rank([0-9]{1,9})-", part.name)
    return int(named[1]) if named else 0


def new_part(path: Path, name: str) -> Path:
    (part := path / PARTS / name).mkdir(PRIVATE)
    return part


def mailbox(path: Path) -> Path:
    """Where the workers of data loaders leave word while the program runs."""
    return path / PARTS / _MAILBOX


def opener(path: Path) -> Path:
    """Holds the id and the host of the process that made the recording, until the run ends."""
    return path / PARTS / _OPENER


def control_socket(path: Path, rank: int) -> Path:
    """Where a prompt listens for that rank of the running program."""
    return path / PARTS / f".control-{rank}"


def size(path: Path) -> int:
    """The bytes in all parts, which may be changing meanwhile."""
    total = 0
    for folder, _, names in os.walk(path / PARTS):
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


def shown(path: str | os.PathLike[str]) -> str:
    """The path as a user would type it: relative, if it lies below the current folder."""
    try:
        relative = str(Path(path).absolute().relative_to(Path.cwd()))
    except (ValueError, OSError):
        return os.fspath(path)
    return os.path.join(os.curdir, relative) if relative.startswith("-") else relative


def _what_was_meant(path: Path) -> str:
    with contextlib.suppress(OSError):
        for around in path.absolute().parents[:3]:
            if (around / MANIFEST).is_file():
                return f" It lies within the recording {shown(around)}."
        if any(path.glob(f"*/{MANIFEST}")):
            return f" It holds some, which `tdbg list {shown(path)}` shows."
    return ""


def _lost_parts(path: Path, found: list[str]) -> set[str]:
    """Those that were there when the run ended. One that was only renamed is not lost."""
    with contextlib.suppress(UsageError):
        listed = manifest(path).get(PARTS) if os.path.isfile(path / MANIFEST) else None
        if isinstance(listed, list) and len(listed) > len(found):
            return {name for name in map(str, listed) if _PART.fullmatch(name)}.difference(found)
    return set()


def _is_part(entry: os.DirEntry[str]) -> bool:
    """What has a part's name and is no folder counts too, so that its loss is told."""
    is_named_so = _MARK.fullmatch(entry.name[-9:]) is not None
    return not entry.name.startswith(".") and (is_named_so or entry.is_dir())


def _marked(name: str) -> str:
    return f"{name}+{os.urandom(4).hex()}"


def _around_client(path: str | os.PathLike[str]) -> Path | None:
    """The recording, if this is a listener's part. Its clients may be unrelated programs."""
    part = Path(os.path.abspath(path))
    is_client = part.name.startswith(_CLIENT) and part.parent.name == PARTS
    whole = part.parent.parent
    return whole if is_client and os.path.isfile(whole / MANIFEST) else None


def _manifest_of_dump(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    from tdbg.tfdbg import places

    if (found := places.find(path)) is None:
        return None
    created = datetime.fromtimestamp(os.stat(path).st_mtime).astimezone().isoformat()
    return {"tdbg": "", "command": [], "cwd": "", "created": created, DUMP: found.version}
