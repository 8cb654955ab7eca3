"""A process that makes the gRPC calls of a recorded one: courier.py SOCKET PID ADDRESS.

gRPC has threads that a program would see, and does not survive a fork, which each DataLoader
makes. So it never runs in the program. This script imports nothing of tdbg's, and starts quickly.
"""

from __future__ import annotations

import contextlib
import os
import queue
import select
import signal
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from typing import Any

# Orders. CONNECT, CALL and READ each get one answer.
CONNECT, CALL, OPEN, PUT, FINISH, READ = range(6)
# Answers. That of CONNECT is REPLY if the connection has lasted, and ENDED if it is a new one.
REPLY, ENDED, FAILED, UNREACHABLE = range(4)

ENDED_EARLY = "the server ended the stream early"

_HEAD = struct.Struct("<BQ")
_POLL_SECONDS = 0.05
_MESSAGES_AHEAD = 4
_OPTIONS = [
    # Or a new channel would wait out the last one's failure.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # They would keep a copy of each stream.
    ("grpc.max_receive_message_length", 2**26),
    ("grpc.keepalive_time_ms", 360_000),  # A server may refuse more than one ping in five minutes.
]
# A server need not take a call, or a large one.
_DECLINED = ("UNIMPLEMENTED", "RESOURCE_EXHAUSTED")


def send(line: socket.socket, kind: int, content: bytes = b"") -> None:
    line.sendall(_HEAD.pack(kind, len(content)) + content)


def receive(line: socket.socket) -> tuple[int, bytes]:
    kind, size = _HEAD.unpack(_exactly(line, _HEAD.size))
    return kind, _exactly(line, size)


def _exactly(line: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := line.recv(size - len(data), socket.MSG_WAITALL)):
            raise ConnectionResetError
        data += more
    return data


class _Stream:
    def __init__(self, method: Any) -> None:
        self._messages: queue.Queue[bytes | None] = queue.Queue(_MESSAGES_AHEAD)
        self._is_over = self._is_all_sent = False
        self._replies = method(self._requests())

    def put(self, message: bytes | None) -> None:
        """None ends the stream. A failure shows at the next `read`."""
        while not (self._is_over or self._replies.done()):
            with contextlib.suppress(queue.Full):
                return self._messages.put(message, timeout=_POLL_SECONDS)

    def read(self) -> tuple[int, bytes]:
        if (reply := next(self._replies, None)) is not None:
            return REPLY, reply
        return (ENDED, b"") if self._is_all_sent else (FAILED, ENDED_EARLY.encode())

    def cancel(self) -> None:
        self._is_over = True
        self._replies.cancel()

    def _requests(self) -> Iterator[bytes]:
        """gRPC runs it in a thread of its own, and drops it when the call is over."""
        try:
            while not (self._is_over or self._is_all_sent):
                with contextlib.suppress(queue.Empty):
                    if (message := self._messages.get(timeout=1)) is None:
                        self._is_all_sent = True
                    else:
                        yield message
        finally:
            self._is_over = True


class _Courier:
    _stream: _Stream

    def __init__(self, address: str) -> None:
        self._address = address
        self._channel: Any = None

    def obey(self, order: int, content: bytes) -> tuple[int, bytes] | None:
        import grpc

        try:
            if order == CONNECT:
                return self._connect(grpc)
            if order == CALL:
                method, _, request = content.partition(b"\0")
                return REPLY, self._channel.unary_unary(method.decode())(request)
            if order == READ:
                return self._stream.read()
        except grpc.RpcError as error:
            code, details = error.code().name, error.details()
            if order == CALL and code in _DECLINED:
                return REPLY, b""
            kind = UNREACHABLE if code == "UNAVAILABLE" else FAILED
            return kind, f"the server answered {code}: {details}".encode(errors="replace")
        if order == OPEN:
            self._stream = _Stream(self._channel.stream_stream(content.decode()))
        else:
            self._stream.put(content if order == PUT else None)
        return None

    def _connect(self, grpc: Any) -> tuple[int, bytes]:
        """gRPC would reconnect unnoticed, perhaps to a new server that knows nothing of us."""
        with contextlib.suppress(AttributeError):  # There is no stream yet.
            self._stream.cancel()
        with contextlib.suppress(AttributeError):  # The public way to the state is to poll for it.
            state = self._channel._channel.check_connectivity_state(False)
            if state == grpc.ChannelConnectivity.READY.value[0]:
                return REPLY, b""
        if self._channel is not None:
            self._channel.close()
        self._channel = grpc.insecure_channel(self._address, _OPTIONS)
        return ENDED, b""


def _end_with(line: socket.socket, pid: int) -> None:
    """Also while a server holds a call. The program's children may keep the line open."""
    poll = select.poll()
    poll.register(line, select.POLLHUP)
    with contextlib.suppress(OSError):
        while not poll.poll(1000):
            os.kill(pid, 0)
    os._exit(0)


def _main(descriptor: str, pid: str, address: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # A program that gets one has a step to send.
        signal.signal(number, signal.SIG_IGN)
    if os.fork():  # So that a program that waits for all its children does not wait for this.
        os._exit(0)
    line, courier = socket.socket(fileno=int(descriptor)), _Courier(address)
    threading.Thread(target=_end_with, args=(line, int(pid)), daemon=True).start()
    try:
        import grpc  # noqa: F401 (while the program sets itself up)

        while True:
            if (answer := courier.obey(*receive(line))) is not None:
                send(line, *answer)
    except Exception as error:
        send(line, FAILED, f"gRPC failed with {type(error).__name__}: {error}".encode())
    finally:
        os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
