"""Opens the graphs of `to_static` functions behind a harm, from the programs that Paddle traced."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.autograd import ir_backward

from tdbg.capture.arrays import sight_of
from tdbg.capture.log import ModelCall, OpLog, Value
from tdbg.capture.scribe import Scribe
from tdbg.frameworks.paddle import internals
from tdbg.frameworks.paddle.static import pir, transcript
from tdbg.frameworks.paddle.static.listing import Key
from tdbg.frameworks.paddle.static.opening import GONE, Opener
from tdbg.frameworks.paddle.static.transcript import Run
from tdbg.frameworks.regions import Closed, log_opening
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.location import user_frame

Read = Callable[[int], Array | None]
NameOf = Callable[[Any], str | None]  # of a weight


@dataclass
class Region:
    random_state: Any
    graph: Any
    # For each of the node's inputs and outputs, its position among the graph's.
    inputs: list[int]
    outputs: list[int] = field(default_factory=list)


class _Question(NamedTuple):
    """A call's outputs, or else its gradients for the inputs at `wanted`."""

    call: int
    wanted: list[int]
    seeds: dict[int, Value]  # by output


def open_before(
    scribe: Scribe, regions: Mapping[int, Region], harmed: Value, read: Read, name_of: NameOf
) -> None:
    log = scribe.recorder.log
    bad, waiting = set[int](), [harmed]
    while waiting:
        if (value := waiting.pop()).is_nonfinite and value.node not in bad:
            bad.add(value.node)
            waiting += log.inputs_of(value.node)
    for node in sorted(bad):
        site, call = log.sites[node], node if node in regions else log.forwards[node]
        if site.meaning != families.COMPILED or call not in regions:
            continue
        twins, failure = list[Value](), None
        try:
            for question in _questions(log, call, node):
                twins = _open(scribe, regions[question.call], question, read, name_of)
                if any(twin.is_nonfinite for twin in twins):
                    break
        except Closed as reason:
            failure = str(reason)
        except Exception as error:
            failure = " ".join([type(error).__name__, *str(error).strip().splitlines()[-1:]])
        log_opening(scribe, node, twins, failure=failure)


def _questions(log: OpLog, call: int, node: int) -> list[_Question]:
    """`node` is the call or its gradient, which may be summed with those of other calls."""
    if node == call:
        return [_Question(call, [], {})]
    facts = log.arguments[node][-1]
    slots = [slot for slot, seed in enumerate(facts["out_grad"]) if seed]
    seeds = dict(zip(slots, log.inputs_of(node)[len(log.inputs_of(call)) :], strict=False))
    return [_Question(call, facts["wrt"], seeds)] + [
        _Question(other, wanted, {slot: log.values[at] for slot, at in places})
        for other, wanted, places in facts.get("other_calls", ())
    ]


def _open(
    scribe: Scribe, region: Region, question: _Question, read: Read, name_of: NameOf
) -> list[Value]:
    """Logs the ops that answer it, and gives their results."""
    call = question.call
    log, stack = scribe.recorder.log, scribe.recorder.log.sites[call].stack
    operands = log.inputs_of(call)
    with paddle.base.framework._dygraph_guard(None), internals.unobserved():
        program, inputs, outputs = _clone(region)
        given = dict(zip(map(pir.key_of, inputs), operands, strict=True))
        if question.wanted:
            roots = [outputs[slot] for slot in question.seeds]
            seeds, outputs = _add_backward(program, roots, [inputs[at] for at in question.wanted])
            given.update(zip(map(pir.key_of, seeds), question.seeds.values(), strict=True))
        listing = pir.listing_of(program, scribe.recorder.stacks)
        if listing.why_closed:
            raise Closed(listing.why_closed)
        layers = _layers_of_weights(region, inputs, name_of)
        for line in listing.lines:  # Paddle's stack of an op in a layer may end within Paddle.
            line.stack += stack if line.stack and not user_frame(line.stack) else ()
            line.scope = next(filter(None, map(layers.get, line.inputs)), log.sites[call].scope)
        opener = Opener(program, listing, paddle.CPUPlace())
        run = Run(listing, opener, None, stack, region.random_state, {}, {}, {})
        _supply(run, given, read)
        sights = opener.run(run.feeds, run.before, run.random_state)
    first = len(log.sites)
    transcript.log_ops(scribe, run, sights)
    log.model_calls.append(ModelCall(range(first, len(log.sites)), True))
    twins = [None if value is None else run.values.get(pir.key_of(value)) for value in outputs]
    return [twin or scribe.leaf(GONE, stack) for twin in twins]


def _clone(region: Region) -> tuple[Any, list[Any], list[Any]]:
    graph, mapping = region.graph, paddle.pir.IrMapping()
    program = graph._origin_main_program.clone(mapping)
    given = *graph._inputs.var_list, *graph._param_values
    inputs = [mapping.look_up(given[at]) for at in region.inputs]
    outputs = [mapping.look_up(graph._outputs.var_list[at]) for at in region.outputs]
    return program, inputs, outputs


def _layers_of_weights(region: Region, inputs: list[Any], name_of: NameOf) -> dict[Key, str]:
    """Paddle's own scopes are of no use here, as it gives them to the wrong ops."""
    weights = dict(enumerate(region.graph._params, len(region.graph._inputs.var_list)))
    return {
        pir.key_of(value): (name_of(weights[at]) or "").rpartition(".")[0]
        for at, value in zip(region.inputs, inputs, strict=True)
        if at in weights
    }


def _add_backward(program: Any, roots: list[Any], wanted: list[Any]) -> tuple[list[Any], list[Any]]:
    with paddle.static.program_guard(program):
        seeds = [paddle.static.data(f"seed_{at}", x.shape, x.dtype) for at, x in enumerate(roots)]
        return seeds, ir_backward.grad(roots, wanted, seeds, allow_unused=True)


def _supply(run: Run, given: Mapping[Key, Value], read: Read) -> None:
    for names, sights in ((run.listing.feeds, run.feeds), (run.listing.variables, run.before)):
        for name, key in names.items():
            if key not in given or (array := read(given[key].position)) is None:
                raise Closed(f"the values of its input {name} were not kept")
            sights[name], run.values[key] = sight_of(np.array(array, order="C")), given[key]
