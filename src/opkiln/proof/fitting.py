"""Fit a user's samples to a model's tensors: their dtypes, their axes and a fixed batch size."""

from collections.abc import Collection

import numpy as np

from opkiln.errors import InputError
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import STRING, Array, dtype_of, node_of, numpy_dtype
from opkiln.proof.samples import Sample

#: A sample with many rows, for a model with a fixed batch, becomes at most this many runs.
_MOST_RUNS = 16


def sampled_tensors(samples: list[Sample]) -> Signature:
    """The tensors that the samples name. An input has the dtype and the shape of its first array."""
    firsts: dict[str, Array] = {}
    for sample in samples:
        for name, array in sample.inputs.items():
            firsts.setdefault(name, array)
    inputs = tuple(TensorSpec(name, dtype_of(array), array.shape) for name, array in firsts.items())
    outputs = dict.fromkeys(name for sample in samples for name in sample.outputs)
    return Signature(inputs, tuple(map(TensorSpec, outputs)))


def signature_runs(sample: Sample, parts: Collection[Signature]) -> list[tuple[Sample, Signature]]:
    """A run for each signature that a sample feeds."""
    if len(parts) == 1:
        return [(sample, part) for part in parts]
    known = [name for part in parts for name in part.input_names]
    if odd := sorted(sample.inputs.keys() - set(known)):
        mend = f"with several signatures, name it SIGNATURE/KEY: {', '.join(f'in|{name}' for name in known)}"
        raise InputError(f"{odd[0]} is not an input of the model", mend=mend)
    runs = []
    for part in parts:
        if inputs := {name: sample.inputs[name] for name in part.input_names if name in sample.inputs}:
            runs.append((Sample(inputs, sample.outputs), part))
    return runs


def fitted_runs(
    sample: Sample, signature: Signature, renamed: dict[str, str], ignored: set[str]
) -> list[Sample]:
    """A sample as runs of the signature: one for each batch that it holds."""
    names = signature.input_names
    if odd := sorted((sample.inputs.keys() - ignored) ^ set(names)):
        cause = (
            f"it has no array in|{odd[0]}" if odd[0] in names else f"{odd[0]} is not an input of the model"
        )
        raise InputError(
            cause, mend=f"give one array for each input: {', '.join(f'in|{name}' for name in names)}"
        )
    inputs = {
        spec.name: _with_axes(_as_dtype(sample.inputs[spec.name], spec), spec) for spec in signature.inputs
    }
    outputs = {
        spec.name: _with_axes(_as_dtype(sample.outputs[spec.name], spec), spec)
        for spec in signature.outputs
        if spec.name in sample.outputs
    }
    pieces = _pieces(inputs, signature)
    if pieces > 1 and any(array.ndim == 0 or len(array) % pieces for array in outputs.values()):
        outputs = {}
    runs = []
    for piece in range(min(pieces, _MOST_RUNS)):
        fed, known = (
            {renamed.get(name, name): _piece(array, piece, pieces) for name, array in side.items()}
            for side in (inputs, outputs)
        )
        runs.append(Sample(fed, known))
    for spec in signature.inputs:
        shape = runs[0].inputs[renamed.get(spec.name, spec.name)].shape
        if spec.shape is not None and not _agree(spec.shape, shape):
            cause = (
                f"in|{spec.name} has shape {list(sample.inputs[spec.name].shape)}, and the input is {spec}"
            )
            raise InputError(cause, mend="save arrays of that shape")
    return runs


def _pieces(inputs: dict[str, Array], signature: Signature) -> int:
    """How many batches the arrays hold, where every input has a fixed batch size."""
    counts = {
        len(inputs[spec.name]) / spec.shape[0] if spec.shape and spec.shape[0] else 1.0
        for spec in signature.inputs
        if inputs[spec.name].ndim
    }
    count = counts.pop() if len(counts) == 1 else 1.0
    return int(count) if count > 1 and count.is_integer() else 1


def _piece(array: Array, piece: int, pieces: int) -> Array:
    if not array.ndim or pieces == 1:
        return array
    rows = len(array) // pieces
    return array[piece * rows : (piece + 1) * rows]


def _as_dtype(array: Array, spec: TensorSpec) -> Array:
    """Convert to the tensor's dtype where only precision is lost: NumPy makes float64 unless told not to."""
    wanted = numpy_dtype(spec.dtype)
    if wanted is None or dtype_of(array) == spec.dtype:
        return array
    if STRING not in (spec.dtype, dtype_of(array)) and (array.dtype.kind != "c" or wanted.kind == "c"):
        with np.errstate(all="ignore"):
            converted = array.astype(wanted)
        if wanted.kind in "fc" or np.array_equal(converted, array):
            return converted
    cause = f"the array for {node_of(spec.name)} holds {array.dtype} values, and that tensor is {spec}"
    raise InputError(cause, mend="save it with that dtype")


def _with_axes(array: Array, spec: TensorSpec) -> Array:
    """Add the batch axis that one example is often saved without, or the channel of grey images."""
    if spec.shape is None or array.ndim >= len(spec.shape):
        return array
    for grown in (array[None], array[..., None], array[None, ..., None]):
        if grown.ndim == len(spec.shape) and _agree(spec.shape[1:], grown.shape[1:]):
            return grown
    return array


def _agree(wanted: tuple[int | None, ...], shape: tuple[int, ...]) -> bool:
    return len(wanted) == len(shape) and all(a in (None, b) for a, b in zip(wanted, shape, strict=True))
