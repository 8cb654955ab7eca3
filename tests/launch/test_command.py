"""`tdbg run -- command`."""

import fcntl
import os
import signal
import sys
import termios

import pytest

LISTENER = """
    import signal
    awaited = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    print("ready", flush=True)
    while (number := signal.sigwait(awaited)) != signal.SIGTERM:
        print(number.name, flush=True)
"""


@pytest.mark.parametrize(
    "line", ["exit 7", "kill -TERM $$", "kill -KILL $$", "cat", "grep ^Sig[BI] /proc/self/status"]
)
def test_a_command_behaves_as_it_does_alone(workspace, line):
    plain = workspace.run("sh", "-c", line, input="typed")
    recorded = workspace.tdbg_run("--", "sh", "-c", line, input="typed")
    assert (recorded.returncode, recorded.stdout) == (plain.returncode, plain.stdout)


def test_signals_sent_to_tdbg_reach_the_command(workspace):
    process = workspace.start("--", sys.executable, workspace.write("listen.py", LISTENER))
    for number in (signal.SIGUSR1, signal.SIGINT, signal.SIGHUP):
        process.send_signal(number)
        assert process.stdout.readline() == f"{number.name}\n"
    process.terminate()
    assert process.wait() == 0


def test_ctrl_c_at_a_terminal_arrives_once(workspace):
    keyboard, terminal = os.openpty()
    process = workspace.start(
        *("--", sys.executable, workspace.write("listen.py", LISTENER)),
        stdin=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    process.send_signal(signal.SIGSTOP)  # So that a second copy could not merge with the first.
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == "SIGINT\n"
    process.send_signal(signal.SIGCONT)
    process.terminate()
    assert process.stdout.read() == ""
    assert process.wait() == 0
    os.close(keyboard)
    os.close(terminal)


def test_the_command_dies_with_tdbg(workspace):
    script = workspace.write("wait.py", "import time; print(flush=True); time.sleep(60); print(1)")
    process = workspace.start("--", sys.executable, script)
    process.kill()
    assert process.stdout.read() == ""
