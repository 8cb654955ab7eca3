"""A cut through the graph: the tensors that a script computes, and those that it is given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.repro.patches import patches
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Trait
from tdbg.model.sketch import operands_of

_SMALL_BYTES = 2**20  # Up to here, a lead-in may add to the data freely.
_MOST_GROWTH = 1.5
_DERIVATION_DEPTH = 3
_MOST_OPERANDS = 4
_SMALL_PART = 4  # times less than the whole
_COPIES = families.CASTS | families.names("""
    detach alias clone view unsafe_view expand slice squeeze pin_memory
""")


def value_of(replayer: Replayer, tensor: Tensor) -> Array | None:
    try:
        return replayer.hold(tensor)
    except ValueUnavailable:
        return None


def is_copy(tensor: Tensor) -> bool:
    """Whether its op only hands on its one input."""
    node = tensor.node
    if len(node.inputs) != 1 or node.meaning not in _COPIES:
        return False
    ours, theirs = tensor.layout, node.inputs[0].layout
    return (ours.shape, ours.dtype, ours.device) == (theirs.shape, theirs.dtype, theirs.device)


def is_arrangement(tensor: Tensor) -> bool:
    return tensor.node.kind is Kind.VIEW or is_copy(tensor)


def base_of(tensor: Tensor) -> Tensor:
    """The tensor before any views and copies."""
    while is_arrangement(tensor) and tensor.node.inputs:
        tensor = tensor.node.inputs[0]
    return tensor


def is_crowded(tensor: Tensor) -> bool:
    """Whether it has too many operands to read, as a batch that is stacked from samples has."""
    is_update = tensor.node.site.traits & Trait.PER_TENSOR
    return len(operands_of(tensor)) > _MOST_OPERANDS and not is_update


def _picks_rows(tensor: Tensor) -> bool:
    """A batch is stored without the data set that it was picked from. A mask tells more."""
    inputs = tensor.node.inputs
    if tensor.node.meaning not in families.GATHERS or not inputs:
        return False
    return inputs[-1].layout.dtype != "bool" and _is_small_part(tensor, inputs[0])


def _is_small_part(part: Tensor, whole: Tensor) -> bool:
    return part.layout.count * _SMALL_PART < whole.layout.count


class Cut:
    """It grows backwards from its `goals`. `kept` are needed too, but never computed."""

    def __init__(
        self,
        replayer: Replayer,
        can_spell: Callable[[Node], bool],
        goals: Iterable[Tensor],
        kept: Iterable[Tensor] = (),
    ) -> None:
        self._replayer, self._can_spell = replayer, can_spell
        self._goals, self._kept = list(goals), list(kept)
        self._chosen: set[Tensor] = set()
        self._room: float = _SMALL_BYTES

    @property
    def computed(self) -> list[Tensor]:
        return sorted(self._settled(self._chosen), key=lambda tensor: tensor.ref)

    @property
    def given(self) -> list[Tensor]:
        return self._given(self._settled(self._chosen))

    @property
    def length(self) -> int:
        """The number of ops that do more than rearrange or cast."""
        return sum(
            not is_arrangement(t) and t.node.meaning not in families.CASTS for t in self._chosen
        )

    def require(self, tensors: Iterable[Tensor]) -> bool:
        """Compute these, whatever data that takes. False if it cannot be done."""
        tensors = list(tensors)
        if not all(map(self._can_compute, tensors)):
            return False
        self._chosen.update(tensors)
        return self._take(tensors, float("inf")) or self._has_values(self.given)

    def add(self, tensor: Tensor) -> bool:
        """Compute this one too, if the script needs it and the data stays small."""
        if tensor in self._chosen:
            return True
        if tensor not in self._given(self._chosen) or not self._is_lead_in(tensor):
            return False
        return self._take([tensor], self._room)

    def add_derived(self, most: int) -> None:
        """Compute what follows from tensors that the script has anyway, such as their masks."""
        for tensor in reversed(self._given(self._chosen)):
            others = {*self._given(self._chosen), *self._chosen} - {tensor}
            steps = self._derivation(tensor, others, _DERIVATION_DEPTH)
            if steps and self.length + sum(not is_arrangement(t) for t in steps) <= most:
                self._take(steps, self._room)

    def _derivation(self, tensor: Tensor, known: set[Tensor], depth: int) -> list[Tensor] | None:
        if tensor in known:
            return []
        if not depth or not self._is_lead_in(tensor):
            return None
        steps = [tensor]
        for source in operands_of(tensor):
            found = self._derivation(source, known, depth - (not is_arrangement(tensor)))
            if found is None and (source.layout.shape or len(operands_of(tensor)) == 1):
                return None
            steps += found or []
        return steps

    def _take(self, tensors: list[Tensor], room: float) -> bool:
        chosen = {*self._chosen, *tensors}
        for source in (source for tensor in tensors for source in operands_of(tensor)):
            while is_arrangement(source) and self._is_lead_in(source):
                chosen.add(source)
                source = source.node.inputs[0]
        given = self._given(self._settled(chosen))
        size = sum(tensor.layout.nbytes for tensor in given)
        if size > room or not self._has_values(given):
            return False
        self._chosen = chosen
        if room > self._room:  # The required ops set the scale.
            self._room = max(_SMALL_BYTES, _MOST_GROWTH * size)
        return True

    def _has_values(self, tensors: list[Tensor]) -> bool:
        return all(value_of(self._replayer, tensor) is not None for tensor in tensors)

    def _can_compute(self, tensor: Tensor) -> bool:
        node = tensor.node
        if tensor.layout.form or node.site.traits & Trait.SHAPE_ONLY or not node.inputs:
            return False
        if node.kind is Kind.REREAD:
            return patches(tensor) is not None
        is_op = node.kind in (Kind.COMPUTE, Kind.VIEW) and not node.meaning.startswith("as_strided")
        return is_op and self._can_spell(node)

    def _is_lead_in(self, tensor: Tensor) -> bool:
        # Random numbers are stored, since another version or device would draw others.
        is_random = bool(tensor.node.site.traits & Trait.RANDOM)
        is_dull = tensor.node.meaning == "fill" or is_crowded(tensor) or _picks_rows(tensor)
        return not (tensor in self._kept or is_random or is_dull) and self._can_compute(tensor)

    def _uses(self, computed: set[Tensor]) -> Counter[Tensor]:
        uses = Counter([*self._goals, *self._kept])
        uses.update(source for tensor in computed for source in operands_of(tensor))
        return uses

    def _given(self, computed: set[Tensor]) -> list[Tensor]:
        return sorted(self._uses(computed).keys() - computed, key=lambda tensor: tensor.ref)

    def _settled(self, chosen: set[Tensor]) -> set[Tensor]:
        """Without the views that would only rearrange the data as it is loaded."""
        computed, uses = set(chosen), self._uses(chosen)
        for tensor in sorted(filter(is_arrangement, chosen), key=lambda tensor: tensor.ref):
            source = tensor.node.inputs[0]
            is_whole_weight = source.own_name and source.layout.count == tensor.layout.count
            is_much = not _is_small_part(tensor, source)
            is_shared = uses[source] > 1 and is_much and self._has_values([source])
            if source not in computed and not is_shared and not is_whole_weight:
                computed.remove(tensor)
        return computed
