"""Make a graph set up its own state and tables in its first run, and only then.

    if the flag is unset:
        enqueue to a queue of one place, which waits while another run is here
        if the flag is still unset: fill every variable and table, then set the flag
        dequeue
    READY

The model's variables, tables and inputs wait for READY. The fills reach each variable and table through a
twin node with the same shared name. A queue is the lock since every release has one, on phones too.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import new_constant, new_node
from opkiln.graphs.ir.messages import NodeDef, copied, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Names, Nodes, data_inputs, needed, set_inputs
from opkiln.graphs.ir.references import REFERENCES
from opkiln.graphs.ir.signature import PLACEHOLDERS, Signature, State
from opkiln.graphs.ir.tensors import FLOAT, full_name, is_whole, node_of
from opkiln.graphs.passes.access import Contents, access_nodes, add_fill, saved_name, setter, setting
from opkiln.graphs.passes.handles import TABLES
from opkiln.graphs.support.limits import FILLS
from opkiln.graphs.support.runtime import Runtime

SCOPE = "opkiln/start/"
READY = "opkiln/ready"
_TWINS, _FIRST = f"{SCOPE}twin/", f"{SCOPE}first"
_COPY = "/opkiln_copy"
#: Ops whose result is never the memory of an input that is fed.
_COMPUTING = re.compile(
    "Add$|AddV2|BatchMatMul|BiasAdd|Const|Conv|Exp$|Fill|MatMul|Maximum|Minimum|Mul|Neg|ReadVariableOp|"
    "RealDiv|Relu|Sigmoid|Sqrt|Square|Sub|Tanh"
)


def started(net: Net, runtime: Runtime, signature: Signature, state: State | None, saved: Contents) -> Net:
    """The graph to publish: `net` itself if it has no state or tables. Otherwise `net` is left as it is."""
    fills = [node for node in net.nodes.values() if node.op in FILLS and net.op_of(node.input[0]) in TABLES]
    if not fills and not state:
        return net
    nodes, targets = dict(net.nodes), []
    # Not the model's own fills: old releases cannot import into a constant table.
    loads = [setter(fill.name, nodes[node_of(fill.input[0])], data_inputs(fill)[1:]) for fill in fills]
    if state:
        nodes |= access_nodes(nodes, state, saved)
        for name in saved:
            values = [saved_name(tensor) for tensor in state.tensors if tensor.handle == name]
            *copies, load = setting(f"{SCOPE}fill/{name}", nodes[name], values, [f"^{_FIRST}"])
            nodes |= {copy.name: copy for copy in copies}
            loads.append(load)
        targets = [state.reset, state.restore, *(tensor.read for tensor in state.tensors)]
        _guard_values(nodes, runtime, state)
    prefix = _own_prefix(nodes, loads)
    _wait_for_ready(nodes, net, signature, {f"^{fill.name}" for fill in fills})
    for load in loads:
        name = node_of(load.input[0])
        handle = nodes[name] = copied(nodes[name])
        attrs.put(handle, "shared_name", "string", prefix + name)
        for attr in ("container", "use_node_name_sharing"):
            handle.attr.pop(attr, None)
        twin = nodes[_TWINS + name] = copied(handle)
        twin.name = _TWINS + name
        set_inputs(twin, [*data_inputs(handle), f"^{_FIRST}"])
        set_inputs(handle, [*handle.input, f"^{READY}"])
        set_inputs(load, [twin.name, *data_inputs(load)[1:]])
        nodes[load.name] = load
    nodes |= {node.name: node for node in _gate(runtime, prefix, [load.name for load in loads])}
    roots = [*signature.input_names, *signature.output_names, *targets]
    result = Net(needed(nodes, roots), net.tables, net.graph_version)
    for node in (node for name, node in result.nodes.items() if name not in net.nodes):
        if problem := next((p for p in runtime.problems(result, node) if p.certain), None):
            cause = f"{runtime.name} cannot set up this model's state and tables: {problem.message}"
            raise BuildError(cause, mend="pin TensorFlow 2.14.1")
    return result


def undo_startup(nodes: Nodes) -> None:
    """Take back what `started` did, so that an exported graph can be exported again."""
    if READY not in nodes:
        return
    for node in list(nodes.values()):
        set_inputs(node, [tensor for tensor in node.input if tensor != f"^{READY}"])
        if node.op == "DeepCopy" and node.name.endswith(_COPY):
            node.op = "Identity"
        if not node.input or not node.input[0].startswith(_TWINS):
            continue
        handle = nodes[node_of(node.input[0]).removeprefix(_TWINS)]
        if handle.op in TABLES:
            node.input[0] = handle.name
        else:
            values = needed(nodes, data_inputs(node)[1:], controls=False).values()
            add_fill(nodes, handle, [value.attr["value"].tensor for value in values if value.op == "Const"])


def _gate(runtime: Runtime, prefix: str, loads: Sequence[str]) -> list[NodeDef]:
    nodes: list[NodeDef] = []

    def add(name: str, op: str, *inputs: str, **types: int) -> str:
        nodes.append(new_node(name if name in (READY, _FIRST) else SCOPE + name, op, inputs, **types))
        return nodes[-1].name

    nodes.append(new_constant(f"{SCOPE}zero", np.zeros((), np.float32)))
    zero, flag = nodes[-1].name, add("flag", "VariableV2", dtype=FLOAT)
    attrs.put(nodes[-1], "shape", "shape", ())
    attrs.put(nodes[-1], "shared_name", "string", prefix + flag)
    outer = add("outer", "Switch", zero, add("is_set", "IsVariableInitialized", flag, dtype=FLOAT), T=FLOAT)
    cold = add("cold", "Identity", outer, T=FLOAT)
    is_plain = runtime.kernels("FIFOQueueV2") and not runtime.caveats
    queue = add("queue", "FIFOQueueV2" if is_plain else "PaddingFIFOQueueV2", f"^{cold}")
    attrs.put(nodes[-1], "component_types", "list(type)", [FLOAT])
    attrs.put(nodes[-1], "shapes", "list(shape)", [()])
    attrs.put(nodes[-1], "capacity", "int", 1)
    attrs.put(nodes[-1], "shared_name", "string", prefix + queue)
    lock = add("lock", "QueueEnqueueV2", queue, cold)
    attrs.put(nodes[-1], "Tcomponents", "list(type)", [FLOAT])
    is_set = add("is_set_now", "IsVariableInitialized", flag, f"^{lock}", dtype=FLOAT)
    inner = add("inner", "Switch", cold, is_set, T=FLOAT)
    first = add(_FIRST, "Identity", inner, T=FLOAT)
    done = add("set", "Assign", flag, first, *(f"^{load}" for load in loads), T=FLOAT)
    joined = add("joined", "Merge", done, f"{inner}:1", T=FLOAT)
    attrs.put(nodes[-1], "N", "int", 2)
    unlock = add("unlock", "QueueDequeueV2", queue, f"^{joined}")
    attrs.put(nodes[-1], "component_types", "list(type)", [FLOAT])
    ended = add("ended", "Merge", unlock, f"{outer}:1", T=FLOAT)
    attrs.put(nodes[-1], "N", "int", 2)
    add(READY, "Identity", ended, T=FLOAT)
    return nodes


def _wait_for_ready(nodes: Nodes, net: Net, signature: Signature, dropped: set[str]) -> None:
    """Hold back all work on the inputs: a run that failed on one would be cancelled with the lock held."""
    names, held = Names(nodes), {}
    for tensor in signature.input_names:
        held[tensor] = names.new(f"{node_of(tensor)}/opkiln_ready")
    for name, node in nodes.items():
        inputs = [
            t if t.startswith("^") else held.get(full_name(t), t) for t in node.input if t not in dropped
        ]
        if inputs != node.input[:]:
            nodes[name] = copied(node)
            nodes[name].input[:] = inputs
    for tensor, name in held.items():
        nodes[name] = new_node(name, "Identity", [node_of(tensor), f"^{READY}"], T=net.dtype(tensor))


def _guard_values(nodes: Nodes, runtime: Runtime, state: State) -> None:
    """Keep the state's memory apart from the app's, and a restored variable in its shape.

    AssignVariableOp keeps the very tensor that it is given, which an app may fill again for its next call.
    A reference variable hands out the tensor that it will write to.
    """
    can_copy = runtime.kernels("DeepCopy") and not runtime.caveats
    assign = runtime.table.op("AssignVariableOp")
    for tensor in state.tensors:
        restoring, reading = (nodes[f"opkiln/{doing}/{tensor.handle}"] for doing in ("restoring", "reading"))
        is_reference = nodes[tensor.handle].op in REFERENCES
        can_check = restoring.op == "AssignVariableOp" and assign and "validate_shape" in assign.attrs
        if is_whole(tensor.spec.shape) and (is_reference or can_check):
            attrs.put(restoring, "validate_shape", "bool", True)
        if is_reference and can_copy:
            reading.op = "DeepCopy"
    if not can_copy:
        return
    names = Names(nodes)
    for name, node in list(nodes.items()):
        if node.op == "AssignVariableOp" and _may_be_fed(nodes, node.input[1]):
            copy = new_node(names.new(name + _COPY), "DeepCopy", node.input[1:2])
            attrs.put(copy, "T", "type", attrs.get(node, "dtype"))
            nodes[copy.name], nodes[name] = copy, copied(node)
            nodes[name].input[1] = copy.name


def _may_be_fed(nodes: Nodes, tensor: str) -> bool:
    waiting, seen = [node_of(tensor)], set()
    while waiting:
        node = nodes[waiting.pop()]
        if node.op in PLACEHOLDERS:
            return True
        if node.name not in seen and node.op != "DeepCopy" and not _COMPUTING.match(node.op):
            seen.add(node.name)
            waiting += map(node_of, data_inputs(node))
    return False


def _own_prefix(nodes: Nodes, loads: Iterable[NodeDef]) -> str:
    """Begins every shared name, so that two models which an app imports into one graph share nothing."""
    digest = hashlib.sha256()
    for load in loads:
        for node in needed(nodes, data_inputs(load)[1:], controls=False).values():
            digest.update(serialize(node.attr["value"].tensor) if node.op == "Const" else node.op.encode())
    for name, node in nodes.items():
        digest.update(name.encode())
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            digest.update(tensor.tensor_content or serialize(tensor))
    return f"{digest.hexdigest()[:16]}/"
