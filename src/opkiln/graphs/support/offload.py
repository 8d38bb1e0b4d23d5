"""Nodes that RSTensorFlow's RenderScript kernels compute wrongly, with no error from TensorFlow.

The fork replaces the CPU kernels of MatMul and Conv2D outright, with no fallback. These rules come from
reading its source; none was confirmed on a phone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from opkiln.catalogue.release import Release
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.tensors import FLOAT, dtype_name

_DECLARE = "declare the inputs' whole shapes in the recipe, with a batch of 1"
_NO_CONV = "pin rstensorflow-matmul, which leaves Conv2D on the CPU"


@dataclass(frozen=True)
class OffloadFault:
    node: str
    op: str
    cause: str
    mend: str

    @property
    def message(self) -> str:
        return f"RSTensorFlow's {self.op} would give wrong numbers with no error: {self.cause}; {self.mend}"


def offload_faults(net: Net, release: Release) -> list[OffloadFault]:
    """Empty for a release with no RenderScript kernels. `net` is the graph as the device will run it."""
    offloaded = release.upstream.renderscript if release.upstream else ()
    rules = {"MatMul": _matmul, "Conv2D": _conv}
    return [
        OffloadFault(node.name, node.op, cause, mend)
        for node in net.nodes.values()
        if node.op in offloaded
        for rule in (_float_only, rules[node.op])
        for cause, mend in rule(net, node)
    ]


def _float_only(net: Net, node: NodeDef) -> Iterator[tuple[str, str]]:
    if (dtype := net.attr(node, "T", FLOAT)) != FLOAT:
        yield f"it reads {dtype_name(dtype)} operands as float32", "cast them to float32"


def _matmul(net: Net, node: NodeDef) -> Iterator[tuple[str, str]]:
    for flag in ("transpose_a", "transpose_b"):
        if net.attr(node, flag, False):
            yield f"it ignores {flag}", "transpose that operand with a Transpose op instead"


def _conv(net: Net, node: NodeDef) -> Iterator[tuple[str, str]]:
    if (layout := net.attr(node, "data_format", "NHWC")) != "NHWC":
        yield f"it reads {layout} data as NHWC", "build the model with channels last"
        return
    shapes = [net.shape(tensor) for tensor in data_inputs(node)]
    image, kernel, *_ = (shape if shape and len(shape) == 4 else (None,) * 4 for shape in [*shapes, (), ()])
    batch, height, width, _ = image
    if batch != 1:
        yield f"it computes a batch of 1, and this batch is {batch or 'not fixed'}", _DECLARE
    if height is None or width is None:
        yield "it needs a square input, and this input's size is not fixed", _DECLARE
    elif height != width:
        yield f"it needs a square input, and this one is {height}x{width}", _NO_CONV
    rows, columns = kernel[:2]
    if rows is None or columns is None:
        yield "it needs a square filter of odd size, and this filter's size is not fixed", _DECLARE
    elif rows != columns or rows % 2 == 0:
        yield f"it needs a square filter of odd size, and this one is {rows}x{columns}", _NO_CONV
    strides = net.attr(node, "strides", [])[1:3]
    if len(set(strides)) > 1:
        yield f"it needs equal strides, and these are {strides[0]} and {strides[1]}", _NO_CONV
