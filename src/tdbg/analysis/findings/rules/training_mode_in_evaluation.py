"""Dropout or batch norm that behaves as in training while the model is being scored."""

from __future__ import annotations

from tdbg.analysis import wording
from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.model import families
from tdbg.model.conduct import Pass
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import Stack

_MOST_PLACES = 1000
_WITH_MODES = families.names("native_dropout bernoulli running_norm")


class TrainingModeInEvaluation(Rule):
    kind = "training_mode_in_evaluation"
    sees_light = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._training_calls: set[Stack] = set()

    def sees_evaluation(self, pulse: Pulse) -> bool:
        ops = {site.meaning for site in set(pulse.block.sites)}
        return not self.found and any(op in _WITH_MODES or "batch_norm" in op for op in ops)

    def check(self, look: Look) -> None:
        passes = [(c, look.block.nodes[c.nodes.start : c.nodes.stop]) for c in look.conduct.passes]
        others = []
        for call, nodes in passes:
            if look.leading_to_loss.isdisjoint(n for n in nodes if n.outputs[:1] and n.inputs):
                others.append((call, nodes))
            elif len(self._training_calls) < _MOST_PLACES:
                self._training_calls.add(call.stack)
        for call, nodes in others:
            # A forward pass of training may lack its backward pass, as that of a skipped batch.
            may_train = call.stack in self._training_calls or not self._training_calls
            # Several passes over one batch are Monte Carlo dropout, or a probe of the training.
            is_repeated = call.batch and sum(c.batch_row == call.batch_row for c, _ in passes) > 1
            if self.found or is_repeated or (call.has_gradient and may_train):
                continue
            dropouts = list(filter(_drops_out, nodes))
            norms = [] if call.is_in_evaluation_mode else list(filter(_uses_batch, nodes))
            if (dropouts or norms) and _is_scored(look, call, nodes):
                self._report(look, call, dropouts, norms)

    def _report(self, look: Look, call: Pass, dropouts: list[Node], norms: list[Node]) -> None:
        frame, effects = phrases.line_of(call.stack), []
        if dropouts:
            effects.append(f"{_where(dropouts, 'dropout')} drops elements at random")
        if norms:
            where = _where(norms, "batch norm")
            effects.append(
                f"{where} uses the batch's statistics, and adds them to its running ones"
            )
        clues = [((dropouts or norms)[0].location, "in training mode"), (frame, "an evaluation")]
        advice = (
            "eval() does not reach that dropout. Pass training=self.training to F.dropout, or make "
            "an nn.Dropout in __init__."
        )
        if not call.is_in_evaluation_mode:
            clues, advice = clues[1:], "Call model.eval() before it, and model.train() after it."
        self.report(
            look,
            "evaluation",
            f"In the evaluation at {wording.place(frame)}, {', and '.join(effects)}. So its "
            "scores are not those of the trained model.",
            advice,
            tensors=[node.outputs[0].name for node in dropouts + norms],
            clues=clues,
        )


def _drops_out(node: Node) -> bool:
    if node.meaning == "native_dropout":
        operands = dict(node.operands())
        return bool(operands["p"]) and operands.get("train") is not False
    # On a CPU, dropout draws its mask with this op.
    return node.meaning == "bernoulli" and any(
        "/nn/" in frame.file for frame in node.site.stack[:1]
    )


def _uses_batch(node: Node) -> bool:
    if node.meaning == "running_norm":  # An adapter gives this meaning only in training mode.
        return True
    if "batch_norm" not in node.meaning or any(
        "instance" in f.function for f in node.site.stack[:1]
    ):
        return False
    operands = dict(node.operands())
    return operands.get("training") is True and isinstance(operands.get("running_mean"), Tensor)


def _is_scored(look: Look, call: Pass, nodes: list[Node]) -> bool:
    """As against a pass that makes samples or actions, or brings running statistics up to date."""
    if any(families.is_loss(node.meaning) for node in nodes):
        return True
    outputs = [t for node in nodes for t in node.outputs if t.buffer in look.conduct.offered]
    results, samples = set(look.descendants(outputs)), {t.layout.shape[:1] for t in outputs}
    for node in {tensor.node for tensor in results if tensor.node.position >= call.nodes.stop}:
        is_compared = node.meaning in ("eq", "ne", "sub") and not results.issuperset(node.inputs)
        is_compared = is_compared and (
            node.meaning != "sub" or node.outputs[0].layout.shape[:1] in samples
        )
        if is_compared or families.is_loss(node.meaning):
            return True
    return False


def _where(nodes: list[Node], what: str) -> str:
    scopes = dict.fromkeys(phrases.layer_name(node.site.scope) for node in nodes if node.site.scope)
    return f"the {what} in {wording.listing(list(scopes), 2)}" if scopes else what
