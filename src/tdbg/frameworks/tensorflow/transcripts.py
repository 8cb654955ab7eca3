"""Puts ops into the log."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from tdbg.capture.arrays import Sight
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.tensorflow import internals, meanings, ops
from tdbg.frameworks.tensorflow.containers import Containers, is_container
from tdbg.frameworks.tensorflow.events import Place, Ran
from tdbg.frameworks.tensorflow.forwards import Forwards
from tdbg.frameworks.tensorflow.sights import INEXACT, NAMES, look, on_host
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.model.op import INPUT, Site, Stage, Trait, nonfinite_numbers
from tdbg.model.summary import Summary

_MOST_NUMBERS = 16
_MOST_TESTED = 64


class Transcriber:
    def __init__(self, scribe: Scribe, variables: Variables) -> None:
        self._scribe, self._recorder, self._variables = scribe, scribe.recorder, variables
        self._containers = Containers()
        self._forwards = Forwards()
        # The program's own results of a graph, by the id of what its ops gave one by one.
        self.actual: dict[int, Any] = {}
        # The tensors that data sets were made from.
        self.data: WeakValues[int, Any] = WeakValues()
        self.expects_seed = False
        self.tested: list[Value] = []  # the latest non-finite values that it has tested

    def write(self, ran: Ran) -> None:
        op, inputs, outputs = ran.signature.op, ran.inputs, ran.outputs
        if op == "ReadVariableOp" and isinstance(inputs[0], Variable):
            self._scribe.bind(outputs[0], self.read(inputs[0], ran.place))
        elif op in meanings.IDENTITIES:
            for given, output in zip(inputs, outputs, strict=False):
                self._pass_on(given, output, ran.place)
        elif not ran.written and any(map(is_container, (*inputs, *outputs))):
            self._through_containers(ran)
        elif ran.written or any(x._datatype_enum() in NAMES for x in outputs) or op == "Assert":
            self._add(ran)

    def read(self, tensor: Any, place: Place) -> Value:
        stack = place.stack or place.related
        if isinstance(tensor, Variable):
            value = self._variables.read(tensor, stack)
            if tensor.kind == "weight":
                self._forwards.of(self._recorder.log).weights.add(value)
            return value
        return self._scribe.read(tensor, look, stack)

    def _pass_on(self, given: Any, output: Any, place: Place) -> None:
        if is_container(output):
            self._containers.put([given], [output])
        elif self._scribe.knows(given) and output._datatype_enum() in NAMES:
            self._scribe.bind(output, self.read(given, place))

    def _through_containers(self, ran: Ran) -> None:
        containers, made = self._containers, []
        if ran.signature.op in ("TensorDataset", "TensorSliceDataset"):
            self.data.update({id(x): x for x in ran.inputs if self._scribe.knows(x)})
        containers.put(ran.inputs, [*filter(is_container, ran.outputs)])
        for output in ran.outputs:
            if (original := containers.original_of(output)) is not None:
                self._pass_on(original, output, ran.place)
            elif output._datatype_enum() in INEXACT:
                made.append(output)
        if made:
            sources = [*filter(self._scribe.knows, containers.sources(ran.inputs))]
            is_batch = not sources and ran.signature.op == "OptionalGetValue"
            signature = ops.signature("", {}, len(sources), ran.signature.shown)
            meaning = meanings.IMPORT if is_batch else "move"
            self._add(
                Ran(dataclasses.replace(signature, meaning=meaning), sources, made, ran.place)
            )

    def _add(self, ran: Ran) -> None:
        scribe, log = self._scribe, self._recorder.log
        signature, _, outputs, place, written = ran
        if self.expects_seed and place.stage is Stage.BACKWARD:
            self._add_seed(ran)
        flat, inputs, dtypes, is_pure = self._operands(ran)
        forwards, stage, meaning = self._forwards.of(log), place.stage, signature.meaning
        forward = forwards.find(place.forward, inputs) if place.forward is not None else -1
        tensors, actual = [*outputs, *written], self.actual
        if signature.op in meanings.RESHAPES and flat[0] == INPUT and not actual:
            sights = [look(outputs[0], False)._replace(row=bytes(inputs[0].row))]
        else:
            sights = [look(actual.get(id(tensor), tensor)) for tensor in tensors]
        if meaning == meanings.IMPORT:
            stage = stage if signature.op == "Const" else Stage.LOADING
        elif dtypes and not inputs and is_pure:
            if _is_constant(ran, flat, sights):
                meaning = "full"
            else:  # The shared rules look for an op's cause among its tensors.
                flat, inputs, dtypes, is_pure = self._operands(ran, has_numbers=False)
        site = self._site(ran, meaning, dtypes, is_pure, forward)
        is_differentiable = (
            place.is_taped
            and meaning != "detach"
            and not signature.is_shape_only
            and any(x._datatype_enum() in INEXACT for x in outputs)
            and forwards.are_watched(inputs)
        )
        scribe.announce(site, int(stage), is_differentiable=is_differentiable)
        stack, values = place.stack or place.related, []
        for tensor, sight in zip(tensors, sights, strict=True):
            values.append(scribe.output(sight, stack, is_kept=not is_pure or id(tensor) in actual))
            scribe.bind(tensor, values[-1])
        if written:
            self._note_writes(ran, values[len(outputs) :])
        node = scribe.add(
            site,
            int(stage),
            (*_grouped(flat, signature.lengths), *signature.implied, signature.attrs),
            inputs,
            forward=forward,
            is_differentiable=is_differentiable,
        )
        if place.key is not None:
            forwards.add(place.key, node)
        if signature.op in meanings.TESTS and stage is not Stage.OPTIMIZER:
            self.tested = [*self.tested[-_MOST_TESTED:], *(v for v in inputs if v.is_nonfinite)]

    def _add_seed(self, ran: Ran) -> None:
        """A pass starts from a constant 1. Findings follow the gradients from a node for that."""
        for operand in ran.inputs:
            is_number = type(operand) is internals.EagerTensor and not operand._rank()
            if is_number and operand._datatype_enum() in INEXACT:
                self.expects_seed = False
                value, sites = self._scribe.find(operand), self._recorder.log.sites
                is_constant = value is None or sites[value.node].meaning == "ones_like"
                if is_constant and _numbers(operand) == 1:
                    place = Place((), stage=Stage.BACKWARD, related=ran.place.related)
                    with self._scribe.timing(None):
                        self._add(Ran(ops.signature("OnesLike", {}, 0), (), [operand], place))
                return

    def _operands(
        self, ran: Ran, *, has_numbers: bool = True
    ) -> tuple[list[Any], list[Value], tuple[str, ...], bool]:
        """A small tensor that no op made is a number that was written in the program.

        The flag says whether the op can be run again from what is logged.
        """
        signature, flat, inputs, dtypes = ran.signature, list[Any](), [], []
        is_pure, overwrites = signature.is_pure, signature.op == "AssignVariableOp"
        for operand, is_setting in zip(ran.inputs, signature.is_setting, strict=True):
            if type(operand) is internals.EagerTensor:
                if (value := self._scribe.find(operand)) is not None:
                    flat.append(INPUT)
                    inputs.append(value)
                    is_pure = is_pure and not value.layout.form
                    continue
                dtype = NAMES.get(operand._datatype_enum())
                is_new = has_numbers and not self._scribe.knows(operand)
                if dtype and is_new and _is_number(operand, dtype, is_setting):
                    flat.append(_numbers(operand))
                    dtypes.append(dtype)
                    continue
                is_readable = dtype is not None
            else:
                is_variable = isinstance(operand, Variable)
                is_readable = is_variable and not overwrites and operand.tensor is not None
            flat.append(INPUT if is_readable else None)
            inputs += [self.read(operand, ran.place)] if is_readable else ()
            is_pure = is_pure and (is_readable or overwrites)
        return flat, inputs, tuple(dtypes), is_pure

    def _site(
        self, ran: Ran, meaning: str, dtypes: tuple[str, ...], is_pure: bool, forward: int
    ) -> Site:
        signature, place = ran.signature, ran.place
        scope, related = place.scope, place.related
        if forward >= 0:
            differentiated = self._recorder.log.sites[forward]
            # It has a `related` if it is a derivative itself.
            scope, related = differentiated.scope, differentiated.related or differentiated.stack
        return self._scribe.site(
            signature.shown,
            place.stack,
            meaning=meaning,
            target=ops.target(signature.op, dtypes),
            traits=signature.traits if is_pure else signature.traits | Trait.IMPURE,
            parameters=signature.parameters,
            scope=scope,
            related=related,
            alias=place.alias,
        )

    def _note_writes(self, ran: Ran, values: list[Value]) -> None:
        log, place = self._recorder.log, ran.place
        variables = [x for x in ran.inputs if isinstance(x, Variable)]
        for variable, tensor, value in zip(variables, ran.written, values, strict=True):
            if variable.kind == "weight":
                log.weight_writes.add(len(log.sites))
            elif variable.name and not variable.is_metric and value.layout.dtype[0] in "fb":
                if place.stage is Stage.OPTIMIZER:
                    variable.kind = "state"
                elif place.scope:
                    variable.kind = "buffer"
            self._variables.write(variable, self.actual.get(id(tensor), tensor), value, place.stack)


def _is_constant(ran: Ran, numbers: list[Any], sights: list[Sight]) -> bool:
    """Whether an op on nothing but numbers only spells out a value, and makes no NaN or Inf.

    A NaN that Python gives a variable, such as a learning rate, is a result and not a marker.
    """
    if not any(sight.is_nonfinite for sight in sights):
        return True
    given = nonfinite_numbers(numbers)
    if any(map(math.isnan, given)):
        return not ran.written or ran.inputs[0].kind == "buffer"
    return bool(given) and not any(Summary.unpack(sight.row).nan for sight in sights)


def _is_number(tensor: Any, dtype: str, is_setting: bool) -> bool:
    if not tensor._shape_tuple():
        return not dtype.startswith("complex")
    return is_setting and dtype[0] == "i" and tensor._num_elements() <= _MOST_NUMBERS


def _numbers(tensor: Any) -> Any:
    array = on_host(tensor)
    if array.dtype.kind == "f":
        return float(str(array[()]))  # the shortest with the same bits
    return float(array) if array.dtype.kind == "V" else array.tolist()


def _grouped(flat: list[Any], lengths: Sequence[int | None]) -> list[Any]:
    if len(flat) == lengths.count(None) == len(lengths):
        return flat
    items = iter(flat)
    return [next(items) if n is None else [next(items) for _ in range(n)] for n in lengths]
