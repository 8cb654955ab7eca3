"""Commands that steer a running program."""

from tdbg.commands.live import breaks, running

COMMANDS = [*running.COMMANDS, breaks.set_break, breaks.delete]
