"""What a session is to record, and as which process of the run."""

from __future__ import annotations

import os
import platform
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tdbg.options import Options
from tdbg.recording.launches import rank_and_world_size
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
    on_join: Callable[[], None] = lambda: None  # and once it is a rank of a job
    # Those that Python has set. They pass on to a forked child, and past an inner recording.
    watchpoints: list[Watchpoint] = field(default_factory=list)

    def new_status(self) -> Status:
        rank, world_size = rank_and_world_size(os.environ)
        return Status(
            host=socket.gethostname(),
            pid=os.getpid(),
            rank=rank,
            world_size=world_size,
            started=time.time(),
            versions={"tdbg": VERSION, "python": platform.python_version()},
            max_disk=self.options.max_disk // max(world_size, 1),
            max_memory=self.options.max_memory,
            keep_going=self.options.keep_going,
            silence=list(self.options.silence),
        )
