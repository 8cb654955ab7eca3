"""Calls of `Executor.run`. The program runs as it is, and is run again if its ops are wanted."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence, Set
from typing import Any

import paddle

from tdbg.capture.arrays import Sight
from tdbg.capture.clock import Lap
from tdbg.capture.hooks import Hooks
from tdbg.capture.judge import Loss, Watched
from tdbg.capture.log import ModelCall, Value
from tdbg.capture.recorder import Listener
from tdbg.capture.scribe import Scribe
from tdbg.capture.steps import Event, Update
from tdbg.frameworks.paddle import internals
from tdbg.frameworks.paddle.static import legacy, pir, transcript
from tdbg.frameworks.paddle.static.listing import Key, Listing
from tdbg.frameworks.paddle.static.opening import Opener, look, variable_in
from tdbg.frameworks.paddle.static.transcript import Run
from tdbg.frameworks.paddle.static.variables import Variables
from tdbg.frameworks.regions import Refusals
from tdbg.frameworks.weight_groups import WeightGroups
from tdbg.model.conduct import Holder, Turn, Weight
from tdbg.model.location import Stack
from tdbg.notices import say

_RUN = inspect.signature(paddle.static.Executor.run)
_MOST_PROGRAMS = 16


class Runs:
    def __init__(self, scribe: Scribe, hooks: Hooks, listener: Listener) -> None:
        self._scribe, self._recorder = scribe, scribe.recorder
        self._hooks, self._listener = hooks, listener
        self._variables = Variables(scribe)
        self._programs: dict[tuple[int, int], tuple[Any, Listing, Opener]] = {}
        self._groups = WeightGroups()
        self._last_closed: Run | None = None
        self._refusals, self._say_once = Refusals(), functools.cache(say)

    def install(self) -> None:
        self._hooks.wrap(paddle.static.Executor, "run", self._run)

    def state(self, stack: Stack) -> list[Watched]:
        return self._variables.state(stack)

    def has_optimizer(self, apart_from: Set[int]) -> bool:
        return self._groups.has_one_apart_from(apart_from)

    def open_last(self) -> None:
        """So that the last step can be inspected."""
        run, log = self._last_closed, self._recorder.log
        if run is None or run.serial != log.serial:
            return
        if self._listener.wants_every_op(0, unasked_too=True) and (sights := self._open(run)):
            transcript.log_ops(self._scribe, run, sights)
            transcript.log_fetches(self._scribe, run)
            log.named.update(_gradients(run))

    def _run(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if internals.thread.is_unobserved:
            return run(*args, **kwargs)
        begun = self._hooks.safely(self._begin, args, kwargs)
        with internals.unobserved():
            lap = Lap()
            results = run(*args, **kwargs)
        if begun is not None:
            self._hooks.safely(self._end, begun, results, lap.end())
        return results

    def _begin(self, args: Any, kwargs: Any) -> Run | None:
        try:
            given = _RUN.bind(*args, **kwargs).arguments
        except TypeError:  # Paddle is about to say so.
            return None
        program = given.get("program") or paddle.static.default_main_program()
        program, feed = getattr(program, "_program", program), given.get("feed") or {}
        feed = feed[0] if isinstance(feed, list | tuple) else feed
        if not hasattr(program, "global_block") or not isinstance(feed, dict):
            return None
        listing, opener = self._listed(program, given["self"].place)
        if not listing.gradients and not listing.feeds:  # It only initialises variables.
            return None
        if given.get("use_prune"):
            self._say_once("a run with use_prune is not recorded.")
            return None
        fetches, scope = given.get("fetch_list"), given.get("scope") or paddle.static.global_scope()
        fetches = (
            fetches if isinstance(fetches, list | tuple) else [fetches] * (fetches is not None)
        )
        is_plain = all(
            isinstance(x, str | paddle.pir.Value | paddle.static.Variable) for x in fetches
        )
        return Run(
            listing,
            opener,
            scope,
            self._recorder.stacks.here(),
            paddle.get_rng_state(),
            dict(zip(_names(fetches), map(listing.key_of, fetches), strict=True))
            if is_plain
            else {},
            {name: look(data) for name, data in feed.items() if name in listing.feeds},
            {name: variable_in(scope, name) for name in listing.updated},
        )

    def _listed(self, program: Any, place: Any) -> tuple[Listing, Opener]:
        is_pir = isinstance(program, paddle.pir.Program)
        key = id(program), program.num_ops() if is_pir else len(program.global_block().ops)
        if key not in self._programs:
            if len(self._programs) >= _MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            listing = (pir if is_pir else legacy).listing_of(program, self._recorder.stacks)
            self._programs[key] = program, listing, Opener(program, listing, place)
        return self._programs[key][1:]

    def _end(self, run: Run, fetches: Any, lap: Lap) -> None:
        recorder, listing, stack = self._recorder, run.listing, run.stack
        # A schedule sets the learning rate within the call, so what no op writes is read now.
        now = {name: variable_in(run.scope, name) for name in listing.variables}
        run.before = now | run.before
        pairs = zip(run.fetched.values(), fetches or (), strict=False)
        results = {key: look(data) for key, data in pairs if key is not None}
        results |= {key: now[name] for name, key in listing.updated.items() if name in now}
        update = Update(frozenset(hash((id(run.scope), name)) for name in listing.gradients), stack)
        self._scribe.before_op(stack)
        if listing.gradients:
            self._groups.note(update.weights)
            recorder.before(stack, Event.UPDATE, update)
            recorder.backward_begins(stack, is_sure=True)
        else:
            recorder.model_call_begins(stack, has_gradient=False, is_whole=True)
        first, run.serial = len(recorder.log.sites), recorder.log.serial
        self._variables.read(run)
        transcript.log_feeds(self._scribe, run)
        with self._scribe.timing(lap):
            is_opened = self._log(run, {k: s for k, s in results.items() if k not in run.values})
        self._variables.write(run, now)
        transcript.log_fetches(self._scribe, run)
        nodes = range(first, len(recorder.log.sites))
        batch = next((s.layout.shape[0] for s in run.feeds.values() if s.layout.shape), 0)
        recorder.log.batches.append((first, batch))
        if listing.gradients:
            self._update(run, update, nodes, is_opened=is_opened)
        else:
            outputs = [run.values[key] for key in run.fetched.values() if key in run.values]
            recorder.model_call_ended(stack, ModelCall(nodes, False), outputs)

    def _log(self, run: Run, results: dict[Key, Sight]) -> bool:
        """Whether it was logged op by op."""
        listing, steps = run.listing, self._recorder.steps
        bad = {key for key, sight in results.items() if sight.is_nonfinite}
        is_wanted = self._listener.wants_every_op(steps.number, unasked_too=bool(listing.gradients))
        sights = self._open(run) if bad or is_wanted else None
        if sights and all(sights[key].is_nonfinite for key in bad.intersection(sights)):
            # The results are the program's own, should the second run differ in its last bits.
            for line in transcript.log_ops(self._scribe, run, sights | results):
                self._refusals.tell(f"a static program's `{line.op.name}`", line.why_closed)
            self._last_closed = None
            return True
        transcript.log_region(self._scribe, run, results, listing.why_closed if bad else None)
        if listing.gradients or not steps.is_training:
            self._last_closed = run
        return False

    def _open(self, run: Run) -> dict[Key, Sight] | None:
        listing = run.listing
        if not listing.why_closed:
            try:
                return run.opener.run(run.feeds, run.before, run.random_state)
            except Exception as error:
                text = str(error).strip().rpartition("\n")[2].strip()
                listing.why_closed = (
                    f"its values cannot be fetched ({type(error).__name__}: {text})"
                )
        self._refusals.tell("a static program", listing.why_closed)
        return None

    def _update(self, run: Run, update: Update, nodes: range, *, is_opened: bool) -> None:
        recorder, listing, log = self._recorder, run.listing, self._recorder.log
        conduct, gradients = recorder.timeline.conduct, _gradients(run)
        losses = [run.values[key] for key in listing.losses if key in run.values]
        recorder.backward_ended([Loss(v, log.serial, run.stack, nodes, True) for v in losses])
        conduct.is_light |= not is_opened
        weights = {name: run.values[listing.variables[name]] for name in listing.gradients}
        recorder.timeline.history.update(weights)
        recorder.update_begins(update)
        rate, known = None, run.before.get(listing.rate or "")
        if known is not None and known.array is not None and known.array.size == 1:
            recorder.note_learning_rate(rate := float(known.array.item()))
        holder = Holder(min(update.weights), "optimizer", rate, run.stack)
        if gradients:
            conduct.turns.append(Turn(run.stack, gradients, holder.key, rate, listing.is_scaled))
            if recorder.timeline.wants_census(recorder.timeline.step):
                conduct.weights.update({n: _counted(n, v, holder) for n, v in weights.items()})
        # Without its gradients, only the weights can show that a bad loss was applied.
        recorder.judge_update(run.stack, gradients, is_excused=listing.is_scaled)
        recorder.update_ended(update)


def _names(fetches: Sequence[Any]) -> list[str]:
    """A value of PIR has no name, so it goes by its place, as does one that is asked for twice."""
    names = list[str]()
    for at, item in enumerate(fetches):
        name = item.name if isinstance(item, paddle.static.Variable) else item
        names.append(name if isinstance(name, str) and name not in names else f"fetch_list[{at}]")
    return names


def _gradients(run: Run) -> dict[str, Value]:
    named = run.listing.gradients.items()
    return {f"{name}.grad": run.values[key] for name, key in named if key in run.values}


def _counted(name: str, value: Value, holder: Holder) -> Weight:
    return Weight(
        name,
        hash(name),
        holder.key,
        value,
        is_trainable=True,
        has_gradient=True,
        is_in_evaluation_mode=False,
        is_loaded=False,
        written_at=(),
        holder=holder,
    )
