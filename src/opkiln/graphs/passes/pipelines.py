"""Find where an input pipeline hands its tensors to a model: an iterator, a queue, a reader or a parser."""

import re
from collections.abc import Collection, Iterable

from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import Nodes, data_inputs, needed, op_set, upstream
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tensors import FLOATS, STRING, Shape, full_name, node_of, split

#: Ops whose data no app supplies.
_SOURCE = re.compile(
    "IteratorGetNext(Sync)?$|MultiDeviceIteratorGetNext|QueueDequeue|ReaderRead|ReadFile$|RecordInput$|"
    "(Map|OrderedMap)?Unstage"
)
EXAMPLE_PARSERS = op_set("ParseExample ParseExampleV2 ParseSingleExample")
PARSERS = EXAMPLE_PARSERS | {"DecodeCSV"}


def is_source(node: NodeDef) -> bool:
    return bool(_SOURCE.match(node.op))


def entries(net: Net, outputs: Iterable[str], *, after_parsers: bool = True) -> list[str]:
    """The tensors at which to cut, so that `outputs` need no pipeline.

    A parser stays if they need a sparse feature of it, which is harder to feed than its record is.
    """
    outputs = list(outputs)
    nodes = needed(net.nodes, outputs)
    stops = {name for name, node in nodes.items() if is_source(node) and not net.depth(name)}
    for name, node in nodes.items():
        if node.op == "PlaceholderWithDefault" and stops and upstream(nodes, [name]) & stops:
            stops.add(name)  # Its author made it in order to feed it.
        elif node.op in PARSERS and not net.depth(name) and name not in map(node_of, outputs):
            ports = {split(tensor)[1] for tensor in read_from(nodes.values(), [name])}
            is_wanted = after_parsers or upstream(nodes, [name]) & stops
            if is_wanted and ports <= set(dense_ports(net, node)):
                stops.add(name)
    if not stops:
        return []
    inner = [node for name, node in needed(nodes, outputs, stop=stops).items() if name not in stops]
    return read_from(inner, stops)


def read_from(readers: Iterable[NodeDef], names: Collection[str]) -> list[str]:
    """The outputs of the named nodes that `readers` take, in order."""
    found = {full_name(t) for node in readers for t in data_inputs(node) if node_of(t) in names}
    return sorted(found, key=split)


def dense_ports(net: Net, parser: NodeDef) -> range:
    """The outputs of a parser that are whole features. Each sparse one takes three ports before them."""
    if parser.op == "DecodeCSV":
        return range(len(net.dtypes(parser)))
    first = 3 * len(net.attr(parser, "sparse_types", []))
    return range(first, first + len(net.attr(parser, "Tdense", [])))


def describe_input(net: Net, tensor: str) -> TensorSpec:
    """A tensor to feed, with the shape that its pipeline declares."""
    name, port = split(tensor)
    try:
        declared = _declared_shape(net, net.nodes[name], port)
    except MALFORMED:
        declared = None
    return TensorSpec(full_name(tensor), net.dtype(tensor), shapes.merge(net.shape(tensor), declared))


def _declared_shape(net: Net, node: NodeDef, port: int) -> Shape:
    shape: Shape = None
    if "IteratorGetNext" in node.op:
        shape = net.attr(node, "output_shapes")[port]
    elif node.op.startswith("QueueDequeue"):
        shape = net.attr(net.nodes[node_of(node.input[0])], "shapes")[port]
        if shape is not None and len(data_inputs(node)) > 1:
            count = net.value(node.input[1]) if "Many" in node.op else None
            shape = (None if count is None else int(count), *shape)
    elif node.op in EXAMPLE_PARSERS:
        shape = net.attr(node, "dense_shapes")[dense_ports(net, node).index(port)]
        is_single = node.op == "ParseSingleExample" or net.shape(node.input[0]) == ()
        if shape is not None and not is_single:
            shape = (*(net.shape(node.input[0]) or [None]), *shape)
    elif node.op == "DecodeCSV":
        shape = net.shape(node.input[0])
    elif node.op in ("ReadFile", "ReaderRead", "ReaderReadV2"):
        shape = ()
    return shape


def embedded_files(net: Net, nodes: Iterable[NodeDef]) -> list[str]:
    """The constants that a decoder reads. Inception's graphs hold a picture where the app feeds its own."""
    files = (full_name(node.input[0]) for node in nodes if node.op.startswith("Decode") and node.input)
    return sorted({file for file in files if net.op_of(file) == "Const" and net.dtype(file) == STRING})


def embedded_data(net: Net, nodes: Nodes) -> list[str]:
    """The constants that hold a batch of training data, in a graph with variables and no other input."""
    layers = [node for node in nodes.values() if node.op in ("Conv2D", "MatMul") and len(node.input) > 1]
    layers = [node for node in layers if "gradient" not in node.name and net.shape(node.input[0])]
    if not layers or not any(node.op.startswith(("Variable", "VarHandleOp")) for node in nodes.values()):
        return []
    batch = (net.shape(layers[0].input[0]) or ())[:1]
    constants = [n for n in upstream(nodes, [node.input[0] for node in layers]) if net.op_of(n) == "Const"]
    return sorted(
        f"{name}:0"
        for name in constants
        if net.dtype(name) in FLOATS and (net.shape(name) or ())[:1] == batch != (1,)
    )
