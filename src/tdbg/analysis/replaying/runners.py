"""What a framework provides for replay. It is loaded by name, when the first op is to run."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, cast

from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node
from tdbg.supported import FRAMEWORKS

_T = TypeVar("_T")


class Runner(Protocol):
    """An adapter's `replay` module. `Any` stands for whatever its ops take as a tensor."""

    def prepared(self, threads: int, action: Callable[[], _T]) -> _T:
        """Calls `action`, which may `run` ops, with recording off."""

    def run(
        self,
        node: Node,
        inputs: Sequence[Any],
        destinations: Iterator[Any],
        random_state: Array | None,
        widen: bool = False,
    ) -> list[Any]:
        """The op's outputs by slot. Raises `ValueUnavailable` for all but pure tensor ops."""

    def from_array(self, array: Array) -> Any:
        """A tensor that shares the array's memory."""

    def to_array(self, tensor: Any) -> tuple[Array, int]:
        """The elements, and the address at which the two share them. 0 if they may not."""

    def missing_device(self, node: Node) -> str:
        """The device that the op ran on, if `run` must use the CPU instead. Else empty."""


@functools.cache
def runner_of(framework: str) -> Runner:
    if not framework:
        raise ValueUnavailable("it must be recomputed, but the record of its framework is damaged.")
    if framework not in FRAMEWORKS:
        raise ValueUnavailable(f"this version of tdbg cannot replay ops of {framework!r}.")
    try:
        return cast(Runner, importlib.import_module(f"tdbg.frameworks.{framework}.replay"))
    except ImportError as error:
        raise ValueUnavailable(
            f"it must be recomputed, which needs {framework} ({error}). Without it, only weights, "
            "inputs and the tensors on the path to a harm can be read."
        ) from None
