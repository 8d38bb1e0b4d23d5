"""Free a graph from the batch size that it was built for.

Where a shape is known, TensorFlow folds `tf.shape` and `tf.zeros_like` into constants and keeps only their
names. Those constants are computed again here from the real number of rows. The proof then compares the
result with the original graph, run at its own batch size.
"""

import re

import numpy as np

from opkiln.export.openvino.splitting.frozen import constant_node, typed_node
from opkiln.graphs.ir.messages import GraphDef, NodeDef, copied
from opkiln.graphs.ir.tensors import INT32, Array, dtype_of, to_array

BATCH_SIZE = "OpkilnBatchSize"
"""The name and op of a node of opkiln's own: an int32 vector that holds the number of rows."""
_SHAPE = re.compile(r"(.*/)?(Shape|dense_shape|shape_as_tensor)(_\d+)?")
_ZEROS = re.compile(r"(.*/)?zeros_like(_\d+)?")


def with_any_batch(original: GraphDef, size: int) -> GraphDef:
    graph = copied(original)
    rows = _add(graph, typed_node(BATCH_SIZE, BATCH_SIZE, [], INT32, (1,)))
    for node in list(graph.node):
        value = to_array(node.attr["value"].tensor) if node.op == "Const" else None
        if value is None or not value.size or not value.ndim:
            continue
        if _SHAPE.fullmatch(node.name) and value.dtype.kind == "i" and value.ndim == 1 and value[0] == size:
            op, inputs = "Cast", [_shape(graph, node.name, rows, value[1:])]
        elif _ZEROS.fullmatch(node.name) and value.dtype != object and len(value) == size:
            shape = _shape(graph, node.name, rows, np.array(value.shape[1:]))
            zero = _add(graph, constant_node(f"{node.name}/zero", np.zeros((), value.dtype)))
            op, inputs = "Fill", [shape, zero]
        else:
            continue
        node.op, node.input[:] = op, inputs
        del node.attr["value"], node.attr["dtype"]
        node.attr["DstT" if op == "Cast" else "T"].type = dtype_of(value)
    return graph


def _shape(graph: GraphDef, scope: str, rows: str, rest: Array) -> str:
    if not rest.size:
        return rows
    sizes = _add(graph, constant_node(f"{scope}/rest", rest.astype(np.int32)))
    axis = _add(graph, constant_node(f"{scope}/axis", np.zeros((), np.int32)))
    joined = typed_node(f"{scope}/any_batch", "ConcatV2", [rows, sizes, axis], INT32, (1 + len(rest),))
    joined.attr["N"].i = 2
    return _add(graph, joined)


def batch_size_from(graph: GraphDef, tensor: str) -> None:
    """Stand in for that node in OpenVINO's graph, where `tensor` has one entry for each row."""
    shape = _add(graph, typed_node(f"{BATCH_SIZE}/shape", "Shape", [tensor], INT32, None))
    bounds = [_add(graph, constant_node(f"{BATCH_SIZE}/{at}", np.array([at], np.int32))) for at in (0, 1)]
    _add(graph, typed_node(BATCH_SIZE, "Slice", [shape, *bounds], INT32, (1,)))


def _add(graph: GraphDef, node: NodeDef) -> str:
    graph.node.append(node)
    return f"{node.name}:0"
