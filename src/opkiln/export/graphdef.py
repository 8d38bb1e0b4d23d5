"""Export a model as a graph that is proven to run on a pinned TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

from opkiln.errors import BuildError, some
from opkiln.export.narrowing import narrowed, prove_in_wheel
from opkiln.export.producers import with_a_fit_producer
from opkiln.export.proving import GraphProof, prove_export, prove_script
from opkiln.export.reference import reference
from opkiln.export.request import ModelRequest
from opkiln.export.sequences import script_of
from opkiln.export.source import FrozenModel, load_source
from opkiln.export.tuning import Tuning, only_ports, tune
from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.findings import Finding, describe
from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.messages import NodeDef, VersionDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Nodes
from opkiln.graphs.ir.signature import Signature, State
from opkiln.graphs.passes.finish import finished_bytes, finished_nodes, kernels_used, share_constants
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.passes.startup import started
from opkiln.graphs.read.models import blaming
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.branches import ControlFlow
from opkiln.proof.draws import is_random, with_seeds
from opkiln.proof.edges import edge_inputs, thresholds
from opkiln.proof.narrowed import NarrowProof
from opkiln.proof.pair import Pair
from opkiln.proof.weights import trial_bytes
from opkiln.proof.wheel import Trial, WheelRunner
from opkiln.store.destinations import Destination
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Export:
    graph: bytes
    signature: Signature
    kernels: dict[str, list[dict[str, str]]]
    """Each op, with the dtypes that its nodes give its type attributes."""
    rewrites: Rewrites
    proof: GraphProof
    producer: str
    runtime: str
    narrowing: NarrowProof | None = None
    """With narrow weights, their error. `proof` is then about the float32 graph that they were made from."""
    work_left: dict[str, float] | None = None
    """With hints, by op, the share of the work that the back end leaves to TensorFlow's kernels."""
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    """By name, each one's share of `signature`."""
    state: State | None = None
    notes: Sequence[str] = ()

    def report(self, path: Path) -> str:
        lines = [f"wrote {path}, proven in {self.runtime} against TensorFlow {self.producer}"]
        lines += [f"  input   {spec}" for spec in self.signature.inputs]
        lines += [f"  output  {spec}" for spec in self.signature.outputs]
        if self.state:
            specs = [str(tensor.spec) for tensor in self.state.tensors]
            lines.append(f"  state   {some(specs)}; the target {self.state.reset} puts it back as saved")
        for what, nodes in sorted(self.rewrites.nodes.items()):
            lines.append(f"  change  {what} ({nodes[0] if len(nodes) == 1 else f'{len(nodes)} nodes'})")
        lines += [f"  warning {warning}" for warning in self.rewrites.warnings]
        lines += [f"  note    {note}" for note in self.notes]
        proof = self.proof
        kind = "calls in sequence" if proof.calls else "runs"
        runs = f"{len(proof.samples)} {kind} and {proof.edge_runs} edge inputs"
        lines.append(f"  proof   {runs}; {proof.comparison.summary()}")
        if self.narrowing:
            lines.append(f"  narrow  {self.narrowing.summary()}")
        if proof.random:
            lines.append(f"  random  {proof.random_note}")
        return "\n".join([*lines, *(f"  unproven: {what}" for what in proof.unproven)])


def export_file(shop: Workshop, request: ModelRequest, runtime: Runtime, to: Path) -> Export:
    """Write `to` whole, or leave it as it was."""
    destination = Destination(to, [*request.files(), *shop.catalogue.own_files()])
    destination.check()
    export = export_graphdef(shop, request, runtime)
    destination.write(export.graph)
    return export


def export_graphdef(shop: Workshop, request: ModelRequest, runtime: Runtime, hinted: bool = True) -> Export:
    """Freeze a model, lower it for the runtime, and prove the result in the pinned wheel.

    The graph gets hints if it is `hinted` and the release has the back end that follows them.
    """
    return with_a_fit_producer(shop, request, runtime.pinned, partial(_export, shop, runtime, hinted))


def _export(shop: Workshop, runtime: Runtime, hinted: bool, request: ModelRequest) -> Export:
    source = load_source(shop, request)
    with blaming(request.path):
        # What is hopeless is refused before any container is fetched or started.
        rehearsal = source.analysed({})
        lower = partial(lower_or_refuse, producer=runtime.tables[source.producer.tables])
        _refuse(runtime, lower(rehearsal, runtime, source.signature, Rewrites(), trusting=True))
        rehearsal.clear()
        if not source.signature.inputs and not source.state:
            raise BuildError(
                "the outputs depend on no input, so nothing can be proven", mend="name the inputs"
            )
        random = _give_seeds(source)
        script = script_of(shop, source, random) if source.needs_calls else None
        answers = script.first if script else reference(shop, source, random)
        net, plain_nodes = source.analysed(answers.shapes), _without_weights(source.net)
        source.net.clear()
        points = thresholds(net)
        before = {name: node for name, node in net.nodes.items() if node.op != "Const"}
        _refuse(runtime, lower(net, runtime, source.signature, source.rewrites))
        rewritten = frozenset(name for name, node in net.nodes.items() if before.get(name, node) is not node)
        if len(source.parts) > 1:
            share_constants(net, [*source.signature.input_names, *source.signature.output_names])
        signature = _with_shapes(source.signature, net)
        parts = {name: _with_shapes(part, net) for name, part in source.parts.items()}
        start = partial(started, runtime=runtime, signature=signature, state=source.state, saved=source.saved)
        floats = start(net)
        runnable = trial_bytes(shop, finished_nodes(floats), VersionDef(producer=net.graph_version))
        narrow, slim = narrowed(net, request, runtime, source), runtime.pinned.slim
        if hinted and slim and slim.xnnpack:
            tuning = tune(narrow, runtime.table, signature, parts, source.state)
        elif source.needs_calls:
            tuning = only_ports(narrow, parts, source.state)
        else:
            tuning = Tuning({}, None)
        published = floats if narrow is net else start(narrow)
        graph = finished_bytes(published, shop.store.scratch, tuning.notes)
        proven = with_seeds(runnable, net.tables) if random else runnable
        setup = [*source.setup, *source.rewind]
        pair = Pair(
            producer=answers.producer,
            original=Trial(source.original, source.signature.output_names, setup=setup, fresh=bool(random)),
            plain=source.plain,
            nodes=plain_nodes,
            flow=ControlFlow(plain_nodes),
            wheel=WheelRunner(shop, runtime.pinned.worker, runtime.release, proven),
            lowered=net,
            rewritten=rewritten,
            rewind=source.rewind,
        )
        with shop.reporter.step(f"prove it in {runtime.release}"):
            if script:
                proof = prove_script(pair, runnable, source, script, points, random)
            else:
                edges = chain(answers.edges, edge_inputs(source.signature, answers.samples[0].inputs, points))
                proof = prove_export(pair, runnable, answers.samples, edges, random)
        narrowing = None if narrow is net else prove_in_wheel(pair.wheel, published, request, proof)
    return Export(
        graph=graph,
        signature=signature,
        kernels=kernels_used(published, runtime),
        rewrites=source.rewrites,
        proof=proof,
        producer=source.producer.version,
        runtime=runtime.release,
        narrowing=narrowing,
        work_left=tuning.work_left,
        signatures=parts,
        state=source.state,
        notes=source.notes,
    )


def _with_shapes(signature: Signature, net: Net) -> Signature:
    outputs = (
        replace(spec, shape=shapes.merge(spec.shape, net.shape(spec.name))) for spec in signature.outputs
    )
    return Signature(signature.inputs, tuple(outputs))


def _give_seeds(source: FrozenModel) -> list[str]:
    """Put seeds on the random nodes of the graphs that the producer runs, and return those nodes."""
    tables = source.net.tables
    random = [name for name, node in source.net.nodes.items() if is_random(node, tables)]
    if random:
        source.original, source.plain = with_seeds(source.original, tables), with_seeds(source.plain, tables)
    return random


def _without_weights(net: Net) -> Nodes:
    return {
        name: NodeDef(name=name, op=node.op, input=node.input) if node.op == "Const" else node
        for name, node in net.nodes.items()
    }


def _refuse(runtime: Runtime, refusals: list[Finding]) -> None:
    if refusals:
        first = refusals[0]
        raise BuildError(
            f'"{first.node}" ({first.op}) cannot be made to run in {runtime.name}\n'
            + "\n".join(f"  {line}" for line in describe(refusals))
        )
