"""What a session is to record, and as which process of the run."""

from __future__ import annotations

import os
import platform
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tdbg.options import Options
from tdbg.recording.status import Status
from tdbg.version import VERSION

if TYPE_CHECKING:
    from tdbg.watching.watchpoint import Watchpoint

# A `helper` is recorded only if it turns out to run a model. A `bystander` never is, as nothing
# would finish its part, but as a loader's worker it still passes on NumPy's warnings.
Role = Literal["main", "child", "helper", "bystander"]


@dataclass(frozen=True)
class Plan:
    recording: Path
    options: Options
    role: Role
    role_after_fork: Role
    on_open: Callable[[], None] = lambda: None  # called once the process has a part
    # Those that Python has set. They pass on to a forked child, and past an inner recording.
    watchpoints: list[Watchpoint] = field(default_factory=list)

    def new_status(self) -> Status:
        return Status(
            host=socket.gethostname(),
            pid=os.getpid(),
            rank=_number_from_environment("RANK"),
            versions={"tdbg": VERSION, "python": platform.python_version()},
            max_disk=self.options.max_disk // max(_number_from_environment("WORLD_SIZE"), 1),
            max_memory=self.options.max_memory,
            keep_going=self.options.keep_going,
            world_size=_number_from_environment("WORLD_SIZE"),
            silence=list(self.options.silence),
        )


def _number_from_environment(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0
