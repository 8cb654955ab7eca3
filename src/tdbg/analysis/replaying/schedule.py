"""The order in which replay runs ops, and when each tensor is next needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind

_REREAD = Kind.REREAD  # Looking up a member of an enum is slow.


class Schedule:
    """The nodes that lead to the wanted tensors, each with its needed outputs and its inputs."""

    def __init__(
        self, wanted: Iterable[Tensor], sources: Callable[[Tensor], list[Tensor] | None]
    ) -> None:
        """`sources` gives what a tensor is made from, or None if it need not be made."""
        tasks: dict[Node, tuple[Node, list[Tensor], list[Tensor]]] = {}
        seen: set[Tensor] = set()
        waiting = list(wanted)
        while waiting:
            if (tensor := waiting.pop()) in seen:
                continue
            seen.add(tensor)
            if (found := sources(tensor)) is None:
                continue
            if (task := tasks.get(node := tensor.node)) is None:
                tasks[node] = node, [tensor], found.copy()
                waiting += found
                continue
            task[1].append(tensor)
            if not task[2]:
                task[2].extend(found)
                waiting += found
        self.tasks = [tasks[node] for node in sorted(tasks, key=_rank)]
        self.done = 0
        self.uses: dict[Tensor, list[int]] = {}  # the tasks that read it, the next one last
        for at in reversed(range(len(self.tasks))):
            for tensor in self.tasks[at][2]:
                self.uses.setdefault(tensor, []).append(at)

    @property
    def left(self) -> int:
        return len(self.tasks) - self.done

    def is_last_use(self, tensor: Tensor) -> bool:
        """Whether no task after the next one reads this input of it."""
        return self.uses[tensor][0] == self.done

    def advance(self) -> list[Tensor]:
        """Gives the tensors that no task left reads."""
        spent = []
        for tensor in self.tasks[self.done][2]:
            uses = self.uses[tensor]
            uses.pop()
            if not uses:
                del self.uses[tensor]
                spent.append(tensor)
        self.done += 1
        return spent


def urgency(schedules: list[Schedule], tensor: Tensor) -> int | None:
    """Each schedule but the first makes inputs for the next task of the one before it."""
    waits, before = [], 0
    for schedule in reversed(schedules):
        if uses := schedule.uses.get(tensor):
            wait = uses[-1] - schedule.done
            waits.append(wait and before + wait)
        before += schedule.left
    return min(waits, default=None)


def _rank(node: Node) -> tuple[int, int, bool]:
    # An overlay takes the position of its last write.
    return node.block.serial, node.position, node.site.kind is _REREAD
