"""What a program did in a block that its ops do not show. It is for findings, and not stored."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tdbg.model.location import Stack
from tdbg.model.op import Site
from tdbg.model.summary import NO_ROW


class Summarised(Protocol):
    """A tensor of the block. On a device, its row is filled in only when the block is over."""

    @property
    def position(self) -> int: ...

    @property
    def row(self) -> bytes | bytearray: ...


class Holder(NamedTuple):
    """An optimizer, as one of its weights sees it."""

    key: int
    name: str
    rate: float | None
    made_at: Stack
    full_rate: float | None = None  # the one that a scheduler scales


class Weight(NamedTuple):
    """A weight, just after a backward pass. `key` tells it from a later one of the same name."""

    name: str
    key: int
    model: int  # the same for all weights of one outermost module
    value: Summarised | None
    is_trainable: bool
    has_gradient: bool
    is_in_evaluation_mode: bool
    is_loaded: bool  # Its values came from a checkpoint.
    written_at: Stack
    holder: Holder | None


class Turn(NamedTuple):
    """An update, by an optimizer or by hand. `rate` is the highest of its groups'."""

    stack: Stack
    gradients: Mapping[str, Summarised]  # by `NAME.grad`
    holder: int | None = None
    rate: float | None = None
    may_be_skipped: bool = False  # A loss scaler drops it if any gradient is non-finite.
    is_scaled: bool = False  # The gradients still hold the loss scale.


class Pass(NamedTuple):
    """An outermost call of a model. `batch` is the first tensor that it was given."""

    nodes: range
    stack: Stack
    has_gradient: bool
    is_in_evaluation_mode: bool
    batch: Summarised | None

    @property
    def batch_row(self) -> bytes:
        return NO_ROW if self.batch is None else bytes(self.batch.row)


@dataclass
class Conduct:
    turns: list[Turn] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)
    backward_calls: list[Stack] = field(default_factory=list)
    is_light: bool = False  # Most outputs of its ops have no summary.
    # By position. These losses go on from those of another site, as a call is only seldom opened.
    loss_sites: dict[int, Site] = field(default_factory=dict)
    seeds: set[int] = field(default_factory=set)  # the first nodes of backward passes
    loss_scale: Summarised | None = None
    differentiable: Set[int] = frozenset()  # the nodes that autograd recorded
    # The buffers that a model returned, or that a module returned beside other tensors.
    offered: set[int] = field(default_factory=set)
    weights: dict[str, Weight] = field(default_factory=dict)  # only when a census was asked for
