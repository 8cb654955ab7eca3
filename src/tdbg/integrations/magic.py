"""`%%tdbg`, which records a cell of IPython or of a notebook."""

from __future__ import annotations

import ast
import shlex
import sys
from pathlib import Path
from types import CodeType
from typing import Any, cast

from IPython.core.error import UsageError as MagicError
from IPython.core.magic import no_var_expand
from IPython.display import display

from tdbg import notices
from tdbg.api import capturing
from tdbg.api.views import View
from tdbg.cli import recording_options
from tdbg.cli.arguments import HelpWanted, Parser
from tdbg.commands import views
from tdbg.errors import Harm, UsageError
from tdbg.recording import folder

_DESCRIPTION = """\
Run and record this cell as `tdbg run` does a program, and stop it with a report
at the first harmful NaN or Inf. Its variables stay."""

_EPILOG = """\
examples:
  %%tdbg
  %%tdbg --keep-going --out runs/{time}"""


def register(shell: Any) -> None:
    @no_var_expand  # `{time}` is ours.
    def tdbg(line: str, cell: str) -> object:
        with notices.heard_by(_Cell()):
            return _run(shell, line, cell)

    tdbg.__doc__ = _parser().format_help()  # for `%%tdbg?`
    shell.register_magic_function(tdbg, "cell")


class _Cell(notices.Audience):
    def hear(self, line: str) -> None:
        print(f"tdbg: {line}", file=sys.stderr, flush=True)

    def see(self, report: object) -> None:
        display(View(cast(views.View, report)))


def _parser() -> Parser:
    parser = Parser("%%tdbg", "%%%%tdbg [options]", _DESCRIPTION, _EPILOG)
    parser.help_command = "%%tdbg?"  # IPython refuses `%%tdbg --help` with no line below it.
    recording_options.add(parser)
    return parser


def _run(shell: Any, line: str, cell: str) -> object:
    parser = _parser()
    try:
        given = parser.parse(_words(line))
        options = recording_options.read(given)
        options.check_engine()
    except HelpWanted:
        print(parser.format_help())
        return None
    except UsageError as error:
        raise MagicError(str(error)) from None
    # A comment in the place of our line, so that the others keep their numbers. But another
    # cell magic, such as %%time, must come first.
    is_magic = cell.lstrip().startswith("%%")
    statements, last = _compiled(shell, cell if is_magic else f"# %%tdbg {line}\n{cell}")
    path, has_begun = None, False
    try:
        with capturing.recorded(given.out, options) as path:
            has_begun = True
            exec(statements, shell.user_global_ns, shell.user_ns)
            return None if last is None else eval(last, shell.user_global_ns, shell.user_ns)
    except UsageError as error:
        if has_begun:
            raise
        raise MagicError(str(error)) from None
    except Harm as harm:
        # The cell fails, so that those after it do not run, but the report is all to be said.
        lines = [_last_word(harm, path)]
        cast(Any, harm)._render_traceback_ = lambda: lines
        raise


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError as error:
        raise UsageError(f"cannot read the options of %%tdbg: {str(error).lower()}.") from None


def _compiled(shell: Any, cell: str) -> tuple[CodeType, CodeType | None]:
    """The statements, and the last one apart if it has a value to show."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not source.rstrip().endswith(";"):
        last = shell.compile(ast.Expression(tree.body.pop().value), name, "eval")
    return shell.compile(tree, name, "exec"), last


def _last_word(harm: Harm, path: Path | None) -> str:
    where = "" if path is None else repr(folder.shown(path))
    return f"tdbg.{type(harm).__name__}: the cell was stopped. To inspect it: tdbg.open({where})"
