"""Any model, made into a plain frozen graph that is cut at its inputs, with its samples fitted to it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from opkiln.catalogue.release import Release
from opkiln.errors import BuildError, InputError
from opkiln.export import freeze
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir import attrs, shapes
from opkiln.graphs.ir.messages import MAKE_SMALLER, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import Shape
from opkiln.graphs.passes import state
from opkiln.graphs.passes.cut import Request, cut, open_net, renamings, resolve, with_serving_tensors
from opkiln.graphs.passes.prepare import Rewrites, prepare
from opkiln.graphs.read.models import ModelFile, blaming, read_model
from opkiln.graphs.read.producers import choose_producer
from opkiln.graphs.read.saved import LoadStep
from opkiln.proof.fitting import fitted_runs, sampled_tensors
from opkiln.proof.samples import Sample, load_samples
from opkiln.proof.weights import trial_bytes
from opkiln.workshop import Workshop


@dataclass
class FrozenModel:
    model: ModelFile
    producer: Release
    signature: Signature
    net: Net
    """Frozen, with no functions and no training branches."""
    rewrites: Rewrites
    samples: list[Sample]
    original: bytes
    """The cut graph before all that. The producer runs this, so the proof covers freezing too."""
    setup: list[LoadStep]
    plain: bytes
    """The graph of `net` before any lowering. Like `original`, it is for trials: it may map its weights."""

    def analysed(self, known: dict[str, list[Shape]]) -> Net:
        """A copy of `net` to rewrite, with the `known` shapes added. It shares the constants."""
        nodes = {name: copied(node) if node.op != "Const" else node for name, node in self.net.nodes.items()}
        for name, node in nodes.items():
            if found := known.get(name):
                recorded = attrs.recorded_shapes(node) + [None] * len(found)
                attrs.put(node, attrs.SHAPES, "list(shape)", list(map(shapes.merge, found, recorded)))
        return Net(nodes, self.net.tables, self.net.graph_version)


def load_source(shop: Workshop, request: ModelRequest) -> FrozenModel:
    path, samples = request.path, request.samples
    model = read_model(path)
    release = choose_producer(shop.catalogue, model, request.producer)
    model = freeze.with_graph(shop, model, release)
    assert model.graph is not None
    tables, rewrites = Tables(shop.catalogue), Rewrites()
    with blaming(path):
        asked = with_serving_tensors(model, Request(request.input_specs, request.outputs))
        net = open_net(model, tables, asked)
        given = load_samples(samples, partial(resolve, net, asked)) if samples else []
        asked = replace(asked, sampled=sampled_tensors(given))
        signature = resolve(net, asked)
        if not signature.outputs:
            raise InputError("no output can be inferred from this graph", mend="name its outputs")
        trimmed = cut(net, model.graph, signature)
    if unused := sorted({*asked.sampled.output_names} - {*signature.output_names}):
        shop.reporter.warn(f"out|{unused[0]} in the samples is not an output, so it is not compared")
    ignored = {f"{flag}:0" for flag in trimmed.flags}
    with blaming(samples or path):
        fitted = [run for sample in given for run in fitted_runs(sample, signature, trimmed.renamed, ignored)]
    with blaming(path):
        if excess := state.excess(trimmed.needed()):
            raise BuildError(excess, mend=MAKE_SMALLER)
        setup = freeze.load_steps(model, trimmed)
        original = freeze.original_graph(shop, trimmed, setup)
        net = prepare(trimmed, tables, freeze.read_contents(shop, model, release, trimmed, setup), rewrites)
    for name, line in renamings(asked.renamed, signature).items():
        rewrites.note(line, [name])
    plain = trial_bytes(shop, net.nodes.values(), model.graph.versions)
    return FrozenModel(model, release, trimmed.signature, net, rewrites, fitted, original, setup, plain)


def model_signature(shop: Workshop, path: Path, producer: str | None = None) -> Signature:
    """The inputs and outputs that a model says or implies. Only a Keras model needs a container for it."""
    model = read_model(path)
    if model.graph is None:
        model = freeze.with_graph(shop, model, choose_producer(shop.catalogue, model, producer))
    with blaming(path):
        request = with_serving_tensors(model, Request())
        return resolve(open_net(model, Tables(shop.catalogue), request), request)
