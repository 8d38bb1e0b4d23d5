"""Convolution, pooling, normalisation and softmax."""

from typing import Any

import numpy as np

from opkiln.graphs.ir.ranges import limits_of
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.support.limits import (
    BATCH_NORMS,
    CONVOLUTIONS,
    POOLS,
    channel_groups,
    is_dilated,
)

_TRANSPOSED = "Conv2DBackpropInput"


@rule("Softmax", "LogSoftmax", does="reshaped to a matrix and back")
def softmax(site: Site) -> Results:
    (x,) = site.inputs
    if x.shape is not None and len(x.shape) == 2:
        return None
    return site.like(x.reshape(site.op("Prod", x.dims[:-1], 0), x.dims[-1]))[0].reshape(x.dims)


@rule(*BATCH_NORMS, does="replaced by arithmetic", finite_only=True)
def batch_norm(site: Site) -> Results:
    """Normalise by the given statistics, or the input's own in training mode, as Keras 2's layers do."""
    given, scale, offset, mean, variance = site.inputs
    x, layout = given.cast(scale.dtype), site.attr("data_format")
    shape = [-1 if axis == "C" else 1 for axis in layout[layout.index("C") :]]
    scale, offset = scale.reshape(shape), offset.reshape(shape)
    if site.attr("is_training"):
        others = [at for at, axis in enumerate(layout) if axis != "C"]
        x = x - site.op("Mean", x, others, keep_dims=True)
        variance = site.op("Mean", x * x, others, keep_dims=True)
    else:
        x, variance = x - mean.reshape(shape), variance.reshape(shape)
    return (x * (scale * site.op("Rsqrt", variance + site.attr("epsilon"))) + offset).cast(given.dtype)


@rule(
    *(f"FakeQuantWithMinMax{kind}" for kind in ("Args", "Vars", "VarsPerChannel")),
    does="replaced by arithmetic",
    finite_only=True,
)
def fake_quantise(site: Site) -> Results:
    """Round to the nearest level, in a range that is nudged so that zero is one of them."""
    x, *bounds = site.inputs
    low, high = bounds or [site.constant(site.attr(name), x.dtype) for name in ("min", "max")]
    first, last = int(site.attr("narrow_range")), 2 ** site.attr("num_bits") - 1
    step = (high - low) / (last - first)
    zero = site.op("ClipByValue", site.op("Floor", first - low / step + 0.5), first, last)
    least, most = (first - zero) * step, (last - zero) * step
    levels = (site.op("ClipByValue", x, least, most) - least) * ((last - first) / (high - low))
    result: Tensor = site.op("Floor", levels + 0.5) * step + least
    if site.node.op.endswith("Channel") or low.bounds.high < high.bounds.low:
        return result
    return site.op("SelectV2", site.op("Equal", low, 0) & site.op("Equal", high, 0), 0, result)


@rule("BiasAdd", does="replaced by Add")
def bias_first(site: Site) -> Results:
    x, bias = site.inputs
    return x + bias.reshape(-1, [1] * (x.rank - 2)) if site.net.is_channels_first(site.node) else None


@rule("MaxPoolV2", does="replaced by MaxPool")
def constant_window(site: Site) -> Results:
    x, window, strides = site.inputs
    return site.like(
        x, op="MaxPool", ksize=window.constant("window").tolist(), strides=strides.constant("stride").tolist()
    )


@rule(*CONVOLUTIONS, *POOLS, "DepthToSpace", "SpaceToDepth", does="transposed to channels-last and back")
def channels_last(site: Site) -> Results:
    layout = site.attr("data_format")
    if layout not in ("NCHW", "NCDHW"):
        return None
    order = [0, *range(2, len(layout)), 1]
    changes: dict[str, Any] = {"data_format": "".join(layout[axis] for axis in order)}
    for name in ("strides", "ksize", "dilations", "explicit_paddings"):
        if name in site.node.attr and (given := site.attr(name)):
            changes[name] = np.reshape(given, (len(order), -1))[order].ravel().tolist()
    inputs = list(site.inputs)
    if site.node.op == _TRANSPOSED:
        inputs[0] = site.op("Gather", inputs[0], order)
    at = 2 if site.node.op == _TRANSPOSED else 0
    inputs[at] = inputs[at].transpose(order)
    return site.like(*inputs, **changes)[0].transpose(np.argsort(order).tolist())


@rule(*CONVOLUTIONS, "MaxPool", does="explicit padding moved to a Pad")
def explicit_padding(site: Site) -> Results:
    if site.attr("padding") != "EXPLICIT":
        return None
    pads = np.reshape(site.attr("explicit_paddings"), (-1, 2))
    valid = {"padding": "VALID", "explicit_paddings": None}
    first, *rest = site.inputs
    if site.node.op == _TRANSPOSED:
        return site.op("Slice", site.like(first + pads.sum(axis=1), *rest, **valid)[0], pads[:, 0], first)
    border = limits_of(first.dtype).low if site.node.op == "MaxPool" else 0
    return site.like(site.op("PadV2", first, pads, border), *rest, **valid)


@rule("Conv2D", "Conv3D", does="split into one convolution for each group")
def groups(site: Site) -> Results:
    x, kernel = site.inputs
    count = channel_groups(site.net, site.node, [x.name, kernel.name]) or 1
    if count == 1:
        return None
    depth, width = kernel.size(-2), kernel.size(-1) // count
    strides = site.attr("strides")
    if depth == 1 and site.node.op == "Conv2D" and strides[1] == strides[2]:
        return site.like(x, kernel.reshape(kernel.dims[:2], count, width), op="DepthwiseConv2dNative")
    parts = [
        site.like(
            x[..., group * depth : (group + 1) * depth], kernel[..., group * width : (group + 1) * width]
        )[0]
        for group in range(count)
    ]
    return site.op("ConcatV2", parts, len(strides) - 1)


@rule("Conv2D", "Conv3D", "DepthwiseConv2dNative", does="dilation moved to SpaceToBatchND")
def dilate_by_batches(site: Site) -> Results:
    if not is_dilated(site.net, site.node) or set(site.attr("strides")) != {1}:
        return None
    x, kernel = site.inputs
    rates = site.attr("dilations")[1:-1]
    pads: list[Tensor | int] = []
    crops: list[Tensor | int] = []
    for axis, rate in enumerate(rates):
        border = (kernel.size(axis) - 1) * rate if site.attr("padding") == "SAME" else 0
        # The padded size must divide by the rate; what is added for that is cropped again.
        extra = (rate - x.dims[axis + 1] % rate) % rate
        pads += [border // 2, extra + (border - border // 2)]
        crops += [0, extra]
    batches = site.op("SpaceToBatchND", x, rates, site.vector(*pads).reshape(len(rates), 2))
    result = site.like(batches, kernel, padding="VALID", dilations=None)[0]
    return site.op("BatchToSpaceND", result, rates, site.vector(*crops).reshape(len(rates), 2))


@rule(*CONVOLUTIONS, does="dilation moved to zeros in the filter", finite_only=True)
def dilate_the_filter(site: Site) -> Results:
    if not is_dilated(site.net, site.node):
        return None
    inputs, rates = list(site.inputs), site.attr("dilations")[1:-1]
    kernel = inputs[1].constant("filter")
    sizes = [(size - 1) * rate + 1 for size, rate in zip(kernel.shape, rates, strict=False)]
    spread = np.zeros([*sizes, *kernel.shape[-2:]], kernel.dtype)
    spread[tuple(slice(None, None, rate) for rate in rates)] = kernel
    inputs[1] = site.constant(spread, inputs[1].dtype)
    return site.like(*inputs, dilations=None)
