"""The explanation of a harm, as plain data that is stored in the recording."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from tdbg.model.exchange import Call
from tdbg.model.location import Frame
from tdbg.model.op import PHASES
from tdbg.recording import typed


@dataclass(frozen=True)
class Origin:
    """The op where a harmful value was born."""

    step: int
    phase: str
    op: str
    node: str
    tensor: str
    file: str | None
    line: int | None
    rank: int
    cause: str


@dataclass(frozen=True)
class Place:
    """A line worth showing, under a heading, with a label for its marked expression."""

    role: Literal["forward", "library", "source", "hint"]
    heading: str
    frame: Frame
    label: str


@dataclass(frozen=True)
class OperandFacts:
    name: str
    tensor: str
    layout: str
    value: str  # at the element that went wrong
    range: str


@dataclass(frozen=True)
class Hop:
    """A tensor on the path from origin to harm."""

    tensor: str
    step: int
    is_view: bool
    frame: Frame | None
    content: str
    turns_to_nan: bool


@dataclass(frozen=True)
class Growth:
    """`table` holds the largest magnitude of a few tensors at `steps`. `began` may be None."""

    text: str
    began: int | None
    steps: list[int]
    table: dict[str, list[str]]
    advice: list[str]


@dataclass(frozen=True)
class Crossing:
    """A rank on the way from origin to harm, and the collective that it gave the value to."""

    rank: int
    call: Call


@dataclass
class Verdict:
    origin: Origin
    value: str  # NaN, Inf or -Inf
    frame: Frame | None
    stack: list[Frame]
    recorded_step: int  # the step to ask for the origin's tensor in
    harm: str
    advice: list[str]
    element: str = ""  # the index that the operands' values are taken at
    where: str = ""
    remarks: list[str] = field(default_factory=list)  # on the cause
    operands: list[OperandFacts] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    path: list[Hop] = field(default_factory=list)
    growth: Growth | None = None
    notes: list[str] = field(default_factory=list)  # on the limits of this explanation
    arrival: Call | None = None  # The origin is this collective, and so may be another rank's.
    # Only in a job's verdict, which is not stored.
    crossings: list[Crossing] = field(default_factory=list)
    ranks: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """`asdict` would take seconds to copy a long path."""
        return asdict(replace(self, path=[])) | {"path": [vars(hop) for hop in self.path]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Verdict:
        verdict = typed.decode(cls, data | {"crossings": []})
        typed.require(verdict.origin.phase in PHASES, "the phase")
        if verdict.arrival is not None:
            verdict.arrival.check()
        if (growth := verdict.growth) is not None:
            typed.require(
                all(len(row) == len(growth.steps) for row in growth.table.values()), "a row"
            )
        return verdict
