"""One statistic of each layer in each step, however many of both there are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from tdbg.analysis.figures import health
from tdbg.analysis.index import StepIndex
from tdbg.analysis.updates import is_gradient
from tdbg.model.dtypes import Array
from tdbg.recording.history import ENTRY, History

STATISTICS = ("norm", "mean_abs", "max_abs", "std", "zero_share")


class LayerMap(NamedTuple):
    """A cell has the largest value among a layer's tensors in a span of steps, or else NaN.

    `steps` and `tensors` say where that is; `tensors` holds positions in `names`, or -1. A tensor
    with NaN or Inf takes the cell, and `broken` marks it.
    """

    layers: list[str]
    spans: list[tuple[int, int]]
    names: list[str]
    values: Array
    steps: Array
    tensors: Array
    broken: Array


def of_history(history: History, *, gradients: bool) -> tuple[History, list[str | None]]:
    """With the layer of each name, or None for one that is not wanted."""
    known = set(history.names)
    layers: list[str | None] = []
    for name in history.names:
        is_wanted = is_gradient(name) if gradients else f"{name}.grad" in known
        weight = name.removesuffix(".grad")
        layers.append((weight.rpartition(".")[0] or weight) if is_wanted else None)
    return history, layers


def of_outputs(indexes: Iterable[StepIndex]) -> tuple[History, list[str | None]]:
    """What each innermost module computed last, in these steps. A mask does not count as broken."""
    numbers: dict[tuple[str, str], int] = {}
    entries = []
    for index in indexes:
        for module in health.modules(index).values():
            tensor = None if module.children else module.output
            if tensor is not None and tensor.summary is not None:
                number = numbers.setdefault((tensor.name, module.scope), len(numbers))
                row = astuple(tensor.summary)
                entries.append(
                    (index.number, number, (0, 0, 0, *row[3:]) if tensor.deliberate else row)
                )
    layers: list[str | None] = [scope or "(model)" for _, scope in numbers]
    return History([name for name, _ in numbers], np.array(entries, ENTRY)), layers


def layer_map(
    history: History, layers: list[str | None], statistic: str, most_rows: int, most_columns: int
) -> LayerMap:
    labels = _folded([layer for layer in layers if layer is not None], most_rows)
    rows = {label: at for at, label in enumerate(dict.fromkeys(labels.values()))}
    row_of = np.array([-1 if layer is None else rows[labels[layer]] for layer in layers], np.intp)
    entries = history.entries[row_of[history.entries["name"]] >= 0]
    steps, positions = np.unique(entries["step"], return_inverse=True)
    width = min(len(steps), most_columns)
    column_of = np.arange(len(steps)) * width // max(len(steps), 1)
    summary = entries["summary"]
    is_broken = summary["nan"] + summary["neg_inf"] + summary["pos_inf"] > 0
    values = _statistic(summary, statistic)
    cells = row_of[entries["name"]] * width + column_of[positions]
    # Each cell takes the last of its entries in this order.
    order = np.lexsort((np.nan_to_num(values, nan=-1.0), is_broken))
    order = order[::-1][np.unique(cells[order][::-1], return_index=True)[1]]

    def grid(column: Array, empty: float) -> Array:
        filled = np.full(len(rows) * width, empty, column.dtype)
        filled[cells[order]] = column[order]
        return filled.reshape(len(rows), width)

    starts = np.searchsorted(column_of, np.arange(width + 1))
    spans = list(zip(steps[starts[:-1]].tolist(), steps[starts[1:] - 1].tolist(), strict=True))
    return LayerMap(
        list(rows),
        spans,
        history.names,
        grid(values, np.nan),
        grid(entries["step"], -1),
        grid(entries["name"], -1),
        grid(is_broken, False),
    )


def _folded(layers: list[str], most: int) -> dict[str, str]:
    """The row of each: the layer itself or, if there are too many, a module around it."""
    layers = list(dict.fromkeys(layers))
    for depth in range(max((layer.count(".") + 1 for layer in layers), default=0), 0, -1):
        labels = {layer: ".".join(layer.split(".")[:depth]) for layer in layers}
        if 1 < len(set(labels.values())) <= most or len(layers) <= most:
            return labels
    size = -(-len(layers) // most)
    return {layer: f"{layers[at - at % size]} …" for at, layer in enumerate(layers)}


def _statistic(summary: Array, statistic: str) -> Array:
    finite = summary["negative"] + summary["zero"] + summary["positive"]
    with np.errstate(all="ignore"):
        spread = np.sqrt(summary["variance"])
        values = {
            "norm": np.sqrt(finite) * np.hypot(spread, summary["mean"]),
            "mean_abs": summary["mean_abs"],
            "max_abs": np.maximum(np.abs(summary["min"]), np.abs(summary["max"])),
            "std": spread,
            "zero_share": summary["zero"] / finite,
        }[statistic]
    return np.where(finite > 0, values, np.nan)
