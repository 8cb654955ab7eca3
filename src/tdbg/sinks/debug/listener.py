"""`grpc://HOST:PORT`: a server of tfdbg's EventListener service. Each run is one stream."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator

from tdbg.environment import unrecorded
from tdbg.model.location import SourceFile
from tdbg.sinks.debug import courier, packing
from tdbg.sinks.debug.parcels import Lost, Opening, Output, Sink
from tdbg.tfdbg import events, metadata, wire
from tdbg.tfdbg.urls import Url

_REST_SECONDS = 1.0  # after a server could not be reached


class ListenerSink(Sink):
    is_stream = True
    _graph: object

    def __init__(self, url: Url) -> None:
        self._url = url
        self._line: socket.socket | None = _start_courier(url.place)
        self._states: dict[tuple[str, int, str], int] = {}  # They outlive a stream.
        self._failure, self._rests_until = "", 0.0
        self._is_streaming = self._is_closed = False
        self._sent = 0  # in this run
        self._forget_server()

    def begin(self, opening: Opening) -> None:
        self._sent = 0
        if self._is_closed or time.monotonic() < self._rests_until:
            raise Lost(self._failure)
        with self._failing():
            self._line = self._line or _start_courier(self._url.place)
            if self._ask(courier.CONNECT) is None:
                self._forget_server()
            self._describe(opening)
            self._tell(courier.OPEN, [f"/{events.SERVICE}/SendEvents".encode()])
            if opening.graph.nodes is not self._graph:
                graph = opening.graph.encoded()
                self._tell(courier.PUT, packing.graph_chunks(graph, opening.device, opening.time))
                self._wait_for_reply()
                self._graph = opening.graph.nodes
            text = metadata.encode(opening.facts, grpc_path=self._url.grpc_path)
            self._tell(courier.PUT, [packing.metadata_event(text, opening.time)])
            self._wait_for_reply()
            self._is_streaming = True

    def wants(self, output: Output) -> bool:
        """While there is no server to ask, a gated watch counts as turned on."""
        return not output.is_gated or bool(self._failure) or output.key[1:4] in self._states

    def send(self, output: Output) -> None:
        if not self._is_streaming:
            raise Lost(self._failure)
        self._sent += 1
        with self._failing():
            self._tell(courier.PUT, packing.tensor_chunks(output.key, output.data))
            if self._states.get(output.key[1:4]) == events.READ_WRITE:
                self.is_at_breakpoint = True
                self._wait_for_reply()

    def end(self) -> None:
        if self._is_streaming:
            with self._failing():
                self._tell(courier.FINISH, [b""])
                while (reply := self._ask(courier.READ)) is not None:
                    self._obey(reply)
            self._is_streaming = False

    def close(self) -> None:
        self._is_closed = True
        self._dismiss_courier()

    def _forget_server(self) -> None:
        """What has been sent on a connection is not sent again."""
        self._graph = None
        self._traceback, self._source_count = b"", 0
        self._states.clear()
        self.has_breakpoints = False

    def _describe(self, opening: Opening) -> None:
        if opening.graph.traceback != self._traceback:
            self._call("SendTracebacks", opening.graph.traceback)
            self._traceback, self._graph = opening.graph.traceback, None
        for file in opening.sources[self._source_count :]:
            self._call("SendSourceFiles", _source_message(file))
            self._source_count += 1

    def _call(self, method: str, request: bytes) -> None:
        content = f"/{events.SERVICE}/{method}\0".encode() + request
        self._obey(self._ask(courier.CALL, content) or b"")

    def _wait_for_reply(self) -> None:
        if (reply := self._ask(courier.READ)) is None:
            raise Lost(courier.ENDED_EARLY)
        self._obey(reply)

    def _obey(self, reply: bytes) -> None:
        for change in wire.decode(events.EventReply, reply).debug_op_state_changes:
            watch = change.node_name, change.output_slot, change.debug_op
            if change.state in (events.READ_ONLY, events.READ_WRITE):
                self._states[watch] = change.state
            else:
                self._states.pop(watch, None)
        self.has_breakpoints = events.READ_WRITE in self._states.values()
        self._failure = ""

    def _tell(self, order: int, contents: Iterable[bytes]) -> socket.socket:
        if (line := self._line) is None:
            raise ConnectionResetError
        for content in contents:
            courier.send(line, order, content)
        return line

    def _ask(self, order: int, content: bytes = b"") -> bytes | None:
        kind, answer = courier.receive(self._tell(order, [content]))
        if kind == courier.UNREACHABLE:
            self._rests_until = time.monotonic() + _REST_SECONDS
            raise Lost("the server cannot be reached")
        if kind == courier.FAILED:
            raise Lost(answer.decode(errors="replace")[:300])
        return answer if kind == courier.REPLY else None

    def _dismiss_courier(self) -> None:
        line, self._line = self._line, None
        if line is not None:
            with line, contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        """Nothing says which of a broken stream's tensors arrived, so all count as lost."""
        try:
            yield
            return
        except Lost as lost:
            self._failure = str(lost)
        except wire.Malformed as error:
            self._failure = f"the server's reply is not valid: {error}"
        except OSError:
            self._failure = "the process that makes the gRPC calls has ended"
            self._rests_until = time.monotonic() + 10 * _REST_SECONDS
            self._dismiss_courier()
        finally:
            self.is_at_breakpoint = False
        self._is_streaming, self._graph = False, None
        raise Lost(self._failure, self._sent or None)


def _start_courier(address: str) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        for end in (ours, theirs):
            end.setblocking(True)  # The program may have set a default timeout.
        arguments = str(theirs.fileno()), str(os.getpid()), address
        subprocess.run(
            [sys.executable, courier.__file__, *arguments],
            env=unrecorded(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    return ours


def _source_message(file: SourceFile) -> bytes:
    modified = int(file.modified * 1e9)
    one = events.DebuggedSourceFile(file.host, file.path, modified, file.size, file.lines)
    return wire.encode(events.DebuggedSourceFiles([one]))
