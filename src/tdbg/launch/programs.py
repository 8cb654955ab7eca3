"""The three kinds of program that `tdbg run` takes, checked before anything is recorded."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from tdbg.errors import UsageError


class Program(NamedTuple):
    arguments: Sequence[str]
    is_python: bool  # If so, `arguments` are those of tdbg's own interpreter.

    @property
    def command(self) -> list[str]:
        return [sys.executable, *self.arguments] if self.is_python else list(self.arguments)


def script(path: str, arguments: Sequence[str]) -> Program:
    if path == "-":  # Python reads the script from standard input.
        pass
    elif not os.path.exists(path):
        hint = f" To run a command, use `tdbg run -- {path} ...`." if shutil.which(path) else ""
        raise UsageError(f"cannot run {path}: no such file.{hint}")
    elif not os.access(path, os.R_OK):
        raise UsageError(f"cannot run {path}: no permission to read it.")
    elif os.path.isdir(path) and PathFinder.find_spec("__main__", [path]) is None:
        raise UsageError(f"cannot run {path}: it is a folder with no __main__.py.")
    elif path.endswith(".ipynb"):  # Python may take its JSON for a dict, and end well.
        raise UsageError(
            f"cannot run {path}: it is a notebook. In it, run `%load_ext tdbg`, and begin a cell "
            "with `%%tdbg`."
        )
    elif path.endswith(".sh"):
        raise UsageError(f"{path} is no Python script. Use `tdbg run -- bash {path}`.")
    return Program([path, *arguments], is_python=True)


def module(name: str, arguments: Sequence[str]) -> Program:
    _check_module(name)
    return Program(["-m", name, *arguments], is_python=True)


def command(name: str, arguments: Sequence[str]) -> Program:
    if shutil.which(name) is None:
        if name.endswith(".py") and os.path.isfile(name):
            raise UsageError(f"{name} is not a command. To run it as a script, leave out the `--`.")
        reason = "not executable" if os.sep in name and os.path.exists(name) else "no such command"
        raise UsageError(f"cannot run {name}: {reason}.")
    return Program([name, *arguments], is_python=False)


def _check_module(name: str) -> None:
    """Look for the module as `python -m` will, but without running its parent packages."""
    missing = UsageError(f"cannot run -m {name}: no such module.")
    words = name.split(".")
    if not all(words) or os.sep in name:
        raise missing
    folders = _search_path()
    for depth in range(1, len(words) + 1):
        spec = _find(words[:depth], folders)
        if spec is None:
            raise missing
        if _may_add_submodules(spec):
            return
        folders = list(spec.submodule_search_locations or [])
    if folders and _find([*words, "__main__"], folders) is None:
        raise UsageError(f"cannot run -m {name}: it is a package with no __main__.py.")


def _search_path() -> list[str]:
    if getattr(sys.flags, "safe_path", False):
        return sys.path
    return [os.curdir, *sys.path[1:]]  # The first entry is there for tdbg's own script.


def _find(words: list[str], folders: list[str]) -> ModuleSpec | None:
    for finder in sys.meta_path:
        if finder is PathFinder:
            # Given the full name of a namespace package, it would want the parent imported.
            spec = PathFinder.find_spec(words[-1], folders)
        else:
            spec = finder.find_spec(".".join(words), folders if len(words) > 1 else None)
        if spec is not None:
            return spec
    return None


def _may_add_submodules(spec: ModuleSpec) -> bool:
    """Whether only running this package can tell what it holds. Python is the judge then."""
    if not spec.submodule_search_locations or spec.origin is None:
        return False
    try:
        source = Path(spec.origin).read_bytes()
    except OSError:
        return True
    return b"__path__" in source or b"meta_path" in source
