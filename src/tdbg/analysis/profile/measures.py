"""The stored times of a step, matched with the nodes that they are of."""

from __future__ import annotations

import dataclasses
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tdbg.model import families, times
from tdbg.model.dtypes import Array
from tdbg.model.graph import Block, Node, Step
from tdbg.model.location import Stack
from tdbg.model.op import OUTPUT, Kind, Site, Trait, flatten
from tdbg.recording import blocks
from tdbg.recording.part import Part
from tdbg.recording.segment import MALFORMED

HOST = "cpu"
_ON_HOST = frozenset({HOST, "meta", ""})
_UNNAMED_DEVICE = "accelerator"  # of an adapter that reads its tensors on the host
_NO_KERNEL = (Kind.VIEW, Kind.ALLOCATE)
_NO_OP = (Kind.LEAF, Kind.REREAD)
_HIGHEST_TOLL = 20_000  # nanoseconds


class Measures(NamedTuple):
    """Of the nodes that have times. `columns` has the three of `times.Times`, as its rows."""

    nodes: list[Node]
    devices: list[str]
    memory: list[int]
    columns: Array
    untimed: int  # the other ops


def has_times(part: Part, step: int) -> bool:
    """It does not unpack the step. On a GPU, the host's times alone would mislead."""
    if (block := max(part.packed(step), key=lambda b: b.nodes, default=None)) is None:
        return False
    try:
        is_on_host = bool(block.times) and blocks.devices_of(block) <= _ON_HOST
    except MALFORMED:
        return False
    return is_on_host or times.has_device_times(block.times, block.nodes)


def measure(step: Step, *, has_toll: bool) -> Measures:
    """`has_toll` is for an engine to which PyTorch hands each op in Python."""
    nodes, devices, memory, rows, untimed = [], [], [], [], 0
    for block in step.blocks:
        stored = np.array(times.unpack(block.times, len(block.nodes)))
        new_bytes, (_, hosts, on_device) = _new_bytes(block), stored.tolist()
        joined, kept = _joined(block, hosts), []
        for node, host, device_time in zip(block.nodes, hosts, on_device, strict=True):
            if not host >= 0:
                untimed += host != times.JOINED and node.site.kind not in _NO_OP
                continue
            at, device = node.position, _device_of(node)
            if not math.isnan(device_time):
                device = _UNNAMED_DEVICE if device == HOST else device
            elif device != HOST and node.site.kind in _NO_KERNEL:
                stored[2, at] = 0
            elif device != HOST or host == times.WAITED:
                untimed += 1
                continue
            size = new_bytes[at]
            if at in joined:
                node, size = _as_one(joined[at], new_bytes)
            nodes.append(node)
            devices.append(device)
            memory.append(size)
            kept.append(at)
        rows.append(stored[:, kept])
    columns = np.concatenate(rows, axis=1) if rows else np.zeros((3, 0))
    columns[0] = np.nan_to_num(columns[0], posinf=0)
    if has_toll and nodes:
        # No clock sees that handing over. It is nearly all of the shortest leads.
        columns[0] -= min(float(np.quantile(columns[0], 0.1)), _HIGHEST_TOLL)
    columns[0] = np.maximum(columns[0], 0)
    return Measures(nodes, devices, memory, columns, untimed)


def median(own: Measures, others: Sequence[Measures]) -> Measures:
    """The nodes of `own`, with the median times of the nodes that have their names."""
    places = {(node.name, node.op): at for at, node in enumerate(own.nodes)}
    table = np.full((len(others), *own.columns.shape), math.nan)
    for layer, other in zip(table, others, strict=True):
        found = np.array([places.get((node.name, node.op), -1) for node in other.nodes], int)
        layer[:, found[found >= 0]] = other.columns[:, found >= 0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the nodes that no other step has
        middle = np.nanmedian(table, axis=0)
    return own._replace(columns=np.where(np.isnan(middle), own.columns, middle))


def _device_of(node: Node) -> str:
    for tensors in (node.outputs, node.inputs):
        for tensor in tensors:
            if tensor.layout.device not in _ON_HOST:
                return tensor.layout.device
    return HOST


def _new_bytes(block: Block) -> list[int]:
    """For each node, the size of the outputs that lie in memory which nothing had before."""
    sizes, seen = [0] * len(block.nodes), set()
    for tensor in block.tensors:
        if tensor.buffer not in seen:
            seen.add(tensor.buffer)
            node = tensor.node
            if node.site.kind not in (*_NO_OP, Kind.VIEW) and not _overwrites(node):
                sizes[node.position] += tensor.layout.nbytes
    return sizes


def _overwrites(node: Node) -> bool:
    """Memory from before the block has no leaf if it is not read."""
    first = node.args[0] if node.args else None
    if first == OUTPUT or (type(first) is list and OUTPUT in first):
        return True
    return bool(node.kwargs) and OUTPUT in flatten(node.kwargs.values())


def _joined(block: Block, hosts: list[float]) -> dict[int, list[Node]]:
    """The nodes of each compiled call that was logged op by op, by the first of them."""
    groups: dict[int, list[Node]] = {}
    first = -1
    for at, host in enumerate(hosts if times.JOINED in hosts else ()):
        if host >= 0:
            first = at
        elif host == times.JOINED and first >= 0:
            groups.setdefault(first, [block.nodes[first]]).append(block.nodes[at])
    return groups


def _as_one(group: list[Node], new_bytes: list[int]) -> tuple[Node, int]:
    """A node that stands for a compiled call, and the size of its results."""
    if (region := next((n for n in group if n.meaning == families.COMPILED), None)) is not None:
        return region, new_bytes[region.position]
    sites = {node.site for node in group}
    scope = ".".join(_common_start([site.scope.split(".") for site in sites]))
    stack = _common_callers([site.stack + site.related for site in sites])
    site = Site(families.COMPILED, "", Kind.OPAQUE, Trait.IMPURE, (), scope, stack, ())
    used = {tensor.node for node in group for tensor in node.inputs}
    size = sum(new_bytes[node.position] for node in group if node not in used)
    return dataclasses.replace(group[0], site=site), size


def _common_start(lists: Sequence[Sequence[Any]]) -> list[Any]:
    alike = itertools.takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))
    return [items[0] for items in alike]


def _common_callers(stacks: list[Stack]) -> Stack:
    stacks = [stack for stack in stacks if stack]
    lines = [[frame[:2] for frame in reversed(stack)] for stack in stacks]
    count = len(_common_start(lines))
    return stacks[0][-max(count, 1) :] if stacks else ()
