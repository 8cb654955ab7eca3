"""Values that the user has given to the program, or that wait for their op."""

from __future__ import annotations

from tdbg.capture.gate import Op
from tdbg.capture.log import Value
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.families import BATCH, INJECTION
from tdbg.model.injection import fitted
from tdbg.model.op import Kind
from tdbg.session.debugging.names import Names


class Injections:
    def __init__(self, names: Names) -> None:
        self.waiting: dict[str, Array] = {}
        self.notes: list[str] = []
        self._names = names

    def add(self, name: str, array: Array, op: Op, *, is_before: bool) -> str:
        """Returns a sentence, if there is more to say than that it is done."""
        value = self._names.find(name)
        if value is None and self._names.has_run(name.partition(":")[0] if ":" in name else name):
            raise UsageError(f"{name} is past, or is no output of its op.")
        if value is None:
            self.waiting[name] = array
            return f"{name} gets this value when its op has run."
        layout, is_unread = value.layout, self._is_unread_leaf(value)
        array = fitted(array, name, layout.dtype, layout.shape)
        if layout.form:
            raise UsageError(f"{name} cannot be fed: it is {layout.form}.")
        if value in op.at_hand and (is_unread or not is_before):
            return self._replace(op, value, name, array)
        if not is_unread:
            raise UsageError(f"{name} is already past. In the next step, `cont` to it first.")
        self.waiting[name] = array
        return f"{name} gets this value when an op first reads it."

    def remove(self, name: str) -> None:
        if self.waiting.pop(name, None) is None:
            raise UsageError(f"no injection into {name} is waiting; none can be undone.")

    def apply(self, op: Op, *, is_before: bool) -> bool:
        """Whether all that were due fitted."""
        is_ok = True
        for value in op.at_hand if self.waiting else ():
            name = next(filter(self.waiting.__contains__, self._names.of(value)), None)
            if name is None or (is_before and not self._is_unread_leaf(value)):
                continue
            try:
                array = fitted(self.waiting.pop(name), name, value.layout.dtype, value.layout.shape)
                remark = self._replace(op, value, name, array)
                self.notes.append(f"{name} got the injected value. {remark}".strip())
            except UsageError as error:
                self.notes.append(f"Nothing was injected: {error}")
                is_ok = False
        return is_ok

    def end_step(self) -> None:
        self.notes += [f"Nothing was injected into {name}: it never ran." for name in self.waiting]
        self.waiting = {}

    def _replace(self, op: Op, value: Value, name: str, array: Array) -> str:
        try:
            op.replace(value, array)
        except UsageError as error:
            raise UsageError(f"{name} cannot be fed: {error}") from None
        is_leaf = self._names.log.sites[value.node].kind is Kind.LEAF
        return "It is the program's own tensor, so the change outlasts this step." * is_leaf

    def _is_unread_leaf(self, value: Value) -> bool:
        log = self._names.log
        first = value
        while log.sites[first.node].op == INJECTION:
            (first,) = log.inputs_of(first.node)
        return log.sites[first.node].kind is Kind.LEAF and not any(
            value in log.inputs_of(node)
            for node in range(value.node + 1, len(log.sites))
            if log.sites[node].op != BATCH  # It only marks which tensors came together.
        )
