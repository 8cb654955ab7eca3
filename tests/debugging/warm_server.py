"""Forks the processes of warm.py."""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import threading

PRELOADED = """
    torch._dynamo tdbg.frameworks.torch.engine tdbg.frameworks.torch.replay tdbg.session.current
    tdbg.session.debugging.controller tdbg.cli.debug tdbg.ui.shell tdbg.ui.interactive
"""


def serve(address):
    """Returns in each new process, with its words."""
    for name in PRELOADED.split():
        importlib.import_module(name)
    gc.freeze()  # Or each process would copy all their pages, to collect them as it ends.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("ready", flush=True)
        while listener in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as caller:
                if not os.fork():
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    return start(caller)
    os._exit(0)


def start(caller):
    streams = socket.recv_fds(caller, 1, 3)[1]
    with caller.makefile() as file:
        words, environment, folder = json.loads(file.readline())
    pid = os.fork()
    for number, stream in enumerate(streams):
        if not pid:
            os.dup2(stream, number)
        os.close(stream)
    if pid:
        supervise(pid, caller)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return words


def supervise(pid, caller):
    """The caller gets the process's status, and a caller that is killed takes it along."""

    def follow_caller():
        with contextlib.suppress(OSError):
            caller.recv(1)
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=follow_caller).start()
    try:
        caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)
