"""What a part says about its process, and about the harm that it found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from tdbg.model.exchange import Exchange
from tdbg.model.outcome import Failure, Finding, Harmed
from tdbg.recording import segment, typed

Ending = Literal["running", "finished", "failed", "harmed", "stopped", "interrupted", "abandoned"]

LISTENER = "listen"  # the engine of a part that `tdbg listen` writes
_PIDS, _THREADS, _LAST_SECOND = 2**31, 2**16, 2**36


@dataclass
class Status:
    """`abandoned` means that recording stopped, for the given `reason`, while the program ran on.

    Blocks with a serial below `first_serial` turned out to precede training. Whatever step they
    were stored with, they are the setup of step 0.
    """

    host: str
    pid: int
    rank: int
    versions: dict[str, str]
    max_disk: int
    max_memory: int
    keep_going: bool = False
    world_size: int = 0  # if it is known
    started: float = 0.0  # seconds since 1970
    framework: str = ""
    engine: str = "python"
    is_light: bool = False  # Some steps may lack the summaries of their ops.
    threads: int = 0
    ending: Ending = "running"
    reason: str = ""
    replaying: int | None = None  # a light step in which NaN or Inf showed, while it is replayed
    steps: int = 0
    first_serial: int = 0
    over_memory: bool = False
    over_disk: bool = False
    buffers: list[str] = field(default_factory=list)  # Nothing else tells them from weights.
    files: dict[str, int] = field(default_factory=dict)  # their sizes, once none will change
    run_files: int = 0  # A listener counts them at its end, as they are too many to list.
    failure: Failure | None = None
    findings: list[Finding] = field(default_factory=list)
    exchange: Exchange | None = None
    silence: list[str] = field(default_factory=list)  # for the findings that a reader makes

    @property
    def program(self) -> tuple[str, int]:
        """The recorded program's host and pid, or "" and 0. A listener stores its own instead."""
        return ("", 0) if self.engine == LISTENER else (self.host, self.pid)


def write(path: Path, record: Status | Harmed) -> int:
    return segment.write(path, asdict(record))


def read_status(path: Path) -> Status:
    status = typed.decode(Status, segment.read(path).header)
    typed.require_steps(status.steps)
    typed.require(status.pid < _PIDS and status.threads < _THREADS, "its process")
    sizes = status.pid, status.rank, status.world_size, status.max_memory, status.threads
    typed.require(min(sizes) >= 0 and 0 <= status.started < _LAST_SECOND, "its process")
    if status.exchange is not None:
        status.exchange.check()
    return status


def read_harm(path: Path) -> Harmed:
    harm = typed.decode(Harmed, segment.read(path).header)
    typed.require_steps(harm.step)
    return harm


def write_verdict(path: Path, verdict: Any) -> int:
    return segment.write(path, {}, [segment.deflate(segment.dump_json(verdict))])


def read_verdict(path: Path) -> Any:
    return segment.load_json(segment.read(path).sections[0])
