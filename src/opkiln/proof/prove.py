"""The proof: whatever runs a model, be it a wheel, an emulator or a device, gives the right answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from opkiln.errors import BuildError
from opkiln.proof.compare import TOLERANCE, Comparison, Outputs, compare
from opkiln.proof.samples import Feeds, Sample


class Runner(Protocol):
    """Runs one model."""

    @property
    def description(self) -> str:
        """Where the model runs, to follow "in": "TensorFlow 1.1.0"."""

    def run(self, feeds: Sequence[Feeds], fetch: Sequence[str]) -> list[Outputs]:
        """The tensors of `fetch` for each of `feeds`. Raises BuildError if the model does not run."""


class MismatchError(BuildError):
    """A runner gave wrong answers."""


@dataclass(frozen=True)
class Proof:
    comparison: Comparison
    samples: list[Sample]
    """The inputs, with the runner's outputs."""
    tolerance: float

    def figures(self) -> dict[str, object]:
        """The manifest's entry under `parity`: the bound that was held, as the error varies by CPU."""
        has_floats = any(array.dtype.kind in "fc" for run in self.samples for array in run.outputs.values())
        return {
            "max_abs_error": self.tolerance if has_floats else 0.0,
            "in_units_of": "each output's spread",
            "runs": len(self.samples),
        }


def prove(
    runner: Runner, samples: Sequence[Sample], *, tolerance: float = TOLERANCE, mend: str | None = None
) -> Proof:
    """Run the samples, and raise BuildError unless that is proof. `mend` is the advice for wrong answers."""
    answers = answers_of(runner, samples)
    comparison = compare([sample.outputs for sample in samples], answers, tolerance=tolerance)
    if wrong := comparison.mismatches:
        raise MismatchError(f"in {runner.description}, {wrong[0]}", log=wrong[1:], mend=mend)
    if not comparison.passed:
        raise motionless(comparison.outputs[0].name, runner)
    return Proof(comparison, with_answers(samples, answers), tolerance)


def answers_of(runner: Runner, samples: Sequence[Sample]) -> list[Outputs]:
    answers = runner.run([sample.inputs for sample in samples], list(samples[0].outputs))
    if len(answers) != len(samples):
        raise BuildError(f"in {runner.description}, {len(samples)} runs gave {len(answers)} answers")
    return answers


def with_answers(samples: Sequence[Sample], answers: Sequence[Outputs]) -> list[Sample]:
    return [Sample(sample.inputs, got) for sample, got in zip(samples, answers, strict=True)]


def motionless(output: str, runner: Runner) -> BuildError:
    """The refusal of an output that no input moves."""
    return BuildError(
        f"{output} is the same for every input that was tried, "
        f"so agreeing on it in {runner.description} proves nothing",
        mend="give samples on which it varies, or fetch an earlier tensor such as the logits; "
        "an untrained model needs trained or calibrated weights",
    )
