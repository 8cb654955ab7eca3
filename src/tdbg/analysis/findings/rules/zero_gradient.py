"""Weights that are meant to learn, and whose gradient is exactly 0."""

from __future__ import annotations

from tdbg.analysis import wording
from tdbg.analysis.findings import gradient_path, phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.phrases import layer_of
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.model import families
from tdbg.model.graph import Node
from tdbg.model.op import Stage

_STEP_FUNCTIONS = families.names("round floor ceil trunc sign sgn heaviside floor_divide")
_HINGES = families.names("relu clamp clamp_min maximum multi_margin_loss")


class ZeroGradient(Rule):
    kind = "no_gradient"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._once_fed: set[str] = set()

    def check(self, look: Look) -> None:
        recent = look.recent_updates
        fed = {name for update in recent for name in update.nonzero}
        self._once_fed = (self._once_fed | fed) & self.run.weights.keys()
        self.withdraw_for(look, fed)
        # One that has had a gradient may have converged, as a hinge does.
        spared = self._once_fed if fed or not look.is_stalled(0.5) else set()
        spared_layers = set(map(layer_of, spared))
        by_place: dict[object, tuple[Node, list[str]]] = {}
        for name in look.meant_to_learn:
            if layer_of(name) not in spared_layers and all(
                name in u.gradients for u in recent[-1:]
            ):
                cause = _zeroed_by(look, name)
                if cause is not None and _is_fault(look, name, cause.forward or cause, fed):
                    by_place.setdefault(cause.location, (cause, []))[1].append(name)
        for key, (cause, names) in by_place.items():
            if not self.is_open(key):
                self._report(look, key, names, cause.forward or cause)

    def _report(self, look: Look, key: object, names: list[str], node: Node) -> None:
        series = self.run.history().series(f"{names[0]}.grad")
        since = max((step + 1 for step, each in series.items() if each.norm), default=0)
        op, place = gradient_path.op_words(node), wording.place(node.location)
        clues = [(node.location, "its derivative is 0 here")]
        summaries = {name: self.run.weights[name].summary for name in look.weights_of(node)}
        blank = [name for name, each in summaries.items() if each and not each.norm]
        if _clears(node):
            why = f"it is cleared at {place}, between the backward pass and the update"
            advice, clues = phrases.CLEAR_ELSEWHERE, [(node.location, "clears the gradients")]
        elif node.stage is Stage.OPTIMIZER:
            why = f"it is clipped or scaled to 0 at {place}, before the update"
            advice = "Check the limit or the factor there. A limit of 0 does not turn clipping off."
            clues = [(node.location, "leaves only zeros")]
        elif node.meaning in _STEP_FUNCTIONS:
            why = f"{op} at {place} is flat, so its derivative is 0"
            advice = f"Pass the gradient around it, as in `x + (x.{op}() - x).detach()`."
        elif blank:
            why = f"it passes through {blank[-1]}, which is all 0 and stays so"
            advice = (
                "Initialise the weights at random. Only biases and a last layer may start at 0."
            )
            clues.insert(0, (phrases.made_at(self.run, blank[-1]), f"{blank[-1]} is set here"))
        else:
            given = [
                f"{t.layout}, {wording.value_range(t.summary)}" for t in node.inputs if t.summary
            ]
            why = f"the derivative of {op} at {place} is 0 for all that it is given"
            advice = f"Check that op's range and its dimension. It is given {', and '.join(given)}."
        self.report(
            look,
            key,
            f"The gradient of {phrases.weights(names, self.run.weights)} was exactly 0 in "
            f"{phrases.steps(since, look.step)}: {why}.",
            advice,
            tensors=names,
            clues=clues,
            since=since,
            reach=names,
        )


def _clears(node: Node) -> bool:
    return node.stage is Stage.OPTIMIZER and "zero" in node.meaning


def _zeroed_by(look: Look, weight: str) -> Node | None:
    """The op that made a gradient of all zeros from one that was not."""
    tensor = look.block.named.get(f"{weight}.grad")
    while tensor is not None and tensor.summary is not None:
        node, buffer = tensor.node, tensor.buffer
        if _clears(node):
            return node
        sources = [s for s in tensor.sources if s in look.gradients or s.buffer == buffer]
        if not sources or any(map(gradient_path.norm, sources)):
            is_clipped = node.stage is Stage.OPTIMIZER and bool(sources)
            return node if node.forward is not None or is_clipped else None
        tensor = sources[-1]
    return None


def _is_fault(look: Look, weight: str, node: Node, fed: set[str]) -> bool:
    """Not for a branch beside a path that learns, nor for a term that is switched off."""
    if node.meaning in _STEP_FUNCTIONS:
        return True
    if node.stage is Stage.OPTIMIZER:  # That is one way to hold a part of an optimizer fixed.
        return not any(u.nonzero for u in look.recent_updates if u.has_gradient(weight))
    if "softmax" in node.meaning and look.weights_of(look.source(node.inputs[0]).node):
        return True  # A layer's scores are taken over an axis of size 1.
    if not all(tensor.layout.count for tensor in node.inputs + node.outputs):
        return False  # an expert that was given no token
    is_by_data = 0 in node.args or not look.learned.issuperset(node.inputs)
    if node.meaning in ("mul", "where", "masked_fill", "embedding") and is_by_data:
        return not fed
    if node.meaning in _HINGES and look.run.is_resumed and not any(look.pulse.losses.values()):
        return False  # It had converged before this run.
    before = (look.weights.get(tensor) for tensor in look.ancestors(node.inputs))
    return fed.isdisjoint(set(before) - set(look.weights_of(node)))
