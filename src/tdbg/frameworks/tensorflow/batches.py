"""After harm by a batch from `tf.data`, joins it to the ops that spoiled it."""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable
from typing import Any

from tdbg.capture.hooks import Hooks
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.tensorflow import internals, meanings, pipelines
from tdbg.frameworks.tensorflow.events import Mark, Place, Ran
from tdbg.frameworks.tensorflow.interpreter import Interpreter
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.programs import Program
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.graph import Note
from tdbg.model.op import INPUT, Stage, Trait

_MOST_STEPS_AHEAD = 64  # by which a pipeline is taken to make a batch before it is used


class Batches:
    def __init__(
        self, hooks: Hooks, scribe: Scribe, places: Places, transcriber: Transcriber
    ) -> None:
        self._scribe, self._recorder = scribe, scribe.recorder
        self._places, self._transcriber = places, transcriber
        self._datasets: WeakValues[int, Any] = WeakValues()
        self._warnings: collections.deque[tuple[int, Note]] = collections.deque(maxlen=2)
        hooks.wrap(internals.OwnedIterator, "_create_iterator", self._iterate)

    def note_warning(self, message: str, file: str, line: int) -> None:
        """A generator runs in TensorFlow's threads, or within a call, and ahead of the steps."""
        if (
            internals.thread.is_unobserved
            or threading.current_thread() is not threading.main_thread()
        ):
            note = Note(0, message, self._recorder.stacks.at_line(file, line))
            self._warnings.append((self._recorder.steps.number, note))

    def open_behind(self, harmed: Value, read: Callable[[int], Array | None]) -> None:
        log = self._recorder.log
        for node in sorted(log.ancestors([harmed])):
            if log.sites[node].meaning != meanings.IMPORT or log.stages[node] != Stage.LOADING:
                continue
            outputs = log.outputs_of(node)
            twins = [self._twin(x, read) if x.is_suspect else x for x in outputs]
            if twins != outputs:
                site = self._scribe.site(
                    families.OPENED, log.sites[node].stack, traits=Trait.IMPURE | Trait.SHAPE_ONLY
                )
                arguments = [INPUT] * len(twins), {"region": node}
                self._scribe.add(site, Stage.LOADING.value, arguments, twins)
            elif any(x.is_suspect for x in outputs):
                earliest = self._recorder.steps.number - _MOST_STEPS_AHEAD
                recent = (note for step, note in self._warnings if step >= earliest)
                log.notes += [note._replace(position=node) for note in recent]

    def _iterate(self, create: Callable[..., Any], iterator: Any, dataset: Any) -> Any:
        if not internals.thread.is_unobserved and internals.context.executing_eagerly():
            self._datasets[id(dataset)] = dataset
        return create(iterator, dataset)

    def _twin(self, batch: Value, read: Callable[[int], Array | None]) -> Value:
        """Where the batch's NaN or Inf was made, or else the batch itself."""
        if (array := read(batch.position)) is None:
            return batch
        place = Place(self._recorder.log.sites[batch.node].stack, stage=Stage.LOADING)
        for tensor in list(self._transcriber.data.values()):
            if pipelines.is_in(tensor, array):
                return self._transcriber.read(tensor, place)
        with internals.unobserved():
            interpret = functools.partial(self._interpret, place)
            culprit = pipelines.find(list(self._datasets.values()), array, interpret)
        if culprit is None:
            return batch
        for item in culprit.tape:
            if isinstance(item, Ran):
                self._transcriber.write(item)
        return self._scribe.find(culprit.result) or batch

    def _interpret(
        self, place: Place, program: Program, arguments: list[Any]
    ) -> tuple[list[Ran | Mark], list[Any]]:
        interpreter = Interpreter(self._places, {}, {}, lambda _: None, self._recorder.most_nodes)
        return interpreter.tape, interpreter.run(program, arguments, place)
