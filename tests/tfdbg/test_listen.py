"""`tdbg listen`, with a client that can misbehave."""

import dataclasses
import io
import json
import queue
import random
import re
import signal
import subprocess
import sys
import time

import grpc
import numpy as np
import pytest

import tdbg
from tdbg.analysis.job import Job
from tdbg.recording import folder, status
from tdbg.tfdbg import events, graphs, tensors, wire
from tdbg.ui import plain
from tdbg.ui.shell import Shell


def opening(**facts):
    return wire.encode(events.Event(log_message=events.LogMessage(json.dumps(facts))))


def graph(*nodes):
    data = wire.encode(graphs.GraphDef([graphs.NodeDef(*node) for node in nodes]))
    return wire.encode(events.Event(graph_def=b"7,/cpu:0,1|0|1|" + data))


def tensor(node, values, **chunk):
    data = values if isinstance(values, bytes) else tensors.encode(np.array(values, "float32"))
    plugin = events.PluginData("debugger", json.dumps({"device": "/cpu:0"} | chunk).encode())
    value = events.SummaryValue(
        node, f"{node}:0:DebugIdentity", data, events.SummaryMetadata(plugin)
    )
    return wire.encode(events.Event(1e6, summary=events.Summary([value])))


def piece(position, total, size):
    proto = tensors.TensorProto(4, tensors.Shape([tensors.Dim(size * total)]))
    proto.tensor_content = bytes([position]) * size
    return tensor("large", wire.encode(proto), numChunks=total, chunkIndex=position)


def send(listener, *messages):
    """Gives the replies."""
    with grpc.insecure_channel(listener.address) as channel:
        return list(channel.stream_stream(f"/{events.SERVICE}/SendEvents")(iter(messages)))


def runs(listener):
    part = Job(listener.folder).part
    return part.runs if part else {}


def until(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_only_graphs_and_metadata_get_replies_and_chunks_come_in_any_order(listen):
    listener = listen()
    whole = wire.encode(graphs.GraphDef([graphs.NodeDef("a|b", "Const")]))
    halves = [b"7,/cpu:0,1|1|2|" + whole[4:], b"7,/cpu:0,1|0|2|" + whole[:4]]
    halves = [wire.encode(events.Event(graph_def=half)) for half in halves]
    assert send(listener, *halves, opening(), *(piece(n, 3, 2) for n in (2, 0, 1))) == [b"", b""]
    (run,) = runs(listener).values()
    assert run.graphs["/cpu:0"]() == whole
    assert run.dumps[0].contents().array.tolist() == [0, 0, 1, 1, 2, 2]
    listener.process.send_signal(signal.SIGINT)
    assert listener.process.wait() == 0


def test_a_run_shows_while_it_is_stuck_and_stays_when_its_client_dies(listen):
    listener, outbox = listen(), queue.Queue()
    with grpc.insecure_channel(listener.address) as channel:
        call = channel.stream_stream(f"/{events.SERVICE}/SendEvents")(iter(outbox.get, None))
        for message in (opening(), tensor("a", [1]), piece(0, 2, 5)):
            outbox.put(message)
        until(lambda: runs(listener))
        call.cancel()
        outbox.put(None)
    assert "left out: 1 that never came whole." in listener.stop()
    (run,) = runs(listener).values()
    assert ([dump.key.node for dump in run.dumps], run.is_complete) == (["a"], False)


def test_names_lead_nowhere(listen, tmp_path):
    listener, name = listen(), "../../../led-astray"
    send(listener, graph((name, "Const")), opening(process=name, framework=name), tensor(name, 1))
    files = events.DebuggedSourceFiles([events.DebuggedSourceFile("h", name, lines=["text"])])
    with grpc.insecure_channel(listener.address) as channel:
        channel.unary_unary(f"/{events.SERVICE}/SendSourceFiles")(wire.encode(files))
    listener.stop()
    assert Job(listener.folder).part.sources[name].lines == ["text"]
    assert not list(tmp_path.parent.rglob("*led-astray*"))


def test_bad_messages_are_refused_with_the_reason_and_the_server_goes_on(listen):
    listener, rng = listen(), random.Random(0)
    huge = wire.encode(tensors.TensorProto(1, tensors.Shape([tensors.Dim(2**40)]), b"1234"))
    for messages, reason in [
        ([b"\x22\xff\xff\xff\xff\x0f"], "claims 4,294,967,295 bytes"),
        ([tensor("a", huge)], "beyond the limit of 4 GiB"),
        ([opening(), opening()], "two runs"),
        ([piece(3, 2, 1)], "chunk 3 of 2"),
    ]:
        with pytest.raises(grpc.RpcError) as refusal:
            send(listener, *messages)
        assert reason in refusal.value.details()
    codes = set()
    for _ in range(150):
        messages = [bytearray(m) for m in (graph(("a", "Const")), opening(), tensor("a", [1, 2]))]
        (damaged := rng.choice(messages))[rng.randrange(len(damaged))] = rng.randrange(256)
        try:
            send(listener, *map(bytes, messages))
        except grpc.RpcError as error:
            codes.add(error.code())
    assert codes == {grpc.StatusCode.INVALID_ARGUMENT}
    send(listener, opening(), tensor("last", 1))
    listener.stop()
    assert [*runs(listener).values()][-1].dumps[0].key.node == "last"


def test_it_keeps_within_its_budgets_and_counts_what_it_leaves_out(listen):
    listener = listen("--max-disk", "1MB", "--max-memory", "6MB")
    for _ in range(6):
        send(listener, opening(), piece(0, 1, 300_000))
    assert list(runs(listener)) == [3, 4, 5]
    send(listener, opening(), piece(0, 1, 1_500_000), *(piece(n, 3, 10**6) for n in range(3)))
    said = listener.stop()
    assert "1 that did not fit in --max-disk" in said
    assert "1 that did not fit in --max-memory" in said
    assert sum(path.stat().st_size for path in listener.folder.rglob("*.seg")) < 10**6


def test_a_program_that_has_ended_gives_up_room_to_later_ones(listen):
    listener = listen("--max-disk", "1MB")
    for process in "abc":
        for step in range(9):
            send(listener, opening(process=process, global_step=step), piece(0, 1, 90_000))
    listener.stop()
    assert [list(part.runs) for part in Job(listener.folder).parts] == [[6, 7, 8]] * 3


def test_a_later_program_is_read_alone_by_its_part(listen):
    listener = listen()
    for process, loss in [("faulty", np.nan), ("mended", 1)]:
        send(listener, opening(process=process, output_names=["loss:0"]), tensor("loss", loss))
    part = re.search(r"process mended, into (.+)", listener.stop())[1]
    assert (tdbg.open(listener.folder).status, tdbg.open(part).status) == ("nonfinite", "ok")
    assert tdbg.open(part).tensor("loss:0") == 1


def test_the_listener_is_not_taken_for_the_program(listen):
    listener = listen()
    for process in ("one", "other"):
        send(listener, opening(process=process, output_names=["loss:0"]), tensor("loss", 1))
    listener.stop()
    shell = Shell(listener.folder)
    rank, info = shell.run("rank"), shell.run("ri")
    assert (rank.data["host"], rank.data["pid"], info.data["host"]) == ("", 0, "")
    for view in (rank, info):
        plain.show(view, text := io.StringIO())
        assert not re.search(r"\bpid\b|^Host", text.getvalue(), re.MULTILINE)

    for part in folder.parts(listener.folder):  # as a killed listener leaves it
        known = status.read_status(part / folder.STATUS)
        status.write(part / folder.STATUS, dataclasses.replace(known, ending="running", files={}))
    plain.show(Shell(listener.folder).run("report"), text := io.StringIO())
    assert "the listener is still running, or was killed" in " ".join(text.getvalue().split())


def test_a_busy_port_is_refused_and_the_default_is_loopback(listen, tmp_path):
    listener = listen()
    assert listener.url.startswith("grpc://localhost:")
    port = listener.url.rpartition(":")[2]
    with open("/proc/net/tcp6") as six, open("/proc/net/tcp") as four:
        rows = [line.split() for line in (*six, *four)]
    bound = [row[1] for row in rows if row[1].endswith(f":{int(port):04X}") and row[3] == "0A"]
    assert bound and all("0100007F:" in address for address in bound)
    command = [sys.executable, "-m", "tdbg", "listen", "--port", port, "--out", tmp_path / "second"]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (second.returncode, (tmp_path / "second").exists()) == (2, False)
    assert f"port {port} is in use" in second.stderr
    assert "no client sent a run" in listener.stop()
