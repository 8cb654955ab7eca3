"""Which non-finite tensor of a dump counts as its harm."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from tdbg.analysis.index import StepIndex
from tdbg.model.dtypes import INEXACT
from tdbg.model.dumped import DumpedStep, DumpedTensor, known_shape
from tdbg.model.families import UNSCALE
from tdbg.model.graph import Tensor
from tdbg.model.op import Stage
from tdbg.model.outcome import Harmed, HarmKind
from tdbg.recording.dumped.source import Lead, Source

_MOST_LEADS = 24  # of steps that are searched for a result. A mask makes each step a lead.


def find(source: Source) -> Harmed | None:
    searches = itertools.count(1)
    for lead in source.leads():
        is_cheap = lead.where != "results" or next(searches) <= _MOST_LEADS
        if is_cheap or _has_nan_for_certain(source, lead):
            for kind, name, tensor in itertools.islice(_harmed(source, lead), 1):
                return Harmed(kind, name, tensor.ref, lead.step, tensor.node.site.stack)
    return None


def _has_nan_for_certain(source: Source, lead: Lead) -> bool:
    return source.tells_nan_from_inf and source.has_nonfinite(lead.step, only_nan=True)


def _harmed(source: Source, lead: Lead) -> Iterator[tuple[HarmKind, str, Tensor]]:
    step = source.step(lead.step)
    # A loss scaler looks for Inf in the gradients, and then skips the update.
    is_scaled = any(node.meaning == UNSCALE for node in step.block.nodes)
    if lead.where == "updates":
        yield from (("weight", name, t) for name, t in _updated(step).items() if t.is_suspect)
    elif lead.where == "results":
        found = _results(step, any_nan=not source.knows_fetches)
        results = (t for t in found if not (is_scaled and t.node.phase != "forward"))
        yield from (("result", tensor.name, tensor) for tensor in results)
    elif not _skips_a_batch(step):
        yield from (("loss", loss.name, loss) for loss in step.block.losses if loss.is_nonfinite)
        for tensor in filter(lambda each: each.is_suspect, step.fetches):
            if not tensor.name.endswith(".grad"):
                yield "fetch", tensor.name, tensor
            elif not is_scaled:
                yield "gradient", tensor.name, tensor


def _skips_a_batch(step: DumpedStep) -> bool:
    """The program dropped a bad loss's gradients, and went on to another batch."""
    gradients = [tensor for tensor in step.fetches if tensor.name.endswith(".grad")]
    ends = [*step.block.losses[-1:], *gradients]
    return bool(gradients) and all(each.health and not each.is_nonfinite for each in ends)


def _updated(step: DumpedStep) -> dict[str, Tensor]:
    """What became of each weight, by ops that took it first and kept its shape, as writes do."""
    held = {t: name for name, t in step.block.named.items() if not name.endswith(".grad")}
    for node in (node for node in step.block.nodes if node.stage is Stage.OPTIMIZER):
        for tensor in node.outputs:
            first = next(iter(tensor.sources), None)
            if first in held and known_shape(tensor.layout) == known_shape(first.layout):
                held[tensor] = held[first]
    return {name: tensor for tensor, name in held.items() if not tensor.own_name}


def _results(step: DumpedStep, *, any_nan: bool) -> Iterator[Tensor]:
    """The non-finite tensors from the last, apart from what later ops removed, like a mask."""
    index = StepIndex(step)
    for tensor in reversed(_that_matter(step) if step.is_ours else step.listed):
        if tensor.is_suspect and tensor.health is not None:
            always_counts = any_nan and tensor.health.nan
            # A function also returns what its backward pass needs, such as masked scores.
            is_last = True not in _what_follows(index, tensor)
            if is_last and (always_counts or False not in _what_follows(index, tensor.as_made)):
                yield tensor


def _that_matter(step: DumpedStep) -> list[DumpedTensor]:
    """Those that lead to a loss or a gradient or, in inference, the last result."""
    if not step.fetches:
        return [tensor for tensor in step.listed if tensor.layout.dtype in (*INEXACT, "")][-1:]
    leading = set(step.fetches)
    for tensor in reversed(step.block.tensors):
        leading.update(tensor.sources if tensor in leading else ())
    return [tensor for tensor in step.listed if tensor in leading]


def _what_follows(index: StepIndex, start: Tensor) -> Iterator[bool]:
    """For each nearest result of it that is known: whether that is non-finite."""
    seen, waiting = {start}, [start]
    while waiting:
        tensor = waiting.pop()
        later = (node for node in index.consumers(tensor) if node.position > tensor.node.position)
        for output in (output for node in later for output in node.outputs):
            if output in seen or tensor not in output.sources:
                continue
            seen.add(output)
            if output.health is None or output.health.is_nonfinite is None:
                waiting.append(output)
            elif output.is_nonfinite or output.layout.dtype in (*INEXACT, ""):
                yield output.is_suspect
