"""The right answers of a .tflite model, from TensorFlow's own interpreter, and their proof in LiteRT."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opkiln.drivers.flex.interpreters import Interpreter, LiteTrial, Run
from opkiln.drivers.flex.model import Entry, LiteModel
from opkiln.drivers.flex.seeds import candidates
from opkiln.errors import BuildError, some
from opkiln.graphs.ir.tensors import Array
from opkiln.proof.compare import TOLERANCE, Comparison, Outputs, compare
from opkiln.proof.fitting import fitted_runs, signature_runs
from opkiln.proof.prove import Proof
from opkiln.proof.samples import Sample
from opkiln.proof.worker import first_lines
from opkiln.workshop import Workshop

_SETS = 3
"""Of seeded runs, for each signature."""
_XNNPACK_SHARE = 0.1
"""How far XNNPACK's own rounding may move an output, as it does with quantized weights."""


@dataclass(frozen=True)
class Answers:
    """One interpreter's life, so that a model's state passes from run to run."""

    entries: Sequence[int]
    """Of each run, the place of its entry among the model's."""
    samples: Sequence[Sample]
    random: Collection[str]
    """The outputs that differ from one interpreter to the next. Only their shapes are compared."""
    still: Collection[str] = ()
    """The outputs that no input moved."""


def right_answers(
    shop: Workshop, tensorflow: Interpreter, path: Path, model: LiteModel, given: Sequence[Sample]
) -> Answers:
    """On the user's samples, and on seeded inputs for each signature that those leave short."""
    by_signature = {id(entry.signature): entry for entry in model.entries}
    parts = [entry.signature for entry in model.entries]
    runs = [
        (by_signature[id(part)], run)
        for sample in given
        for piece, part in signature_runs(sample, parts)
        for run in fitted_runs(piece, part, {}, set())
    ]
    short = [entry for entry in model.entries if sum(own is entry for own, _ in runs) < 2]
    sampled = [entry for entry, _ in runs]
    runs += [(entry, Sample(feeds)) for entry, feeds in _seeded(shop, tensorflow, path, short, sampled)]
    trial = LiteTrial([(entry, sample.inputs) for entry, sample in runs])
    first, again = (_answered(each, tensorflow, model) for each in tensorflow.run(shop, path, [trial, trial]))
    random = {
        name
        for one, other in zip(first, again, strict=True)
        for name in one
        if not _same(one[name], other[name])
    }
    if wrong := compare([_without(sample.outputs, random) for _, sample in runs], first).mismatches:
        raise BuildError(f"in {tensorflow.name}, the samples' {wrong[0]}", mend="correct them, or the model")
    samples = [Sample(sample.inputs, outputs) for (_, sample), outputs in zip(runs, first, strict=True)]
    still = _still(samples)
    if still == {name for outputs in first for name in outputs}:
        cause = "the outputs are the same for every input that was tried, so agreeing on them proves nothing"
        raise BuildError(cause, mend=_give_samples(model))
    return Answers([model.entries.index(entry) for entry, _ in runs], samples, sorted(random), sorted(still))


def _still(samples: Sequence[Sample]) -> set[str]:
    """The outputs that no input moves, judged among runs of the same shapes where there are any."""
    groups: dict[str, dict[object, list[Array]]] = {}
    for sample in samples:
        shapes = tuple(array.shape for array in sample.inputs.values())
        for name, array in sample.outputs.items():
            groups.setdefault(name, {}).setdefault(shapes, []).append(array)
    still = set()
    for name, by_shapes in groups.items():
        alike = [runs for runs in by_shapes.values() if len(runs) > 1]
        sets = alike or [[array for runs in by_shapes.values() for array in runs]]
        if all(_same(runs[0], array) for runs in sets for array in runs):
            still.add(name)
    return still


def prove_in(
    shop: Workshop,
    litert: Interpreter,
    path: Path,
    model: LiteModel,
    right: Answers,
    library: Path,
    tolerance: float,
) -> tuple[Proof, list[str]]:
    """Prove the model in LiteRT without XNNPACK, so that only the library is on trial.

    The warnings are from a second run, with it.
    """
    runs = [
        (model.entries[at], sample.inputs) for at, sample in zip(right.entries, right.samples, strict=True)
    ]
    plain, usual = litert.run(shop, path, [LiteTrial(runs), LiteTrial(runs, plain=False)], library)
    where = f"in {litert.name}, with {library.name}"
    if isinstance(plain, str):
        raise BuildError(f"{where}, the model fails", log=first_lines(plain, 5), mend="try another `litert`")
    comparison = _compared(right, plain, tolerance)
    if wrong := comparison.mismatches:
        mend = "if quantized builtin ops round otherwise in this LiteRT, give the model a `tolerance`"
        raise BuildError(
            f"{where}, {wrong[0]}", log=wrong[1:], mend=f"nothing was published. {mend.capitalize()}"
        )
    warnings = []
    if isinstance(usual, str):
        warnings.append(f"runs only without XNNPACK, so turn that off; with it: {first_lines(usual, 1)[0]}")
    elif wrong := _compared(right, usual, max(tolerance, _XNNPACK_SHARE)).mismatches:
        warnings.append(f"is proven only without XNNPACK, so turn that off; with it, {wrong[0]}")
    return Proof(comparison, list(right.samples), tolerance), warnings


def _seeded(
    shop: Workshop, tensorflow: Interpreter, path: Path, entries: Sequence[Entry], sampled: Collection[Entry]
) -> list[Run]:
    """The first sets of runs that the model takes. An entry that is `sampled` may do without.

    One that takes none is tried again after the others' runs, as `restore` needs a file that `save` wrote.
    """
    runs: list[Run] = []
    for _ in range(2):
        trials = [
            LiteTrial([*runs, *((entry, feeds) for feeds in each)], group=str(entry.key))
            for entry in entries
            for each in candidates(entry)
        ]
        pairs = (
            list(zip(trials, tensorflow.run(shop, path, trials, enough=_SETS), strict=True)) if trials else []
        )
        found = [
            run for trial, result in pairs if not isinstance(result, str) for run in trial.runs[len(runs) :]
        ]
        runs += found
        entries = [
            entry for entry in entries if entry not in sampled and all(entry != own for own, _ in runs)
        ]
        if not entries or not found:
            break
    if entries:
        errors = [str(result) for trial, result in pairs if trial.group == str(entries[0].key)]
        raise BuildError(
            f"in {tensorflow.name}, the model takes none of the inputs that were made up for it",
            log=first_lines(errors[0], 5) if errors else [],
            mend=_give_samples(LiteModel((), entries)),
        )
    return runs


def _answered(result: list[Outputs] | str, tensorflow: Interpreter, model: LiteModel) -> list[Outputs]:
    if isinstance(result, str):
        raise BuildError(
            f"in {tensorflow.name}, the model fails", log=first_lines(result, 5), mend=_give_samples(model)
        )
    return result


def _compared(right: Answers, answers: Sequence[Outputs], tolerance: float) -> Comparison:
    def comparable(name: str, array: Array) -> Array:
        if name in right.random:
            return np.zeros_like(array)
        # Integers are compared exactly, and quantized ones may be given some room.
        is_quantized = array.dtype.kind in "iu" and array.itemsize <= 2
        return array.astype(np.float32) if is_quantized and tolerance > TOLERANCE else array

    sides = [sample.outputs for sample in right.samples], answers
    expected, got = (
        [{name: comparable(name, a) for name, a in run.items()} for run in side] for side in sides
    )
    return compare(expected, got, tolerance=tolerance)


def _same(one: Array, other: Array) -> bool:
    return one.shape == other.shape and one.tobytes() == other.tobytes()


def _without(outputs: Outputs, names: Collection[str]) -> Outputs:
    return {name: array for name, array in outputs.items() if name not in names}


def _give_samples(model: LiteModel) -> str:
    arrays = some([f"in|{name}" for name in model.signature.input_names])
    return f"give the model `samples`: an .npz file of real inputs, named {arrays}"
