"""Measure how far a model with narrow weights is from its float32 self, and hold that to a tolerance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opkiln.errors import BuildError, InputError
from opkiln.graphs.ir.tensors import Array
from opkiln.proof.calls import Player, Sessions, played, runs_of
from opkiln.proof.compare import OutputComparison, Outputs, compare, magnitude
from opkiln.proof.prove import MismatchError, Proof, Runner, answers_of, with_answers
from opkiln.proof.samples import Sample

#: At this tolerance, one fixed answer may pass for every input.
VACUOUS = 0.5
#: The tolerance that is suggested leaves this much room: other CPUs round in other ways.
_HEADROOM = 1.5


@dataclass(frozen=True)
class NarrowProof(Proof):
    errors: dict[str, float]
    """For each output, in the units of the tolerance."""

    def figures(self) -> dict[str, object]:
        return super().figures() | {"max_abs_error": self.tolerance, "against": "the float32 graph"}

    def summary(self) -> str:
        outputs = "; ".join(map(self.describe, self.comparison.outputs))
        return f"{outputs}; the tolerance is {self.tolerance:g}"

    def describe(self, output: OutputComparison) -> str:
        share = self.errors[output.name]
        if not any(_is_float(run.outputs[output.name]) for run in self.samples if output.name in run.outputs):
            return f"{output.name} differs in {share:.2g} of its elements"
        whole = "size" if output.constant else "spread"
        return f"{output.name} is off by {output.error:.2g}, which is {share:.2g} of its {whole}"


def prove_narrowed(
    runner: Runner, floats: Sequence[Sample], precision: str, tolerance: float | None
) -> NarrowProof:
    """Run the samples, whose outputs are the float32 graph's. With no tolerance, raise with the error."""
    return _judged(runner.description, floats, answers_of(runner, floats), precision, tolerance)


def prove_narrowed_calls(
    player: Player, floats: Sessions, precision: str, tolerance: float | None
) -> NarrowProof:
    """The same for sequences of calls."""
    answers = [sample.outputs for sample in runs_of(played(player, floats))]
    return _judged(player.description, runs_of(floats), answers, precision, tolerance)


def _judged(
    where: str, floats: Sequence[Sample], answers: Sequence[Outputs], precision: str, tolerance: float | None
) -> NarrowProof:
    expected = [sample.outputs for sample in floats]
    comparison = compare(expected, answers)
    place = f"with {precision} weights, in {where},"
    wider = "use fp16" if precision == "int8" else "leave the precision out"
    errors = {}
    for output in comparison.outputs:
        if math.isinf(output.error):
            raise MismatchError(
                f"{place} {output.name} {output.mismatch}", mend=f"no tolerance allows that; {wider}"
            )
        right = [run[output.name] for run in expected if output.name in run]
        got = [run[output.name] for run in answers if output.name in run]
        errors[output.name] = _share(output, right, got)
    answered = with_answers(floats, answers)
    proof = NarrowProof(comparison, answered, tolerance or 0.0, errors)
    worst = max(comparison.outputs, key=lambda output: errors[output.name])
    if tolerance is not None and errors[worst.name] <= tolerance:
        return proof
    enough = _rounded_up(errors[worst.name] * _HEADROOM)
    mend = f"to accept that, write `tolerance: {enough}` in the recipe's model (--tolerance {enough})"
    failure: type[BuildError | InputError] = InputError if tolerance is None else MismatchError
    stated = "no tolerance is stated" if tolerance is None else f"the tolerance is {tolerance:g}"
    raise failure(f"{place} {proof.describe(worst)}, and {stated}", mend=f"{mend}; or {wider}")


def _share(output: OutputComparison, right: list[Array], got: list[Array]) -> float:
    if _is_float(right[0]):
        return output.error / ((magnitude(right) or 1.0) if output.constant else output.spread)
    differing = sum(np.count_nonzero(one != other) for one, other in zip(right, got, strict=True))
    return float(differing / max(sum(array.size for array in right), 1))


def _is_float(array: Array) -> bool:
    return array.dtype.kind in "fc"


def _rounded_up(value: float) -> str:
    """To one digit, and to at least the rounding of float32."""
    value = max(value, 1e-6)
    unit = 10.0 ** math.floor(math.log10(value))
    return np.format_float_positional(math.ceil(value / unit) * unit, 1, fractional=False, trim="-")
