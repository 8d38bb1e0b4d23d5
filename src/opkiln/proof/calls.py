"""Prove a model on sequences of calls: one with state, or with several signatures."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Literal, Protocol

from opkiln.errors import BuildError
from opkiln.graphs.ir.tensors import Array
from opkiln.proof.compare import TOLERANCE, Comparison, Outputs, compare, gap, magnitude
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.prove import MismatchError, Proof
from opkiln.proof.samples import Feeds, Sample


@dataclass(frozen=True)
class Call:
    does: Literal["run", "reset", "read", "restore"]
    """Runs a signature, or resets, reads or restores the state. What is restored is what was last read."""
    signature: str = ""
    inputs: Feeds = field(default_factory=dict)
    fetch: Sequence[str] = ()
    targets: Sequence[str] = ()
    outputs: Mapping[str, Array] = field(default_factory=dict)
    """The right answers."""
    uncompared: Sequence[str] = ()
    """The tensors of `fetch` that have no one right value: a table's keys, and what drifts."""
    uses_a_file: bool = False
    tolerance: float = TOLERANCE
    """The bound on its float outputs, as a share of their spread. See drift.py."""


#: The calls of each session. A session begins with the model as it was saved.
Sessions = Sequence[Sequence[Call]]


class Player(Protocol):
    """Runs one model, call after call."""

    @property
    def description(self) -> str:
        """Where the model runs, to follow "in"."""

    def play(self, sessions: Sessions) -> list[list[Outputs]]:
        """What each call fetches. State that is saved in a form of the player's own need not be shown."""


def prove_calls(player: Player, sessions: Sessions, mend: str | None = None) -> tuple[Proof, Sessions]:
    """Raise MismatchError at a wrong answer. Returns the proof, and the calls with the player's answers."""
    answered = played(player, sessions)
    right, got = ([sample.outputs for sample in runs_of(each)] for each in (sessions, answered))
    comparison = compare(right, got)
    for output in comparison.outputs:
        if not output.mismatch:
            continue
        place = _first_wrong(sessions, answered, output.name, output.allowed)
        if place or math.isinf(output.error):
            raise MismatchError(f"in {player.description}, {output.name} {output.mismatch}{place}", mend=mend)
    for calls, answers in zip(sessions, answered, strict=True):
        for count, (call, answer) in enumerate(zip(calls, answers, strict=True)):
            if call.does == "read" and answer.outputs and (wrong := _wrong_state(call, answer.outputs)):
                raise MismatchError(f"in {player.description}, after {count} calls {wrong}", mend=mend)
    passed = Comparison(tuple(replace(output, mismatch=None) for output in comparison.outputs))
    widest = max(call.tolerance for calls in sessions for call in calls)
    return Proof(passed, runs_of(answered), widest), answered


def played(player: Player, sessions: Sessions) -> Sessions:
    """The same calls, with the player's answers."""
    answers = player.play(sessions)
    if list(map(len, answers)) != list(map(len, sessions)):
        raise BuildError(f"in {player.description}, some of the calls gave no answer")
    return [
        [replace(call, outputs=outputs) for call, outputs in zip(calls, given, strict=True)]
        for calls, given in zip(sessions, answers, strict=True)
    ]


def runs_of(sessions: Sessions) -> list[Sample]:
    """The calls that run a signature."""
    return [Sample(call.inputs, call.outputs) for calls in sessions for call in calls if call.does == "run"]


def write_calls(path: Path, sessions: Sessions) -> None:
    """Write the calls as JSON, and their arrays beside that."""
    listed = [
        [vars(call) | {"inputs": list(call.inputs), "outputs": list(call.outputs)} for call in calls]
        for calls in sessions
    ]
    path.write_text(json.dumps(listed), encoding="utf-8")
    sides = (side for calls in sessions for call in calls for side in (call.inputs, call.outputs))
    write_arrays(path.with_suffix(".npy"), (array for side in sides for array in side.values()))


def read_calls(path: Path) -> Sessions:
    arrays = read_arrays(path.with_suffix(".npy"))
    sessions = json.loads(path.read_text(encoding="utf-8"))
    for entry in chain.from_iterable(sessions):
        for side in ("inputs", "outputs"):
            entry[side] = {name: next(arrays) for name in entry[side]}
    return [[Call(**entry) for entry in entries] for entries in sessions]


def _first_wrong(sessions: Sessions, answered: Sessions, name: str, allowed: float) -> str:
    for calls, answers in zip(sessions, answered, strict=True):
        since = ""
        for count, (call, answer) in enumerate(zip(calls, answers, strict=True), 1):
            if call.does in ("reset", "restore"):
                since = f", after a {call.does}"
            bound = allowed * call.tolerance / TOLERANCE
            is_compared = name in answer.outputs and name not in call.uncompared
            if is_compared and gap(call.outputs[name], answer.outputs[name]) > bound:
                return f", first in call {count}{since}"
    return ""


def state_bound(read: Call) -> float:
    """The error allowed in a float of the state. It goes by the largest, since many are near zero."""
    return TOLERANCE * magnitude([array for array in read.outputs.values() if array.dtype.kind in "fc"])


def _wrong_state(call: Call, got: Outputs) -> str | None:
    right = {name: array for name, array in call.outputs.items() if name not in call.uncompared}
    allowed = state_bound(call) * call.tolerance / TOLERANCE
    for name, array in right.items():
        if (error := gap(array, got[name])) > (allowed if array.dtype.kind in "fc" else 0):
            return f"{name} is off by {error:.3g}"
    return None
