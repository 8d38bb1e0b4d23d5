"""Export a model as a graph that is proven to run on a pinned TensorFlow."""

from dataclasses import dataclass, replace
from pathlib import Path

from opkiln.errors import BuildError
from opkiln.export.diagnosis import first_difference
from opkiln.export.reference import reference
from opkiln.export.request import ModelRequest
from opkiln.export.source import FrozenModel, load_source
from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.findings import Finding, describe
from opkiln.graphs.ir import attrs, shapes
from opkiln.graphs.ir.messages import VersionDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import needed
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tensors import Shape
from opkiln.graphs.passes.finish import finished_bytes, finished_nodes, kernels_used
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.read.models import blaming
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.prove import MismatchError, Proof, motionless, prove
from opkiln.proof.samples import Sample
from opkiln.proof.weights import trial_bytes
from opkiln.proof.wheel import WheelRunner
from opkiln.store.destinations import Destination
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Export:
    graph: bytes
    signature: Signature
    kernels: dict[str, list[dict[str, str]]]
    """Each op, with the dtypes that its nodes give its type attributes."""
    rewrites: Rewrites
    proof: Proof
    producer: str
    runtime: str

    def report(self, path: Path) -> str:
        lines = [f"wrote {path}, proven in {self.runtime} against TensorFlow {self.producer}"]
        lines += [f"  input   {spec}" for spec in self.signature.inputs]
        lines += [f"  output  {spec}" for spec in self.signature.outputs]
        for what, nodes in sorted(self.rewrites.nodes.items()):
            lines.append(f"  change  {what} ({nodes[0] if len(nodes) == 1 else f'{len(nodes)} nodes'})")
        return "\n".join(
            [*lines, f"  proof   {len(self.proof.samples)} runs; {self.proof.comparison.summary()}"]
        )


def export_file(shop: Workshop, request: ModelRequest, runtime: Runtime, to: Path) -> Export:
    """Write `to` whole, or leave it as it was."""
    destination = Destination(to, [*request.files(), *shop.catalogue.own_files()])
    destination.check()
    export = export_graphdef(shop, request, runtime)
    destination.write(export.graph)
    return export


def export_graphdef(shop: Workshop, request: ModelRequest, runtime: Runtime) -> Export:
    """Freeze a model, lower it for the runtime, and prove the result in the pinned wheel."""
    source = load_source(shop, request)
    with blaming(request.path):
        # What is hopeless is refused before any container is fetched or started.
        rehearsal = _analysed(source.net, {}, copy=True)
        _refuse(runtime, lower_or_refuse(rehearsal, runtime, source.signature, Rewrites(), trusting=True))
        rehearsal.clear()
        if not source.signature.inputs:
            raise BuildError(
                "the outputs depend on no input, so nothing can be proven", mend="name the inputs"
            )
        answers = reference(shop, source)
        net = source.net = _analysed(source.net, answers.shapes)
        originals = dict(net.nodes)
        _refuse(runtime, lower_or_refuse(net, runtime, source.signature, source.rewrites))
        rewritten = {name for name, node in net.nodes.items() if originals.get(name, node) is not node}
        runnable = trial_bytes(shop, finished_nodes(net), VersionDef(producer=net.graph_version))
        graph = finished_bytes(net, shop.store.scratch)
        with shop.reporter.step(f"prove it in {runtime.release}"):
            wheel = WheelRunner(shop, runtime.pinned.worker, runtime.release, runnable)
            proof = _proven(source, wheel, answers.samples, rewritten)
    outputs = tuple(
        replace(spec, shape=shapes.merge(spec.shape, net.shape(spec.name)))
        for spec in source.signature.outputs
    )
    signature = Signature(source.signature.inputs, outputs)
    return Export(
        graph,
        signature,
        kernels_used(net, runtime),
        source.rewrites,
        proof,
        source.producer.version,
        runtime.release,
    )


def _proven(source: FrozenModel, wheel: WheelRunner, samples: list[Sample], rewritten: set[str]) -> Proof:
    """Prove the exported graph. `rewritten` names the nodes that rules replaced."""
    try:
        proof = prove(wheel, samples)
    except MismatchError as error:
        parting = first_difference(source, wheel, samples[0].inputs, rewritten)
        raise BuildError(
            error.message + (f'; the first node to differ is "{parting}"' if parting else ""),
            mend="replace that node in the model or pin a newer TensorFlow; if the output hardly moves "
            "between inputs, give samples that move it",
        ) from None
    # A constant output passes only beside moving ones that vouch for every rewrite under it.
    nodes, outputs = source.net.nodes, proof.comparison.outputs
    unvouched = rewritten - needed(nodes, [output.name for output in outputs if not output.constant]).keys()
    for output in outputs:
        if output.constant and unvouched & needed(nodes, [output.name]).keys():
            raise motionless(output.name, wheel)
    return proof


def _analysed(net: Net, known: dict[str, list[Shape]], *, copy: bool = False) -> Net:
    nodes = {name: copied(node) if copy and node.op != "Const" else node for name, node in net.nodes.items()}
    for name, node in nodes.items():
        if found := known.get(name):
            recorded = attrs.recorded_shapes(node) + [None] * len(found)
            attrs.put(node, attrs.SHAPES, "list(shape)", list(map(shapes.merge, found, recorded)))
    return Net(nodes, net.tables, net.graph_version)


def _refuse(runtime: Runtime, refusals: list[Finding]) -> None:
    if refusals:
        first = refusals[0]
        raise BuildError(
            f'"{first.node}" ({first.op}) cannot be made to run in {runtime.name}\n'
            + "\n".join(f"  {line}" for line in describe(refusals))
        )
