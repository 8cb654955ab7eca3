"""`tdbg completion`. The shell asks tdbg at each Tab, so the answers are never out of date."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
from collections.abc import Sequence

from tdbg.cli import run
from tdbg.cli.arguments import HelpWanted, Parser
from tdbg.cli.main import SUBCOMMANDS, main_parser, subcommand
from tdbg.recording.home import default_home

SUMMARY = "print the script that completes tdbg in bash, zsh or fish"

_DESCRIPTION = "Print the script that lets a shell complete commands, options and recordings."

_EPILOG = """\
examples:
  eval "$(tdbg completion bash)"     in ~/.bashrc
  eval "$(tdbg completion zsh)"      in ~/.zshrc, after compinit
  tdbg completion fish | source      in ~/.config/fish/config.fish"""

# Each gets lines of a word, a tab and its meaning. With none, it completes the names of files.
_SCRIPTS = {
    "bash": r"""_tdbg() {
    local word meaning line=${COMP_LINE:0:COMP_POINT}
    local ahead=${line%"$2"}  # Bash replaces only what follows a quote, a colon or an equals sign.
    COMPREPLY=()
    while IFS=$'\t' read -r word meaning; do
        [[ $ahead == *[=:] ]] && word=${word#*"${ahead: -1}"}
        [[ $ahead == *[\'\"] ]] || printf -v word %q "$word"
        COMPREPLY+=("$word")
    done < <(tdbg completion --line="$line" 2>/dev/null)
}
complete -o default -F _tdbg tdbg""",
    "zsh": r"""_tdbg() {
    local line typed="${words[1,CURRENT-1]} $QIPREFIX$PREFIX"
    local -a found
    for line in ${(f)"$(tdbg completion --line="$typed" 2>/dev/null)"}; do
        found+=("${${line//:/\\:}/$'\t'/:}")
    done
    if (( $#found )); then _describe tdbg found; else compset -P '--*='; _files; fi
}
compdef _tdbg tdbg""",
    "fish": r"""function __tdbg_complete
    tdbg completion --line=(commandline -cp | string collect) 2>/dev/null | string match '*'
    or __fish_complete_path (commandline -ct)
end
complete -c tdbg -f -a '(__tdbg_complete)'""",
}

_RECORDINGS = ("recording", "recordings", "a", "b", "against")  # the arguments that take one


def main(arguments: Sequence[str]) -> int:
    shells = "|".join(_SCRIPTS)
    parser = Parser("tdbg completion", f"tdbg completion {shells}", _DESCRIPTION, _EPILOG)
    parser.add_argument("shell", nargs="?", choices=_SCRIPTS, metavar=shells)
    parser.add_argument("--line", help=argparse.SUPPRESS)
    given = parser.parse(arguments)
    if given.line is not None:
        *before, word = _words(given.line)
        for candidate, meaning in _candidates(before[1:], word).items():
            if candidate.startswith(word) and candidate.isprintable():
                print(f"{candidate}\t{meaning}" if meaning else candidate)
    elif given.shell is None:
        parser.error("name a shell: bash, zsh or fish")
    else:
        print(_SCRIPTS[given.shell])
    return 0


def _words(line: str) -> list[str]:
    """The last is the one being typed, which may be empty or have an open quote."""
    for ending in ("", "'", '"'):
        with contextlib.suppress(ValueError):
            *before, last = shlex.split(f"{line}_{ending}")
            return [*before, last[:-1]]
    return [""]


def _candidates(before: list[str], word: str) -> dict[str, str]:
    if not before:
        if word.startswith("-"):
            return _options(main_parser())
        return {name: subcommand(name).SUMMARY for name in SUBCOMMANDS}
    if (parser := _parser_of(before[0])) is None:
        return {}
    typed = before[1:]
    if parser.takes_program and run.program_start(parser, typed) < len(typed):
        return {}
    by_option = {name: action for action in parser.actions for name in action.option_strings}
    if typed and parser.takes_value(typed[-1]):
        return _values(by_option[typed[-1]])
    option, equals, _ = word.partition("=")
    if equals and parser.takes_value(option):
        return {f"{option}={value}": "" for value in _values(by_option[option])}
    if word.startswith("-"):
        return _options(parser)
    return next((_values(action) for action in parser.actions if not action.option_strings), {})


def _parser_of(name: str) -> Parser | None:
    try:
        if name in SUBCOMMANDS:
            subcommand(name).main(["--help"])
    except HelpWanted as wanted:
        return wanted.parser
    return None


def _options(parser: Parser) -> dict[str, str]:
    shown = (action for action in parser.actions if action.help != argparse.SUPPRESS)
    options = {name: action.help or "" for action in shown for name in action.option_strings}
    negations = {f"--no-{name[2:]}": f"turn {name} off" for name in options}
    return {name: negations.get(name, meaning) for name, meaning in options.items()}


def _values(action: argparse.Action) -> dict[str, str]:
    if action.dest in _RECORDINGS:
        paths = default_home().glob("*/recording.json")
        return {os.fspath(path.parent): "" for path in sorted(paths)}
    choices = str(action.metavar).split("|")
    return dict.fromkeys(choices, "") if len(choices) > 1 else {}
