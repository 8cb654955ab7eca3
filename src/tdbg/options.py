"""What the user may choose about a recording."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from tdbg.errors import EngineUnavailable, UsageError

ENGINES = ("auto", "python", "native")

_DEFAULT_DISK = 2 * 10**9
_DEFAULT_MEMORY = 10**9
_SMALLEST_BUDGET = 10**6
_LARGEST_BUDGET = 10**17  # It is as good as none, and sums of it still fit a C integer.
_SIZE = re.compile(r"(\d{1,24}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


class Options(NamedTuple):  # `dataclasses` is slow to import, and the launcher needs it nowhere.
    """The options of `tdbg run` and `tdbg.record`. Budgets are in bytes."""

    keep_going: bool = False
    light: bool = False
    engine: str = "auto"
    max_disk: int = _DEFAULT_DISK
    max_memory: int = _DEFAULT_MEMORY
    steps: tuple[int, int] = (0, 0)  # from, and up to
    silence: tuple[str, ...] = ()
    watch: tuple[dict[str, object], ...] = ()  # the fields of each watchpoint
    dump: str = ""  # packed DebugOptions
    hash: bool = False

    @classmethod
    def parse(
        cls,
        *,
        keep_going: bool = False,
        light: bool = False,
        engine: str = "auto",
        max_disk: int | str | None = None,
        max_memory: int | str | None = None,
        steps: int | str | range | None = None,
        silence: Iterable[str] = (),
        watch: Iterable[dict[str, object]] = (),
        dump: str = "",
        hash: bool = False,
    ) -> Options:
        """Check options as a user gave them. A budget of None is the default one."""
        if engine not in ENGINES:
            raise UsageError(f"there is no engine {engine!r}. Use auto, python or native.")
        return cls(
            keep_going=bool(keep_going),
            light=bool(light),
            engine=engine,
            max_disk=_DEFAULT_DISK if max_disk is None else _budget("--max-disk", max_disk),
            max_memory=(
                _DEFAULT_MEMORY if max_memory is None else _budget("--max-memory", max_memory)
            ),
            steps=(0, 0) if steps is None else _steps(steps),
            silence=tuple(silence),
            watch=tuple(watch),
            dump=dump,
            hash=bool(hash),
        )

    def check_engine(self) -> None:
        """Refuses a native engine that was asked for and cannot be had. It may compile that."""
        try:
            if self.engine == "native":
                importlib.import_module("tdbg.frameworks.torch.native.cache").library()
        except EngineUnavailable as reason:
            raise UsageError(
                f"the native engine cannot run: {reason}. --engine auto falls back to Python."
            ) from None

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_json(cls, text: str) -> Options:
        fields = json.loads(text)
        return cls(**fields | {name: tuple(fields[name]) for name in ("steps", "silence", "watch")})


def _steps(given: int | str | range) -> tuple[int, int]:
    is_run = isinstance(given, range) and given.step == 1
    text = f"{given.start}:{given.stop}" if isinstance(given, range) and is_run else str(given)
    match = re.fullmatch(r"(\d{0,18})(:(\d{0,18}))?", text.strip(), re.ASCII)
    if match is None or not match[0]:
        raise UsageError(f"--steps takes a step or a range such as 100:110, not {given!r}.")
    start = int(match[1] or 0)
    stop = int(match[3] or 10**18) if match[2] else start + 1
    if stop <= start:
        raise UsageError(f"--steps {text} holds no step: the second number is not included.")
    return start, stop


def _budget(option: str, size: int | str) -> int:
    match = _SIZE.fullmatch(str(size).strip())
    if match is None:
        raise UsageError(f"{option} takes a size such as 20MB or 1.5GiB, not {size!r}.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    in_bytes = round(float(number) * (1024 if binary else 1000) ** power)
    if in_bytes < _SMALLEST_BUDGET:
        hint = "" if prefix else " A number with no unit counts bytes."
        raise UsageError(f"{option} must be at least 1MB, not {size!r}.{hint}")
    return min(int(in_bytes), _LARGEST_BUDGET)
