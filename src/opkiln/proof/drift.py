"""Allow for rounding that a model's own state blows up from call to call.

Adam scales a gradient that is nothing but rounding, such as that of a bias before a batch normalisation, up
to a whole step. No two runtimes then agree, and nor does the producer with itself on inputs that are moved in
their last digits. How far it then drifts sets the bound.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opkiln.proof.calls import Call, state_bound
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
    result, needed = [], 0.0
    for call, other in zip(calls, nudged, strict=True):
        drift = {
            name: _LEEWAY * gap(array, other[name])
            for name, array in call.outputs.items()
            if name in other and array.dtype.kind in "fc"
        }
        if call.does == "read":
            loose = [name for name in drift if drift[name] > state_bound(call)]
            call = replace(call, uncompared=sorted({*call.uncompared, *loose}))
        shares = (TOLERANCE * drift[name] / allowed[name] for name in drift if allowed.get(name))
        needed = max([needed, *shares])
        result.append(replace(call, tolerance=next((t for t in _TOLERANCES if t >= needed), _TOLERANCES[-1])))
    return result
