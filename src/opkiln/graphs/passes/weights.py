"""Find a graph's weights: the large constants that convolutions, products and lookups read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from opkiln.graphs.ir.flow import Readers, readers_by_tensor
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import op_set
from opkiln.graphs.ir.tensors import FLOAT, Shape, element_count

#: A constant of fewer elements is not worth narrowing.
LEAST_ELEMENTS = 1024
#: Nor is one with fewer elements in each channel, such as a table of box corners.
LEAST_IN_CHANNEL = 8
GATHERS = op_set("Gather GatherV2")

_COPIES = op_set("Identity StopGradient Snapshot Switch")
_MEASURES = op_set("Shape Size Rank")
_RESHAPES = op_set("Reshape ExpandDims Squeeze")
_BATCH_PRODUCTS = op_set("BatchMatMul BatchMatMulV2 BatchMatMulV3")
#: The axes of each convolution's filter, its second input, that it sums over.
_FILTERS = {
    "Conv2D": (0, 1, 2),
    "Conv2DBackpropInput": (0, 1, 3),
    "Conv3D": (0, 1, 2, 3),
    "Conv3DBackpropInputV2": (0, 1, 2, 4),
    "DepthwiseConv2dNative": (0, 1),
}

#: For each axis of a tensor that is made from a constant, the constant's axes that run along it.
_Axes = tuple[frozenset[int], ...]


@dataclass
class Weight:
    node: NodeDef
    summed: set[int] = field(default_factory=set)
    """The axes that lie within one output channel, or within one row of a table."""
    lookups: list[NodeDef] = field(default_factory=list)
    """For a table, the nodes that gather from it or take its size."""
    copies: list[NodeDef] = field(default_factory=list)
    """The nodes that pass it on whole, as into a loop. Each comes after its input."""


def find_weights(net: Net) -> Iterator[Weight]:
    """The float32 weights, in the graph's order."""
    readers = readers_by_tensor(net.nodes)
    for node in net.nodes.values():
        if node.op != "Const" or net.dtype(node.name) != FLOAT:
            continue
        value = node.attr["value"].tensor
        if element_count(value) < LEAST_ELEMENTS or not (weight := _follow(net, readers, node)):
            continue
        if math.prod(value.tensor_shape.dim[axis].size for axis in weight.summed) >= LEAST_IN_CHANNEL:
            yield weight


def _follow(net: Net, readers: Readers, constant: NodeDef) -> Weight | None:
    """Follow a constant to everything that reads it. A table that would be widened whole is no weight."""
    weight, rank = Weight(constant), net.rank(constant.name) or 0
    waiting = [(f"{constant.name}:0", tuple(frozenset([axis]) for axis in range(rank)), True)]
    seen = set(waiting)
    rows: set[int] = set()
    is_multiplied = has_other_use = False
    for tensor, axes, is_whole in waiting:
        for reader, at in readers.get(tensor, ()):
            is_copy = at == 0 and _is_copy(net, reader)
            if (summed := _summed(net, reader, at, len(axes))) is not None:
                weight.summed.update(*(axes[axis] for axis in summed))
                is_multiplied = True
            elif is_whole and reader.op in _MEASURES:
                weight.lookups.append(reader)
            elif is_whole and at == 0 and (axis := _gathered_axis(net, reader, rank)) is not None:
                weight.lookups.append(reader)
                rows.add(axis)
            elif (moved := axes if is_copy else _moved(net, reader, at, axes)) is not None:
                if is_whole and is_copy:
                    weight.copies.append(reader)
                else:
                    has_other_use = True
                ports = range(len(net.dtypes(reader)))
                steps = [(f"{reader.name}:{port}", moved, is_whole and is_copy) for port in ports]
                waiting += [step for step in steps if step not in seen]
                seen.update(steps)
            else:
                has_other_use = True
    if len(rows) == 1 and (is_multiplied or not has_other_use):
        weight.summed = set(range(rank)) - rows
        return weight
    return Weight(constant, weight.summed) if is_multiplied else None


def _is_copy(net: Net, node: NodeDef) -> bool:
    return node.op in _COPIES or (node.op == "Enter" and net.attr(node, "is_constant"))


def _gathered_axis(net: Net, node: NodeDef, rank: int) -> int | None:
    if node.op not in GATHERS or net.attr(node, "batch_dims"):
        return None
    axis = net.value(node.input[2]) if node.op == "GatherV2" else 0
    return None if axis is None else int(axis) % rank


def _summed(net: Net, node: NodeDef, at: int, rank: int) -> Sequence[int] | None:
    """The axes of input `at` that a product sums over, or None if that is no operand of a product."""
    if node.op in _FILTERS:
        return _FILTERS[node.op] if at == 1 else None
    if node.op == "MatMul" or node.op in _BATCH_PRODUCTS:
        flags = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
        is_last = net.attr(node, flags[at]) if at else not net.attr(node, flags[at])
        return [rank - 1 if is_last else rank - 2]
    if node.op == "Einsum" and net.attr(node, "N") == 2:
        operands, result = net.attr(node, "equation").replace(" ", "").split("->")
        term = operands.split(",")[at]
        labels = term.replace("...", "." * (rank - len(term) + 3))
        return [axis for axis, label in enumerate(labels) if label not in result]
    return None


def _moved(net: Net, node: NodeDef, at: int, axes: _Axes) -> _Axes | None:
    """The axes of the outputs of a node that only rearranges input `at`, or None for any other node."""
    if node.op == "ConcatV2" or (node.op, at) in (("Split", 1), ("SplitV", 0), ("Slice", 0)):
        return axes
    if at != 0:
        return None
    if node.op == "StridedSlice":
        return None if net.attr(node, "new_axis_mask") or net.attr(node, "shrink_axis_mask") else axes
    if node.op == "Unpack":
        gone = net.attr(node, "axis") % len(axes)
        return axes[:gone] + axes[gone + 1 :]
    if node.op == "Transpose":
        order = net.value(node.input[1])
        return None if order is None else tuple(axes[axis] for axis in order.tolist())
    if node.op in _RESHAPES:
        return _reshaped(axes, net.shape(node.input[0]), net.shape(node.name))
    return None


def _reshaped(axes: _Axes, before: Shape, after: Shape) -> _Axes | None:
    """Cut both shapes wherever they have covered the same elements. Within a piece, every axis meets each."""
    if before is None or after is None or None in before or None in after:
        return None
    old, new = (
        [math.prod(filter(None, shape[: at + 1])) for at in range(len(shape))] for shape in (before, after)
    )
    cuts = set(old) & set(new)

    def piece(end: int) -> int:
        return min(cut for cut in cuts if cut >= end)

    return tuple(
        frozenset[int]().union(
            *(
                along
                for along, other in zip(axes, old, strict=True)
                if size != 1 and piece(other) == piece(end)
            )
        )
        for size, end in zip(after, new, strict=True)
    )
