"""Export a model that takes plain tensors, such as an image classifier."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opkiln.export.openvino import converter
from opkiln.export.openvino.converter import Judge, Port
from opkiln.export.reference import reference
from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tensors import STRING, node_of, split
from opkiln.proof.npy import read_arrays
from opkiln.workshop import Workshop

#: Rounding alone moves the logits of a net as deep as Inception by more than 1e-5.
_DEEP_NET_TOLERANCE = 1e-4


def export_tensors(shop: Workshop, request: ModelRequest, folder: Path, precision: str) -> dict[str, Any]:
    """Fill folder/out, and return its description for the manifest."""
    source = load_source(shop, request)
    graph, runs = source.graph, reference(shop, source).samples
    # OpenVINO refuses an input that no output depends on.
    read = converter.nodes_read(graph)
    used = tuple(spec for spec in source.signature.inputs if node_of(spec.name) in read)
    signature = replace(source.signature, inputs=used)
    for spec in signature.outputs:
        if spec.dtype == STRING:
            raise converter.text_output(spec.name)
    with (folder / "feeds.npy").open("wb") as file:
        for run in runs:
            for name in signature.input_names:
                np.save(file, run.inputs[name])
    ports = [list(map(_port, specs)) for specs in (signature.inputs, signature.outputs)]
    version = converter.convert(shop, folder, graph, ports[0], ports[1], precision, runs=len(runs))
    answers, judge = read_arrays(folder / "openvino.npy"), Judge(precision, at_least=_DEEP_NET_TOLERANCE)
    actual = [{name: next(answers) for name in signature.output_names} for _ in runs]
    for run, got in zip(runs, actual, strict=True):
        judge.check(run.outputs, got)
    judge.check_spread([run.outputs for run in runs], actual)
    return {
        "inputs": [spec.as_data() for spec in signature.inputs],
        "outputs": [spec.as_data() for spec in signature.outputs],
        "parity": {"runs": len(runs), **judge.record()},
        "versions": {"openvino": version},
    }


def _port(spec: TensorSpec) -> Port:
    """OpenVINO finds a first output by "x" as well as by "x:0"."""
    node, number = split(spec.name)
    return Port(spec.name, spec.name, spec.shape, aliases=[] if number else [node])
