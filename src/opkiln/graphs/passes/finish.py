"""The last pass: nothing that an old reader trips on, and nothing that differs from run to run."""

from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tensors import dtype_name, fill_in_zeros
from opkiln.graphs.support.runtime import Runtime


def finished_bytes(net: Net) -> bytes:
    graph = GraphDef()
    graph.versions.producer = net.graph_version
    for node in net.nodes.values():
        copy = graph.node.add(name=node.name, op=node.op, input=node.input)
        for name in node.attr:
            if not name.startswith("_"):
                copy.attr[name].CopyFrom(node.attr[name])
        if node.op == "Const" and "value" in copy.attr:
            fill_in_zeros(copy.attr["value"].tensor)
    return serialize(graph)


def kernels_used(net: Net, runtime: Runtime) -> dict[str, list[dict[str, str]]]:
    used: dict[str, set[tuple[tuple[str, str], ...]]] = {}
    for node in net.nodes.values():
        op = runtime.table.op(node.op)
        names = [name for name in op.type_attrs if op.attrs[name].type == "type"] if op else []
        used.setdefault(node.op, set()).add(
            tuple((name, dtype_name(net.attr(node, name, 0))) for name in names)
        )
    return {op: [dict(types) for types in sorted(found)] for op, found in sorted(used.items())}
