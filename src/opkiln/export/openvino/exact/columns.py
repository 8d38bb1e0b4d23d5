"""Make OpenVINO's half of a feature-column model exact, and have preprocess.py check what that needs."""

from dataclasses import replace

from opkiln.errors import BuildError
from opkiln.export.openvino.exact.integers import DIVISIONS, REWRITTEN
from opkiln.export.openvino.exact.mending import make_exact
from opkiln.export.openvino.splitting.halves import Halves
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import assemble, by_name, data_inputs, needed
from opkiln.graphs.ir.tensors import INTEGERS
from opkiln.graphs.support.runtime import Runtime


def exact_halves(halves: Halves, runtime: Runtime) -> tuple[Halves, list[str]]:
    """The halves to publish, and what to warn of. The embedding tables must have their values."""
    _refuse_inside_functions(halves.graph)
    inputs = [f"{entry.node}:0" for entry in halves.inputs]
    outputs = [f"{node}:0" for node in halves.outputs.values()]
    nodes = by_name(halves.graph)
    for entry in halves.inputs:
        attrs.put(nodes[entry.node], "shape", "shape", entry.shape)
    net = Net({}, runtime.tables, halves.graph.versions.producer)
    for node in needed(nodes, [*inputs, *outputs]).values():
        if op := net.tables.op(node.op):  # The split leaves out the dtypes of the nodes that it makes.
            for role, tensor in zip(op.input_roles(node), data_inputs(node), strict=False):
                if role and role not in node.attr:
                    attrs.put(node, role, "type", net.dtype(tensor))
        net.add(node)
    mended = make_exact(net, runtime, inputs, outputs, hosted=True)
    checked = []
    for entry in halves.inputs:
        if limit := mended.limits.get(f"{entry.node}:0"):
            entry = replace(
                entry, port=(halves.program.add("Within", [entry.port], limit=limit, name=entry.name), 0)
            )
        checked.append(entry)
    graph = assemble(net.nodes.values(), halves.graph)
    graph.library.CopyFrom(halves.graph.library)
    return replace(halves, graph=graph, inputs=checked), mended.warnings


def _refuse_inside_functions(graph: GraphDef) -> None:
    """Refuse what would need rewriting in the body of a loop or a branch, which stays a function."""
    functions = {function.signature.name: function for function in graph.library.function}
    seen: set[str] = set()
    waiting = [graph.node]
    while waiting:
        called = {
            value.func.name for node in waiting.pop() for value in node.attr.values()
        } & functions.keys()
        for name in sorted(called - seen):
            seen.add(name)
            waiting.append(functions[name].node_def)
            for node in functions[name].node_def:
                on_integers = node.op in REWRITTEN and attrs.get(node, "T") in INTEGERS
                if on_integers or node.op in DIVISIONS - {"Div"}:
                    raise BuildError(
                        f'{node.op} "{node.name}" cannot be made exact in OpenVINO inside a loop or a branch',
                        mend="move it out of the tf.while_loop or tf.cond",
                    )
