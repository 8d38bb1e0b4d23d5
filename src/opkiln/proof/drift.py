"""Allow for rounding that a model's own state blows up from call to call.

Adam scales a gradient that is nothing but rounding, such as that of a bias before a batch normalisation, up
to a whole step. No two runtimes then agree, and nor does the producer with itself on inputs that are moved in
their last digits. How far it then drifts sets the bound.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opkiln.errors import some
from opkiln.proof.calls import Call, Sessions, state_bound
from opkiln.proof.compare import TOLERANCE, Outputs, compare, gap
from opkiln.proof.nodewise import nudge
from opkiln.proof.samples import Feeds

#: The bounds to choose from. They lie far apart, so that every CPU chooses the same.
_TOLERANCES = (TOLERANCE, 0.01, 0.1)
#: Another runtime may drift this many times as far.
_LEEWAY = 8


def nudged_fractions(values: Feeds) -> Feeds:
    """Move floats in their last digits. Whole numbers stay, since they may be counts or indices."""
    moved = dict(nudge(values, 1))
    for name, array in values.items():
        if array.dtype.kind == "f":
            moved[name] = np.where(array == np.rint(array), array, moved[name])
    return moved


def allowing_drift(calls: Sequence[Call], nudged: Sequence[Outputs]) -> list[Call]:
    """The calls with their bounds. `nudged` has the producer's answers to them on nudged inputs."""
    answers = [call.outputs for call in calls if call.does == "run"]
    allowed = {output.name: output.allowed for output in compare(answers, answers).outputs}
    result, needed, lost = [], 0.0, set[str]()
    for call, other in zip(calls, nudged, strict=True):
        for name in call.outputs.keys() & other.keys():
            if call.outputs[name].dtype.kind not in "fc":
                continue
            bound = state_bound(call) if call.does == "read" else allowed[name]
            drift = _LEEWAY * gap(call.outputs[name], other[name])
            if drift > bound * (1 if call.does == "read" else _TOLERANCES[-1] / TOLERANCE):
                lost.add(name)
            elif call.does == "run" and drift:
                needed = max(needed, TOLERANCE * drift / bound)
        tolerance = next((each for each in _TOLERANCES if each >= needed), _TOLERANCES[-1])
        uncompared = sorted({*call.uncompared, *(lost & call.outputs.keys())})
        result.append(replace(call, tolerance=tolerance, uncompared=uncompared))
    return result


def drift_notes(sessions: Sessions) -> list[str]:
    """What the proof could not show because of drift."""
    runs = [call for calls in sessions for call in calls if call.does == "run"]
    cause, notes = "the model's own state blows rounding up from call to call", []
    if (widest := max(call.tolerance for call in runs)) > TOLERANCE:
        notes.append(f"{cause}, so later calls are held to {widest:g} of each output's spread")
    if lost := {name for call in runs for name in call.uncompared}:
        notes.append(f"{cause}, so in later calls only the shape of {some(lost)} is compared")
    return notes
