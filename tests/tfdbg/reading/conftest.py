"""Writers of small dumps in tfdbg's formats, and a way to read them as a user does."""

import io
import itertools
import json
import struct
from pathlib import Path

import numpy as np
import pytest

import tdbg
from tdbg.commands.reporting.report import report
from tdbg.tfdbg import debug_events as v2
from tdbg.tfdbg import events, scanning, tensors, wire
from tdbg.tfdbg.debug_events import Mode
from tdbg.tfdbg.graphs import Attr, GraphDef, NodeDef
from tdbg.ui import json as json_ui
from tdbg.ui import plain
from tdbg.ui.shell import Shell

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
SOURCE = ["def scale(width):", "    root = sqrt(width)", "    return 1 / root", "scale(a - b)"]


class Folder:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)

    @property
    def report(self):
        return json_ui.strict(report(self.path).data)

    @property
    def words(self):
        return " ".join(printed(report(self.path)).split())

    @property
    def recording(self):
        return tdbg.open(self.path)

    def data(self, line):
        return json_ui.strict(Shell(self.path).run(line).data)

    def output(self, line):
        return printed(Shell(self.path).run(line))

    def file(self, pattern):
        (found,) = self.path.rglob(pattern)
        return found


def printed(view):
    plain.show(view, stream := io.StringIO())
    return stream.getvalue()


def array_of(values):
    return values if isinstance(values, np.ndarray) else np.array(values, np.float32)


class V1(Folder):
    def __init__(self, path):
        super().__init__(path)
        self._clock = itertools.count(1_700_000_000_000_000, 10)

    def graph(self, text, device=CPU, **attributes):
        """Each line is `name Op input...`. Attributes are by node."""
        nodes = [
            NodeDef(
                name,
                op,
                inputs,
                device,
                [*map(Attr, *zip(*given.items(), strict=True))] if given else [],
            )
            for name, op, *inputs in map(str.split, text.strip().splitlines())
            for given in [attributes.get(name)]
        ]
        event = events.Event(graph_def=wire.encode(GraphDef(nodes)))
        self._write(f"{self._folder(device)}/_tfdbg_graph_hash1", event)

    def run(self, fetches=(), **facts):
        text = json.dumps({"output_names": fetches, **facts})
        self._write(
            "_tfdbg_core_metadata_sessionrun0", events.Event(log_message=events.LogMessage(text))
        )

    def dump(self, name, values, op="DebugIdentity", device=CPU):
        node, _, slot = name.partition(":")
        proto = values if isinstance(values, bytes) else tensors.encode(array_of(values))
        event = events.Event(summary=events.Summary([events.SummaryValue(node, name, proto)]))
        self._write(f"{self._folder(device)}/{node}_{slot or 0}_{op}", event)

    def _folder(self, device):
        return "_tfdbg_device_" + device.replace("/", ",").replace(":", "_")

    def _write(self, stem, event):
        path = self.path / f"{stem}_{next(self._clock)}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(wire.encode(event))


class V2(Folder):
    def __init__(self, path, mode):
        super().__init__(path)
        self.mode, self._clock, self._ids = mode, itertools.count(1), itertools.count(100)
        for suffix in ("graphs", "execution", "graph_execution_traces"):
            self.named(suffix).touch()
        self._write("metadata", v2.METADATA, v2.Metadata("2.22.0", "debug.Event:1", "run"))
        self._write("source_files", v2.SOURCE_FILE, v2.SourceFile("/src/model.py", "host", SOURCE))
        for line in range(1, 10):
            frame = v2.StackFrame(str(line), v2.FileLineCol(0, line, "scale"))
            self._write("stack_frames", v2.STACK_FRAME, frame)

    def named(self, suffix):
        return self.path / f"tfdbg_events.1.host.{suffix}"

    def op(self, name, op, *inputs, line=1):
        made = v2.OpCreation(op, name, "scale", "g", "", [*inputs], 1, self._at(line))
        self._write("graphs", v2.OP_CREATION, made)

    def trace(self, name, values):
        proto = self._reading(values) or tensors.encode(array_of([]))
        self._write(
            "graph_execution_traces", v2.TRACE, v2.Trace("g", name, 0, self.mode, proto, CPU)
        )

    def execute(self, op, inputs, values, line=4):
        """Gives the id of its result."""
        result, protos = next(self._ids), [*filter(None, [self._reading(values)])]
        graph = "g" * op.startswith("__")
        execution = v2.Execution(op, 1, graph, inputs, [result], self.mode, protos, self._at(line))
        self._write("execution", v2.EXECUTION, execution)
        return result

    def append(self, suffix, content):
        size, checksum = struct.pack("<Q", len(content)), scanning.fastest().checksum
        with self.named(suffix).open("ab") as file:
            file.writelines(each + struct.pack("<I", checksum(each)) for each in (size, content))

    def _at(self, line):
        return wire.encode(v2.CodeLocation("host", [str(line)]))

    def _reading(self, values):
        x = array_of(values)
        bad = [np.isneginf(x).sum(), np.isposinf(x).sum(), np.isnan(x).sum()]
        signs = [(np.sign(x[np.isfinite(x)]) == sign).sum() for sign in (-1, 0, 1)]
        numbers = {
            Mode.CURT_HEALTH: [-1, any(bad)],
            Mode.CONCISE_HEALTH: [-1, x.size, *bad],
            Mode.FULL_HEALTH: [-1, -1, 1, x.ndim, x.size, *bad, *signs],
            Mode.SHAPE: [-1, 1, x.ndim, x.size, *x.shape, *[0] * (6 - x.ndim)],
        }.get(self.mode)
        if self.mode == Mode.FULL_TENSOR:
            return tensors.encode(x)
        return numbers and tensors.encode(np.array(numbers, np.float64))

    def _write(self, suffix, field, message):
        content = wire.encode(message)
        time = b"\x09" + struct.pack("<d", next(self._clock))
        self.append(
            suffix, time + wire.varint(field << 3 | 2) + wire.varint(len(content)) + content
        )


@pytest.fixture(autouse=True)
def bugs_raise(monkeypatch):
    monkeypatch.setenv("TDBG_DEBUG", "1")


@pytest.fixture
def new_v1(tmp_path):
    return lambda name="v1": V1(Path(tmp_path, name))


@pytest.fixture
def new_v2(tmp_path):
    return lambda mode="FULL_HEALTH": V2(Path(tmp_path, mode), Mode[mode])


@pytest.fixture
def v1(new_v1):
    """The root of a negative width is NaN. `a` is fed, and the graph is instrumented."""
    dump = new_v1()
    dump.graph("""
        _arg_a_0_0 _Arg
        b Const
        box/width Sub _arg_a_0_0 b
        __copy_box/width_0 Copy box/width
        __dbg_box/width:0_0_DebugIdentity DebugIdentity __copy_box/width_0
        ready NoOp
        box/root Sqrt __copy_box/width_0 ^__dbg_box/width:0_0_DebugIdentity ^ready
        label Const
        cost Sum box/root
    """)
    dump.run(["cost:0"], input_names=["a:0"], global_step=12)
    dump.dump("label", np.array([b"<b>left</b>", b"\xff\x1b[2J"], object))
    dump.dump("box/width", [[4, -9], [0, 1]])
    dump.dump("box/root", [[2, np.nan], [0, 1]])
    dump.dump("cost", np.nan)
    return dump


@pytest.fixture
def faulty_v2(new_v2):
    """The same in a function, whose second call gets the negative width."""

    def make(mode="FULL_HEALTH"):
        dump = new_v2(mode)
        dump.op("width", "Placeholder")
        dump.op("root", "Sqrt", "width:0", line=2)
        dump.op("inverse", "Reciprocal", "root:0", line=3)
        dump.op("Identity", "Identity", "inverse:0")
        for last in (16, -9):
            width = np.array([[4, last], [1, 1]], np.float32)
            with np.errstate(invalid="ignore"):
                root = np.sqrt(width)
            argument = dump.execute("Sub", [1, 2], width)
            dump.trace("inverse", 1 / root)  # Traces come in any order.
            dump.trace("root", root)
            result = dump.execute("__inference_scale_7", [argument], 1 / root)
            dump.execute("Sum", [result], (1 / root).sum())
        return dump

    return make
