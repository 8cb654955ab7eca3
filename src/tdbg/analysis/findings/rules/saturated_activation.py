"""Sigmoids, tanhs and softmaxes that sit at their limits, where they pass almost no gradient."""

from __future__ import annotations

import math

from tdbg.analysis import wording
from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.model.graph import Node, Tensor
from tdbg.model.summary import Summary

# The mean slope, as a share of the steepest.
_FLAT, _FLAT_SOFTMAX, _FLAT_GATE = 0.12, 0.05, 0.01
_RECOVERED = 2.5  # times that
_LEAST_LOSS = 0.1  # for an output to be wrong, and not just sure
_STEPS_TO_STALL = 32
_SLOPE_TIMES_SIZE = 1.3  # of a sigmoid, whose input is large and normally distributed
_FUSED = ("mkldnn_rnn_layer", "cudnn_rnn")
_SHORTEST_ROW = 4  # of a softmax
_CLOSE_SCORES = 3.0  # Two that are this far apart still have a slope of 9%.
_MASKING = ("masked_fill", "where", "add")
_RAW_DATA = 10.0  # the mean size from which on an input has not been standardised

_Layer = tuple[str, str]


class SaturatedActivation(Rule):
    kind = "saturated_activation"
    explains = ("gradient_vanishing", "no_gradient", "weight_not_changed")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._once_steep: set[_Layer] = set()

    def check(self, look: Look) -> None:
        layers = look.layers_before(node for node in look.forward if _squashes(look, node))
        for node in (
            node for node in look.forward if node.meaning in _FUSED and look.weights_of(node)
        ):
            layers[phrases.layer_of(look.weights_of(node)[0]), node.meaning] = [node]
        flat: dict[_Layer, tuple[Node, float, int]] = {}
        for layer, nodes in layers.items():
            slope = sum(map(_slope, nodes)) / len(nodes)
            limit = _limit(look, nodes[0]) if slope < _RECOVERED * _FLAT else 0.0
            if slope >= _RECOVERED * limit:
                self._once_steep.add(layer)
                self.withdraw(look, layer)
            elif slope < limit and self._is_fault(look, layer, nodes[0]):
                since = self.persists(look, layer)
                if since is not None:
                    flat[layer] = nodes[0], slope, since
            else:
                self.lapses(layer)
        if flat and look.has_lasted(0) and not self.has_open_warning:
            clear = {
                k: each for k, each in flat.items() if not self._may_be_learnt(look, k, each[0])
            }
            if clear or not any(map(self.is_open, self.found)):
                self._report(look, clear or flat, is_warning=bool(clear))

    def _may_be_learnt(self, look: Look, layer: _Layer, node: Node) -> bool:
        """In a run before this one, whose loss is not known."""
        is_from_start = layer not in self._once_steep
        return look.may_have_converged and is_from_start and not _has_raw_data(look, node)

    def _is_fault(self, look: Look, layer: _Layer, node: Node) -> bool:
        """A network that has learnt its task may well be sure of itself."""
        if "softmax" in node.meaning and _has_close_scores(look, node):
            self._once_steep.add(layer)
            return False
        maker = look.source(node.inputs[0]).node
        if node not in look.hidden:
            is_wrong = max(look.pulse.losses.values(), default=0.0) >= _LEAST_LOSS
            return is_wrong and look.is_stalled(0.5)
        if layer in self._once_steep:
            return "softmax" not in node.meaning and look.is_stalled(0.5)
        is_made_steep = maker.meaning in ("mul", "div") and len(maker.inputs) == 1
        is_loaded = any(self.run.weights[name].began_loaded for name in look.weights_of(maker))
        may_be_meant = is_made_steep or (is_loaded and not _has_raw_data(look, node))
        if "softmax" not in node.meaning and may_be_meant:
            return look.step >= _STEPS_TO_STALL and look.is_stalled(0.8)
        return True

    def _report(
        self, look: Look, flat: dict[_Layer, tuple[Node, float, int]], *, is_warning: bool
    ) -> None:
        (key, (node, slope, since)), *others = flat.items()
        op, outputs = (
            node.meaning.removeprefix("safe_"),
            [each[0].outputs[0] for each in flat.values()],
        )
        op = "LSTM gate" if node.meaning in _FUSED else op
        own = [n for n in look.weights_before(outputs[0]) if phrases.layer_of(n) == key[0]]
        weight = max(own, key=lambda name: look.block.named[name].layout.count)
        size = _size(self.run.weights[weight].summary)
        data = max(_data_before(look, node), key=lambda t: _size(t.summary), default=None)
        clues = [(node.location, f"{op} is flat here")]
        if data is not None and _size(data.summary) > max(_RAW_DATA, size):
            advice = f"Standardise the data: {data.name} has a mean size of "
            advice += f"{wording.figure(_size(data.summary))}."
        elif op == "softmax":
            advice = "Scale the scores down. In attention, divide by the root of the head's size."
        elif key in self._once_steep:
            advice = (
                f"{weight} has grown to a mean size of {wording.figure(size)}. Lower the learning "
                "rate, check the targets' range, or normalise before the activation."
            )
        else:
            advice = (
                f"{weight} has a mean size of {wording.figure(size)}. Initialise it smaller, as "
                "with xavier_uniform_, or normalise before the activation."
            )
            clues.append((phrases.made_at(self.run, weight), f"{weight} is set here"))
        also = list(dict.fromkeys(phrases.layer_name(k[0]) for k, _ in others if k[0] != key[0]))
        self.report(
            look,
            key,
            phrases.sentences(
                f"The {op} after {phrases.layer_name(key[0])} is saturated. Its input has a mean "
                f"size of {wording.figure(_input_size(node))}, and its mean slope is "
                f"{phrases.percent(max(slope, 0))} of its steepest.",
                f"So it is after {wording.listing(also, 3)}." if also else None,
            ),
            advice,
            tensors=[output.name for output in outputs],
            clues=clues,
            since=since,
            is_warning=is_warning,
            reach=[look.weights[t] for t in look.ancestors(outputs) if t in look.weights],
        )


def _squashes(look: Look, node: Node) -> bool:
    if node.meaning in ("softmax", "safe_softmax"):
        return node in look.hidden and _row_length(node) >= _SHORTEST_ROW
    return node.meaning in ("sigmoid", "tanh")


def _has_close_scores(look: Look, softmax: Node) -> bool:
    """Then only a mask can make it flat, as that of a router which leaves one expert."""
    scores = look.source(softmax.inputs[0])
    while scores.node.meaning in _MASKING and scores not in look.weights:
        given = [
            t for t in scores.node.inputs if t in look.weights or look.is_differentiable(t.node)
        ]
        if len(given) != 1:
            break
        scores = look.source(given[0])
    return scores.summary is not None and scores.summary.max - scores.summary.min < _CLOSE_SCORES


def _slope(node: Node) -> float:
    """The mean derivative as a share of the largest, which the output's moments give exactly."""
    if node.meaning in _FUSED:
        return min(_SLOPE_TIMES_SIZE / (_input_size(node) or 1.0), 1.0)
    summary = node.outputs[0].summary
    assert summary is not None
    square = summary.variance + summary.mean**2
    if node.meaning == "sigmoid":
        return 4 * (summary.mean - square)
    return 1 - square * (1 if node.meaning == "tanh" else _row_length(node))


def _input_size(node: Node) -> float:
    """The gates of a fused LSTM are not seen, so theirs is estimated from its input and weight."""
    given, weight = (
        node.inputs[0].summary,
        node.inputs[1].summary if node.meaning in _FUSED else None,
    )
    if weight is None:
        return _size(given)
    return _size(given) * weight.norm / math.sqrt(node.inputs[1].layout.shape[0])


def _limit(look: Look, node: Node) -> float:
    """A gate or an output may start near a limit on purpose."""
    if node not in look.hidden:
        return _FLAT_GATE
    if "softmax" in node.meaning or node.meaning in _FUSED:
        return _FLAT_SOFTMAX
    first = next((t.node.meaning for t in look.descendants(node.outputs) if t.node is not node), "")
    return _FLAT_GATE if node.meaning == "sigmoid" and first in ("mul", "rsub", "lerp") else _FLAT


def _row_length(softmax: Node) -> int:
    shape = softmax.outputs[0].layout.shape
    return int(shape[softmax.args[1]]) if shape else 1


def _data_before(look: Look, node: Node) -> list[Tensor]:
    """What the layers before an op were given, that no weight had a part in."""
    layers = (t.node for t in look.ancestors(node.outputs[:1]) if look.weights_of(t.node))
    given = (tensor for layer in layers for tensor in layer.inputs)
    dtype = node.outputs[0].layout.dtype
    return [t for t in given if t not in look.learned and t.layout.dtype == dtype]


def _has_raw_data(look: Look, node: Node) -> bool:
    return any(_size(data.summary) > _RAW_DATA for data in _data_before(look, node))


def _size(summary: Summary | None) -> float:
    return summary.mean_abs if summary and summary.count else 0.0
