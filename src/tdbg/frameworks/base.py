"""What the engines of frameworks that log through a `Scribe` have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path

from tdbg.capture import arrays, numpy_warnings
from tdbg.capture.gate import Gate
from tdbg.capture.hooks import Hooks
from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.capture.recorder import Listener, Recorder
from tdbg.capture.scribe import Scribe
from tdbg.capture.timeline import Sink
from tdbg.model.dtypes import Array
from tdbg.model.layout import Layout
from tdbg.model.outcome import Failure


class BaseEngine:
    """All its summaries are made at once, and all its leaves are arrays on the host."""

    folder: str  # where the framework's own source is
    version: str
    has_light_mode = has_regions = False

    def __init__(
        self, sink: Sink, listener: Listener, max_memory: int, mailbox: Path, native: None
    ) -> None:
        self.listener = listener
        self.recorder = Recorder(self, sink, listener, max_memory)
        self.hooks = Hooks(self.recorder, listener.on_bug)
        self.scribe = Scribe(self.recorder, listener.on_first_op)

    def install(self, *, is_late: bool) -> None:
        self.hooks.on_removal(numpy_warnings.watch_shown(self._note_warning))

    def state(self) -> Sequence[Watched]:
        """The weights, buffers and optimizer state, as they are now."""
        raise NotImplementedError

    def leaf_gradients(self) -> Mapping[str, Value]:
        """Those of the last backward pass, by `NAME.grad`."""
        raise NotImplementedError

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        """Whether an update is to be expected that touches none of these weights."""
        raise NotImplementedError

    @staticmethod
    def has_op(op: str) -> bool:
        raise NotImplementedError

    def before_the_end(self) -> None:
        """The program has ended well."""

    def explain(self, error: BaseException) -> Failure:
        stack = self.recorder.stacks.of_traceback(error.__traceback__)
        self.recorder.check_raised(stack, str(error))
        return Failure(type(error).__name__, str(error), stack, self.recorder.timeline.step)

    def set_gate(self, gate: Gate | None) -> None:
        self.scribe.gate = gate

    def open_regions(self, harmed: Value, read: Callable[[int], Array | None]) -> None:
        """Most compiled code is opened as it is logged. `_open_behind` is for the rest."""
        gate, self.scribe.gate = self.scribe.gate, None  # A prompt must not pause at these ops.
        try:
            self._open_behind(harmed, read)
        finally:
            self.scribe.gate = gate
        self.recorder.settle_quietly()

    @staticmethod
    def threads() -> int:
        return 0

    @staticmethod
    def address(buffer: Array, layout: Layout) -> int:
        return arrays.address(buffer)

    @staticmethod
    def copy_on_device(buffer: Array, layout: Layout) -> Array:
        return buffer.copy()

    @staticmethod
    def fetch(source: Array, layout: Layout) -> Array:
        return source

    @staticmethod
    def has_unread_summaries() -> bool:
        return False

    def read_summaries(self) -> None:
        """None is ever pending."""

    def forget_freed(self) -> None:
        """A tensor takes its entry with it."""

    def on_new_step(self) -> None:
        """Nothing is kept by step."""

    def _open_behind(self, harmed: Value, read: Callable[[int], Array | None]) -> None:
        """An engine that sets `has_regions` logs here the ops that led to a harm."""

    def _note_warning(self, message: str, file: str, line: int) -> None:
        self.hooks.note_warning(message, file, line)
