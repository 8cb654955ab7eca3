"""Capture of a TensorFlow program. Eager ops are logged as they run, and graphs stay graphs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence, Set

from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.frameworks.base import BaseEngine
from tdbg.frameworks.tensorflow import failures, internals, ops, places
from tdbg.frameworks.tensorflow.batches import Batches
from tdbg.frameworks.tensorflow.eager import Eager
from tdbg.frameworks.tensorflow.fitting import Fitting
from tdbg.frameworks.tensorflow.functions import Functions
from tdbg.frameworks.tensorflow.graphs import Graphs
from tdbg.frameworks.tensorflow.keras_hooks import KerasHooks
from tdbg.frameworks.tensorflow.marking import Marker
from tdbg.frameworks.tensorflow.sessions import Sessions
from tdbg.frameworks.tensorflow.training import Training
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.frameworks.tensorflow.updates import EagerUpdates
from tdbg.frameworks.tensorflow.variables import Variables
from tdbg.frameworks.tensorflow.vectorising import Vectorising
from tdbg.model.dtypes import Array
from tdbg.model.outcome import Failure


class Engine(BaseEngine):
    folder = internals.FOLDER
    version = internals.VERSION
    has_regions = True  # A batch from `tf.data` is opened only after harm.

    def install(self, *, is_late: bool) -> None:
        super().install(is_late=is_late)
        hooks, scribe, recorder = self.hooks, self.scribe, self.recorder
        recorder.stacks.places_behind = places.places_behind
        places.note_earlier_conversions()
        where = places.Places(recorder.stacks)
        self._variables = variables = Variables(scribe)
        transcriber = Transcriber(scribe, variables)
        self._training = training = Training(scribe, variables, transcriber)
        self._graphs = Graphs(scribe, self.listener, where, variables, transcriber, training)
        self._batches = Batches(hooks, scribe, where, transcriber)
        Eager(hooks, scribe, where, variables, transcriber, training)
        Functions(hooks, recorder, where, variables, self._graphs)
        Sessions(hooks, scribe, self.listener, where, self._graphs)
        Fitting(hooks, training)
        Vectorising(hooks, where)
        marker = Marker(hooks, recorder, variables, training)
        updates = EagerUpdates(hooks, scribe, self.listener, where, variables)
        KerasHooks(hooks, scribe, variables, marker, updates)

    def state(self) -> Sequence[Watched]:
        return self._variables.state()

    def leaf_gradients(self) -> Mapping[str, Value]:
        return self._training.gradients()

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        return self._training.has_optimizer(apart_from)

    @staticmethod
    def has_op(op: str) -> bool:
        return ops.definition_of(op) is not None

    def before_the_end(self) -> None:
        self._graphs.open_last()

    def explain(self, error: BaseException) -> Failure:
        failed, self._graphs.failed = self._graphs.failed, None
        is_its_own = failed is not None and failures.is_caused_by(error, failed[0])
        ran = self._graphs.log_failure(failed[1]) if failed and is_its_own else None
        failure = dataclasses.replace(super().explain(error), message=failures.message_of(error))
        return failure if ran is None else failures.at_op(failure, ran, self.scribe)

    def _open_behind(self, harmed: Value, read: Callable[[int], Array | None]) -> None:
        self._batches.open_behind(harmed, read)

    def _note_warning(self, message: str, file: str, line: int) -> None:
        super()._note_warning(message, file, line)
        self.hooks.safely(self._batches.note_warning, message, file, line)
