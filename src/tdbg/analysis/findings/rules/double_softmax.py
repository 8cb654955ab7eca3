"""Probabilities that are given to a loss which takes logits."""

from __future__ import annotations

import itertools
import math
import re

from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.wording import figure, place
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import ends_in_library

_SQUASHERS = families.names("softmax safe_softmax sigmoid")
_PASSING = families.CASTS | families.names("""
    clone native_dropout cat stack index index_select gather mean
    upsample_nearest2d upsample_bilinear2d upsample_nearest3d upsample_trilinear3d
""")
_SCALING = families.names("mul div add clamp clamp_min")
_TAKE_PROBABILITIES = families.names("log binary_cross_entropy")
_WITH_LOGITS = "binary_cross_entropy_with_logits"
_TAKE_LOGITS = families.names(f"log_softmax logsumexp cross_entropy {_WITH_LOGITS}")
_LOSS_FUNCTION = re.compile(
    r"softmax_cross_entropy(_with_integer_labels)?|sigmoid_binary_cross_entropy|log_softmax"
)


class DoubleSoftmax(Rule):
    kind = "double_softmax"
    explains = ("gradient_vanishing", "saturated_activation")

    def check(self, look: Look) -> None:
        for node in look.forward:
            if (second := _squashing_by(look, node)) is None or second in look.hidden:
                continue
            first, given = _squasher_before(look, _scores(second)), _scores(second).summary
            is_in_range = given is not None and given.min >= 0 and given.max <= 1.001
            if first is None or (second.meaning == "logsumexp" and first.meaning == "sigmoid"):
                continue  # The second is a smooth maximum.
            if is_in_range and not self.is_open(first.location):
                self._report(look, first, second)

    def _report(self, look: Look, first: Node, second: Node) -> None:
        given, name = _scores(second), "sigmoid" if first.meaning == "sigmoid" else "softmax"
        assert given.summary is not None
        called = (
            f.function
            for f in second.site.stack[:1]
            if ("loss" in f.function or "entropy" in f.function) and f.function[0] != "_"
        )
        entered = _entered_by(second)
        loss, wants, label = entered or next(called, second.op), "logits", "applies a softmax"
        advice = f"Remove the {name}, and apply it only where you need probabilities."
        if _takes_logarithms(second):
            loss = "kl_div" if _is_in_kl_div(second) else loss
            wants, label = "log-probabilities", "takes no logarithm"
            effect = "a sure mistake costs little more than a slight one"
            advice = f"Use log_softmax for the {name}."
        else:
            classes = 2
            if second.meaning in ("sigmoid", _WITH_LOGITS) or "sigmoid" in entered:
                label = "applies a sigmoid"
            else:
                dims = -1 if entered or second.meaning == "cross_entropy" else second.args[1]
                classes = given.layout.shape[dims[0] if isinstance(dims, list) else dims]
            effect = f"it never sees a probability above {math.e / (math.e + classes - 1):.2g}"
        self.report(
            look,
            first.location,
            f"{loss} at {place(second.location)} takes {wants}, but is given the output of the "
            f"{name} at {place(first.location)}, which lies between {figure(given.summary.min)} "
            f"and {figure(given.summary.max)}. So {effect}, and the gradients are small.",
            advice,
            tensors=[first.outputs[0].name],
            clues=[(first.location, f"the {name}"), (second.location, label)],
        )


def _squashing_by(look: Look, node: Node) -> Node | None:
    """The op by which a loss turns logits into probabilities, if this is such a loss."""
    if node.inputs and (node.meaning in _TAKE_LOGITS or _takes_logarithms(node)):
        return node
    if _entered_by(node):
        return node
    if node.meaning in _SQUASHERS and look.source(node.inputs[0]).node.meaning == node.meaning:
        return node  # as in a Dice loss
    return _squasher_before(look, node.inputs[0]) if node.meaning in _TAKE_PROBABILITIES else None


def _takes_logarithms(node: Node) -> bool:
    return node.meaning.startswith("nll_loss") or node.meaning == "ctc_loss" or _is_in_kl_div(node)


def _is_in_kl_div(node: Node) -> bool:
    """That may be no op of its own, but a product of the target and its input."""
    is_called = ends_in_library(node.site.stack, "kl_div")
    is_product = node.meaning == "mul" and len(node.inputs) == 2
    return is_called and (is_product or families.is_loss(node.meaning))


def _scores(node: Node) -> Tensor:
    return node.inputs[1 if node.meaning == "mul" and _is_in_kl_div(node) else 0]


def _entered_by(node: Node) -> str:
    """A library's loss on logits that is no op of its own, if this is its first."""
    if not node.inputs or node.meaning in _TAKE_LOGITS or node.meaning in families.CASTS:
        return ""
    inner = itertools.takewhile(lambda frame: not frame.is_user, node.site.stack)
    names = [frame.function for frame in inner if _LOSS_FUNCTION.fullmatch(frame.function)]
    before = {frame.function for frame in node.inputs[0].node.site.stack} if names else set()
    return names[-1] if names and names[-1] not in before else ""


def _squasher_before(look: Look, tensor: Tensor) -> Node | None:
    """The softmax or sigmoid that a tensor comes from, if it has only been passed on since."""
    while tensor in look.learned and (node := tensor.node).inputs:
        if node.meaning in _SQUASHERS or _is_softmax_by_hand(look, node):
            return node
        is_scaled = node.meaning in _SCALING and (
            node.meaning == "add" or look.learned.isdisjoint(node.inputs[1:])
        )
        if not (node.only_rearranges or node.meaning in _PASSING or is_scaled):
            break
        tensor = node.inputs[0]
    return None


def _is_softmax_by_hand(look: Look, node: Node) -> bool:
    ops = [look.source(tensor).node.meaning for tensor in node.inputs]
    return (node.meaning, ops) in (("div", ["exp", "sum"]), ("exp", ["log_softmax"]))
