"""The exceptions that tdbg raises, and the exit statuses that they stand for."""

USAGE_STATUS = 2
HARM_STATUS = 3


class Harm(BaseException):
    """A harmful NaN or Inf was found, and the recording is saved.

    It is no `Exception`, so that a training loop's `except Exception` does not swallow it.
    """


class Stopped(Harm):
    """A watchpoint that says `stop` has hit, and the recording is saved.

    It is a `Harm`, so that one `except` takes all that exit status 3 stands for. There need be no
    origin, so catch this first to tell the two apart.
    """


class UsageError(Exception):
    """Bad usage or input. The command line prints the message and exits with status 2."""


class EngineUnavailable(UsageError):
    """The native engine cannot run here. The message is a clause that says why."""


class ValueUnavailable(UsageError):
    """A tensor's values were not kept, or could not be recomputed faithfully."""


class Unsupported(UsageError):
    """The adapter cannot work with this version of its framework."""
