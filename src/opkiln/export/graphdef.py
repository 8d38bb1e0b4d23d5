"""Export a model as a graph that is proven to run on a pinned TensorFlow."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from opkiln.errors import BuildError
from opkiln.export.narrowing import narrowed, prove_in_wheel
from opkiln.export.proving import GraphProof, prove_export
from opkiln.export.reference import reference
from opkiln.export.request import ModelRequest
from opkiln.export.source import FrozenModel, load_source
from opkiln.export.tuning import tune
from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.findings import Finding, describe
from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.messages import NodeDef, VersionDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Nodes
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.passes.finish import finished_bytes, finished_nodes, kernels_used
from opkiln.graphs.passes.prepare import Rewrites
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

    def report(self, path: Path) -> str:
        lines = [f"wrote {path}, proven in {self.runtime} against TensorFlow {self.producer}"]
        lines += [f"  input   {spec}" for spec in self.signature.inputs]
        lines += [f"  output  {spec}" for spec in self.signature.outputs]
        for what, nodes in sorted(self.rewrites.nodes.items()):
            lines.append(f"  change  {what} ({nodes[0] if len(nodes) == 1 else f'{len(nodes)} nodes'})")
        lines += [f"  warning {warning}" for warning in self.rewrites.warnings]
        proof = self.proof
        runs = f"{len(proof.samples)} runs and {proof.edge_runs} edge inputs"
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
    source = load_source(shop, request)
    with blaming(request.path):
        # What is hopeless is refused before any container is fetched or started.
        rehearsal = source.analysed({})
        lower = partial(lower_or_refuse, producer=runtime.tables[source.producer.tables])
        _refuse(runtime, lower(rehearsal, runtime, source.signature, Rewrites(), trusting=True))
        rehearsal.clear()
        if not source.signature.inputs:
            raise BuildError(
                "the outputs depend on no input, so nothing can be proven", mend="name the inputs"
            )
        random = _give_seeds(source)
        answers = reference(shop, source, random)
        net, plain = source.analysed(answers.shapes), _without_weights(source.net)
        source.net.clear()
        edges = edge_inputs(source.signature, answers.samples[0].inputs, thresholds(net))
        before = {name: node for name, node in net.nodes.items() if node.op != "Const"}
        _refuse(runtime, lower(net, runtime, source.signature, source.rewrites))
        signature = _with_shapes(source.signature, net)
        runnable = trial_bytes(shop, finished_nodes(net), VersionDef(producer=net.graph_version))
        published, slim = narrowed(net, request, runtime, source), runtime.pinned.slim
        tuning = tune(published, runtime.table, signature) if hinted and slim and slim.xnnpack else None
        graph = finished_bytes(published, shop.store.scratch, tuning.notes if tuning else None)
        proven = with_seeds(runnable, net.tables) if random else runnable
        pair = Pair(
            answers.producer,
            Trial(source.original, source.signature.output_names, setup=source.setup, fresh=bool(random)),
            source.plain,
            plain,
            ControlFlow(plain),
            WheelRunner(shop, runtime.pinned.worker, runtime.release, proven),
            net,
            frozenset(name for name, node in net.nodes.items() if before.get(name, node) is not node),
        )
        with shop.reporter.step(f"prove it in {runtime.release}"):
            proof = prove_export(pair, runnable, answers.samples, edges, random)
        narrowing = None
        if published is not net:
            narrowing = prove_in_wheel(pair.wheel, published, request, proof.samples, bool(random))
    return Export(
        graph,
        signature,
        kernels_used(published, runtime),
        source.rewrites,
        proof,
        source.producer.version,
        runtime.release,
        narrowing,
        tuning.work_left if tuning else None,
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
