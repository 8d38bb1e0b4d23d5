"""What a kernel refuses or gets wrong only when it runs. A release's failed probes say which apply."""

from collections.abc import Callable
from dataclasses import dataclass

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tensors import COMPLEX64, COMPLEX128, INT8, INT64, STRING, UINT16

BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput")
POOLS = ("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D")
COMPLEXES = (COMPLEX64, COMPLEX128)
#: Ops that fill a table from two tensors.
FILLS = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
#: The position of each op's axis among its data inputs.
AXIS_INPUT = {"ArgMax": 1, "ArgMin": 1, "ConcatV2": -1, "Cumprod": 1, "Cumsum": 1, "ReverseV2": 1}
AXIS_INPUT |= {"Split": 0, "SplitV": 2}
_LAST_TO_ROUND_DOWN = 21


@dataclass(frozen=True)
class Limit:
    probe: str | None
    """None for a limit of every release."""
    ops: tuple[str, ...]
    says: str
    """Completes "its <op> kernel ..."."""
    concerns: Callable[[Net, NodeDef, list[str]], bool | None]
    """Whether a node meets this limit; None when only a run can tell."""


def channel_groups(net: Net, node: NodeDef, inputs: list[str]) -> int | None:
    image, kernel = net.shape(inputs[0]), net.shape(inputs[1])
    depth = image[1 if net.is_channels_first(node) else -1] if image and len(image) > 1 else None
    return depth // kernel[-2] if depth and kernel and len(kernel) > 1 and kernel[-2] else None


def is_dilated(net: Net, node: NodeDef, _: object = None) -> bool:
    return any(rate != 1 for rate in net.attr(node, "dilations", ()))


def _negative(net: Net, tensor: str) -> bool:
    value = net.value(tensor)
    return value is not None and value.dtype.kind == "i" and bool((value < 0).any())


def _not_a_matrix(net: Net, node: NodeDef, inputs: list[str]) -> bool | None:
    rank = net.rank(inputs[0])
    return None if rank is None else rank != 2


def _rounds_corners(net: Net, node: NodeDef, _: object) -> bool:
    """A graph as old as the kernel that rounds down means it to round down."""
    return bool(net.attr(node, "align_corners")) and not 0 < net.graph_version <= _LAST_TO_ROUND_DOWN


def _casts_text(net: Net, node: NodeDef, _: object) -> bool:
    pair = {net.attr(node, "SrcT"), net.attr(node, "DstT")}
    return len(pair) == 2 and STRING in pair


def _has(attr: str, value: object) -> Callable[[Net, NodeDef, list[str]], bool]:
    return lambda net, node, _: bool(net.attr(node, attr) == value)


def _axis_limit(probe_op: str, *others: str) -> Limit:
    def concerns(net: Net, node: NodeDef, inputs: list[str]) -> bool | None:
        return _negative(net, inputs[AXIS_INPUT[node.op]])

    return Limit(f"negative-axis:{probe_op}", (probe_op, *others), "takes no negative axis", concerns)


def _layout_limit(probe_op: str, *ops: str) -> Limit:
    def concerns(net: Net, node: NodeDef, _: list[str]) -> bool:
        return net.is_channels_first(node)

    return Limit(f"channels-first:{probe_op}", ops, "takes only channels-last data on a CPU", concerns)


def _is_grouped(net: Net, node: NodeDef, inputs: list[str]) -> bool:
    return (channel_groups(net, node, inputs) or 1) > 1


def _has_only_batch_axes(net: Net, node: NodeDef, inputs: list[str]) -> bool | None:
    batch, rank = net.attr(node, "batch_dims"), net.rank(inputs[1])
    return batch > 0 and (None if rank is None else batch == rank)


def _is_steep(net: Net, node: NodeDef, _: object) -> bool | None:
    return None if net.attr(node, "alpha") > 1 else False


def _trains_beside_a_mean(net: Net, node: NodeDef, inputs: list[str]) -> bool | None:
    """With a factor of 1 the given mean is not read, and before that attr existed it had to be empty."""
    is_unread = net.attr(node, "is_training") and net.attr(node, "exponential_avg_factor", 1) == 1
    return None if is_unread and any(net.shape(inputs[3]) or ()) else False


def _may_be_empty(net: Net, node: NodeDef, inputs: list[str]) -> bool | None:
    shapes = map(net.shape, inputs)
    return False if all(shape is not None and all(shape) for shape in shapes) else None


def _waits_for_a_fill(net: Net, node: NodeDef, _: object) -> bool | None:
    return None if any(net.op_of(tensor) in FILLS for tensor in node.input) else False


def _reads_complex_numbers(net: Net, _: NodeDef, inputs: list[str]) -> bool | None:
    return None if inputs and net.dtype(inputs[0]) in COMPLEXES else False


LIMITS = (
    Limit(None, ("Cast",), "takes no string; AsString and StringToNumber do", _casts_text),
    Limit("softmax-rank", ("Softmax", "LogSoftmax"), "takes only tensors of rank 2", _not_a_matrix),
    Limit("negative-perm", ("Transpose",), "takes no negative axis", lambda net, _, i: _negative(net, i[1])),
    Limit("tile-int8", ("Tile",), "refuses int8 when it runs", _has("T", INT8)),
    Limit("tile-uint16", ("Tile",), "refuses uint16 when it runs", _has("T", UINT16)),
    Limit(
        "int64-indices:Pad",
        ("Pad", "PadV2", "MirrorPad"),
        "takes no int64 paddings",
        _has("Tpaddings", INT64),
    ),
    Limit("int64-indices:ArgMax", ("ArgMax", "ArgMin"), "takes no int64 axis", _has("Tidx", INT64)),
    _axis_limit("ArgMax", "ArgMin"),
    _axis_limit("Cumsum", "Cumprod"),
    *map(_axis_limit, ("ConcatV2", "ReverseV2", "Split", "SplitV")),
    Limit(
        "batch-gather", ("GatherV2",), "ignores batch_dims", lambda net, n, _: bool(net.attr(n, "batch_dims"))
    ),
    Limit("batch-gather-whole", ("GatherV2",), "needs an index axis beyond batch_dims", _has_only_batch_axes),
    Limit("empty-einsum", ("Einsum",), "crashes on an empty tensor", _may_be_empty),
    Limit("norm-of-one", ("EuclideanNorm",), "keeps the sign on an axis of size 1", lambda *_: None),
    Limit("nearest-corners", ("ResizeNearestNeighbor",), "rounds down with align_corners", _rounds_corners),
    Limit("grouped-conv", ("Conv2D",), "has no grouped convolution", _is_grouped),
    *(Limit(f"dilation:{op}", (op,), "does not dilate on a CPU", is_dilated) for op in CONVOLUTIONS),
    _layout_limit("Conv2D", *CONVOLUTIONS),
    _layout_limit("MaxPool", *POOLS, "MaxPoolV2", "DepthToSpace", "SpaceToDepth"),
    _layout_limit("BiasAdd", "BiasAdd"),
    _layout_limit("FusedBatchNorm", *BATCH_NORMS),
    Limit("explicit-padding:MaxPool", ("MaxPool",), "has no explicit padding", _has("padding", "EXPLICIT")),
    # These two give other numbers in 1.14 and 1.8, so export rewrites them wherever it can.
    Limit(None, ("LeakyRelu",), "may take the larger of x and alpha * x", _is_steep),
    Limit(None, ("Roll",), "may shift differently", lambda *_: None),
    Limit(
        None,
        ("Cast", "ComplexAbs", "Imag", "IRFFT", "Real"),
        "may read complex numbers that the runtime cannot make",
        _reads_complex_numbers,
    ),
    Limit(None, BATCH_NORMS, "may take no mean in training mode", _trains_beside_a_mean),
    Limit(None, ("LookupTableFind", "LookupTableFindV2"), "needs its table filled once", _waits_for_a_fill),
)
