"""What rules remember of a run together. Its size does not depend on the number of steps."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from tdbg.analysis.findings.pulse import Pulse, Update
from tdbg.model.conduct import Holder, Weight
from tdbg.model.dtypes import Array
from tdbg.model.location import Stack
from tdbg.model.op import Site
from tdbg.model.summary import Summary
from tdbg.recording.history import History

NEGLIGIBLE_RATE = 1e-6
_COLLAPSED_RATE = 1e-4  # of its peak
_RECENT_UPDATES = 32
_RECENT_LOSSES = 32
_FIRST_LOSSES = _FIRST_UPDATES = 3
_MOST_SERIES = 16

# Is given how many times its op has run before in the block, and that op's output.
Reading = Callable[[int, Array], None]


@dataclass
class Record:
    """One weight. Its steps are those at which it was looked at, so they are not exact."""

    weight: Weight  # as last seen
    made_at: Stack
    began_loaded: bool
    began_frozen: bool
    first_step: int
    counted_in: int
    first: Summary | None = None
    first_read_in: int = 0
    summary: Summary | None = None
    read_in: int = 0
    changed_in: int | None = None
    first_gradient_in: int | None = None
    last_gradient_in: int | None = None

    def see(self, step: int, summary: Summary | None) -> None:
        if summary is not None and summary.negative >= 0 and step >= self.read_in:
            if self.summary is not None and _differ(summary, self.summary):
                self.changed_in = step
            if self.first is None:
                self.first, self.first_read_in = summary, step
            self.summary, self.read_in = summary, step

    @property
    def is_as_initialised(self) -> bool:
        is_copy = any(frame.function == "deepcopy" for frame in self.made_at)
        return self.changed_in is None and not (self.weight.is_loaded or is_copy)


Records = dict[str, Record]


def holder_of(records: Records) -> Holder | None:
    """Of weights that have the same."""
    return next(iter(records.values())).weight.holder


def first_step_of(records: Records) -> int:
    return min(record.first_step for record in records.values())


class LossSeries:
    """The losses that one place in the program made."""

    def __init__(self) -> None:
        self.first: list[float] = []
        self.recent: collections.deque[tuple[int, float]] = collections.deque(maxlen=_RECENT_LOSSES)
        self.is_positive = True
        self.first_sizes: tuple[float, int] | None = None  # its multiplier's, and its batch's

    def add(self, step: int, loss: float) -> None:
        self.first += [loss] * (len(self.first) < _FIRST_LOSSES)
        self.recent.append((step, loss))
        self.is_positive &= loss >= 0

    def since(self, step: int) -> LossSeries:
        later = LossSeries()
        for entry in self.recent:
            if entry[0] >= step:
                later.add(*entry)
        return later

    @property
    def start(self) -> float:
        """The first loss alone shows where a run began that blew up at once."""
        middle = statistics.median(self.first)
        return self.first[0] if middle > 2 * self.first[0] > 0 else middle

    def level(self, count: int = 8) -> float:
        return statistics.median([loss for _, loss in self.recent][-count:])


@dataclass
class Course:
    """The updates of one optimizer. `takes_over` says that its weights had been trained before."""

    first_step: int
    takes_over: bool
    first_norms: list[float] = field(default_factory=list)
    peak_norm: float = 0.0
    peak_rate: float = 0.0
    had_rate_in: int = 0  # the last step whose rate had not collapsed

    @property
    def collapsed_rate(self) -> float:
        """The peak alone may be that of a range test, which is far above any that trains."""
        return min(_COLLAPSED_RATE * self.peak_rate, NEGLIGIBLE_RATE)

    def add(self, update: Update) -> None:
        if len(self.first_norms) < _FIRST_UPDATES and update.norm > 0:
            self.first_norms.append(update.norm)
        self.peak_norm = max(self.peak_norm, update.norm)
        if (rate := update.rate or 0.0) >= self.collapsed_rate:
            self.peak_rate, self.had_rate_in = max(self.peak_rate, rate), update.step


class Run:
    def __init__(self, history: Callable[[], History]) -> None:
        """`history` reads the recording, so it is for wording a finding and not for testing."""
        self.history = history
        self.weights: dict[str, Record] = {}
        self.updates: collections.deque[Update] = collections.deque(maxlen=_RECENT_UPDATES)
        self.losses: dict[Site, LossSeries] = {}
        self.courses: dict[int | None, Course] = {}  # by optimizer, the latest to step last
        self.backward_passes = 0
        self.readings: dict[Site, Reading] = {}

    def add(self, pulse: Pulse) -> None:
        self.backward_passes += len(pulse.conduct.backward_calls)
        if pulse.conduct.weights:
            self._count(pulse.step, pulse.conduct.weights)
        for update in pulse.updates:
            self._note(update)
        while len(self.courses) > max(_MOST_SERIES, len(pulse.updates)):
            del self.courses[next(iter(self.courses))]
        for site, loss in pulse.losses.items():
            if site not in self.losses:
                if len(self.losses) >= _MOST_SERIES:
                    del self.losses[next(iter(self.losses))]
                self.losses[site] = LossSeries()
            self.losses[site].add(pulse.step, loss)

    @property
    def is_resumed(self) -> bool:
        """Whether all that learns was loaded. The first losses may then be as low as they get."""
        learning = [r for r in self.weights.values() if r.weight.holder and r.weight.is_trainable]
        return bool(learning) and all(record.began_loaded for record in learning)

    def by_holder(self) -> dict[int | None, Records]:
        """The trainable weights whose values have been seen, by their optimizer."""
        found: dict[int | None, Records] = collections.defaultdict(dict)
        for name, record in self.weights.items():
            if record.weight.is_trainable and record.first is not None:
                found[record.weight.holder and record.weight.holder.key][name] = record
        return found

    def applied(self, holder: int | None) -> list[Update]:
        """An optimizer's last updates that no scaler skipped."""
        return [u for u in self.updates if u.holder == holder and not u.is_skipped]

    def is_set_aside(self, weight: str) -> bool:
        """Whether its module is in evaluation mode, while others that learn are not."""
        learning = (r.weight for r in self.weights.values() if r.weight.holder)
        is_in_evaluation_mode = self.weights[weight].weight.is_in_evaluation_mode
        return is_in_evaluation_mode and not all(each.is_in_evaluation_mode for each in learning)

    def has_changed(self, weight: str) -> bool:
        return weight in self.weights and self.weights[weight].changed_in is not None

    def has_loss_fallen(self, to_share: float) -> bool:
        """Whether any loss is down to this share of what it was at first."""
        return any(
            s.start - s.level() > (1 - to_share) * abs(s.start) for s in self.losses.values()
        )

    def _note(self, update: Update) -> None:
        if (course := self.courses.pop(update.holder, None)) is None:
            course = Course(update.step, any(map(self.has_changed, update.gradients)))
            if not course.takes_over:
                self.losses = {}  # A new model starts from the top.
        course.add(update)
        self.courses[update.holder] = course
        self.updates.append(update)

    def _count(self, step: int, weights: dict[str, Weight]) -> None:
        records = {}
        for name, weight in weights.items():
            record = self.weights.get(name)
            if record is None or record.weight.key != weight.key:
                is_frozen = not weight.is_trainable
                record = Record(weight, weight.written_at, weight.is_loaded, is_frozen, step, step)
            record.weight, record.counted_in = weight._replace(value=None), step
            record.see(step, Summary.unpack(weight.value.row) if weight.value else None)
            if weight.has_gradient:
                if record.last_gradient_in is None:
                    record.first_gradient_in = step
                record.last_gradient_in = step
            records[name] = record
        self.weights = records
        self._recognise_new_models(step)

    def _recognise_new_models(self, step: int) -> None:
        """One that began between two counts was taken for the last model with the same names."""
        held = [(r.weight.holder.key, r) for r in self.weights.values() if r.weight.holder]
        for key in {key for key, _ in held} - {key for key, r in held if r.first_step < step}:
            if (course := self.courses.get(key)) and course.takes_over:
                course.takes_over = False
                later = {site: each.since(course.first_step) for site, each in self.losses.items()}
                self.losses = {site: each for site, each in later.items() if each.recent}


def _differ(a: Summary, b: Summary) -> bool:
    if a.nonfinite or not a.count:
        return repr(a) != repr(b)
    # On a GPU, the last bits of a sum depend on which other tensors shared its launch.
    rounding = 1e-14 * a.mean_abs
    return (
        abs(a.mean - b.mean) > rounding
        or abs(a.mean_abs - b.mean_abs) > rounding
        or abs(a.variance - b.variance) > 1e-14 * a.variance + rounding * a.mean_abs
        or not a.agrees_with(b)
    )
