"""XLA's slices at a computed place, which move a window that would stick out, and the n-th element."""

from opkiln.graphs.ir.tensors import FLOAT, INT32
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.arrays import saturated
from opkiln.graphs.passes.rules.registry import Results, rule


def _clamped(start: Tensor, whole: Tensor, size: Tensor) -> Tensor:
    """The nearest start at which a window of this size lies within the tensor `whole`."""
    site = start.site
    return site.op("Maximum", site.op("Minimum", saturated(start), whole.dims - size), 0)


@rule("XlaDynamicSlice", does="replaced by Slice, with its start clamped")
def dynamic_slice(site: Site) -> Results:
    x, start, size = site.inputs
    size = size.cast(INT32)
    return site.op("Slice", x, _clamped(start, x, size), size)


@rule("XlaDynamicUpdateSlice", does="replaced by TensorStridedSliceUpdate, with its start clamped")
def update_slice(site: Site) -> Results:
    x, update, given = site.inputs
    if not site.runtime.accepts("TensorStridedSliceUpdate", "T", x.dtype):
        return None
    start = _clamped(given, x, update.dims)
    steps = site.fill(start.dims, 1, INT32)
    return site.op("TensorStridedSliceUpdate", x, start, start + update.dims, steps, update)


@rule("XlaDynamicUpdateSlice", does="replaced by Pad and Select, with its start clamped")
def update_by_padding(site: Site) -> Results:
    x, update, given = site.inputs
    start = _clamped(given, x, update.dims)
    paddings = site.op("Pack", [start, x.dims - update.dims - start], axis=1)
    is_inside = site.op("Pad", site.fill(update.dims, 1, FLOAT), paddings) > 0
    return site.where(is_inside, site.op("Pad", update, paddings), x)


@rule("NthElement", does="replaced by TopKV2", finite_only=True)
def nth_element(site: Site) -> Results:
    x, position = site.inputs
    count = position + 1 if site.attr("reverse") else x.dims[-1] - position
    return site.op("TopKV2", x, count)[..., -1]
