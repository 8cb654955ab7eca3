"""What came of opening a compiled region."""

from __future__ import annotations

from tdbg.model import families
from tdbg.model.graph import Node
from tdbg.model.op import Stage


def opened(region: Node) -> Node | None:
    """The node whose inputs are the region's outputs, as its ops gave them one by one.

    A batch can be opened too, by running again what made one of its samples.
    """
    if region.meaning != families.COMPILED and region.stage is not Stage.LOADING:
        return None
    later = (node for node in reversed(region.block.nodes) if node.meaning == families.OPENED)
    return next((node for node in later if node.kwargs.get("region") == region.position), None)
