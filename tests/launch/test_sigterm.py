import signal
import textwrap

import pytest

PRELUDE = """\
import multiprocessing, os, signal, time
from tdbg.launch.inside.sigterm import LastAct
LastAct(lambda: print("saved", flush=True)).install()
"""


@pytest.fixture
def run_armed(workspace):
    return lambda source: workspace.python("-c", PRELUDE + textwrap.dedent(source))


def test_sigterm_saves_and_then_kills(run_armed):
    run = run_armed("""
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            print("survived")
    """)
    assert (run.returncode, run.stdout) == (-signal.SIGTERM, "saved\n")


def test_the_program_sees_the_default_and_its_own_handler_works(run_armed):
    run = run_armed("""
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        previous = signal.signal(signal.SIGTERM, lambda *_: print("mine", flush=True))
        assert previous is signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, previous)
        signal.raise_signal(signal.SIGTERM)
    """)
    assert (run.returncode, run.stdout) == (-signal.SIGTERM, "mine\nsaved\n")


def test_forked_children_die_at_once_however_early(run_armed):
    run = run_armed("""
        for _ in range(30):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,))
            child.start()
            child.terminate()
            child.join()
            assert child.exitcode == -signal.SIGTERM
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
    """)
    assert (run.returncode, run.stdout) == (0, "")
