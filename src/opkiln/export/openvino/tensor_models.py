"""Export a model that takes plain tensors, such as an image classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opkiln.errors import BuildError
from opkiln.export.openvino.converter import CONTAINER, Endpoint, convert, nodes_read
from opkiln.export.openvino.edges import OpenVinoPair, SealedFlow, try_edges
from opkiln.export.openvino.exact.mending import make_exact
from opkiln.export.openvino.refusals import keeps_state, text_output
from opkiln.export.openvino.result import OpenVinoExport
from opkiln.export.openvino.tolerance import ErrorBound, tolerance_of
from opkiln.export.reference import Reference, reference
from opkiln.export.request import ModelRequest
from opkiln.export.source import FrozenModel, load_source
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import assemble
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import STRING, node_of, split
from opkiln.graphs.passes.state import state_problems
from opkiln.graphs.read.models import blaming
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.compare import Outputs
from opkiln.proof.draws import is_random
from opkiln.proof.edges import edge_inputs, thresholds
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.prove import prove
from opkiln.proof.samples import Feeds
from opkiln.proof.wheel import Trial, WheelRunner
from opkiln.workshop import Workshop


def export_tensors(shop: Workshop, request: ModelRequest, folder: Path) -> OpenVinoExport:
    """Convert the model into folder/out, and prove it."""
    source = load_source(shop, request)
    _refuse_the_hopeless(source)
    answers = reference(shop, source)
    samples, net = answers.samples, _with_ranks(source, answers)
    edges = edge_inputs(source.signature, samples[0].inputs, thresholds(net))
    with blaming(request.path):
        runtime = Runtime(shop.catalogue, source.producer, None)
        mended = make_exact(net, runtime, source.signature.input_names, source.signature.output_names)
    graph = assemble(net.nodes.values(), GraphDef.FromString(source.plain))
    read = nodes_read(graph)  # OpenVINO refuses an input that no output depends on.
    used = tuple(spec for spec in source.signature.inputs if node_of(spec.name) in read)
    signature, tolerance = replace(source.signature, inputs=used), tolerance_of(request)

    runner = _Converter(shop, folder, graph, signature, request.precision)
    proof = prove(runner, samples, tolerance=tolerance.share_of_spread, mend=tolerance.mend)
    bound = ErrorBound(tolerance.tensors, tolerance.mend)
    for right, got in zip(samples, proof.samples, strict=True):
        bound.check(right.outputs, got.outputs)
    pair = OpenVinoPair(
        answers.producer,
        Trial(source.original, signature.output_names, setup=source.setup),
        source.plain,
        source.net.nodes,
        SealedFlow(source.net.nodes),
        WheelRunner(shop, CONTAINER, "OpenVINO", serialize(graph)),
        net,
        mended.rewritten,
    )
    with shop.reporter.step("try edge inputs in OpenVINO"):
        stress = try_edges(pair, [sample.inputs for sample in samples], proof.comparison, edges)
    return OpenVinoExport(
        inputs=[spec.as_data() for spec in signature.inputs],
        outputs=[spec.as_data() for spec in signature.outputs],
        precision=request.precision,
        parity={**bound.figures(), "runs": len(samples), "edge_runs": stress.tried},
        versions={"openvino": runner.version},
        warnings=[*mended.warnings, *stress.unproven],
        measured_error=bound.error,
    )


def _refuse_the_hopeless(source: FrozenModel) -> None:
    if source.state:
        raise keeps_state(f'its variable "{source.state.tensors[0].handle}"')
    if found := next(state_problems(source.net, source.net.nodes), None):
        node, problem = found
        raise BuildError(f'"{node.name}" ({node.op}) cannot be converted: {problem.message}')
    for spec in source.signature.outputs:
        if spec.dtype == STRING:
            raise text_output(spec.name)
    for node in source.net.nodes.values():
        if is_random(node, source.net.tables):
            raise BuildError(
                f'{node.op} "{node.name}" draws random numbers, which cannot be proven in OpenVINO',
                mend=f"draw them outside the model, and add --input {node.name} to the other inputs",
            )


def _with_ranks(source: FrozenModel, answers: Reference) -> Net:
    """A copy to rewrite. An input of unknown rank takes that of the samples, since OpenVINO needs one."""
    unranked = [spec.name for spec in source.signature.inputs if spec.shape is None]
    ranks = {name: (None,) * answers.samples[0].inputs[name].ndim for name in unranked}
    net = source.analysed(answers.shapes | {node_of(name): [shape] for name, shape in ranks.items()})
    for name, shape in ranks.items():
        attrs.put(net.nodes[node_of(name)], "shape", "shape", shape)
    return net


@dataclass
class _Converter:
    """The proof's runner. It writes the files to publish, and runs those."""

    shop: Workshop
    folder: Path
    graph: GraphDef
    signature: Signature
    precision: str
    description: str = "OpenVINO"
    version: str = ""

    def run(self, feeds: Sequence[Feeds], fetch: Sequence[str]) -> list[Outputs]:
        signature, folder = self.signature, self.folder
        write_arrays(folder / "feeds.npy", (run[name] for run in feeds for name in signature.input_names))
        inputs, outputs = list(map(_endpoint, signature.inputs)), list(map(_endpoint, signature.outputs))
        self.version = convert(self.shop, folder, self.graph, inputs, outputs, self.precision, len(feeds))
        answers = read_arrays(folder / "openvino.npy")
        return [{name: next(answers) for name in signature.output_names} for _ in feeds]


def _endpoint(spec: TensorSpec) -> Endpoint:
    """Name a tensor for OpenVINO, which then finds a first output by "x" as well as by "x:0"."""
    node, number = split(spec.name)
    return Endpoint(spec.name, spec.name, spec.shape, aliases=[] if number else [node])
