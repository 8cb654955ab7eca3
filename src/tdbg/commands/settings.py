"""The prompt's typed settings, which are saved for the user."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import platformdirs

from tdbg.commands.suggest import hint
from tdbg.errors import UsageError
from tdbg.recording.segment import replacing

_YES, _NO = ("true", "on", "yes", "1"), ("false", "off", "no", "0")


def _setting(default: Any, meaning: str, allowed: range | tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"meaning": meaning, "allowed": allowed})


@dataclass
class Settings:
    graph_recursion_depth: int = _setting(
        20, "how deep `li -r` and `lo -r` go", range(1, 10**9 + 1)
    )
    mouse_mode: bool = _setting(True, "whether the UI takes the mouse; off lets you select text")
    print_threshold: int = _setting(
        2000, "the most elements that `pt` prints without -a", range(1, 10**9 + 1)
    )
    precision: int = _setting(
        0, "significant digits of elements; 0 gives as many as tell them apart", range(18)
    )
    theme: str = _setting(
        "terminal", "the UI's colours; terminal keeps its own", ("terminal", "dark", "light")
    )


SETTINGS = {each.name: each for each in fields(Settings)}


def home() -> Path:
    """Where the settings and the history are."""
    return Path(os.environ.get("TDBG_CONFIG_DIR") or platformdirs.user_config_dir("tdbg"))


def path() -> Path:
    return home() / "config.json"


def load() -> tuple[Settings, list[str]]:
    """The saved settings, and what was wrong with them. Defaults stand in for what was."""
    settings, problems = Settings(), []
    try:
        saved = _read()
    except UsageError as error:
        return settings, [f"{error} The default settings are used."]
    for name in saved.keys() & SETTINGS.keys():  # The others may be a later version's.
        try:
            setattr(settings, name, parse(name, str(saved[name])))
        except UsageError as error:
            problems.append(f"in {path()}, {error} Its default is used.")
    return settings, problems


def change(settings: Settings, name: str, text: str) -> None:
    """The value holds from now on, also if it cannot be saved."""
    value = parse(name, text)
    setattr(settings, name, value)
    try:
        content = json.dumps(_read() | {name: value}, indent=2) + "\n"
        home().mkdir(parents=True, exist_ok=True)
        with replacing(path().resolve()) as file:
            file.write(content.encode())
    except (OSError, UsageError) as error:
        why = f"cannot write {path()}: {error.strerror}." if isinstance(error, OSError) else error
        raise UsageError(f"{name} is set for now, but not saved: {why}") from None


def parse(name: str, text: str) -> bool | int | str:
    if name not in SETTINGS:
        listed = "`config show` lists them."
        raise UsageError(f"there is no setting {name}.{hint(name, SETTINGS, listed)}")
    default, allowed = SETTINGS[name].default, SETTINGS[name].metadata["allowed"]
    word = text.strip().lower()
    if isinstance(default, bool) and word in _YES + _NO:
        return word in _YES
    is_whole = re.fullmatch(r"\d{1,18}|\d{1,3}(,\d{3}){1,5}", word)  # as `accepted` writes it
    if (
        isinstance(allowed, range)
        and is_whole
        and (number := int(word.replace(",", ""))) in allowed
    ):
        return number
    if isinstance(default, str) and word in allowed:
        return word
    raise UsageError(f"{name} takes {accepted(name)}, not {text!r}.")


def accepted(name: str) -> str:
    if isinstance(allowed := SETTINGS[name].metadata["allowed"], range):
        return f"a whole number from {allowed[0]} to {allowed[-1]:,}"
    *others, last = choices(name)
    return f"{', '.join(others)} or {last}"


def choices(name: str) -> tuple[str, ...]:
    allowed = SETTINGS[name].metadata["allowed"]
    return () if isinstance(allowed, range) else allowed or ("true", "false")


def _read() -> dict[str, Any]:
    try:
        saved = json.loads(path().read_bytes().strip() or b"{}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"cannot read {path()}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path()} is not valid JSON: {error}.") from None
    if not isinstance(saved, dict):
        raise UsageError(f"{path()} is not a JSON object.")
    return saved
