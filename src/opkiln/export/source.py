"""Any model, made into a plain frozen graph that is cut at its inputs, with its samples fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opkiln.catalogue.release import Release
from opkiln.containers.workshop import Workshop
from opkiln.errors import InputError
from opkiln.export import freeze
from opkiln.export.producers import choose_producer
from opkiln.graphs.cut import Request, cut, open_net, resolve, with_serving_tensors
from opkiln.graphs.messages import Graph, GraphDef, serialize
from opkiln.graphs.models import Model, blaming, read_model
from opkiln.graphs.net import Net
from opkiln.graphs.order import assemble
from opkiln.graphs.prepare import Rewrites, prepare
from opkiln.graphs.saved import LoadStep
from opkiln.graphs.signature import Signature, TensorSpec
from opkiln.graphs.tables import Tables
from opkiln.graphs.tensors import STRING, Array, dtype_of, full_name, node_of, numpy_dtype
from opkiln.verify.samples import Sample, load_samples

#: A sample with many rows, for a model with a fixed batch, becomes at most this many runs.
_MOST_RUNS = 16


@dataclass
class Source:
    model: Model
    producer: Release
    signature: Signature
    net: Net
    """Frozen, with no functions and no training branches. Lowering changes it in place."""
    rewrites: Rewrites
    samples: list[Sample]
    original: bytes
    """The cut graph before all that. The producer runs this, so the proof covers freezing too."""
    setup: list[LoadStep]
    plain: bytes
    """The graph of `net` before any lowering."""

    @property
    def graph(self) -> Graph:
        return GraphDef.FromString(self.plain)


def load_source(
    workshop: Workshop,
    path: Path,
    *,
    producer: str | None = None,
    inputs: Sequence[TensorSpec | str] = (),
    outputs: Sequence[str] = (),
    samples: Path | None = None,
) -> Source:
    model = read_model(path)
    given = load_samples(samples) if samples else []
    release = choose_producer(workshop.catalogue, model, producer)
    model = freeze.with_graph(workshop, model, release)
    tables, rewrites = Tables(workshop.catalogue), Rewrites()
    specs = [spec if isinstance(spec, TensorSpec) else TensorSpec(full_name(spec)) for spec in inputs]
    with blaming(path):
        request = with_serving_tensors(model, Request(specs, outputs, _sampled(given)))
        net = open_net(model, tables, request)
        signature = resolve(net, request)
        if not signature.outputs:
            raise InputError("no output can be inferred from this graph", mend="name its outputs")
        trimmed = cut(net, model.graph, signature)
    if unused := sorted({*request.sampled.output_names} - {*signature.output_names}):
        workshop.reporter.warn(f"out|{unused[0]} in the samples is not an output, so it is not compared")
    ignored = {f"{flag}:0" for flag in trimmed.flags}
    with blaming(samples or path):
        fitted = [run for sample in given for run in _fitted(sample, signature, trimmed.renamed, ignored)]
    with blaming(path):
        setup = freeze.load_steps(model, trimmed)
        original = serialize(freeze.original_graph(trimmed, setup))
        net = prepare(
            trimmed, tables, freeze.read_contents(workshop, model, release, trimmed, setup), rewrites
        )
    plain = serialize(assemble(net.nodes.values(), model.graph))
    return Source(model, release, trimmed.signature, net, rewrites, fitted, original, setup, plain)


def model_signature(workshop: Workshop, path: Path, producer: str | None = None) -> Signature:
    """The inputs and outputs that a model says or implies. Only a Keras model needs a container for it."""
    model = read_model(path)
    if model.graph is None:
        model = freeze.with_graph(workshop, model, choose_producer(workshop.catalogue, model, producer))
    with blaming(path):
        request = with_serving_tensors(model, Request())
        return resolve(open_net(model, Tables(workshop.catalogue), request), request)


def _sampled(samples: list[Sample]) -> Signature:
    if not samples:
        return Signature()
    inputs = tuple(
        TensorSpec(name, dtype_of(array), array.shape) for name, array in samples[0].inputs.items()
    )
    return Signature(
        inputs, tuple(map(TensorSpec, dict.fromkeys(n for sample in samples for n in sample.outputs)))
    )


def _fitted(sample: Sample, signature: Signature, renamed: dict[str, str], ignored: set[str]) -> list[Sample]:
    names = signature.input_names
    if odd := sorted((sample.inputs.keys() - ignored) ^ set(names)):
        cause = (
            f"it has no array in|{odd[0]}" if odd[0] in names else f"{odd[0]} is not an input of the model"
        )
        raise InputError(
            cause, mend=f"give one array for each input: {', '.join(f'in|{name}' for name in names)}"
        )
    inputs = {spec.name: _as_dtype(sample.inputs[spec.name], spec) for spec in signature.inputs}
    outputs = {
        spec.name: _as_dtype(sample.outputs[spec.name], spec)
        for spec in signature.outputs
        if spec.name in sample.outputs
    }
    pieces = _pieces(inputs, signature)
    if any(array.ndim == 0 or len(array) % pieces for array in outputs.values() if pieces > 1):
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
        sizes = zip(spec.shape or (), shape, strict=False)
        if spec.shape is not None and (
            len(shape) != len(spec.shape) or any(a not in (None, b) for a, b in sizes)
        ):
            cause = f"in|{spec.name} has shape {list(inputs[spec.name].shape)}, and the input is {spec}"
            raise InputError(cause, mend="save arrays of that shape, with the batch axis")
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
    return np.split(array, pieces)[piece] if array.ndim and pieces > 1 else array


def _as_dtype(array: Array, spec: TensorSpec) -> Array:
    """NumPy makes float64 and int64 unless told otherwise, so convert where only precision is lost."""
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
