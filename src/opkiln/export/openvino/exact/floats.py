"""Rewrite the float ops whose answers in OpenVINO differ from TensorFlow's by more than rounding."""

import numpy as np

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs, op_set, set_inputs
from opkiln.graphs.ir.ranges import COPYING, PASSING
from opkiln.graphs.ir.tensors import DOUBLE, FLOAT, FLOATS, INTEGERS, node_of
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules import integers
from opkiln.graphs.passes.rules.registry import Results, rule

#: Ops that keep only the whole part of a float, or only the rest.
_ROUNDING = op_set("Ceil Floor FloorDiv FloorMod Mod Rint Round TruncateDiv TruncateMod")
_COMPARING = op_set("Bucketize Equal Greater GreaterEqual Less LessEqual NotEqual")
#: Ops through which a quotient's last bit still decides on which side of a step it falls.
_SCALING = PASSING | COPYING | op_set("Abs Add AddV2 Cast ClipByValue Maximum Minimum Mul Neg RealDiv Sub")
#: Ops that OpenVINO may give another result for at NaN or infinity, or over no elements.
NOT_FINITE = op_set("""
    ArgMax ArgMin Atan2 ClipByValue Exp Expm1 FloorMod LogSoftmax Max MaxPool MaxPool3D Maximum Min Minimum
    Mod NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 Relu Relu6 Softmax TopKV2 TruncateMod
""")
_SUPPRESSIONS = tuple(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5"))
_FLOAT32 = np.finfo(np.float32)


def is_rounding(net: Net, node: NodeDef) -> bool:
    if node.op == "Cast":
        return net.attr(node, "SrcT") in FLOATS and net.attr(node, "DstT") in INTEGERS
    return node.op in _ROUNDING and net.attr(node, "T") in FLOATS


def before_steps(net: Net) -> set[str]:
    """The nodes whose floats are next rounded to whole numbers, or compared with anything but zero."""
    waiting = []
    for node in net.nodes.values():
        inputs = data_inputs(node)
        is_sign = any(value is not None and not value.any() for value in map(net.partial, inputs))
        if is_rounding(net, node) or (node.op in _COMPARING and not is_sign):
            waiting += inputs
    found: set[str] = set()
    while waiting:
        name = node_of(tensor := waiting.pop())
        if name not in found and net.dtype(tensor) in FLOATS:
            found.add(name)
            if net.op_of(name) in _SCALING:
                waiting += data_inputs(net.nodes[name])
    return found


def rounded_quotient(site: Site) -> Tensor:
    """The node's quotient, correctly rounded. OpenVINO multiplies by a reciprocal, so 41 / 41 is below 1.

    The first quotient and the divisor are each split in two, so that the remainder can be had exactly.
    """
    x, y = (tensor.cast(FLOAT) for tensor in site.inputs)
    rough, rest = x / y, x
    for ours in _split(rough):
        for theirs in _split(y):
            rest -= ours * theirs
    correction = rest / y
    is_sound = site.op("Abs", correction) < site.op("Abs", rough)  # Not so where a split overflows.
    return (rough + site.op("SelectV2", is_sound, correction, 0)).cast(site.attr("T"))


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two floats of twelve bits each that add up to `x`."""
    scaled = x * (2**12 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def divides_exactly(site: Site) -> bool:
    """Whether the divisor is a power of two, whose reciprocal is exact."""
    divisor = site.inputs[1].value
    return divisor is not None and bool((np.abs(np.frexp(divisor)[0]) == 0.5).all())


@rule("FloorDiv", "TruncateDiv", does="the quotient correctly rounded first")
def whole_quotient(site: Site) -> Results:
    if site.attr("T") not in FLOATS or divides_exactly(site):
        return None
    quotient = rounded_quotient(site)
    if site.node.op == "FloorDiv":
        return site.op("Floor", quotient)
    return site.op("Sign", quotient) * site.op("Floor", site.op("Abs", quotient))


@rule("FloorMod", "Mod", "TruncateMod", does=integers.remainder.does)
def remainder(site: Site) -> Results:
    dtype = site.attr("T")
    if dtype not in FLOATS:
        return None
    if dtype != FLOAT:
        return site.like(*(x.cast(FLOAT) for x in site.inputs), T=FLOAT)[0].cast(dtype)
    if site.node.op == "FloorMod":
        return integers.floor_remainder.apply(site)
    rest, size = integers.remainder.apply(site), site.op("Abs", site.inputs[1])
    assert isinstance(rest, Tensor)
    # OpenVINO's quotients may fall just short, and so leave one divisor over.
    return site.where(site.op("Abs", rest) >= size, rest - site.op("Sign", rest) * size, rest)


@rule("ScatterNd", does="replaced by TensorScatterAdd, so that equal indices add up")
def scatter(site: Site) -> Results:
    indices, updates, shape = site.inputs
    return site.op("TensorScatterAdd", site.fill(shape, 0, updates.dtype), indices, updates)


@rule("LRN", does="replaced by AvgPool and Pow")
def local_response(site: Site) -> Results:
    """OpenVINO's own kernel gives NaN for large inputs."""
    (x,), radius = site.inputs, site.attr("depth_radius")
    rows = site.op("Square", x).reshape(1, -1, x.dims[3], 1)
    padded = site.op("Pad", rows, [[0, 0], [0, 0], [radius, radius], [0, 0]])
    means = site.op("AvgPool", padded, ksize=[1, 1, 2 * radius + 1, 1], strides=[1] * 4, padding="VALID")
    scale = means * (site.attr("alpha") * (2 * radius + 1)) + site.attr("bias")
    return x * site.op("Pow", scale, -site.attr("beta")).reshape(x.dims)


@rule(*_SUPPRESSIONS, does="thresholds moved, so that boxes are judged as in TensorFlow")
def suppression(site: Site) -> Results:
    """OpenVINO suppresses an overlap that equals the threshold, and by default every negative score.

    The node changes in place, so that its outputs keep their numbers.
    """
    boxes, scores, most, *rest = site.inputs
    overlap = (rest[0] if rest else site.constant(site.attr("iou_threshold"), FLOAT)).cast(FLOAT)
    above = site.op("Maximum", overlap + overlap * (1.25 * 2**-24), _FLOAT32.tiny)
    if len(rest) < 2:
        site.node.op, rest = "NonMaxSuppressionV3", [above, site.constant(_FLOAT32.min, FLOAT)]
        site.node.attr.pop("iou_threshold", None)
    set_inputs(site.node, [*(x.name for x in (boxes, scores, most, above, *rest[1:])), *site.controls])
    return None


def require_float32(site: Site) -> None:
    """Refuse to round a float64 whose whole part float32, in which OpenVINO holds it, may not keep."""
    if is_rounding(site.net, site.node) and site.inputs[0].dtype == DOUBLE:
        x = site.inputs[0].name
        is_float32 = (
            site.net.op_of(x) == "Cast" and site.net.attr(site.net.nodes[node_of(x)], "SrcT") == FLOAT
        )
        if not is_float32 and site.lowering.estimates.of(x).magnitude > 2**24:
            raise RefusalError("OpenVINO holds float64 in 32 bits, which may change its whole part")
