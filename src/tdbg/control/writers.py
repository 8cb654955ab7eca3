"""Whether a recording is still being written and how far it has got, without reading its ops."""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path
from typing import NamedTuple

from tdbg.recording import folder, segment, status
from tdbg.recording.liveness import is_alive, is_being_written, signer


class Writers(NamedTuple):
    is_starting: bool = False  # The program is on its way to its first op.
    steps: int = 0
    has_ops: bool = False
    has_harm: bool = False
    is_explaining: bool = False
    ranks_here: tuple[int, ...] = ()
    other_hosts: tuple[str, ...] = ()
    is_cut_short: bool = False  # A process of this host is gone, and had stored no ending.
    has_prompt: bool = False  # or the socket of one that was killed
    is_listening: bool = False  # `tdbg listen` writes it, and cannot be steered.

    @property
    def is_active(self) -> bool:
        return bool(self.ranks_here or self.other_hosts or self.is_explaining or self.is_listening)

    @property
    def is_over(self) -> bool:
        return not (self.is_starting or self.is_active)


def look(recording: Path) -> Writers:
    parts = steps = 0
    has_ops = is_any_alive = is_cut_short = is_listening = False
    ranks, hosts = set(), set()
    for part in folder.parts(recording):
        with contextlib.suppress(FileNotFoundError):
            try:
                known = status.read_status(part / folder.STATUS)
            except (segment.Damaged, *segment.MALFORMED):
                parts += 1
                continue
            parts, steps = parts + 1, max(steps, known.steps)
            has_ops = has_ops or any(part.glob("ops-*.seg")) or any(part.glob(folder.RUNS))
            if known.host != socket.gethostname():
                if is_being_written(part, known):
                    hosts.add(known.host)
            elif not is_alive(known.pid, part / folder.STATUS):
                is_cut_short = is_cut_short or known.ending == "running"
            elif known.engine == status.LISTENER:
                is_listening = is_listening or known.ending == "running"
            else:
                ranks |= {known.rank} if known.ending == "running" else set()
                is_any_alive = True
    is_explaining = is_any_alive and folder.harm_is_unexplained(recording)
    has_prompt = any(os.path.exists(folder.control_socket(recording, rank)) for rank in ranks)
    has_harm = folder.harm_found(recording)
    here, others = tuple(sorted(ranks)), tuple(sorted(hosts))
    is_starting = not parts and _is_open(recording)
    return Writers(
        is_starting,
        steps,
        has_ops,
        has_harm,
        is_explaining,
        here,
        others,
        is_cut_short,
        has_prompt,
        is_listening,
    )


def _is_open(recording: Path) -> bool:
    """A process on another host may take any time to come to an op, so it counts as alive."""
    path = folder.opener(recording)
    try:
        pid, host = signer(path)
        return host != socket.gethostname() or is_alive(pid, path)
    except (OSError, ValueError):
        return False
