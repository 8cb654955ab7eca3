"""What a part says about its process, and about the harm that it found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from tdbg.model.exchange import Exchange
from tdbg.model.graph import Ref
from tdbg.model.location import Frame, Stack
from tdbg.model.outcome import Clue, Failure, Finding, Harmed
from tdbg.recording import segment

Ending = Literal["running", "finished", "failed", "harmed", "stopped", "interrupted", "abandoned"]

LISTENER = "listen"  # the engine of a part that `tdbg listen` writes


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
    failure: Failure | None = None
    findings: list[Finding] = field(default_factory=list)
    exchange: Exchange | None = None
    silence: list[str] = field(default_factory=list)  # for the findings that a reader makes


def write(path: Path, record: Status | Harmed) -> int:
    return segment.write(path, asdict(record))


def read_status(path: Path) -> Status:
    fields = segment.read(path).header
    # Later versions may add fields within the same format.
    status = Status(**{name: fields[name] for name in fields.keys() & Status.__annotations__})
    status.findings = [_finding(finding) for finding in fields["findings"]]
    if exchange := fields.get("exchange"):
        status.exchange = Exchange.from_json(exchange)
    if failure := fields["failure"]:
        failure["stack"] = _stack(failure["stack"])
        failure["node"] = failure["node"] and Ref(*failure["node"])
        failure["operands"] = {name: Ref(*ref) for name, ref in failure["operands"].items()}
        status.failure = Failure(**failure)
    return status


def read_harm(path: Path) -> Harmed:
    fields = segment.read(path).header
    return Harmed(**fields | {"tensor": Ref(*fields["tensor"]), "stack": _stack(fields["stack"])})


def write_verdict(path: Path, verdict: Any) -> int:
    return segment.write(path, {}, [segment.deflate(segment.dump_json(verdict))])


def read_verdict(path: Path) -> Any:
    (content,) = segment.read(path).sections
    return segment.load_json(content)


def _finding(fields: dict[str, Any]) -> Finding:
    known = {name: fields[name] for name in fields.keys() & Finding.__annotations__}
    known["clues"] = [Clue(Frame(*frame), label) for frame, label in fields.get("clues", ())]
    return Finding(**known)


def _stack(rows: list[Any]) -> Stack:
    return tuple(Frame(*row) for row in rows)
