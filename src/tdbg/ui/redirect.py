"""`> FILE`: a command's output as plain text."""

from __future__ import annotations

from tdbg.commands import files
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import View
from tdbg.commands.words import Redirect
from tdbg.ui.layout import Document
from tdbg.ui.plain import FILE_PAGE
from tdbg.ui.text import plain


def write(cursor: Cursor, view: View, target: Redirect) -> str:
    """Returns what to tell the user."""
    document = Document(view.parts, FILE_PAGE)
    with files.writing(cursor, target.path, appends=target.appends) as file:
        for number, line in enumerate(document):
            cursor.progress.report(f"writing {target.path}", number, len(document))
            file.write(f"{plain(line).rstrip()}\n".encode())
    verb = "Added" if target.appends else "Wrote"
    return f"{verb} {len(document):,} line{'s' * (len(document) != 1)} to {target.path}."
