"""Links: the commands that a click on a name runs."""

from __future__ import annotations

from tdbg.commands import words
from tdbg.commands.views import Phrase, Style
from tdbg.model.graph import Node, Tensor


class Links:
    """Makes the links into one step."""

    def __init__(self, step: int | None, rank: str | None = None) -> None:
        """Each is None for the one that the user is at."""
        self._in_step = "" if step is None else f" --step {step}"
        self.on_rank = "" if rank is None else f" --rank {rank}"
        self.suffix = self._in_step + self.on_rank

    def led_here(self, command: str) -> str:
        """A link that was made elsewhere. A step or a rank that it names stays."""
        options, dashes, rest = command.partition(" -- ")
        options += self._in_step * (" --step " not in options)
        options += self.on_rank * (" --rank " not in options)
        return options + dashes + rest

    def command(self, name: str, *options: object, target: str | None = None) -> str:
        if target is None:
            return words.join(name, *options) + self.suffix
        if target.startswith("-"):
            return f"{words.join(name, *options)}{self.suffix} -- {words.quote(target)}"
        return words.join(name, *options, target) + self.suffix

    def tensor(self, name: str, style: Style = "") -> Phrase:
        return Phrase(name, style, self.command("pt", target=name))

    def node(self, name: str, style: Style = "") -> Phrase:
        return Phrase(name, style, self.command("ni", target=name))

    def line(self, text: str, file: str, line: int, style: Style = "") -> Phrase:
        return Phrase(text, style, self.command("ps", target=f"{file}:{line}"))

    def menu(self, node: Node, tensor: Tensor | None = None) -> list[Phrase]:
        """Where one goes from a node or a tensor."""
        tensor = tensor or next(iter(node.outputs), None)
        if tensor and not tensor.health and (tensor.summary is None or not tensor.layout.count):
            tensor = None
        items = [("node", self.command("ni", "-a", "-d", "-t", target=node.name))]
        if tensor is not None:
            items += [("values", self.command("pt", target=tensor.name))]
        items += [("inputs", self.command("li", "-r", target=node.name))]
        items += [("outputs", self.command("lo", "-r", target=node.name))]
        if tensor is not None:
            items += [(name, self.command(name, target=tensor.name)) for name in ("why", "trend")]
        menu = [Phrase(text, "", command) for text, command in items]
        return menu + ([self.line("source", *node.location[:2])] if node.location else [])
