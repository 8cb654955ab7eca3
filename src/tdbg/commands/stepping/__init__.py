"""The stepper's commands, and `whatif`."""

from tdbg.commands.command import Command

COMMANDS: list[Command] = []
