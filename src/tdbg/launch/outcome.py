"""What `tdbg run` makes of a recording when its program has ended."""

from pathlib import Path

from tdbg.notices import say
from tdbg.recording import folder


def say_if_empty(recording: Path) -> None:
    if recording.is_dir() and not folder.parts(recording):
        say("nothing was captured, because no PyTorch op ran under tdbg.")
