"""Recorded ops and tensors, as the graph that analysis walks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tdbg.model.families import IMPORTS
from tdbg.model.layout import Layout
from tdbg.model.location import Frame, user_frame
from tdbg.model.op import INPUT, Kind, Site, Stage, Trait
from tdbg.model.summary import Health, Summary

# Names in the history of a run, beside those of weights and gradients.
LOSS = "loss"
LIGHT_STEP = "light_step"  # a fact on a leaf: the step that wrote it, if that went unread
LEARNING_RATE = "optimizer/lr"

_BYTES_PER_NODE = 5000  # with what explaining a harm makes of it, beside what capture holds
_FEWEST_NODES = 25_000  # however little memory there is

# Naming needs these for each node, and an enum's attributes are slow to look up.
_LEAF, _PREFIXES = Kind.LEAF, tuple(stage.prefix for stage in Stage)


class Ref(NamedTuple):
    """A tensor or a node of a process's recording: its block's serial and its position there."""

    serial: int
    position: int


@dataclass(eq=False, slots=True, repr=False)
class Tensor:
    """One output of a node, as it was then. A later write to its memory makes another tensor.

    `deliberate` says that its non-finite elements were written on purpose. `earlier` lists the
    tensors of earlier blocks that left non-finite elements in its memory, latest first, and last
    of all the tensor that those descend from.
    """

    node: Node
    slot: int
    position: int
    buffer: int
    layout: Layout
    summary: Summary | None
    deliberate: bool = False
    earlier: tuple[Ref, ...] = ()
    own_name: str | None = None
    name: str = ""

    @property
    def ref(self) -> Ref:
        return Ref(self.node.block.serial, self.position)

    @property
    def health(self) -> Health | None:
        """What a dump tells of it, which may be less than a summary."""
        return None

    @property
    def is_nonfinite(self) -> bool:
        return self.summary is not None and self.summary.nonfinite > 0

    @property
    def is_suspect(self) -> bool:
        """Whether it is non-finite, and not on purpose."""
        return self.is_nonfinite and not self.deliberate

    @property
    def sources(self) -> list[Tensor]:
        """The inputs of its node that its elements can depend on."""
        node = self.node
        if node.site.traits & Trait.SHAPE_ONLY:
            return []
        if not node.site.traits & Trait.PER_TENSOR:
            return node.inputs
        return [value for _, value in node.operands(self.slot) if isinstance(value, Tensor)]

    def __repr__(self) -> str:
        return f"<{self.name} {self.layout}>"


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One execution of an op."""

    block: Block
    position: int
    site: Site
    stage: Stage
    args: list[Any]
    kwargs: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor] = field(default_factory=list)
    forward: Node | None = None
    name: str = ""

    @property
    def op(self) -> str:
        return self.site.op

    @property
    def meaning(self) -> str:
        return self.site.meaning

    @property
    def kind(self) -> Kind:
        return self.site.kind

    @property
    def ref(self) -> Ref:
        return Ref(self.block.serial, self.position)

    @property
    def only_rearranges(self) -> bool:
        """As a view does, which not every framework has."""
        return self.kind is Kind.VIEW or (self.meaning == "move" and len(self.inputs) == 1)

    @property
    def is_from_outside(self) -> bool:
        return self.kind is Kind.LEAF or self.meaning in IMPORTS

    @property
    def phase(self) -> str:
        is_number = self.meaning in IMPORTS and not self.outputs[0].layout.shape
        return "input" if self.is_from_outside and not is_number else self.stage.phase

    @property
    def location(self) -> Frame | None:
        """The line to show for it: the user's own, if any led to it.

        The stack of a backward op ends at the autograd engine. So it has a user's frame only if
        the user wrote that backward code, and otherwise the forward op's line is taken.
        """
        stack, related = self.site.stack, self.site.related
        return user_frame(stack) or user_frame(related) or next(iter(stack + related), None)

    def operands(self, slot: int = 0) -> list[tuple[str, Any]]:
        """Named arguments, with tensors in place. For an op on lists, those of one output."""
        inputs = iter(self.inputs)

        def resolve(value: Any) -> Any:
            if isinstance(value, list):
                return [resolve(item) for item in value]
            return next(inputs) if value == INPUT else value

        named = [*zip(self.site.parameters, self.args, strict=False), *self.kwargs.items()]
        operands = [(name, resolve(value)) for name, value in named]
        if not self.site.traits & Trait.PER_TENSOR:
            return operands
        length = len(self.args[0])
        return [
            (name, value[slot % length] if isinstance(value, list) and value else value)
            for name, value in operands
            if not isinstance(value, list) or len(value) == length
        ]

    def __repr__(self) -> str:
        return f"<{self.name}>"


class Note(NamedTuple):
    """A warning that NumPy raised before the node at `position` ran."""

    position: int
    message: str
    frame: Frame | None


@dataclass(eq=False, slots=True, repr=False)
class Block:
    """A run of nodes that replays from its own leaves. Most steps are one block.

    `named` holds the tensors that have names of their own: weights, gradients, buffers and
    optimizer state. `batches` lists the calls of the model, as (first node, batch size).
    `preceding` counts the stems in earlier blocks of a long step, which may be gone.
    """

    serial: int
    step: int
    nodes: list[Node] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    named: dict[str, Tensor] = field(default_factory=dict)
    losses: list[Tensor] = field(default_factory=list)
    batches: list[tuple[int, int]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    times: bytes | memoryview = b""  # as `model.times` packs them
    preceding: dict[str, int] = field(default_factory=dict)


class Step:
    """The nodes of one step, with their names."""

    def __init__(
        self, number: int, blocks: list[Block], earlier: Counter[str] | None = None
    ) -> None:
        """`earlier` counts the stems in blocks of the step that precede these."""
        self.number, self.blocks = number, blocks
        self.tensors: dict[str, Tensor] = {}
        for block in blocks:
            for name, tensor in block.named.items():
                self.tensors.setdefault(name, tensor)
                if self.tensors[name] is tensor and not tensor.own_name:
                    tensor.own_name = name
        for name, tensor in list(self.tensors.items()):
            # A tied weight's gradient goes by each of the weight's names too.
            if name != tensor.own_name and (
                gradient := self.tensors.get(f"{tensor.own_name}.grad")
            ):
                self.tensors.setdefault(f"{name}.grad", gradient)
        counts = dict(earlier or {})
        for block in blocks:
            name_nodes(block, counts)
            for tensor in block.tensors:
                by_slot = f"{tensor.node.name}:{tensor.slot}" if tensor.own_name else tensor.name
                self.tensors[by_slot] = tensor

    def nodes(self) -> Iterator[Node]:
        for block in self.blocks:
            yield from block.nodes


def most_nodes_in(memory: int) -> int:
    """How many nodes a reader can be asked to hold, within so many bytes."""
    return max(memory // _BYTES_PER_NODE, _FEWEST_NODES)


def name_nodes(block: Block, counts: dict[str, int]) -> None:
    """And their tensors. It goes on from the `counts` of each stem, and adds to them."""
    for name, least in block.preceding.items():
        counts[name] = max(counts.get(name, 0), least)
    for node in block.nodes:
        if node.site.kind is _LEAF and node.outputs[0].own_name:
            node.name = node.outputs[0].own_name
        else:
            name = stem(node.site, node.stage)
            counts[name] = count = counts.get(name, 0) + 1
            node.name = f"{name}_{count}"
        for tensor in node.outputs:
            tensor.name = tensor.own_name or f"{node.name}:{tensor.slot}"


def stem(site: Site, stage: Stage) -> str:
    """A node's name without its number."""
    if site.kind is _LEAF:
        return Stage.LOADING.prefix + site.op
    prefix = _PREFIXES[stage]
    return f"{prefix}{site.scope}/{site.op}" if site.scope else prefix + site.op
