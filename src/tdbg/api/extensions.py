"""The user's own commands, completions and tensor filters, in the registry's terms."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from tdbg.analysis.index import StepIndex
from tdbg.api.graph import Node, Step, Tensor
from tdbg.api.views import View
from tdbg.commands import views
from tdbg.commands.command import Argument, Command, Completer
from tdbg.commands.cursor import Cursor, TensorFilter
from tdbg.commands.linking import with_links
from tdbg.commands.registry import check_name
from tdbg.errors import UsageError
from tdbg.model import graph
from tdbg.model.dtypes import Array

Words = Iterable[str] | Callable[[str], Iterable[str]]

_WORDS = Argument("words", value="ARGUMENT...", count="words", help="")


def command(names: tuple[str, ...], function: Callable[..., object], help: str | None) -> Command:
    _check(function, "a command")

    def handler(cursor: Cursor, words: list[str]) -> views.View:
        with _users_code(cursor, names[0]):
            return _view(cursor, function(Step(cursor, cursor.index), *words))

    description = inspect.cleandoc(help or function.__doc__ or "")
    return Command(names, handler, description, "Yours", (_WORDS,))


def completer(words: Words) -> Completer:
    if isinstance(words, str):
        raise UsageError("completions are a list of words, or a function that gives them.")
    fixed = [] if callable(words) else [*map(str, words)]

    def complete(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
        with _users_code(cursor, "a completion"):
            return [*map(str, words(word))] if callable(words) else fixed

    return complete


def tensor_filter(name: str, predicate: Callable[[Tensor], object]) -> TensorFilter:
    _check(predicate, "a tensor filter")

    def passes(cursor: Cursor, tensor: graph.Tensor) -> bool:
        step = Step(cursor, cursor.index_of(tensor.node.block.step))
        with _users_code(cursor, f"the filter {name}, given {tensor.name},"):
            return bool(predicate(Tensor(step, tensor)))

    return passes


def filter_in_program(
    name: str, predicate: Callable[[Tensor], object]
) -> Callable[[graph.Tensor, Callable[[], Array]], bool]:
    check_name(name, "tensor filter")
    _check(predicate, "a tensor filter")
    return functools.partial(ask_in_program, f"the filter {name}", predicate)


def ask_in_program(
    title: str,
    predicate: Callable[[Tensor], object],
    tensor: graph.Tensor,
    read: Callable[[], Array],
) -> bool:
    with _failure_named(f"{title}, given {tensor.name},"):
        return bool(predicate(_Arriving(tensor, read)))


class _Arriving(Tensor):
    """A tensor of a running program. Its node has no neighbours and no source yet."""

    def __init__(self, tensor: graph.Tensor, read: Callable[[], Array]) -> None:
        step = graph.Step(tensor.node.block.step, [])
        super().__init__(Step(cast(Cursor, None), StepIndex(step)), tensor)
        self._read = read

    def values(self) -> Array:
        return np.array(self._read())


def _check(function: object, role: str) -> None:
    if not callable(function):
        raise UsageError(f"{role} must be a function, not {type(function).__name__}.")


@contextlib.contextmanager
def _users_code(cursor: Cursor, what: str) -> Iterator[None]:
    with _failure_named(what), cursor.progress.interruptible():
        yield


@contextlib.contextmanager
def _failure_named(what: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{what} raised {type(error).__name__}: {error}") from error


def _view(cursor: Cursor, result: object) -> views.View:
    if isinstance(result, View):
        return result._view
    if result is None or isinstance(result, str):
        lines = (result or "").splitlines()
    elif isinstance(result, list | tuple | Iterator):
        lines = [line for item in result for line in _text(item).splitlines() or [""]]
    else:
        lines = _text(result).splitlines()
    data = result if isinstance(result, dict) else {"lines": lines}
    return views.View(data, with_links(cursor, cursor.index.number, [views.Lines(lines)]))


def _text(item: object) -> str:
    return item.name if isinstance(item, Tensor | Node) else str(item)
