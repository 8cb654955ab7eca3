"""Commands that show the elements of tensors, and their statistics over the run."""

from tdbg.commands.command import Command

COMMANDS: list[Command] = []
