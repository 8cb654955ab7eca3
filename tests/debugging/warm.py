"""A `python` that starts at once, as it is forked from a process that has imported PyTorch.

    python warm.py SOCKET                  serves, until its standard input ends
    python -S warm.py SOCKET WORD...       stands for `python WORD...`, a script or `-m module`

This file must have no loop, which tdbg would take for the program's.
"""

import json
import os
import socket
import sys


def call(address, words):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        order = json.dumps([words, dict(os.environ), os.getcwd()]) + "\n"
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(order.encode())
        return int(server.makefile().readline())


def run(words):
    import runpy

    from tdbg.launch.inside.process import boot

    boot()  # as `sitecustomize` would
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__")
    else:
        sys.argv, sys.path[0] = words, os.path.dirname(words[0])
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    if sys.argv[2:]:
        sys.exit(call(sys.argv[1], sys.argv[2:]))
    from warm_server import serve

    run(serve(sys.argv[1]))
