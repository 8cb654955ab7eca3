"""Which exception ended the program, as seen from an exit handler."""

import pytest

PRELUDE = """\
import atexit, contextlib, sys, threading
from tdbg.launch.inside.ending import Ending
ending = Ending()
ending.watch()
atexit.register(lambda: print(repr(ending.error())))
def main(): sys.exit(4)
"""


@pytest.mark.parametrize("form", [["train.py"], ["-m", "train"]])
@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("pass", None),
        ("main()", SystemExit(4)),
        ("exit(4)", SystemExit(4)),
        ("try: main()\nfinally: int()", SystemExit(4)),
        ("try: main()\nexcept SystemExit: raise", SystemExit(4)),
        ("with contextlib.nullcontext(): main()", SystemExit(4)),
        ("with contextlib.suppress(SystemExit): main()", None),
        ("threading.Thread(target=main).start()", None),
        ("atexit.register(main)", None),
        ("try: main()\nfinally: raise KeyError(1)", KeyError(1)),
        ("sys.excepthook = lambda *_: sys.exit(1)\nraise KeyError(1)", KeyError(1)),
        ("import code; code.InteractiveInterpreter().runsource('1 / 0')", None),
    ],
)
def test_only_what_ended_the_program_counts(workspace, form, source, error):
    workspace.write("train.py", PRELUDE + source)
    assert workspace.python(*form).stdout == f"{error!r}\n"
