"""Fuse a convolution, a product or a normalisation with the scaling, bias and element-wise ops after it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from opkiln.graphs.fusion.flow import Attributes, Flow, FlowStep, Fusion, Made
from opkiln.graphs.fusion.polynomials import mean_axes, per_column
from opkiln.graphs.fusion.programs import batch_norm_of, is_elementwise, program_after
from opkiln.graphs.ir.tensors import FLOAT, HALF, INT8, Array
from opkiln.graphs.support.limits import BATCH_NORMS

_VIEWS = ("ExpandDims", "Reshape", "Squeeze")
_WINDOW = ("strides", "dilations", "padding", "explicit_paddings")
_FUSED = {
    "Conv2D": "_KilnConv",
    "Conv3D": "_KilnConv",
    "DepthwiseConv2dNative": "_KilnDepthwise",
    "Conv2DBackpropInput": "_KilnTransposed",
}
#: Past these, a scale or a shift is no normalisation: its overflow or its rounding may be what is wanted.
_MOST_SCALE, _MOST_SHIFT = 2.0**24, 2.0**14


@dataclass(frozen=True)
class _Layer:
    op: str
    inputs: list[str]
    attributes: Attributes
    columns: tuple[int, ...]
    """The last axes of its result, for each place along which it has a scale and a shift."""
    steps: list[FlowStep]
    """Those that it stands for so far."""
    scale: Array | float = 1.0
    shift: Array | float = 0.0
    views: list[FlowStep] = field(default_factory=list)
    """Reshapes that it has been moved before."""
    ignored: list[str] = field(default_factory=list)

    @property
    def tensor(self) -> str:
        return self.steps[-1].tensor


def fuse_layer(flow: Flow, step: FlowStep, taken: set[str]) -> Fusion | None:
    layer = _convolution(flow, step) or _product(flow, step) or _norm(flow, step)
    if layer is None:
        return None
    clamps, program = layer.op != "_KilnNorm", None
    ahead: _Layer | None = layer
    while ahead:
        # After a reshape, other tensors no longer line up with the result.
        longer = program_after(flow, ahead.tensor, taken, clamps=clamps, operands=not ahead.views)
        if longer or ahead.steps[-1].op not in _VIEWS or ahead is layer:
            layer, program = ahead, longer
        ahead = _extended(flow, ahead, taken)
    attributes, count = dict(layer.attributes), math.prod(layer.columns)
    for name, value, plain in (("scale", layer.scale, 1), ("shift", layer.shift, 0)):
        if not clamps or np.any(value != plain):
            attributes[name] = np.broadcast_to(value, count).astype(np.float32).tolist()
    steps, inputs = layer.steps, layer.inputs
    if program:
        steps, inputs = [*steps, *program.steps], [*inputs, *program.operands]
        attributes |= program.attributes
    nodes = [Made(layer.op, inputs, attributes)]
    for view in layer.views:
        nodes.append(Made(view.op, [f"#{len(nodes) - 1}:0", *view.inputs[1:]], like=view.node))
    taken.update(each.name for each in steps)
    return Fusion(steps[-1].name, nodes, [f"#{len(nodes) - 1}:0"], layer.ignored)


def fuse_pooling(flow: Flow, step: FlowStep) -> Fusion | None:
    """A Mean over neighbouring axes, or a MaxPool of an image that was padded with zeros."""
    if step.op == "Mean" and (axes := mean_axes(flow, step)) and axes[-1] - axes[0] < len(axes):
        attributes = {"first": axes[0], "end": axes[-1] + 1, "rank": flow.net.rank(step.inputs[0])}
        made = Made("_KilnMean", step.inputs[:1], attributes | {"keep_dims": flow.attr(step, "keep_dims")})
        return Fusion(step.name, [made], ["#0:0"])
    if step.op == "MaxPool" and _is_of_images(flow, step) and flow.attr(step, "ksize")[-1] == 1:
        x, attributes = _window(flow, step)
        if x != step.inputs[0]:
            made = Made("_KilnMaxPool", [x], attributes | {"ksize": flow.attr(step, "ksize")})
            return Fusion(step.name, [made], ["#0:0"])
    return None


def narrow_weights(flow: Flow, tensor: str) -> tuple[str, str | None]:
    """The fp16 or int8 constant that weights are widened from, with its scales. Or else the weights."""
    step, scales = flow.maker(tensor), None
    if step.op == "Mul" and flow.baked(step.inputs[1]) is not None:
        step, scales = flow.maker(step.inputs[0]), step.inputs[1]
    narrow = step.op == "Cast" and flow.net.dtype(step.inputs[0]) == (INT8 if scales else HALF)
    if (
        narrow
        and flow.is_constant(step.inputs[0])
        and flow.net.shape(step.inputs[0]) == flow.net.shape(tensor)
    ):
        return step.inputs[0], scales
    return tensor, None


def _is_of_images(flow: Flow, step: FlowStep) -> bool:
    return flow.net.dtype(step.tensor) == FLOAT and flow.attr(step, "data_format") in ("NHWC", "NDHWC")


def _window(flow: Flow, step: FlowStep) -> tuple[str, Attributes]:
    """A sliding op's input and attrs. A Pad before it becomes its own padding."""
    attributes = {name: value for name in _WINDOW if (value := flow.attr(step, name))}
    pad = flow.maker(step.inputs[0])
    pads = flow.baked(pad.inputs[1]) if pad.op == "Pad" and attributes["padding"] == "VALID" else None
    if pads is None or len(pads) != len(attributes["strides"]) or pads[0].any() or pads[-1].any():
        return step.inputs[0], attributes
    return pad.inputs[0], attributes | {"padding": "EXPLICIT", "explicit_paddings": pads.ravel().tolist()}


def _weighted(flow: Flow, layer: _Layer, column_axes: range) -> _Layer | None:
    """Give a layer its columns, which are these axes of its weights, and the narrow weights if any."""
    shape = flow.net.shape(flow.carried.get(layer.inputs[1], layer.inputs[1]))
    if not shape or not all(shape):
        return None
    sizes = [size or 0 for size in shape]
    layer = replace(layer, columns=tuple(sizes[axis] for axis in column_axes))
    weights, scales = narrow_weights(flow, layer.inputs[1])
    if scales is not None and (value := flow.baked(scales)) is not None:
        value = value.reshape((1,) * (len(sizes) - value.ndim) + value.shape)
        value = np.moveaxis(value, column_axes, range(-len(column_axes), 0))
        if (scale := per_column(value, len(sizes), layer.columns)) is None:
            return layer
        layer = replace(layer, scale=scale)
    return replace(layer, inputs=[layer.inputs[0], weights, *layer.inputs[2:]])


def _convolution(flow: Flow, step: FlowStep) -> _Layer | None:
    if step.op not in _FUSED or not _is_of_images(flow, step):
        return None
    x, attributes = _window(flow, step)
    layer = _Layer(_FUSED[step.op], [x, *step.inputs[1:]], attributes, (), [step])
    rank = len(attributes["strides"])
    if flow.net.rank(step.inputs[1]) != rank:
        return None
    first = rank - 1 if layer.op == "_KilnConv" else 2
    depths = [
        (flow.net.shape(tensor) or (None,) * rank)[axis] for tensor, axis in ((x, -1), (step.inputs[1], -2))
    ]
    if layer.op == "_KilnConv" and depths[0] and depths[1]:
        attributes["groups"] = depths[0] // depths[1]
    found = _weighted(flow, layer, range(first, 3 if step.op == "Conv2DBackpropInput" else rank))
    return found and replace(found, columns=(math.prod(found.columns),))


def _product(flow: Flow, step: FlowStep) -> _Layer | None:
    if step.op != "Product":
        return None
    axes, transposed = step.settings["axes"], step.settings["transposed"]
    rank = flow.net.rank(step.inputs[1]) or 0
    layer = _Layer("_KilnProduct", list(step.inputs), {"axes": axes, "transpose_b": transposed}, (), [step])
    return _weighted(flow, layer, range(rank - axes) if transposed else range(axes, rank))


def _norm(flow: Flow, step: FlowStep) -> _Layer | None:
    rank = flow.net.rank(step.tensor)
    if step.op == "Norm":
        found = step.settings
        attributes = {"axes": len(found["columns"]), "rank": rank, "epsilon": found["epsilon"]}
        columns, scale, shift = found["columns"], found["scale"], found["shift"]
        return _Layer("_KilnNorm", list(step.inputs), attributes, columns, [step], scale, shift)
    # Keras 2 makes each row a channel, and normalises the batch as in training.
    if step.op not in BATCH_NORMS or not flow.attr(step, "is_training") or not flow.is_float(step.inputs[0]):
        return None
    shape = flow.net.shape(step.inputs[0]) or ()
    if flow.attr(step, "data_format") != "NCHW" or len(shape) != 4 or shape[0] != 1 or not all(shape[2:]):
        return None
    ignored = list(step.inputs[3:])
    for tensor, wanted in zip(step.inputs[1:3], (1, 0), strict=True):
        fill = flow.maker(tensor)
        value = flow.baked(fill.inputs[1] if fill.op == "Fill" else tensor)
        if value is None or (value != wanted).any():
            return None
        if fill.op == "Fill":
            ignored.append(fill.inputs[0])
    if any(flow.readers(f"{step.name}:{port}") for port in range(1, 6)):
        return None
    attributes = {"axes": 2, "rank": 4, "epsilon": flow.attr(step, "epsilon")}
    columns = tuple(size or 0 for size in shape[2:])
    return _Layer("_KilnNorm", [step.inputs[0]], attributes, columns, [step], ignored=ignored)


def _extended(flow: Flow, layer: _Layer, taken: Collection[str]) -> _Layer | None:
    """The layer with the next step in it, if that is a reshape or scales and shifts its columns."""
    step = flow.sole_reader(layer.tensor)
    if step is None or step.name in taken or step.inputs.count(layer.tensor) != 1:
        return None
    steps, count = [*layer.steps, step], math.prod(layer.columns)
    if step.op in _VIEWS:
        if step.inputs[0] != layer.tensor or (flow.net.shape(step.tensor) or ())[-1:] != (count,):
            return None
        return replace(layer, steps=steps, views=[*layer.views, step], columns=(count,))
    if (line := _line_of(flow, step, layer.tensor)) is None:
        return None
    times, plus = (per_column(part, flow.net.rank(layer.tensor) or 0, layer.columns) for part in line)
    if times is None or plus is None:
        return None
    scale, shift = layer.scale * times, layer.shift * times + plus
    if not (np.abs(scale) < _MOST_SCALE).all() or not np.isfinite(shift).all():
        return None
    if np.any(np.abs(layer.shift) > _MOST_SHIFT):
        return None
    return replace(layer, steps=steps, scale=scale, shift=shift)


def _line_of(flow: Flow, step: FlowStep, x: str) -> tuple[Array, Array] | None:
    """The constants of a step that computes x * scale + shift."""
    if step.op in BATCH_NORMS:
        return batch_norm_of(flow, step) if step.inputs[0] == x else None
    if len(step.inputs) != 2 or not is_elementwise(flow, step):
        return None
    first = step.inputs[0] == x
    other = flow.baked(step.inputs[1 if first else 0])
    if other is None or not np.isfinite(other).all():
        return None
    other, one, zero = other.astype(np.float64), np.ones(()), np.zeros(())
    if step.op in ("Add", "AddV2", "BiasAdd"):
        return one, other
    if step.op == "Sub":
        return (one, np.asarray(-other)) if first else (np.asarray(-one), other)
    if step.op == "Mul":
        return other, zero
    return (np.asarray(1 / other), zero) if step.op == "RealDiv" and first and other.all() else None
