"""The program's variables: their names, and what each holds as far as the log has come."""

from __future__ import annotations

import collections
import itertools
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tdbg import imported
from tdbg.capture.arrays import Sight, formless
from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.tensorflow import internals, running
from tdbg.frameworks.tensorflow.sights import look, share_memory
from tdbg.model.conduct import Holder
from tdbg.model.location import Stack, user_frame
from tdbg.model.outcome import HarmKind

_UNNAMED = re.compile(r"Variable(_\d+)?")
_ASSIGNMENT = re.compile(r"\s*(?P<owner>[\w.]+\.)?(?P<name>\w+) *= *[\w.]*Variable\(")
_keys = itertools.count(1)


@dataclass(eq=False)
class Variable:
    """Holding `tensor` costs no memory until TensorFlow writes the variable, and so copies it."""

    dtype: int
    label: str = "Variable"
    kind: HarmKind | None = None  # None for one that can do no harm, such as a metric's
    is_metric: bool = False
    is_described: bool = False
    is_gone: bool = False
    tensor: Any = None
    row: bytes | None = None
    name: str = ""
    holder: Holder | None = None
    written_at: Stack = ()
    reader: Any = None  # the tensor by which a session fetches it
    initializer: Any = None  # the op by which a session can write it
    named_in: int = -1
    key: int = field(default_factory=_keys.__next__)

    def made_at(self, stack: Stack) -> None:
        """One that was given no name goes by what its line assigns it to.

        One that is no weight and no attribute is likely a statistic, which may well be NaN.
        """
        self.written_at, frame = stack, user_frame(stack)
        if found := frame and _ASSIGNMENT.match(imported.line(frame.file, frame.line)):
            self.label = found["name"] if _UNNAMED.fullmatch(self.label) else self.label
            self.kind = None if self.kind == "buffer" and not found["owner"] else self.kind

    def describe(self, variable: Any) -> None:
        label, self.is_described = variable.name.rpartition(":")[0].replace("/", "."), True
        if label and not _UNNAMED.fullmatch(label):
            self.label = label
        if variable.trainable:
            self.kind = "weight"
        elif variable.shape.rank and not self.is_metric:
            self.kind = self.kind or "buffer"


class Variables:
    def __init__(self, scribe: Scribe) -> None:
        self._scribe, self._recorder = scribe, scribe.recorder
        self._by_handle: dict[int, tuple[weakref.ref[Any], Variable]] = {}
        self._named: WeakValues[str, Variable] = WeakValues()
        self._labels: collections.Counter[str] = collections.Counter()

    def of_handle(self, handle: Any) -> Variable | None:
        """None for any other tensor or resource."""
        known, key = self._by_handle, id(handle)
        if key in known:
            return known[key][1]
        if type(handle) is not internals.EagerTensor:
            return None
        data = getattr(handle, "_handle_data", None)
        if handle._datatype_enum() != internals.RESOURCE or not (data and data.shape_and_type):
            return None
        variable = Variable(data.shape_and_type[0].dtype)

        def forget(_: object) -> None:
            variable.is_gone = True
            known.pop(key, None)

        known[key] = weakref.ref(handle, forget), variable
        return variable

    def meet(self, variable: Any) -> Variable | None:
        """Takes its name and kind from a `tf.Variable`."""
        ours = self.of_handle(getattr(variable, "_handle", None))
        if ours is not None and not ours.is_described:
            ours.describe(variable)
        return ours

    def fetch(self, handles: Sequence[Any]) -> list[Any]:
        return running.read(handles, [self._by_handle[id(each)][1].dtype for each in handles])

    def refresh(self, variable: Variable, tensor: Any) -> None:
        """It holds this now. If it held something else, code that we do not see wrote it."""
        if tensor is not None and self.change_in(variable, tensor) is not None:
            variable.row = None
            self._scribe.forget(variable)
        variable.tensor = tensor

    @staticmethod
    def change_in(variable: Variable, tensor: Any) -> Sight | None:
        """A variable that has been indexed is copied at each read, so its address says nothing."""
        old = variable.tensor
        if old is not None and (old is tensor or share_memory(old, tensor)):
            return None
        sight = look(tensor)
        return None if old is not None and sight.row == variable.row else sight

    def read(self, variable: Variable, stack: Stack) -> Value:
        value, recorder = self._scribe.read(variable, _look, stack), self._recorder
        if variable.named_in != recorder.log.serial and variable.tensor is not None:
            variable.named_in, variable.row = recorder.log.serial, bytes(value.row)
            is_new = not variable.name
            watched = variable.kind or "buffer", self.name_of(variable), value
            recorder.see([watched], is_new=is_new)
        return value

    def name_of(self, variable: Variable) -> str:
        """Of two with one label, the second to be read gets a number."""
        if not variable.name:
            label = name = variable.label
            while name in self._named:
                self._labels[label] += 1
                name = f"{label}_{self._labels[label]}"
            variable.name, self._named[name] = name, variable
        return variable.name

    def write(self, variable: Variable, tensor: Any, value: Value, stack: Stack) -> None:
        variable.tensor, variable.row, variable.written_at = tensor, bytes(value.row), stack
        self._scribe.bind(variable, value)

    def state(self) -> list[Watched]:
        """Those that the open block has not touched cannot have turned bad in it."""
        found = ((each, self._scribe.find(each)) for each in list(self._named.values()))
        return [(each.kind, each.name, value) for each, value in found if value and each.kind]


def _look(variable: Variable, needs_summary: bool) -> Sight:
    if variable.tensor is None:
        return formless("object", (), "not read")
    return look(variable.tensor, needs_summary)
