"""The commands that come with tdbg, in the order that `help` lists them."""

from __future__ import annotations

from tdbg.commands import filters, overview, prompt, tensors, values
from tdbg.commands.help import show_help as HELP
from tdbg.commands.registry import Registry

__all__ = ["HELP", "registry"]


def registry() -> Registry:
    commands = [*overview.COMMANDS, tensors.list_tensors, *values.COMMANDS, HELP, *prompt.COMMANDS]
    return Registry(commands, filters.BUILT_IN)
