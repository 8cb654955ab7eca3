"""Compares what replay has made with the summaries of what the program computed."""

from __future__ import annotations

from collections.abc import Callable

from tdbg.analysis.replaying.spans import Span
from tdbg.analysis.replaying.variants import Variant
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind
from tdbg.model.summary import ROW, Summary, figures_of

_ROUNDING = {"float64": 1e-9, "float32": 1e-3}
_COARSE_ROUNDING = 3e-2


class Checker:
    def __init__(self, lacks_device: Callable[[Node], bool]) -> None:
        self.rounded: set[Tensor] = set()  # close to the run's values, but perhaps not equal
        self.differing: dict[Tensor, Tensor] = {}  # and the first of its ancestors that differs
        self._lacks_device = lacks_device
        self.on_unsummarised: Callable[[Tensor, bytes], None] | None = None

    def check(self, tensor: Tensor, span: Span) -> None:
        recorded, differing = tensor.summary, self.differing
        inherited = None
        if differing:
            inherited = next(filter(None, map(differing.get, tensor.node.inputs)), None)
        is_in_doubt = self.rounded or tensor.layout.device != "cpu"
        if is_in_doubt and self._may_be_rounded(tensor.node):
            self.rounded.add(tensor)
        if recorded is None:
            if isinstance(tensor.node, Variant):
                tensor.summary = Summary.unpack(span.row(tensor.layout))
            if inherited is not None:
                differing[tensor] = inherited
            elif self.on_unsummarised is not None:
                self.on_unsummarised(tensor, span.row(tensor.layout))
            return
        if isinstance(tensor.node, Variant) or (not inherited and self._is_mere_alias(tensor)):
            return
        figures = ROW.unpack(span.row(tensor.layout))
        if figures == figures_of(recorded) or (summary := Summary(*figures)).agrees_with(recorded):
            return
        if summary.agrees_with(recorded, _ROUNDING.get(tensor.layout.dtype, _COARSE_ROUNDING)):
            self.rounded.add(tensor)
        else:
            differing[tensor] = inherited or tensor

    def _may_be_rounded(self, node: Node) -> bool:
        """For a change in a few last bits, which a summary does not show."""
        if isinstance(node, Variant):
            return False
        if not self.rounded.isdisjoint(node.inputs):
            return True
        computes = node.kind is Kind.COMPUTE and node.meaning not in families.MOVES
        is_on_host = all(tensor.layout.device == "cpu" for tensor in node.outputs)
        if not computes or is_on_host:
            return False
        return self._lacks_device(node)

    def _is_mere_alias(self, tensor: Tensor) -> bool:
        """Whether it shows all the elements of a tensor that has matched the same summary."""
        node = tensor.node
        if node.site.kind is not Kind.VIEW or len(node.inputs) != 1:
            return False
        source = node.inputs[0]
        if source.summary is None or source in self.rounded:
            return False
        is_same = figures_of(source.summary) == figures_of(tensor.summary)
        return is_same and source.layout.has_same_elements(tensor.layout)
