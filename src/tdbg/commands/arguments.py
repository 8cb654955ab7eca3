"""The kinds of argument that several commands take: how each is read, and how it is completed."""

from __future__ import annotations

import contextlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence

from tdbg.commands.command import Argument, Completer
from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError
from tdbg.model.op import PHASES


def regex(text: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what a later Python may make of the pattern
            return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        glob = " For any text, write .* and not *." if text.startswith("*") else ""
        raise UsageError(f"{text!r} is no regular expression: {error}.{glob}") from None


def integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise UsageError(f"{text!r} is no whole number.") from None


def natural(text: str) -> int:
    if (number := integer(text)) < 0:
        raise UsageError(f"{text} is below 0.")
    return number


def positive(text: str) -> int:
    if (number := integer(text)) < 1:
        raise UsageError(f"{text} is below 1.")
    return number


def step_among(count: int, number: int) -> int:
    """A negative number counts from the end."""
    if not -count <= number < count:
        raise UsageError(f"there is no step {number}: the run has {count} steps, from 0.")
    return number % count


def scope_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return cursor.index.scopes


def tensor_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return cursor.index.tensor_names


def node_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return cursor.index.nodes_by_name


def op_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return sorted({node.op for node in cursor.index.nodes})


def step_numbers(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return map(str, cursor.part.kept_steps)


def rank_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return cursor.job.roster.by_name


def paths(cursor: Cursor, before: Sequence[str], word: str) -> Iterator[str]:
    if cursor.is_confined:
        return
    folder, start = os.path.split(word)
    with contextlib.suppress(OSError, ValueError):
        for entry in sorted(os.scandir(os.path.expanduser(folder) or "."), key=lambda e: e.name):
            if start.startswith(".") or not entry.name.startswith("."):
                yield os.path.join(folder, entry.name) + os.sep * entry.is_dir()


def pattern(*names: str, help: str, complete: Completer | None = None) -> Argument:
    return Argument(*names, value="REGEX", parse=regex, complete=complete, help=help)


def step_option(help: str) -> Argument:
    return Argument("--step", value="STEP", parse=integer, complete=step_numbers, help=help)


def rank_option(help: str) -> Argument:
    return Argument("--rank", value="RANK", complete=rank_names, help=help)


# A handler does not get these two: `calling` runs it with the cursor there.
STEP = step_option("look at this step, without going there")
RANK = rank_option("look at this rank, without going there")
PLACE = STEP, RANK

NODE = Argument("name", value="NODE", complete=node_names, help="a node, or one of its tensors")
SLICED_TENSOR = Argument(
    "name",
    value="TENSOR[SLICE]",
    complete=tensor_names,
    help="a tensor, or a node for its first output, with an optional slice",
)
EXPRESSION = Argument(
    "expression",
    value="EXPRESSION",
    count="text",
    help="Python, with `np` for NumPy and tensors in backticks",
)
PHASE = Argument(
    "-p", "--phase", value="PHASE", choices=PHASES, help=f"only one of {', '.join(PHASES)}"
)
