"""The cut list that OpenVINO's retired Model Optimizer, `mo`, takes as --input."""

from collections.abc import Mapping, Sequence

from opkiln.export.openvino.splitting.features import Feature
from opkiln.export.openvino.splitting.frozen import Frozen
from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.tensors import STRING, dtype_name, full_name, node_of


def mo_inputs(
    frozen: Frozen, features: Sequence[Feature], outputs: Sequence[str], original_names: Mapping[str, str]
) -> str:
    """List the tensors that leave the host, which takes every op on strings or tables, and all above."""
    nodes = frozen.ancestors(outputs).values()
    hosted = [
        node.name
        for node in nodes
        if node.op in ("Placeholder", "SparseCross", "LookupTableFindV2")
        or any(frozen.dtype(tensor) == STRING for tensor in data_inputs(node))
    ]
    host = frozen.ancestors(hosted)
    varying = {
        tensor
        for feature in features
        for source in feature.tensors
        for tensor in frozen.downstream(source, lambda reader, _: frozen.outputs(reader))
    }
    crossing = {
        tensor
        for node in nodes
        if node.name not in host
        for tensor in map(full_name, data_inputs(node))
        if node_of(tensor) in host and frozen.origin(tensor) in varying
    }
    return ",".join(
        sorted(original_names.get(tensor, tensor) + _annotation(frozen, tensor) for tensor in crossing)
    )


def _annotation(frozen: Frozen, tensor: str) -> str:
    shape = frozen.shape(tensor)
    sizes = "..." if shape is None else ",".join("?" if size is None else str(size) for size in shape)
    dtype = dtype_name(frozen.dtype(tensor))
    short = "boolean" if dtype == "bool" else dtype[0] + dtype.lstrip("abcdefghijklmnopqrstuvwxyz")
    return f"[{sizes}]{{{short}}}"
