"""The last pass: nothing that an old reader trips on, and nothing that differs from run to run."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from opkiln.errors import BuildError
from opkiln.graphs.ir.edits import new_node
from opkiln.graphs.ir.messages import MAKE_SMALLER, MOST_BYTES, NodeDef, copied, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Names, control_inputs, needed
from opkiln.graphs.ir.tensors import dtype_name, fill_in_zeros
from opkiln.graphs.ir.wire import write_graph
from opkiln.graphs.support.runtime import Runtime

#: By node, attrs whose names begin with an underscore, which TensorFlow ignores.
Notes = Mapping[str, Mapping[str, bytes]]
_LEAST_SHARED = 256


def finished_nodes(net: Net, notes: Notes | None = None) -> Iterator[NodeDef]:
    """The nodes as they are exported. A constant is finished in place, since it may be too large to copy."""
    for node in net.nodes.values():
        finished = node if node.op == "Const" else copied(node)
        for field, _ in finished.ListFields():
            if field.name not in ("name", "op", "input", "attr"):
                finished.ClearField(field.name)  # type: ignore[arg-type]
        finished.DiscardUnknownFields()
        for name in [name for name in finished.attr if name.startswith("_")]:
            del finished.attr[name]
        if node.op == "Const" and "value" in node.attr:
            fill_in_zeros(node.attr["value"].tensor)
        for name, data in (notes or {}).get(node.name, {}).items():
            finished.attr[name].s = data
        yield finished


def finished_bytes(net: Net, scratch: Path | None = None, notes: Notes | None = None) -> bytes:
    """The exported graph. It passes through a file in `scratch`, so that it is in memory only once."""
    with TemporaryFile(dir=scratch) as file:
        write_graph(file, finished_nodes(net, notes), net.graph_version)
        if file.tell() > MOST_BYTES:
            cause = f"the exported graph would take {file.tell():,} bytes, and a GraphDef holds at most 2 GB"
            raise BuildError(cause, mend=MAKE_SMALLER)
        file.seek(0)
        return file.read()


def share_constants(net: Net, roots: Sequence[str]) -> None:
    """Store equal weights once. Each signature has its own copy of the constants in a function."""
    equal: dict[bytes, list[NodeDef]] = {}
    for name, node in net.nodes.items():
        if node.op == "Const" and not net.depth(name) and node.ByteSize() >= _LEAST_SHARED:
            equal.setdefault(sha256(serialize(node.attr["value"].tensor)).digest(), []).append(node)
    names = Names(net.nodes)
    for first, *others in equal.values():
        if not others:
            continue
        shared = NodeDef(name=names.new(f"{first.name}/opkiln_shared"), op="Const", attr=first.attr)
        net.add(shared)
        for node in (first, *others):
            inputs = [shared.name, *control_inputs(node)]
            net.add(new_node(node.name, "Identity", inputs, T=net.dtype(shared.name)))
    net.nodes = needed(net.nodes, roots)


def kernels_used(net: Net, runtime: Runtime) -> dict[str, list[dict[str, str]]]:
    used: dict[str, set[tuple[tuple[str, str], ...]]] = {}
    for node in net.nodes.values():
        op = runtime.table.op(node.op)
        names = op.single_type_attrs if op else []
        used.setdefault(node.op, set()).add(
            tuple((name, dtype_name(net.attr(node, name, 0))) for name in names)
        )
    return {op: [dict(types) for types in sorted(found)] for op, found in sorted(used.items())}
