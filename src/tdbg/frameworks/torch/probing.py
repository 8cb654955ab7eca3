"""Shows the outputs of an op to the probes that want them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from tdbg.capture.clock import CLOCK
from tdbg.frameworks.torch import buffers, internals
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.observer import Observer
from tdbg.model.dtypes import Array
from tdbg.model.layout import Layout
from tdbg.model.op import Kind


def show(observer: Observer, call: Call, result: Any) -> None:
    with CLOCK, observer.recorder.lock:
        if probes := [probe for probe in observer.recorder.probes if probe.wants(call.site)]:
            for value, tensor in zip(*observer.outputs(call, result), strict=True):
                for probe in probes if value.ready or call.site.kind is Kind.VIEW else ():
                    probe.take(call.log, value, functools.partial(_read, observer, tensor))


def _read(
    observer: Observer, tensor: torch.Tensor, most_elements: int | None = None
) -> Array | None:
    layout: Layout
    storage, layout = observer.tracker.locate(tensor)
    if storage is None or (tensor.is_cuda and internals.is_capturing_graph()):
        return None
    if most_elements is not None and layout.shape and layout.count > most_elements:
        rows = max(layout.shape[0] * most_elements // layout.count, 1)
        shape = rows, *layout.shape[1:]
        layout = Layout(layout.dtype, shape, layout.strides, layout.offset, layout.device)
    array = buffers.borrow(storage, layout).view()
    array.flags.writeable = False
    return array if array.shape == layout.shape else np.broadcast_to(array, layout.shape)
