"""Reckon from a model's graph, and so alike on any machine, how much of its work the back end takes."""

import math
from collections.abc import Iterable, Mapping

from opkiln.graphs.fusion.hints import Hint
from opkiln.graphs.fusion.products import BATCH_MATMULS
from opkiln.graphs.fusion.stock import TAKEN_OPS
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs, op_set, reachable
from opkiln.graphs.ir.tensors import FLOAT, node_of

_FREE = op_set(
    "Const Placeholder Identity IdentityN StopGradient Snapshot Reshape Squeeze ExpandDims Shape Size Rank "
    "Enter Exit Merge Switch NextIteration LoopCond NoOp"
)
_WEIGHTED = op_set("Conv2D Conv3D Conv2DBackpropInput DepthwiseConv2dNative")
_PRODUCTS = ("MatMul", *BATCH_MATMULS, "Einsum")
#: An element that another op reads or writes counts as so many multiplications, as in the back end itself.
_PER_ELEMENT = 16
#: What is assumed of each size that the graph leaves open after the batch, and of a loop's turns.
_OPEN_SIZE = 32


def work_left(net: Net, hints: Mapping[str, Hint], outputs: Iterable[str]) -> dict[str, float]:
    """By op, the share of the work that stays with TensorFlow's kernels."""

    def sources(name: str) -> Iterable[str]:
        return map(node_of, hints[name].fusion.reads if name in hints else net.nodes[name].input[:])

    stock = reachable(map(node_of, outputs), sources) - hints.keys()
    constants: set[str] = set()
    total, left = 0.0, dict[str, float]()
    for name, node in net.nodes.items():
        inputs = data_inputs(node)
        if node.op == "Const" or (inputs and all(node_of(tensor) in constants for tensor in inputs)):
            constants.add(name)
        elif node.op not in _FREE:
            work = _work_of(net, node) * (_OPEN_SIZE if net.depth(name) else 1)
            total += work
            if name in stock and not _is_taken(net, node):
                left[node.op] = left.get(node.op, 0) + work
    return {op: left[op] / total for op in sorted(left) if left[op]}


def _is_taken(net: Net, node: NodeDef) -> bool:
    """Whether the back end's own kernel runs the node with no hint."""
    if node.op not in TAKEN_OPS:
        return False
    data = data_inputs(node)[0 if node.op.startswith("Resize") else -1]
    return net.dtype(data) == FLOAT


def _elements(net: Net, tensor: str) -> int:
    shape = net.shape(tensor) or ()
    return math.prod((_OPEN_SIZE if axis else 1) if size is None else size for axis, size in enumerate(shape))


def _work_of(net: Net, node: NodeDef) -> float:
    inputs, result = data_inputs(node), _elements(net, node.name)
    if node.op in _WEIGHTED:
        image = inputs[2] if node.op == "Conv2DBackpropInput" else node.name
        return (
            _elements(net, image) / ((net.shape(image) or (1,))[-1] or _OPEN_SIZE) * _elements(net, inputs[1])
        )
    if node.op in _PRODUCTS:
        # Each axis but those of a stack is in exactly two of the three tensors.
        return math.sqrt(result * math.prod(_elements(net, tensor) for tensor in inputs))
    reads = [] if node.op.startswith("Gather") else [_elements(net, tensor) for tensor in inputs[:1]]
    return _PER_ELEMENT * max([result, *reads])
