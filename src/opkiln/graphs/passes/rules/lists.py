"""TensorLists, which TensorFlow 2's recurrent layers loop over, as plain tensors with one row an element.

A list whose elements are known to have one shape is their stack. If that shape is not known, it starts as
a vector of zeros and takes the shape of the first element that is set. Any other list is a matrix whose
rows each hold an element's shape, then its values, then zeros. Setting an element copies the list.
"""

from opkiln.graphs.ir.tensors import (
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    STRING,
    VARIANT,
    dtype_name,
    is_whole,
    numpy_dtype,
)
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor, UnknownShapeError
from opkiln.graphs.passes.handles import CARRIERS
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.passes.uses import ListLayout

#: A shape is coded as its rank and up to eight sizes, each plus one, so that zero means "not known".
_CODE = 9
#: A row starts with the code as its dtype rounds it, and then with what the rounding lost.
_HEADER = 2 * _CODE


def _layout(site: Site) -> ListLayout:
    layout = site.lowering.lists[site.node.name]
    kind = numpy_dtype(layout.dtype)
    is_held = layout.dtype in (FLOAT, DOUBLE, INT32, INT64) or (kind is not None and kind.itemsize <= 2)
    if not layout.is_uniform and not is_held:
        raise UnknownShapeError(
            f"the {dtype_name(layout.dtype)} elements of its list may differ in shape; "
            "give the TensorArray a whole element_shape"
        )
    return layout


def _plain(site: Site) -> Tensor:
    """The tensor that stands for the node's list."""
    _layout(site)
    # A loop's Merge is met before its back edge is rewritten.
    given = site.inputs[: 2 if site.node.op == "Merge" else 1]
    found = next((tensor for tensor in given if tensor.dtype != VARIANT), None)
    if found is None:
        raise RefusalError("its list comes from a node that cannot be rewritten")
    return found


@rule(*CARRIERS, does="carries the list as a plain tensor")
def carry(site: Site) -> Results:
    return site.like(T=_plain(site).dtype) if site.attr("T") == VARIANT else None


@rule("TensorListFromTensor", does="the list is a plain tensor")
def unstack(site: Site) -> Results:
    x = site.inputs[0]
    return site.op("Identity", x) if _layout(site).is_uniform else _as_rows(site, x)


@rule("TensorListReserve", "EmptyTensorList", does="replaced by Fill")
def reserve(site: Site) -> Results:
    layout, count = _layout(site), site.inputs[1] if site.node.op == "TensorListReserve" else 0
    if not layout.is_uniform:
        return _headers(site, count, site.inputs[0])
    blank = b"" if layout.dtype == STRING else 0
    return site.fill(
        site.vector(count, layout.element if is_whole(layout.element) else ()), blank, layout.dtype
    )


@rule("TensorListStack", does="the list is a plain tensor")
def stack(site: Site) -> Results:
    items = _plain(site)
    return site.op("Identity", items) if _layout(site).is_uniform else _from_rows(site, items)


@rule("TensorListGetItem", "TensorListGather", does="replaced by Gather")
def get(site: Site) -> Results:
    items, indices = _plain(site), site.inputs[1]
    if _layout(site).is_uniform:
        return site.op("Gather", items, indices)
    chosen = _from_rows(site, site.op("Gather", items, indices.reshape(-1)))
    return chosen.reshape(chosen.dims[1:]) if site.node.op == "TensorListGetItem" else chosen


@rule("TensorListLength", does="replaced by Shape")
def length(site: Site) -> Results:
    return _plain(site).dims[0]


@rule("TensorListSetItem", "TensorListPushBack", does="replaced by slices and ConcatV2")
def write(site: Site) -> Results:
    items, item, is_uniform = _plain(site), site.inputs[-1], _layout(site).is_uniform
    count = items.dims[0]
    index = site.inputs[1] if site.node.op == "TensorListSetItem" else count
    rows = items.reshape(count, site.op("Prod", items.dims[1:], 0))
    if site.attr("resize_if_index_out_of_bounds"):
        missing = site.op("Maximum", index + 1 - count, 0)
        rows, count = _padded(site, rows, missing, 0), count + missing
    if is_uniform:
        row = item.reshape(1, site.op("Size", item))
        rows = site.op("BroadcastTo", rows, site.vector(count, site.op("Size", item)))
    else:
        row = _as_rows(site, site.op("ExpandDims", item, 0))
        rows, row = _widened(site, rows, row.dims[1]), _widened(site, row, rows.dims[1])
    joined = site.op("ConcatV2", [rows[:index], row, rows[index + 1 :]], 0)
    return joined.reshape(joined.dims[0], item.dims) if is_uniform else joined


def _padded(site: Site, matrix: Tensor, rows: Tensor | int, columns: Tensor | int) -> Tensor:
    return site.op("Pad", matrix, site.vector(0, rows, 0, columns).reshape(2, 2))


def _widened(site: Site, matrix: Tensor, width: Tensor) -> Tensor:
    return _padded(site, matrix, 0, site.op("Maximum", width - matrix.dims[1], 0))


def _code(site: Site, shape: Tensor) -> Tensor:
    """The code of an element shape: a vector with -1 for an unknown size, or -1 for an unknown rank."""
    sizes = shape.cast(INT32).reshape(-1) + 1
    rank = (site.op("Size", shape) + 1) * site.op("Rank", shape)
    return site.op("Pad", site.vector(rank, sizes), site.vector(0, _CODE - 1 - sizes.dims[0]).reshape(1, 2))


def _headers(site: Site, count: Tensor | int, shape: Tensor) -> Tensor:
    dtype, code = _layout(site).dtype, _code(site, shape)
    rounded = code.cast(dtype if dtype in (DOUBLE, INT32, INT64) else FLOAT)
    header = site.op("ConcatV2", [rounded, (code - rounded.cast(INT32)).cast(rounded.dtype)], 0)
    return site.op("BroadcastTo", header, site.vector(count, _HEADER))


def _as_rows(site: Site, stacked: Tensor) -> Tensor:
    count, shape = stacked.dims[0], stacked.dims[1:]
    headers = _headers(site, count, shape)
    values = stacked.reshape(count, site.op("Prod", shape, 0)).cast(headers.dtype)
    return site.op("ConcatV2", [headers, values], 1)


def _from_rows(site: Site, rows: Tensor) -> Tensor:
    """Stack some of the list's rows. One that was never set has the declared shape, or else the others'."""

    def code_of(matrix: Tensor) -> Tensor:
        codes = matrix[:, :_CODE].cast(INT32) + matrix[:, _CODE:_HEADER].cast(INT32)
        return site.op("Max", codes, 0)

    layout, code = _layout(site), code_of(rows)
    for other in (_code(site, site.inputs[-1]), code_of(site.inputs[0])):
        code = site.where(code > 0, code, other)
    shape = code[1 : code[0]] - 1
    end = site.op("Prod", shape, 0) + _HEADER
    return _widened(site, rows, end)[:, _HEADER:end].reshape(rows.dims[0], shape).cast(layout.dtype)
