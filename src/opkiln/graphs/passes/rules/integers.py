"""Exact integer arithmetic from a phone's few integer kernels: on iOS only Mul, AddN and Select."""

from opkiln.graphs.ir.tensors import FLOAT, INT32, INTEGERS
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.attributes import may_grow
from opkiln.graphs.passes.rules.registry import Results, rule


def _lacks_int32(site: Site) -> bool:
    return site.inputs[0].dtype == INT32 and not site.runtime.accepts(site.node.op, "T", INT32)


def same_shapes(site: Site, *tensors: Tensor) -> list[Tensor]:
    """The tensors, broadcast against one another."""
    grows = [may_grow(t.shape, *(other.shape for other in tensors if other.name != t.name)) for t in tensors]
    if not any(grows):
        return list(tensors)
    if all(grows):
        dims = tensors[0].dims
        for tensor in tensors[1:]:
            dims = dims if tensor.shape == () else site.op("BroadcastArgs", dims, tensor.dims)
    else:
        dims = tensors[grows.index(False)].dims
    return [site.op("BroadcastTo", t, dims) if grow else t for t, grow in zip(tensors, grows, strict=True)]


@rule("Add", "Sub", does="int32 sums through AddN")
def add(site: Site) -> Results:
    if not _lacks_int32(site):
        return None
    x, y = site.inputs
    return site.op("AddN", same_shapes(site, x, y if site.node.op == "Add" else y * -1))


@rule("Neg", "Square", does="int32 through Mul")
def multiply(site: Site) -> Results:
    (x,) = site.inputs
    return x * (x if site.node.op == "Square" else -1) if _lacks_int32(site) else None


@rule("Equal", "Greater", "GreaterEqual", "Less", does="int32 compared through its difference in float32")
def compare(site: Site) -> Results:
    """Two integers that round to one float are close, so that their own difference cannot overflow."""
    if not _lacks_int32(site) or site.attr("incompatible_shape_error") is False:
        return None
    x, y = site.inputs
    rough = x.cast(FLOAT) - y.cast(FLOAT)
    return site.op(site.node.op, site.where(site.op("Equal", rough, 0), (x - y).cast(FLOAT), rough), 0)


@rule("Maximum", "Minimum", does="int32 through Select")
def extreme(site: Site) -> Results:
    if not _lacks_int32(site):
        return None
    x, y = same_shapes(site, *site.inputs)
    return site.where(x > y if site.node.op == "Maximum" else x < y, x, y)


@rule("FloorDiv", does="replaced by division that rounds down")
def floor_divide(site: Site) -> Results:
    x, y = site.inputs
    if x.dtype not in INTEGERS:
        return site.op("Floor", x / y)
    quotient = site.op("Div", x, y)
    signs_differ = (x - quotient * y).cast(FLOAT) * y.cast(FLOAT) < 0
    return quotient - signs_differ.cast(x.dtype)


@rule("FloorMod", "Mod", "TruncateMod", does="replaced by a division and its remainder")
def remainder(site: Site) -> Results:
    x, y = site.inputs
    if site.node.op == "FloorMod":
        return x - site.op("FloorDiv", x, y) * y
    return x - site.op("Div", x, y) * y if x.dtype in INTEGERS else None
