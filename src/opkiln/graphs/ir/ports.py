"""An exported graph's own list of its tensors, which opkiln.h reads and TensorFlow ignores.

It is a GraphDef in an attr of the first output's node. Each of its nodes has one of these ops:

    input, output    The tensor is its input. It has a dtype, a shape and, but for the default, a signature.
    state            Its inputs are the tensors that read and restore it. It has a dtype and a shape.
    reset, restore   The target is its input.
"""

from collections.abc import Mapping

from google.protobuf.message import DecodeError

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.signature import Signature, State, TensorSpec

SIGNATURE = "_opkiln_signature"
#: The name of the only signature of a model that has none of its own.
DEFAULT_SIGNATURE = "serving_default"


def ports_of(net: Net, parts: Mapping[str, Signature], state: State | None) -> GraphDef:
    ports = GraphDef()

    def add(op: str, spec: TensorSpec, *tensors: str) -> NodeDef:
        port = ports.node.add(name=spec.name, op=op, input=tensors)
        attrs.put(port, "dtype", "type", spec.dtype or net.dtype(spec.name))
        attrs.put(port, "shape", "shape", spec.shape)
        return port

    for name, part in parts.items():
        for side, specs in (("input", part.inputs), ("output", part.outputs)):
            for spec in specs:
                port = add(side, spec, spec.name)
                if name != DEFAULT_SIGNATURE:
                    attrs.put(port, "signature", "string", name)
    if state:
        for tensor in state.tensors:
            add("state", tensor.spec, tensor.read, tensor.restore)
        for op, target in (("reset", state.reset), ("restore", state.restore)):
            ports.node.add(name=op, op=op, input=[target])
    return ports


def listed_ports(graph: GraphDef) -> list[NodeDef]:
    """Empty for a graph that has no such list."""
    try:
        lists = (GraphDef.FromString(node.attr[SIGNATURE].s) for node in graph.node if SIGNATURE in node.attr)
        return list(next(lists, GraphDef()).node)
    except DecodeError:
        return []


def signature_of(port: NodeDef) -> str:
    return str(attrs.get(port, "signature", DEFAULT_SIGNATURE))
