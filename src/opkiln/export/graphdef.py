"""Export a model as a graph that is proven to run on a pinned TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opkiln.errors import BuildError, InputError
from opkiln.export.prove import Proof, prove
from opkiln.export.reference import reference
from opkiln.export.source import Source, load_source
from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.findings import Finding, describe
from opkiln.graphs.ir import attrs, shapes
from opkiln.graphs.ir.messages import copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tensors import Shape
from opkiln.graphs.passes.finish import finished_bytes, kernels_used
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.read.models import blaming, model_files
from opkiln.graphs.support.runtime import Runtime
from opkiln.store.files import write_whole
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


def export_file(
    shop: Workshop,
    model: Path,
    runtime: Runtime,
    to: Path,
    *,
    producer: str | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    samples: Path | None = None,
) -> Export:
    """Write `to` whole, or leave it as it was."""
    if to.is_dir() or any(parent.exists() and not parent.is_dir() for parent in to.parents):
        raise InputError(
            "this is a folder, or lies inside a file", where=str(to), mend="give --to a file's path"
        )
    own = [*model_files(model), *([samples] if samples else ())]
    if to.exists() and any(to.resolve().is_relative_to(path.resolve()) for path in own):
        raise InputError(
            "the export would overwrite its own input", where=str(to), mend="give --to another path"
        )
    source = load_source(shop, model, producer=producer, inputs=inputs, outputs=outputs, samples=samples)
    export = export_graph(shop, source, runtime, model)
    write_whole(to, export.graph)
    return export


def export_graph(shop: Workshop, source: Source, runtime: Runtime, path: Path) -> Export:
    """`path` names the model in errors. Changes the source's graph."""
    with blaming(path):
        # What is hopeless is refused before any container is fetched or started.
        rehearsal = _analysed(source.net, {}, copy=True)
        _refuse(runtime, lower_or_refuse(rehearsal, runtime, source.signature, Rewrites(), trusting=True))
        if not source.signature.inputs:
            raise BuildError(
                "the outputs depend on no input, so nothing can be proven", mend="name the inputs"
            )
        answers = reference(shop, source)
        net = source.net = _analysed(source.net, answers.shapes)
        originals = dict(net.nodes)
        _refuse(runtime, lower_or_refuse(net, runtime, source.signature, source.rewrites))
        rewritten = {name for name, node in net.nodes.items() if originals.get(name, node) is not node}
        graph = finished_bytes(net)
        with shop.reporter.step(f"prove it in {runtime.release}"):
            proof = prove(shop, source, runtime, graph, answers.samples, rewritten)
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
