"""The part of a paused program: its files, with the step so far and its values from the program."""

from __future__ import annotations

from pathlib import Path

from tdbg.control.channel import Message
from tdbg.control.program import Program
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Ref, Tensor
from tdbg.model.op import Trait
from tdbg.recording.blocks import Packed
from tdbg.recording.part import Part


class PausedPart(Part):
    def __init__(self, program: Program, snapshot: Message) -> None:
        self._program, self._open = program, _open_block(snapshot)
        self._held: set[Ref] = set()
        super().__init__(Path(snapshot.fields["part"]))
        self.take(snapshot)

    def is_of(self, snapshot: Message) -> bool:
        """Whether the program is still in the same block, so that the files need no new reading."""
        return _open_block(snapshot)[:2] == self._open[:2]

    def take(self, snapshot: Message) -> None:
        self._open = _open_block(snapshot)
        self._held = {Ref(*ref) for ref in snapshot.fields["tensors"]}
        self.put(self._open)

    def has(self, tensor: Tensor) -> bool:
        return tensor.ref in self._held or super().has(tensor)

    def stored(self, tensor: Tensor) -> Array | None:
        if tensor.ref not in self._held:
            return super().stored(tensor)
        return self._program.ask(Message("tensor", {"ref": tensor.ref})).array

    def random_state(self, node: Node) -> Array | None:
        if node.site.traits & Trait.RANDOM and self._program.state == "paused":
            state = self._program.ask(Message("random_state", {"ref": node.ref})).array
            if state is not None:
                return state
        return super().random_state(node)

    def _serials_with_values(self) -> set[int]:
        return {
            self._open.serial,
            *(ref.serial for ref in self._held),
        } | super()._serials_with_values()


def _open_block(snapshot: Message) -> Packed:
    serial, step, nodes = snapshot.fields["block"]
    return Packed(serial, step, nodes, [bytes(part) for part in snapshot.parts])
