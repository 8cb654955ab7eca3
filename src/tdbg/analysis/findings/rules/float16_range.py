"""Values at either end of the range of float16."""

from __future__ import annotations

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse, typical_size
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.model import dtypes, families
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Site, Stage

_HALF = "float16"
_LARGEST, _SMALLEST = dtypes.largest(_HALF), dtypes.smallest(_HALF)
_NEAR_OVERFLOW = _LARGEST / 4
_MASK = -9e3  # from which on down a number may be one
_MOST_SITES = 10_000
_FLUSHED = 0.25  # of the elements
_FLUSHING_SIZE = 1e-6  # of those that are left
_KEEP_NONZERO = families.CASTS | families.PRODUCTS | families.names("mul div pow mse_loss_backward")


class Float16NearOverflow(Rule):
    kind = "float16_near_overflow"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._seen: set[Site] = set()

    def glance(self, pulse: Pulse) -> bool:
        if _HALF not in pulse.structure.dtypes or self.found or len(self._seen) > _MOST_SITES:
            return False
        rows, layouts = pulse.rows, pulse.block.layouts
        large = np.flatnonzero(np.maximum(rows["max"], -rows["min"]) >= _NEAR_OVERFLOW).tolist()
        sites = {pulse.structure.site_of(at) for at in large if layouts[at].dtype == _HALF}
        new = {site for site in sites - self._seen if not site.related}  # not of backward
        self._seen |= new
        return bool(new)

    def check(self, look: Look) -> None:
        if _HALF not in look.pulse.structure.dtypes or self.found:
            return
        outputs = (tensor for node in look.forward for tensor in node.outputs)
        if (tensor := next(filter(_is_near_overflow, outputs), None)) is None:
            return
        assert tensor.summary is not None
        size, node = tensor.summary.magnitude, tensor.node
        given = [wording.figure(each.summary.magnitude) for each in node.inputs if each.summary]
        self.report(
            look,
            _HALF,
            f"{tensor.name} reaches {wording.figure(size)} in float16, which is "
            f"{size / _LARGEST:.0%} of the largest number that it can hold. Beyond that it is Inf.",
            phrases.sentences(
                f"The op is given up to {wording.listing(given)}." if given else None,
                "Scale the values down, compute this in float32, or use bfloat16.",
            ),
            tensors=[tensor.name],
            clues=[(node.location, f"{wording.op_name(node.op)} gives {wording.figure(size)}")],
        )


class Float16Underflow(Rule):
    kind = "float16_underflow"
    explains = ("gradient_vanishing", "no_gradient", "weight_not_changed")

    def check(self, look: Look) -> None:
        if _HALF not in look.pulse.structure.dtypes or self.found:
            return
        # A scaler looks after the gradients, and those of a run that has converged may well be 0.
        is_scaled = any(update.loss_scale > 1 for update in look.pulse.updates)
        nodes = list(look.forward)
        if not (is_scaled or self.run.has_loss_fallen(0.1)):
            nodes += [node for node in look.block.nodes if node.stage is Stage.BACKWARD]
        if (node := next(filter(_flushed, nodes), None)) is None:
            self.lapses(_HALF)
        elif (since := self.persists(look, _HALF)) is not None:
            self._report(look, node, since)

    def _report(self, look: Look, node: Node, since: int) -> None:
        tensor, is_gradient = node.outputs[0], node.stage is Stage.BACKWARD
        rest = typical_size(tensor.summary) if tensor.summary else 0.0
        self.report(
            look,
            _HALF,
            phrases.sentences(
                f"{phrases.percent(_flushed(node))} of the elements of {tensor.name} are flushed "
                f"to 0 in float16, which holds nothing below {phrases.rough(_SMALLEST)}.",
                f"The rest have a mean size of {wording.figure(rest)}." if rest else None,
            ),
            "Scale the loss with torch.amp.GradScaler, or use bfloat16."
            if is_gradient
            else "Scale the values up, or use bfloat16.",
            tensors=[tensor.name],
            clues=[(node.location, f"{'its gradient' if is_gradient else 'this'} underflows")],
            since=since,
        )


def _is_near_overflow(tensor: Tensor) -> bool:
    """Apart from masks and markers, which are as large as the type allows on purpose."""
    summary, node = tensor.summary, tensor.node
    if tensor.layout.dtype != _HALF or summary is None or summary.nonfinite:
        return False
    given = [each.summary for each in node.inputs if each.summary and each.layout.dtype == _HALF]
    if summary.max >= _NEAR_OVERFLOW:
        is_new = all(each.max < _NEAR_OVERFLOW for each in given)
        is_written = node.meaning in families.FILLS or (
            summary.min == summary.max and summary.count > 1
        )
        return is_new and node.kind is not Kind.VIEW and not is_written
    is_masked = any(each.min <= _MASK for each in given)
    return summary.min <= -_NEAR_OVERFLOW and node.meaning in families.PRODUCTS and not is_masked


def _flushed(node: Node) -> float:
    """The share of elements that an op turned to 0, where those that are left are tiny too."""
    if (
        node.meaning not in _KEEP_NONZERO
        or not node.outputs
        or node.outputs[0].layout.dtype != _HALF
    ):
        return 0.0
    summary = node.outputs[0].summary
    given = [tensor.summary for tensor in node.inputs if tensor.summary and tensor.layout.count]
    if not (summary and summary.count and given) or summary.nonfinite or 0 in node.args:
        return 0.0
    share = summary.zero / summary.count - sum(each.zero / each.count for each in given)
    return share if share >= _FLUSHED and typical_size(summary) < _FLUSHING_SIZE else 0.0
