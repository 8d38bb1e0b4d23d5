"""TensorFlow graphs of the shapes in gpu_shapes.py, over small whole numbers."""

import numpy as np

from benchmarks.gpu.cases import MatMul
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.tensors import dtype_of, from_array, write_shape


class Graph:
    """Independent ops, each of a fed tensor and a constant."""

    def __init__(self, cases=()):
        self.message, self.feeds, self.outputs = GraphDef(), {}, []
        self.message.versions.producer = 1575
        self.random = np.random.default_rng(0)
        for case in cases:
            self.matmul(case) if isinstance(case, MatMul) else self.conv(case)

    def __bytes__(self):
        return serialize(self.message)

    def matmul(self, case, dtype=np.float32):
        a = (case.depth, case.rows) if case.transpose_a else (case.rows, case.depth)
        b = (case.columns, case.depth) if case.transpose_b else (case.depth, case.columns)
        op = "BatchMatMulV2" if case.a_batch != case.b_batch else "BatchMatMul" if case.a_batch else "MatMul"
        node = self.add(op, case.a_batch + a, case.b_batch + b, dtype)
        names = ("transpose_a", "transpose_b") if op == "MatMul" else ("adj_x", "adj_y")
        for name, value in zip(names, (case.transpose_a, case.transpose_b), strict=True):
            attrs.put(node, name, "bool", value)

    def conv(self, case):
        y, x = case.y, case.x
        weights = (y.filter, x.filter, case.in_channels // case.groups, case.out_channels)
        node = self.add("Conv2D", (case.batch, y.size, x.size, case.in_channels), weights)
        explicit = not case.same and any(y.explicit + x.explicit)
        node.attr["padding"].s = b"SAME" if case.same else b"EXPLICIT" if explicit else b"VALID"
        attrs.put(node, "strides", "list(int)", [1, y.stride, x.stride, 1])
        attrs.put(node, "dilations", "list(int)", [1, y.dilation, x.dilation, 1])
        if explicit:
            attrs.put(node, "explicit_paddings", "list(int)", [0, 0, *y.explicit, *x.explicit, 0, 0])
        return node

    def add(self, op, fed_shape, constant_shape, dtype=np.float32):
        number = len(self.outputs)
        fed, constant = (
            self.random.integers(-8, 9, shape).astype(dtype) for shape in (fed_shape, constant_shape)
        )
        placeholder = self.message.node.add(name=f"x{number}", op="Placeholder")
        weights = self.message.node.add(name=f"w{number}", op="Const")
        node = self.message.node.add(name=f"y{number}", op=op, input=[placeholder.name, weights.name])
        placeholder.attr["dtype"].type = weights.attr["dtype"].type = node.attr["T"].type = dtype_of(fed)
        write_shape(placeholder.attr["shape"].shape, fed_shape)
        weights.attr["value"].tensor.CopyFrom(from_array(constant))
        self.feeds[f"{placeholder.name}:0"] = fed
        self.outputs.append(f"{node.name}:0")
        return node

    def hide_shapes(self):
        """Leave a mistake for the kernel to find, rather than the import."""
        for node in self.message.node:
            if node.op == "Placeholder":
                write_shape(node.attr["shape"].shape, None)
        return self
