"""Ops that gather, pad, broadcast or reduce."""

import numpy as np

from opkiln.graphs.ir.ranges import limits_of
from opkiln.graphs.ir.tensors import BOOL, FLOAT, FLOATS, INT32, INT64, INTEGERS, Shape
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule


def count_up(site: Site, limit: Tensor) -> Tensor:
    return site.op("Range", 0, limit, 1)


def may_grow(shape: Shape, *others: Shape) -> bool:
    """Whether broadcasting against `others` could change a tensor of `shape`."""
    for other in others:
        if other == ():
            continue
        if shape is None or other is None or len(other) > len(shape):
            return True
        if any(own in (1, None) and size != 1 for own, size in zip(shape[::-1], other[::-1], strict=False)):
            return True
    return False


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


def saturated(tensor: Tensor) -> Tensor:
    """An integer tensor as int32, with the values that do not fit at its limits and not wrapped round."""
    site, (least, most) = tensor.site, limits_of(INT32)
    if tensor.bounds.within(limits_of(INT32)):
        return tensor.cast(INT32)
    if (value := tensor.value) is not None:
        return site.constant(value.astype(float).clip(least, most), INT32)
    rough = tensor.cast(FLOAT)
    return site.where(rough > most - 128, most, site.where(rough < least + 128, least, tensor.cast(INT32)))


def _axis(tensor: Tensor, axis: Tensor) -> int:
    given = int(axis.constant("axis").item())
    return given if given >= 0 else given + tensor.rank


@rule("GatherV2", does="replaced by Gather on the first axis")
def gather(site: Site) -> Results:
    params, indices, given = site.inputs
    axis, batch = _axis(params, given), site.attr("batch_dims")
    if axis == batch == 0:
        return site.op("Gather", params, indices)
    batch += indices.rank if batch < 0 else 0
    before, after = range(batch, axis), range(axis + 1, params.rank)
    params = params.transpose([*range(batch), axis, *before, *after])
    if batch:
        # Lay the batches end to end, and move each one's indices along to its own rows.
        dims, index_dims = params.dims, indices.dims
        starts = count_up(site, site.op("Prod", dims[:batch], 0)) * dims[batch]
        indices = indices.cast(INT32) + starts.reshape(index_dims[:batch], [1] * (indices.rank - batch))
        params = params.reshape(site.op("Prod", dims[: batch + 1], 0), dims[batch + 1 :])
    chosen = site.inputs[1].rank
    moved = range(chosen, chosen + len(before))
    rest = range(moved.stop, moved.stop + len(after))
    return site.op("Gather", params, indices).transpose([*range(batch), *moved, *range(batch, chosen), *rest])


@rule("GatherNd", does="replaced by Gather with flat indices")
def gather_nd(site: Site) -> Results:
    params, indices = site.inputs
    depth, dims = indices.size(-1), params.dims
    strides = site.vector(*(site.op("Prod", dims[at + 1 : depth], 0) for at in range(depth)))
    flat = site.op("Sum", indices.cast(INT32) * strides, -1)
    return site.op("Gather", params.reshape(site.op("Prod", dims[:depth], 0), dims[depth:]), flat)


@rule("BroadcastTo", does="replaced by Fill, or Mul by ones")
def broadcast(site: Site) -> Results:
    """Multiply by ones, which keeps inf, NaN and the sign of zero."""
    x, dims = site.inputs[0], site.inputs[1].cast(INT32)
    if x.shape == ():
        return site.op("Fill", dims, x)
    if x.dtype == BOOL:
        return site.op("BroadcastTo", x.cast(FLOAT), dims).cast(BOOL)
    return x * site.fill(dims, 1, x.dtype) if x.dtype in FLOATS | INTEGERS else None


@rule("BroadcastTo", does="replaced by Tile")
def broadcast_by_tiling(site: Site) -> Results:
    x, dims = site.inputs[0], site.inputs[1].cast(INT32)
    x = x.reshape([1] * (dims.size(0) - x.rank), x.dims)
    return site.op("Tile", x, site.where(site.op("Equal", x.dims, 1), dims, 1))


@rule("OnesLike", "Empty", does="replaced by Fill")
def fill(site: Site) -> Results:
    (x,) = site.inputs
    return (
        site.fill(x.dims, 1, x.dtype) if site.node.op == "OnesLike" else site.fill(x, 0, site.attr("dtype"))
    )


@rule("PadV2", does="replaced by Pad, and a Select of the border")
def pad(site: Site) -> Results:
    x, paddings, value = site.inputs
    padded = site.op("Pad", x, paddings)
    if value.value is not None and not value.value.any():
        return padded
    inside = site.op("Pad", site.fill(x.dims, 1, FLOAT), paddings) > 0
    return site.where(inside, padded, site.op("Fill", padded.dims, value))


@rule("Roll", does="replaced by Gather")
def roll(site: Site) -> Results:
    x, shifts, axes = site.inputs
    for at, axis in enumerate(axes.constant("axis").ravel().tolist()):
        size, shift = x.dims[axis], shifts.reshape(-1)[at]
        period = site.op("Maximum", size, 1)
        if shift.bounds.within(limits_of(INT32)):
            shift = shift.cast(INT32)
        start = size - (shift % period.cast(shift.dtype)).cast(INT32)
        order = site.op("ConcatV2", [site.op("Range", start, size, 1), count_up(site, start)], 0)
        x = site.op("GatherV2", x, order, axis)
    return x


@rule("All", does="replaced by Any")
def reduce_all(site: Site) -> Results:
    return ~site.like(~site.inputs[0], site.inputs[1], op="Any")[0]


@rule("L2Loss", "EuclideanNorm", does="replaced by Sum", finite_only=True)
def norm(site: Site) -> Results:
    x = site.inputs[0]
    if site.node.op == "L2Loss":
        return site.op("Sum", (x * x * 0.5).reshape(-1), 0)
    return site.op("Sqrt", site.like(x * x, site.inputs[1], op="Sum")[0]) if x.dtype in FLOATS else None


@rule("Cumsum", does="replaced by a masked Sum")
def cumulative_sum(site: Site) -> Results:
    """Sum under a triangular mask. That is quadratic in the axis, so only where there is no kernel."""
    x, given = site.inputs
    if site.runtime.kernels("Cumsum"):
        return None
    axis = _axis(x, given)
    positions = count_up(site, x.dims[axis]).cast(FLOAT)
    ahead = (positions[:, None] - positions) * (-1 if site.attr("reverse") else 1)
    mask = (ahead > 0) if site.attr("exclusive") else (ahead >= 0)
    mask = mask.reshape(mask.dims, [1] * (x.rank - axis - 1))
    return site.op("Sum", site.op("SelectV2", mask, site.op("ExpandDims", x, axis), 0), axis + 1)


@rule("MatrixBandPart", does="replaced by a mask and Select")
def band(site: Site) -> Results:
    x, *bounds = site.inputs
    if site.runtime.kernels("MatrixBandPart"):
        return None
    lower, upper = map(saturated, bounds)
    below = count_up(site, x.dims[-2])[:, None] - count_up(site, x.dims[-1])
    return site.op("SelectV2", ((lower < 0) | (lower >= below)) & ((upper < 0) | (upper >= -below)), x, 0)


@rule("MatrixBandPart", does="bounds cast to int64")
def band_bounds(site: Site) -> Results:
    x, lower, upper = site.inputs
    if lower.dtype != INT32:
        return None
    return site.like(x, lower.cast(INT64), upper.cast(INT64), Tindex=None)


@rule(
    *(f"Matrix{name}V{n}" for name in ("Diag", "DiagPart", "SetDiag") for n in (2, 3)),
    does="main diagonal only",
)
def diagonal(site: Site) -> Results:
    op = site.node.op[:-2]
    data = 2 if op == "MatrixSetDiag" else 1
    offset, *rest = (tensor.constant("choice of diagonals") for tensor in site.inputs[data:])
    is_plain = op != "MatrixDiag" or (rest[0] == rest[1] == -1 and not rest[2].any())
    return site.op(op, *site.inputs[:data]) if is_plain and not offset.any() else None


@rule("TensorScatterAdd", "TensorScatterSub", "TensorScatterUpdate", does="replaced by ScatterNd")
def scatter(site: Site) -> Results:
    """Scatter into zeros and combine. Repeated indices add up, so an update needs ones known to differ."""
    x, indices, updates = site.inputs
    dims = x.dims.cast(indices.dtype)
    scattered = site.op("ScatterNd", indices, updates, dims)
    if site.node.op != "TensorScatterUpdate":
        return x + scattered if site.node.op == "TensorScatterAdd" else x - scattered
    if indices.shape is None or set(indices.shape[:-1]) - {1}:
        rows = indices.constant("list of indices")
        if len(np.unique(rows.reshape(-1, rows.shape[-1]), axis=0)) * rows.shape[-1] < rows.size:
            return None
    return site.where(
        site.op("ScatterNd", indices, site.fill(updates.dims, 1, FLOAT), dims) > 0, scattered, x
    )
