"""The messages of version 1: those in a dump's files, and those of the EventListener service."""

from __future__ import annotations

from dataclasses import dataclass

from tdbg.tfdbg.wire import BYTES, DOUBLE, INT, STRING, Bytes, field, optional, repeated

SERVICE = "tensorflow.EventListener"
PLUGIN = "debugger"
READ_ONLY, READ_WRITE = 2, 3  # the states of a gated watch that is on


@dataclass(slots=True)
class PluginData:
    plugin_name: str = field(1, STRING)
    content: Bytes = field(2, BYTES)  # JSON: device, outputSlot, numChunks and chunkIndex


@dataclass(slots=True)
class SummaryMetadata:
    plugin_data: PluginData | None = optional(1, PluginData)


@dataclass(slots=True)
class SummaryValue:
    tag: str = field(1, STRING)  # the node
    node_name: str = field(7, STRING)  # the watch key
    tensor: Bytes | None = optional(8, BYTES)
    metadata: SummaryMetadata | None = optional(9, SummaryMetadata)


@dataclass(slots=True)
class Summary:
    value: list[SummaryValue] = repeated(1, SummaryValue)


@dataclass(slots=True)
class LogMessage:
    message: str = field(2, STRING)


@dataclass(slots=True)
class Event:
    wall_time: float = field(1, DOUBLE)  # in microseconds
    graph_def: Bytes | None = optional(4, BYTES)
    summary: Summary | None = optional(5, Summary)
    log_message: LogMessage | None = optional(6, LogMessage)


@dataclass(slots=True)
class StateChange:
    state: int = field(1, INT)
    node_name: str = field(2, STRING)
    output_slot: int = field(3, INT)
    debug_op: str = field(4, STRING)


@dataclass(slots=True)
class EventReply:
    debug_op_state_changes: list[StateChange] = repeated(1, StateChange)


@dataclass(slots=True)
class Trace:
    """Its ids are keys of a map to strings."""

    lineno: int = field(2, INT)
    file_id: int = field(6, INT)
    function_id: int = field(7, INT)
    line_id: int = field(8, INT)


@dataclass(slots=True)
class CodeDef:
    traces: list[Trace] = repeated(1, Trace)  # the outermost first


@dataclass(slots=True)
class IdToString:
    key: int = field(1, INT)
    value: str = field(2, STRING)


@dataclass(slots=True)
class OpLogEntry:
    name: str = field(1, STRING)
    code_def: CodeDef | None = optional(4, CodeDef)


@dataclass(slots=True)
class OpLog:
    log_entries: list[OpLogEntry] = repeated(1, OpLogEntry)
    id_to_string: list[IdToString] = repeated(2, IdToString)


@dataclass(slots=True)
class CallTraceback:
    call_type: int = field(1, INT)  # 1 for a graph, 2 for an eager call
    call_key: str = field(2, STRING)
    graph_traceback: OpLog | None = optional(5, OpLog)
    graph_version: int = field(6, INT)


@dataclass(slots=True)
class DebuggedSourceFile:
    host: str = field(1, STRING)
    file_path: str = field(2, STRING)
    last_modified: int = field(3, INT)  # in nanoseconds
    bytes: int = field(4, INT)
    lines: list[str] = repeated(5, STRING)


@dataclass(slots=True)
class DebuggedSourceFiles:
    source_files: list[DebuggedSourceFile] = repeated(1, DebuggedSourceFile)
