"""Runs commands that were given beforehand: by `-c`, or through a pipe."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TextIO

from tdbg.commands.last_resort import last_resort
from tdbg.commands.views import Request, View
from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.ui import json, plain
from tdbg.ui.layout import Document
from tdbg.ui.shell import Shell
from tdbg.ui.text import plain as unstyled

_AROUND = 2  # lines before and after the element that `@` asks for


def run(shell: Shell, lines: Iterable[str], stream: TextIO, *, as_json: bool) -> bool:
    """Whether all succeeded. One that fails does not stop the others."""
    is_ok, has_written = True, False
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            view = shell.run(line)
            with last_resort():  # A view's rows are made as they are shown.
                if as_json:
                    json.show_line(
                        {"command": line, "ok": True, "data": _data(shell, view)}, stream
                    )
                else:
                    stream.write("\n" * (has_written and view.request is None))
                    show(shell, view, stream)
                    has_written |= view.request is None
        except UsageError as error:
            is_ok = False
            if as_json:
                json.show_line({"command": line, "ok": False, "error": str(error)}, stream)
            else:
                say(str(error))
        else:
            if view.request is not None and view.request.kind == "exit":
                break
    return is_ok


def show(shell: Shell, view: View, stream: TextIO) -> None:
    """Does in plain text what a view asks of the front end."""
    kind, argument = view.request or Request("prev")
    page = plain.page_of(stream)
    if kind == "notice":
        plain.write([page.line(argument)], stream)
    elif kind != "exit":
        if shell.output is None:
            raise UsageError("nothing has been shown yet.")
        document = Document(shell.output.view.parts, page)
        if kind == "search" and argument is None:
            raise UsageError("/ needs a pattern here, and prints all the lines that match it.")
        if kind == "search":
            plain.write((line for line in document if argument.search(unstyled(line))), stream)
        elif kind == "scroll":
            at = document.locate(argument).line
            numbers = range(max(at - _AROUND, 0), min(at + _AROUND + 1, len(document)))
            plain.write((document[number] for number in numbers), stream)
        else:
            plain.write(document, stream)


def _data(shell: Shell, view: View) -> object:
    is_turn = view.request is not None and view.request.kind in ("prev", "next")
    return shell.output.view.data if is_turn and shell.output else view.data
