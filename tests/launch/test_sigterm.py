import signal
import textwrap

import pytest

PRELUDE = """\
import multiprocessing, os, signal, time
from tdbg.launch.inside.sigterm import LastAct
def save(): print("saved", flush=True)
LastAct(lambda: save()).install()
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


def test_an_echo_and_the_programs_handlers_do_not_disturb_the_saving(run_armed):
    run = run_armed("""
        def save():
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGCHLD)
            print("saved in full", flush=True)
        signal.signal(signal.SIGCHLD, lambda *_: 1 / 0)
        signal.raise_signal(signal.SIGTERM)
    """)
    assert (run.returncode, run.stdout) == (-signal.SIGTERM, "saved in full\n")


def test_a_later_sigterm_kills_a_saving_that_hangs(run_armed):
    run = run_armed("""
        def save():
            for _ in range(600):
                time.sleep(0.1)
                signal.raise_signal(signal.SIGTERM)
            print("outlived them all", flush=True)
        signal.raise_signal(signal.SIGTERM)
    """)
    assert (run.returncode, run.stdout) == (-signal.SIGTERM, "")
