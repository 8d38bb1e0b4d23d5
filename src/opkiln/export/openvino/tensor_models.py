"""Export a model that takes plain tensors, such as an image classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opkiln.errors import BuildError
from opkiln.export.openvino.converter import Endpoint, convert, nodes_read, text_output
from opkiln.export.openvino.result import OpenVinoExport
from opkiln.export.openvino.tolerance import TOLERANCES, ErrorBound
from opkiln.export.reference import reference
from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import STRING, node_of, split
from opkiln.graphs.passes.state import state_problems
from opkiln.proof.compare import Outputs
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.prove import prove
from opkiln.proof.samples import Feeds
from opkiln.workshop import Workshop


def export_tensors(shop: Workshop, request: ModelRequest, folder: Path) -> OpenVinoExport:
    """Fill folder/out."""
    source = load_source(shop, request)
    if found := next(state_problems(source.net, source.net.nodes), None):
        node, problem = found
        raise BuildError(f'"{node.name}" ({node.op}) cannot be converted: {problem.message}')
    graph, samples = source.graph, reference(shop, source).samples
    read = nodes_read(graph)  # OpenVINO refuses an input that no output depends on.
    used = tuple(spec for spec in source.signature.inputs if node_of(spec.name) in read)
    signature = replace(source.signature, inputs=used)
    for spec in signature.outputs:
        if spec.dtype == STRING:
            raise text_output(spec.name)
    runner, tolerance = (
        _Converter(shop, folder, graph, signature, request.precision),
        TOLERANCES[request.precision],
    )
    proof = prove(runner, samples, tolerance=tolerance.share_of_spread, mend=tolerance.mend)
    bound = ErrorBound(tolerance.tensors, tolerance.mend)
    for right, got in zip(samples, proof.samples, strict=True):
        bound.check(right.outputs, got.outputs)
    return OpenVinoExport(
        inputs=[spec.as_data() for spec in signature.inputs],
        outputs=[spec.as_data() for spec in signature.outputs],
        precision=request.precision,
        parity={**bound.figures(), "runs": len(samples)},
        versions={"openvino": runner.version},
    )


@dataclass
class _Converter:
    """The proof's runner. It converts the graph as it runs it, since the first feed settles unknown ranks."""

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
