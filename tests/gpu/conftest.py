"""These tests need an NVIDIA GPU, and are not collected without one.

The exception is the kernel's, which `scripts/test-kernel` runs in Triton's interpreter.
"""

import dataclasses
import functools
import os
import types
import warnings

import numpy as np
import pytest
import torch

from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.gpu import cuda

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"

collect_ignore_glob = ["programs/*"]
if not torch.cuda.is_available():
    collect_ignore_glob += ["test_cuda_*.py"] + ([] if IS_INTERPRETED else ["test_kernel.py"])


class Stream:
    """It runs its launches as late as a GPU may: when the host waits for them."""

    def __init__(self, streams):
        self.cuda_stream, self.pending, self._streams = len(streams.all), [], streams
        streams.all.append(self)

    def __enter__(self):
        self._outer, self._streams.current = self._streams.current, self

    def __exit__(self, *_):
        self._streams.current = self._outer

    def record_event(self):
        return self

    def synchronize(self):
        while self.pending:
            self.pending.pop(0)()


class InterpretedKernel:
    function = packed_metadata = None

    def __init__(self, streams, function, dtype):
        self._streams, self._function = streams, function

    def run(self, x, y, z, stream, function, metadata, report, on_enter, on_exit, *arguments):
        launch = functools.partial(self._interpret, (x, y, z), arguments)
        self._streams.all[stream].pending.append(launch)

    def _interpret(self, grid, arguments):
        from triton.runtime import interpreter

        # Most of its time would go to patching the language again at each call of a function.
        scopes, patch = {}, interpreter._patch_lang

        def patch_once(function):
            if function.__module__ not in scopes:
                scopes[function.__module__] = patch(function)
            return scopes[function.__module__]

        builder = interpreter.interpreter_builder
        # It would work out checks for overflow, and then not apply them.
        options = dataclasses.replace(builder.options, sanitize_overflow=False)
        with pytest.MonkeyPatch.context() as monkeypatch, np.errstate(all="ignore"):
            monkeypatch.setattr(builder, "options", options)
            monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "All-NaN")
                self._function[grid](*arguments)


def put_interpreter_in_place_of_gpu(monkeypatch):
    """Only the calls into CUDA are replaced."""
    from tdbg.frameworks.torch.gpu import launches

    def unpinned(size):
        memory = torch.empty(size, dtype=torch.uint8)
        return memory, memory.data_ptr()

    streams = types.SimpleNamespace(all=[])
    streams.current = Stream(streams)
    monkeypatch.setattr(torch.cuda, "Stream", functools.partial(Stream, streams))
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda index: streams.current)
    monkeypatch.setattr(internals, "current_stream_handle", lambda _: streams.current.cuda_stream)
    monkeypatch.setattr(internals, "current_gpu", lambda: 0)
    monkeypatch.setattr(internals, "is_capturing_graph", lambda: False)
    monkeypatch.setattr(cuda, "_pinned", unpinned)
    monkeypatch.setattr(launches, "_compile", functools.partial(InterpretedKernel, streams))


@pytest.fixture
def launched(monkeypatch):
    """The kernel's name and stream for each launch, on a GPU or in the interpreter."""
    from tdbg.frameworks.torch.gpu import launches

    if not torch.cuda.is_available():
        put_interpreter_in_place_of_gpu(monkeypatch)
    seen, load = [], launches._load.__wrapped__

    def load_watched(name, dtype, device):
        run, handles, table = load(name, dtype, device)
        return lambda *values: (run(*values), seen.append((name, values[3]))), handles, table

    monkeypatch.setattr(launches, "_load", load_watched)
    monkeypatch.setattr(cuda, "gpus", functools.cache(cuda.Gpus))
    yield seen
    cuda.gpus().wait()  # Its pinned memory is about to be freed.
