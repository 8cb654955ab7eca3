"""The files that only a rank of a job has. A report reads them for one or two ranks."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from tdbg.model.location import Frame
from tdbg.recording import segment, status, typed

_REPLICAS = "replicas.seg"


class Replicas(NamedTuple):
    """The names of the weights behind each group's checksum, and the lines that train them."""

    names: dict[str, list[str]]
    backward_at: Frame | None
    update_at: Frame | None


def write_replicas(part: Path, replicas: Replicas) -> None:
    segment.write(part / _REPLICAS, {}, [segment.deflate(segment.dump_json(replicas))])


def read_replicas(part: Path) -> Replicas:
    with segment.decoding(path := part / _REPLICAS):
        return typed.decode(Replicas, segment.load_json(segment.read(path).sections[0]))


def write_sent(part: Path, number: int, verdict: Any) -> None:
    status.write_verdict(part / f"sent-{number}.seg", verdict)


def read_sent(part: Path, number: int) -> Any:
    return status.read_verdict(part / f"sent-{number:d}.seg")
