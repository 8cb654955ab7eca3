"""A command's result, for a program or a notebook."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from tdbg.commands import views
from tdbg.ui import json, notebook
from tdbg.ui.layout import Document
from tdbg.ui.plain import FILE_PAGE
from tdbg.ui.text import plain

_MOST_ECHOED = 200  # lines


class View:
    """What `Recording.run` gives. `str` is all of its text, and a notebook shows it in colour."""

    def __init__(self, view: views.View) -> None:
        self._view = view

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        """What `tdbg open --json` prints as `data`, except that NaN and Inf are floats."""
        data: dict[str, Any] = json.plain_data(self._view.data)
        return data

    def __str__(self) -> str:
        return "\n".join(plain(line).rstrip() for line in Document(self._view.parts, FILE_PAGE))

    def __repr__(self) -> str:
        document = Document(self._view.parts, FILE_PAGE)
        lines = [plain(line).rstrip() for line in itertools.islice(document, _MOST_ECHOED)]
        if (rest := len(document) - len(lines)) > 0:
            lines.append(f"... {rest:,} more lines; print() shows all")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return notebook.html(self._view)
