"""Recording from within a program."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg.analysis.findings.silence import Silence
from tdbg.notices import say
from tdbg.options import Options
from tdbg.recording import folder, founding
from tdbg.session import current
from tdbg.session.plan import Plan

if TYPE_CHECKING:
    from tdbg.api.graph import Tensor
    from tdbg.tfdbg.requests import Request
    from tdbg.watching.watchpoint import Watchpoint

    Condition = str | os.PathLike[str] | Callable[[Tensor], object]

# A test's recording must not take the ops of the user's own, so the pytest plugin reads these.
open_blocks: list[Path] = []
giving_way: list[Callable[[], None]] = []  # called before the next block begins


@contextlib.contextmanager
def record(
    out: str | os.PathLike[str] | None = None,
    *,
    keep_going: bool = False,
    light: bool = False,
    hash: bool = False,
    engine: str = "auto",
    max_disk: int | str | None = None,
    max_memory: int | str | None = None,
    steps: int | str | range | None = None,
    silence: str | Iterable[str] = (),
    watch: Condition | Iterable[Condition] | None = None,
    dump: Request | Iterable[Request] | None = None,
    to: str | Sequence[str] = (),
) -> Iterator[Path | None]:
    """Record the block, as `tdbg run` records a program. Gives the recording's folder.

    On harm, it prints the report and raises `tdbg.Harm`, unless `keep_going` is set. If the disk
    is full, the block runs unrecorded and the folder is None.
    """
    options = Options.parse(
        keep_going=keep_going,
        light=light,
        hash=hash,
        engine=engine,
        max_disk=max_disk,
        max_memory=max_memory,
        steps=steps,
        silence=Silence.checked(silence),
        dump=_dumped(dump, to),
    )
    watchpoints = []
    if watch is not None:
        from tdbg.api import watching

        watchpoints = watching.read_all(watch)
    options.check_engine()
    with recorded(out, options, watchpoints) as path:
        yield path


@contextlib.contextmanager
def recorded(
    out: str | os.PathLike[str] | None, options: Options, watchpoints: Iterable[Watchpoint] = ()
) -> Iterator[Path | None]:
    """`record`, once its options are checked."""
    while giving_way:
        giving_way.pop()()
    try:
        path = founding.create(out, [sys.executable, *sys.argv])
    except OSError as error:
        say(f"cannot record: {error.strerror}. The program runs unrecorded.")
        path = None
    if path is None:
        yield None
        return
    say(f"recording to {folder.shown(path)}")
    plan = Plan(path, options, "main", role_after_fork="bystander", watchpoints=[*watchpoints])
    open_blocks.append(path)
    try:
        with current.instead(plan):
            yield path
    finally:
        open_blocks.remove(path)


def _dumped(dump: Request | Iterable[Request] | None, to: str | Sequence[str]) -> str:
    if dump is None and not to:
        return ""
    from tdbg.tfdbg import requests

    return requests.packed(requests.combined(dump, to))


def add_tensor_filter(name: str, predicate: Callable[[Tensor], object]) -> None:
    """Name a test of tensors, for `run -f`, `break -f` and `lt -f` at a prompt on this program."""
    from tdbg.api import extensions  # They load the commands, which most programs never need.
    from tdbg.session.debugging import filters

    filters.OWN[name] = extensions.filter_in_program(name, predicate)


def watch(condition: Condition, /, **settings: object) -> None:
    """Set a watchpoint in the recording in progress or, if there is none, in the next one.

    `condition` is what `--watch` takes, or a function of a `Tensor`. `settings` are the keys of a
    watch file, such as `max_gt=10, scope="head", action="stop"`.
    """
    from tdbg.api import watching

    current.watch(watching.read(condition, settings, "tdbg.watch"))


def step() -> None:
    """End the current step. Once this is called, tdbg no longer guesses where steps end.

    It does nothing in a program that is not being recorded.
    """
    if (session := current.session()) is not None:
        session.end_step()
