"""The messages of version 2. A record is a DebugEvent, which holds one of them."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from tdbg.tfdbg.wire import BYTES, INT, STRING, Bytes, field, optional, repeated

# The fields of a DebugEvent.
WALL_TIME, METADATA, SOURCE_FILE, STACK_FRAME = 1, 3, 4, 6
OP_CREATION, EXECUTION, TRACE, DEVICE = 7, 9, 10, 12


class Mode(enum.IntEnum):
    NO_TENSOR = 1
    CURT_HEALTH = 2
    CONCISE_HEALTH = 3
    FULL_HEALTH = 4
    SHAPE = 5
    FULL_TENSOR = 7
    REDUCE_INF_NAN_THREE_SLOTS = 8


@dataclass(slots=True)
class Metadata:
    tensorflow_version: str = field(1, STRING)
    file_version: str = field(2, STRING)
    tfdbg_run_id: str = field(3, STRING)


@dataclass(slots=True)
class SourceFile:
    file_path: str = field(1, STRING)
    host_name: str = field(2, STRING)
    lines: list[str] = repeated(3, STRING)


@dataclass(slots=True)
class FileLineCol:
    file_index: int = field(1, INT)
    line: int = field(2, INT)
    func: str = field(4, STRING)


@dataclass(slots=True)
class StackFrame:
    id: str = field(1, STRING)
    file_line_col: FileLineCol | None = optional(2, FileLineCol)


@dataclass(slots=True)
class CodeLocation:
    host_name: str = field(1, STRING)
    stack_frame_ids: list[str] = repeated(2, STRING)  # the outermost first


@dataclass(slots=True)
class OpCreation:
    op_type: str = field(1, STRING)
    op_name: str = field(2, STRING)
    graph_name: str = field(3, STRING)
    graph_id: str = field(4, STRING)
    device_name: str = field(5, STRING)
    input_names: list[str] = repeated(6, STRING)
    num_outputs: int = field(7, INT)
    code_location: Bytes = field(8, BYTES)


@dataclass(slots=True)
class Device:
    device_name: str = field(1, STRING)
    device_id: int = field(2, INT)


@dataclass(slots=True)
class Execution:
    """Of an eager op, or of a whole function."""

    op_type: str = field(1, STRING)
    num_outputs: int = field(2, INT)
    graph_id: str = field(3, STRING)
    input_tensor_ids: list[int] = repeated(4, INT)
    output_tensor_ids: list[int] = repeated(5, INT)
    tensor_debug_mode: int = field(6, INT)
    tensor_protos: list[Bytes] = repeated(7, BYTES)
    code_location: Bytes = field(8, BYTES)
    output_tensor_device_ids: list[int] = repeated(9, INT)


@dataclass(slots=True)
class Trace:
    """One output of an op in a graph."""

    tfdbg_context_id: str = field(1, STRING)
    op_name: str = field(2, STRING)
    output_slot: int = field(3, INT)
    tensor_debug_mode: int = field(4, INT)
    tensor_proto: Bytes = field(5, BYTES)
    device_name: str = field(6, STRING)
