"""Messages over a socket: a JSON object, and binary parts. Nothing in one is ever run."""

from __future__ import annotations

import contextlib
import json
import selectors
import socket
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tdbg.model.dtypes import ITEMSIZES, NUMPY_DTYPES, Array

_LENGTH = struct.Struct("<Q")
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)  # The program may not ignore that signal.

Buffer = bytes | bytearray | memoryview


class Closed(Exception):
    """The other side has gone."""


class Message(NamedTuple):
    kind: str
    fields: dict[str, Any]
    parts: Sequence[Buffer] = ()

    @property
    def array(self) -> Array | None:
        """The one that it was sent with."""
        if "dtype" not in self.fields:
            return None
        dtype = NUMPY_DTYPES[self.fields["dtype"]]
        return np.frombuffer(self.parts[0], np.uint8).view(dtype).reshape(self.fields["shape"])


def with_array(kind: str, array: Array | None, **fields: Any) -> Message:
    if array is None:
        return Message(kind, fields)
    if array.dtype.name not in ITEMSIZES or not array.dtype.isnative:
        array = array.astype(
            {"c": complex, "i": np.int64, "u": np.uint64}.get(array.dtype.kind, float)
        )
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return Message(kind, fields | {"dtype": array.dtype.name, "shape": array.shape}, [data])


class Channel:
    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)  # The program may have set a default.
        self._socket = connected
        self._selector = selectors.PollSelector()
        self._selector.register(connected, selectors.EVENT_READ)

    def send(self, message: Message) -> None:
        head = json.dumps([message.kind, message.fields, [*map(len, message.parts)]]).encode()
        try:
            for data in (_LENGTH.pack(len(head)) + head, *filter(len, message.parts)):
                self._socket.sendall(data, _NO_SIGPIPE)
        except OSError as error:
            raise Closed from error

    def has_message(self, within: float = 0) -> bool:
        """Also true once the other side has gone."""
        return bool(self._selector.select(within))

    def receive(self) -> Message:
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        kind, fields, sizes = json.loads(self._read(length))
        return Message(kind, fields, [self._read(size) for size in sizes])

    def close(self, *, for_all: bool = True) -> None:
        """A forked child closes only its own copy."""
        with contextlib.suppress(OSError):
            if for_all:
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _read(self, size: int) -> bytearray:
        data, done = bytearray(size), 0
        try:
            while done < size:
                if not (count := self._socket.recv_into(memoryview(data)[done:])):
                    raise Closed
                done += count
        except (ConnectionError, BlockingIOError) as error:
            raise Closed from error
        except OSError as error:
            if self._socket.fileno() >= 0:  # from a signal handler of the program's, as an alarm's
                raise
            raise Closed from error
        return data
