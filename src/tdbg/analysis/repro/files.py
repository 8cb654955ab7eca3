"""Writes a script and its data, and replaces nothing but an untouched earlier reproduction."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.model.sketch import Script

_SEAL = "# Written by `tdbg repro` (checksum {:08x}).\n"
_SEAL_PATTERN = re.compile(rb"^# Written by `tdbg repro` \(checksum (\w{8})\)\.\n", re.MULTILINE)
_DATA_MARK = b"Written by tdbg repro"
_LARGEST_SCRIPT = 2**20


class Destination:
    """It refuses at once a place that cannot or must not be written."""

    def __init__(self, path: Path, data_suffix: str, framework: str) -> None:
        if path.suffix != ".py":
            raise UsageError(f"-o takes a name that ends in .py, and {path} does not.")
        if path.stem in (*sys.stdlib_module_names, framework, "numpy"):
            raise UsageError(f"{path.name} would hide the module {path.stem}. Choose another name.")
        self.script, self.data = path, path.with_suffix(data_suffix)
        with self._scratch():
            self._check()

    def write(self, script: Script) -> None:
        with self._scratch() as scratch:
            self._check()
            for name in ("script", "data"):  # They hold the recording's source and values.
                (scratch / name).touch(0o600)
            (scratch / "script").write_bytes(_sealed(script.code))
            if script.data:
                (scratch / "data").write_bytes(_marked(script.data))
                os.replace(scratch / "data", self.data)
            else:
                self.data.unlink(missing_ok=True)
            os.replace(scratch / "script", self.script)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A folder beside the script, from which whole files are moved into place."""
        try:
            with tempfile.TemporaryDirectory(prefix=".tdbg-", dir=self.script.parent) as folder:
                yield Path(folder)
        except OSError as error:
            raise UsageError(f"cannot write {self.script}: {error.strerror}.") from None

    def _check(self) -> None:
        for path, is_ours in ((self.script, _is_sealed), (self.data, _is_marked)):
            if path.is_symlink() or (path.exists() and not (path.is_file() and is_ours(path))):
                raise UsageError(
                    f"{path} exists, and is not a reproduction as tdbg wrote it. "
                    "Choose another name, or remove it."
                )


def _sealed(code: str) -> bytes:
    """The header ends with a checksum of the rest, which tells whether the user has edited it."""
    header, _, body = code.partition("\n\n")
    seal = _SEAL.format(zlib.crc32(code.encode()))
    return f"{header}\n{seal}\n{body}".encode()


def _is_sealed(path: Path) -> bool:
    content = path.read_bytes() if path.stat().st_size <= _LARGEST_SCRIPT else b""
    return any(
        seal[1] == b"%08x" % zlib.crc32(content[: seal.start()] + content[seal.end() :])
        for seal in _SEAL_PATTERN.finditer(content)
    )


def _marked(data: bytes) -> bytes:
    """A zip file ends with the length of its comment, and that comment."""
    if zipfile.ZipFile(io.BytesIO(data)).comment:
        raise ValueError("the data already has a comment")
    return data[:-2] + len(_DATA_MARK).to_bytes(2, "little") + _DATA_MARK


def _is_marked(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _DATA_MARK
    except zipfile.BadZipFile:
        return False
