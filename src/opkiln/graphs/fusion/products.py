"""Recognise products that are written with reshapes, transposes or Einsum, and dilation by SpaceToBatchND."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opkiln.graphs.fusion.flow import Flow, FlowStep
from opkiln.graphs.ir import equations

BATCH_MATMULS = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
_DILATABLE = ("Conv2D", "DepthwiseConv2dNative")

#: A size: a whole number times the sizes of some axes of one tensor.
_Size = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class Contraction:
    """A product of two tensors, with a label for each of their axes and the result's."""

    inputs: tuple[str, str]
    labels: tuple[list[str], list[str]]
    result: list[str]
    last: FlowStep
    """The step that gives the result."""


def contraction_of(flow: Flow, step: FlowStep) -> Contraction | None:
    if step.op not in ("Einsum", "MatMul", *BATCH_MATMULS) or len(step.inputs) != 2:
        return None
    if not all(map(flow.is_float, (*step.inputs, step.tensor))):
        return None
    ranks = [flow.net.rank(tensor) or 0 for tensor in step.inputs]
    if step.op == "Einsum":
        equation = flow.attr(step, "equation")
    else:
        left = "ki" if flow.attr(step, "transpose_a") or flow.attr(step, "adj_x") else "ik"
        right = "jk" if flow.attr(step, "transpose_b") or flow.attr(step, "adj_y") else "kj"
        equation = f"...{left},...{right}->...ij"
    try:
        (a, b), result = equations.parse(equation, ranks)
    except ValueError:
        return None
    if any(len(set(labels)) < len(labels) for labels in (a, b, result)):
        return None
    return Contraction((step.inputs[0], step.inputs[1]), (a, b), result, step)


def through_transposes(flow: Flow, product: Contraction, *, result: bool) -> Contraction:
    """The same product of the tensors before any Transpose. With `result`, it takes in one after it too."""
    inputs, labels = list(product.inputs), list(product.labels)
    for side in (0, 1):
        maker = flow.maker(inputs[side])
        if (order := _order_of(flow, maker)) and flow.is_float(maker.inputs[0]):
            inputs[side], labels[side] = maker.inputs[0], [labels[side][axis] for axis in np.argsort(order)]
    last, out = product.last, product.result
    reader = flow.sole_reader(last.tensor) if result else None
    if reader and (order := _order_of(flow, reader)) and order[-1] == len(out) - 1:
        last, out = reader, [out[axis] for axis in order]
    return Contraction((inputs[0], inputs[1]), (labels[0], labels[1]), out, last)


def orders(*pairs: tuple[Sequence[str], Sequence[str]]) -> list[int] | None:
    """For each pair of the labels that a tensor has and those wanted of it, where each wanted one is."""
    if any(sorted(own) != sorted(wanted) for own, wanted in pairs):
        return None
    return [own.index(label) for own, wanted in pairs for label in wanted]


def find_weighted_product(flow: Flow, step: FlowStep) -> None:
    """A product of a tensor's last axes with the first or the last axes of a constant."""
    product = contraction_of(flow, step)
    if not product or flow.is_constant(product.inputs[0]) or not flow.is_constant(product.inputs[1]):
        return
    (a, b), result = product.labels, product.result
    summed = [label for label in a if label not in result]
    columns = [label for label in b if label not in summed]
    if not summed or not columns or b not in (summed + columns, columns + summed):
        return
    if a[-len(summed) :] == summed and result == a[: -len(summed)] + columns:
        flow.replace(step, "Product", product.inputs, axes=len(summed), transposed=b[0] in columns)


def find_tensordot(flow: Flow, last: FlowStep) -> None:
    """What tf.tensordot makes of a dense layer: a reshape to a matrix, a product, and a reshape back."""
    if last.op != "Reshape":
        return
    product = flow.maker(last.inputs[0])
    if product.op != "Product" or flow.net.rank(product.tensor) != 2 or product.settings["axes"] != 1:
        return
    first = flow.maker(product.inputs[0])
    if (
        first.op != "Reshape"
        or flow.sole_reader(product.tensor) is None
        or not flow.is_float(first.inputs[0])
    ):
        return
    x, weights = first.inputs[0], flow.net.shape(product.inputs[1]) or ()
    sizes = _sizes_of(flow, x)
    if len(sizes) < 2 or len(weights) != 2:
        return
    depth, columns = weights[::-1] if product.settings["transposed"] else weights
    flat, whole = _evaluate(flow, first.inputs[1], x), _evaluate(flow, last.inputs[1], x)
    if (
        sizes[-1] == (depth, ())
        and flat in ([_times(sizes[:-1]), sizes[-1]], [(-1, ()), sizes[-1]])
        and whole == [*sizes[:-1], (columns, ())]
    ):
        flow.replace(last, "Product", [x, product.inputs[1]], **product.settings)


def find_dilation(flow: Flow, last: FlowStep) -> None:
    """A convolution between SpaceToBatchND and BatchToSpaceND, as TensorFlow writes a dilated one."""
    if last.op != "BatchToSpaceND":
        return
    conv = flow.maker(last.inputs[0])
    if conv.op not in _DILATABLE or (first := flow.maker(conv.inputs[0])).op != "SpaceToBatchND":
        return
    block, pads, same_block, crops = map(flow.baked, (*first.inputs[1:], *last.inputs[1:]))
    if block is None or pads is None or same_block is None or crops is None:
        return
    ones = [1, 1, 1, 1]
    plain = [flow.attr(conv, name) for name in ("padding", "strides", "dilations", "data_format")]
    if plain != ["VALID", ones, ones, "NHWC"] or block.shape != (2,) or not np.array_equal(block, same_block):
        return
    if (pads >= crops).all():
        flow.replace(
            last,
            conv.op,
            [first.inputs[0], conv.inputs[1]],
            padding="EXPLICIT",
            explicit_paddings=[0, 0, *(pads - crops).ravel().tolist(), 0, 0],
            dilations=[1, *block.tolist(), 1],
            strides=ones,
            data_format="NHWC",
        )


def _order_of(flow: Flow, step: FlowStep) -> list[int]:
    order = flow.baked(step.inputs[1]) if step.op == "Transpose" else None
    return [] if order is None else [int(axis) % order.size for axis in order]


def _sizes_of(flow: Flow, x: str) -> list[_Size]:
    return [(1, (axis,)) if size is None else (size, ()) for axis, size in enumerate(flow.net.shape(x) or ())]


def _times(sizes: Sequence[_Size]) -> _Size:
    return math.prod(number for number, _ in sizes), tuple(sorted(a for _, axes in sizes for a in axes))


def _evaluate(flow: Flow, tensor: str, x: str, depth: int = 5) -> list[_Size] | None:
    """A vector of sizes that is computed from the shape of `x`. A scalar is a vector of one."""
    if (value := flow.baked(tensor)) is not None:
        return [(int(size), ()) for size in value.flat]
    step = flow.maker(tensor)
    if step.op == "Shape":
        return _sizes_of(flow, x) if step.inputs[0] == x else None
    if not depth or step.op not in ("Pack", "ConcatV2", "Prod", "Gather", "GatherV2"):
        return None
    if step.op == "Pack":
        vectors = step.inputs
    elif step.op == "ConcatV2":
        vectors = step.inputs[:-1]
    else:
        vectors = step.inputs[:1]
    sizes: list[_Size] = []
    for vector in vectors:
        if (part := _evaluate(flow, vector, x, depth - 1)) is None:
            return None
        sizes += part
    if step.op in ("Pack", "ConcatV2"):
        return sizes
    places = flow.baked(step.inputs[1])
    if places is None:
        return None
    if step.op == "Prod":
        return [_times(sizes)] if places.size == 1 else None
    return [sizes[place] for place in places.flat] if ((places >= 0) & (places < len(sizes))).all() else None
