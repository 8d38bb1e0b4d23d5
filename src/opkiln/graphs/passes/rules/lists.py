"""TensorLists, which TensorFlow 2's recurrent layers loop over, as plain tensors with one row an element.

A list whose elements' shape is not yet known starts as a vector of zeros and takes the shape of the
first element that is set. Setting an element copies the list.
"""

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tensors import VARIANT
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule

_CARRIERS = ("Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch")


def is_list_op(node: NodeDef) -> bool:
    return "TensorList" in node.op


def holds_list(net: Net, node: NodeDef) -> bool:
    return is_list_op(node) or (node.op in _CARRIERS and net.dtype(node.name) == VARIANT)


def _dense(tensor: Tensor) -> Tensor:
    if tensor.dtype == VARIANT:
        raise RefusalError("its list comes from a node that cannot be rewritten")
    return tensor


@rule(*_CARRIERS, does="carries the list as a plain tensor")
def carry(site: Site) -> Results:
    if site.attr("T") != VARIANT:
        return None
    # A loop's Merge is met before its back edge is rewritten.
    return site.like(T=_dense(min(site.inputs[:2], key=lambda tensor: tensor.dtype == VARIANT)).dtype)


@rule("TensorListFromTensor", "TensorListStack", does="the list is a plain tensor")
def stack(site: Site) -> Results:
    return site.op("Identity", _dense(site.inputs[0]))


@rule("TensorListReserve", "EmptyTensorList", does="replaced by Fill")
def reserve(site: Site) -> Results:
    element, length = site.inputs[0], site.inputs[1] if site.node.op == "TensorListReserve" else 0
    known = element.value
    is_whole = known is not None and known.ndim == 1 and (known >= 0).all()
    return site.fill(
        site.vector(length, element) if is_whole else site.vector(length), 0, site.attr("element_dtype")
    )


@rule("TensorListGetItem", "TensorListGather", does="replaced by Gather")
def get(site: Site) -> Results:
    return site.op("Gather", _dense(site.inputs[0]), site.inputs[1])


@rule("TensorListLength", does="replaced by Shape")
def length(site: Site) -> Results:
    return _dense(site.inputs[0]).dims[0]


@rule("TensorListSetItem", does="replaced by slices and ConcatV2")
def set_item(site: Site) -> Results:
    items, index, item = site.inputs
    count, row = _dense(items).dims[0], item.reshape(1, -1)
    if site.attr("resize_if_index_out_of_bounds"):
        missing = site.op("Maximum", index + 1 - count, 0)
        width = site.op("Prod", items.dims[1:], 0)
        rows = site.op("Pad", items.reshape(count, width), site.vector(0, missing, 0, 0).reshape(2, 2))
        count = count + missing
    else:
        rows = items.reshape(count, -1)
    rows = site.op("BroadcastTo", rows, site.vector(count, site.op("Size", item)))
    return site.op("ConcatV2", [rows[:index], row, rows[index + 1 :]], 0).reshape(count, item.dims)


@rule("TensorListPushBack", does="replaced by ConcatV2")
def push(site: Site) -> Results:
    items, item = site.inputs
    return site.op(
        "ConcatV2", [items.reshape(_dense(items).dims[0], item.dims), site.op("ExpandDims", item, 0)], 0
    )
