"""Tables of rules, by op. A rule returns None if the values do not bear it out."""

from __future__ import annotations

from collections.abc import Callable

from tdbg.analysis.origins.scene import Cause, Scene

Rule = Callable[[Scene], Cause | None]


class Rules:
    def __init__(self) -> None:
        self._by_op: dict[str, Rule] = {}

    def of(self, ops: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._by_op.update(dict.fromkeys(ops.split(), rule))
            return rule

        return register

    def apply(self, scene: Scene) -> Cause | None:
        rule = self._by_op.get(scene.op)
        return rule(scene) if rule else None


def is_narrow(dtype: str) -> bool:
    """Whether the type has less than the range of float32."""
    return dtype.startswith(("float16", "float8"))


def epsilon(dtype: str) -> str:
    """A small number that the type can hold."""
    return "1e-4" if is_narrow(dtype) else "1e-12"
