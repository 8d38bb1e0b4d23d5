"""Any model, made into a plain frozen graph that is cut at its inputs, with its samples fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from opkiln.catalogue.release import Release
from opkiln.errors import BuildError, InputError
from opkiln.export import freeze
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir import attrs, shapes
from opkiln.graphs.ir.messages import MAKE_SMALLER, VersionDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.signature import Signature, State
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import Shape
from opkiln.graphs.passes import state
from opkiln.graphs.passes.access import Contents, access_nodes, state_of
from opkiln.graphs.passes.assets import asset_files
from opkiln.graphs.passes.cut import (
    NAME_THE_OUTPUTS,
    Cut,
    Request,
    cut,
    how_to_find_outputs,
    renamings,
    resolve,
)
from opkiln.graphs.passes.prepare import Rewrites, prepare
from opkiln.graphs.passes.serving import by_signature, open_served
from opkiln.graphs.read.models import ModelFile, blaming, read_model
from opkiln.graphs.read.producers import choose_producer
from opkiln.graphs.read.saved import LoadStep
from opkiln.graphs.read.signatures import Served, distinct_signatures
from opkiln.proof.fitting import fitted_runs, sampled_tensors, signature_runs
from opkiln.proof.samples import Sample, load_samples
from opkiln.proof.weights import trial_bytes
from opkiln.workshop import Workshop


@dataclass
class FrozenModel:
    model: ModelFile
    producer: Release
    signature: Signature
    """The tensors of all the signatures."""
    net: Net
    """Frozen but for its state, with no functions and no training branches."""
    rewrites: Rewrites
    samples: list[Sample]
    original: bytes
    """The cut graph before all that. The producer runs this, so the proof covers freezing too."""
    setup: list[LoadStep]
    plain: bytes
    """The graph of `net` before any lowering. Like `original`, it is for trials: it may map its weights."""
    parts: dict[str, Signature]
    """The tensors of each signature."""
    notes: Sequence[str] = ()
    state: State | None = None
    """With any, `original` and `plain` also have the nodes that reset, read and restore it."""
    saved: Contents = field(default_factory=dict)
    """What the state holds at first."""

    @property
    def needs_calls(self) -> bool:
        """Whether only sequences of calls can prove it."""
        return self.state is not None or len(self.parts) > 1

    @property
    def rewind(self) -> list[LoadStep]:
        """The setup by which each run of a trial begins with the state as it was saved."""
        return [LoadStep([self.state.reset], {}, each_run=True)] if self.state else []

    def analysed(self, known: dict[str, list[Shape]]) -> Net:
        """A copy of `net` to rewrite, with the `known` shapes added. It shares the constants."""
        nodes = {name: copied(node) if node.op != "Const" else node for name, node in self.net.nodes.items()}
        for name, node in nodes.items():
            if found := known.get(name):
                recorded = attrs.recorded_shapes(node) + [None] * len(found)
                attrs.put(node, attrs.SHAPES, "list(shape)", list(map(shapes.merge, found, recorded)))
        return Net(nodes, self.net.tables, self.net.graph_version)


def load_source(shop: Workshop, request: ModelRequest) -> FrozenModel:
    """Read the request's model, cut it at its inputs and outputs, and freeze it."""
    path = request.path
    model = read_model(path)
    release = choose_producer(shop.catalogue, model, request.producer)
    model = freeze.with_graph(shop, model, release)
    assert model.graph is not None
    tables, rewrites = Tables(shop.catalogue), Rewrites()
    rewrites.warnings += model.warnings
    trimmed, served, fitted = _cut(shop, model, tables, request)
    with blaming(path):
        parts = by_signature(trimmed.signature, served, trimmed.renamed)
        if excess := state.excess(trimmed.needed()):
            raise BuildError(excess, mend=MAKE_SMALLER)
        setup = freeze.load_steps(model, trimmed)
        original = freeze.original_graph(shop, trimmed, setup)
        taken = list(freeze.original_nodes(trimmed, setup))
        saved = freeze.read_contents(shop, model, release, trimmed, setup)
        net = prepare(trimmed, tables, saved, asset_files(model), rewrites)
    for name, line in renamings(served.renamed, trimmed.signature).items():
        rewrites.note(line, [name])
    plain = trial_bytes(shop, net.nodes.values(), model.graph.versions)
    if kept := state_of(net.nodes, saved, taken):
        # Messages merge by joining.
        access = trial_bytes(shop, access_nodes(net.nodes, kept, saved).values(), VersionDef())
        original, plain = original + access, plain + access
        if kept.reset != State.reset:
            rewrites.warnings.append(
                f'the model has a node "reset", so {kept.reset} is the target that resets'
            )
    return FrozenModel(
        model=model,
        producer=release,
        signature=trimmed.signature,
        net=net,
        rewrites=rewrites,
        samples=fitted,
        original=original,
        setup=setup,
        plain=plain,
        parts=parts,
        notes=[*model.notes, *served.notes],
        state=kept,
        saved=saved,
    )


def _cut(
    shop: Workshop, model: ModelFile, tables: Tables, request: ModelRequest
) -> tuple[Cut, Served, list[Sample]]:
    """The graph between the request's inputs and outputs, its signatures, and the samples' runs."""
    assert model.graph is not None
    samples, given = request.samples, list[Sample]()
    with blaming(request.path):
        asked = Request(request.input_specs, request.outputs)
        net, asked, served = open_served(model, tables, asked, request.signatures)
        if samples:
            given = load_samples(samples, partial(resolve, net, asked), may_differ=bool(served.owners))
            if not request.inputs and not served.owners:  # They say what is fed, as `inputs` would.
                asked = replace(asked, inputs=())
        asked = replace(asked, sampled=sampled_tensors(given))
        signature = resolve(net, asked)
        if not signature.outputs:
            raise no_outputs(model)
        parts = by_signature(signature, served, {}).values()
        trimmed = cut(net, model.graph, signature)
    if unused := sorted({*asked.sampled.output_names} - {*signature.output_names}):
        shop.reporter.warn(f"out|{unused[0]} in the samples is not an output, so it is not compared")
    ignored = {f"{flag}:0" for flag in trimmed.flags}
    with blaming(samples or request.path):
        runs = [run for sample in given for run in signature_runs(sample, parts)]
        fitted = [run for sample, part in runs for run in fitted_runs(sample, part, trimmed.renamed, ignored)]
    return trimmed, served, fitted


def no_outputs(model: ModelFile, naming: str = NAME_THE_OUTPUTS) -> InputError:
    """The refusal of a model whose outputs are not known. `naming` says how to give them."""
    mend = how_to_find_outputs(model, naming)
    return InputError("no output can be inferred from this graph", where=str(model.path), mend=mend)


def model_signature(shop: Workshop, path: Path, producer: str | None = None) -> Signature:
    """The inputs and outputs that a model says or implies. Only a Keras model needs a container for it."""
    model = read_model(path)
    if model.graph is None:
        model = freeze.with_graph(shop, model, choose_producer(shop.catalogue, model, producer))
    with blaming(path):
        net, request, _ = open_served(model, Tables(shop.catalogue), Request())
        return resolve(net, request)


def own_signatures(shop: Workshop, path: Path) -> dict[str, Signature]:
    """The tensors of each signature that a model was saved with, as they are named when all are exported."""
    model = read_model(path)
    names = distinct_signatures(model)
    if not names:
        return {}
    with blaming(path):
        net, request, served = open_served(model, Tables(shop.catalogue), Request(), names)
        return by_signature(resolve(net, request), served, {})
