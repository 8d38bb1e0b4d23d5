"""Run an op in another dtype, where the runtime has no kernel for its own and no value can change."""

from opkiln.graphs.ir.order import data_inputs, op_set
from opkiln.graphs.ir.tensors import (
    BFLOAT16,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT8,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    UINT8,
    UINT16,
    dtype_name,
    split,
)
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule

_NARROW = (BOOL, INT8, UINT8, INT16, UINT16)
#: Ops that move, choose or compare values, and so give the same answer in any dtype that holds them.
_MOVES = op_set("""
    ArgMax ArgMin BatchToSpaceND BroadcastArgs BroadcastTo Concat ConcatV2 CropAndResize DepthToSpace
    DynamicPartition DynamicStitch Equal Fill Gather GatherNd GatherV2 Greater GreaterEqual Less LessEqual
    MatrixBandPart MatrixDiag MatrixDiagPart Max MaxPool Maximum Min Minimum MirrorPad NotEqual OneHot Pack
    Pad PadV2 Relu Relu6 ResizeBilinear ResizeNearestNeighbor ReverseSequence ReverseV2 Select SelectV2 Sign
    Slice SpaceToBatchND SpaceToDepth SparseToDense Split SplitV StridedSlice Switch Tile TopKV2 Transpose
    Unique Unpack ZerosLike
""")
#: Integer ops whose result wraps round in the same way if it is computed wide and then cast down.
_WRAPPING = op_set("""
    Abs Add AddN AddV2 BiasAdd Cumsum MatMul Mul Neg Prod Square SquaredDifference Sub Sum
""")
_DIVIDING = op_set("Div FloorDiv FloorMod Mod Range TruncateDiv TruncateMod")
#: Outputs that are sizes or positions, by their number.
_COUNTS = dict.fromkeys(("ArgMax", "ArgMin", "Rank", "Shape", "Size", "TensorArraySizeV3", "Where"), 0)
_COUNTS |= {"Merge": 1, "NonMaxSuppression": 0, "TopKV2": 1, "Unique": 1}
_PASSING = op_set("Cast Enter Exit ExpandDims Identity Merge NextIteration Reshape Squeeze")
#: float32 holds every integer up to this.
_LARGEST_SMALL = 2**24


@rule(does="run in another dtype, between Casts")
def cast_around(site: Site) -> Results:
    op, node = site.net.tables.op(site.node.op), site.node
    assert op
    attr = next((name for name in ("Tparams", "T", "Tidx") if name in op.type_attrs), None)
    if attr is None or op.stateful or (attr == "Tidx" and node.op != "Range") or node.op in _PASSING:
        return None
    dtype = site.attr(attr)
    is_data = [
        argument.type_attr == attr for argument in op.inputs for _ in op.argument_types(node, argument)
    ]
    is_result = [
        argument.type_attr == attr for argument in op.outputs for _ in op.argument_types(node, argument)
    ]
    data = [tensor for tensor, chosen in zip(site.inputs, is_data, strict=True) if chosen]
    exact, if_small = _carriers(node.op, dtype)
    takes = [carrier for carrier in (*exact, *if_small) if site.runtime.accepts(node.op, attr, carrier)]
    if not site.runtime.kernels(node.op):
        takes = [
            carrier for carrier in exact[:1] if dtype not in (INT32, FLOAT)
        ]  # Its own rule may take that.
    for carrier in takes:
        if carrier in exact or all(_fits(site, tensor, carrier) for tensor in data):
            inputs = [
                t.cast(carrier) if chosen else t for t, chosen in zip(site.inputs, is_data, strict=True)
            ]
            results = site.like(*inputs, op=None, **{attr: carrier})
            return [t.cast(dtype) if chosen else t for t, chosen in zip(results, is_result, strict=True)]
    if takes:
        raise RefusalError(
            f"its {dtype_name(dtype)} values may not fit {dtype_name(takes[0])}; use that in the model"
        )
    return None


def _carriers(op: str, dtype: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The dtypes that are always as good, and those that are as good for sizes and indices."""
    if dtype in (HALF, BFLOAT16):
        return ((FLOAT,), ()) if op != "Bitcast" else ((), ())
    if op in _MOVES and dtype in _NARROW:
        return (INT32, FLOAT), ()
    if op not in _MOVES and op not in _WRAPPING and op not in _DIVIDING:
        return (), ()
    if dtype in _NARROW:
        return (INT32,), ()
    if dtype == INT32:
        return (INT64, DOUBLE) if op in _MOVES else (INT64,), (FLOAT,)
    return ((), (INT32, FLOAT)) if dtype == INT64 else ((), ())


def _fits(site: Site, tensor: Tensor, carrier: int) -> bool:
    """Whether integers come only from sizes, positions and small constants, as opposed to ids or hashes.

    Values that were cast up from the carrier also fit it, so long as no arithmetic is done on them.
    """
    net, known = site.net, site.lowering.fitting
    start = (tensor.name, carrier, site.node.op in _MOVES)
    waiting, seen = [start], {start}
    while waiting:
        current, _, only_moved = key = waiting.pop()
        name, port = split(current)
        node, dtype, value = net.nodes[name], net.dtype(current), net.value(current)
        if (
            known.get(key)
            or dtype in _NARROW
            or (only_moved and dtype == carrier)
            or _COUNTS.get(node.op) == port
        ):
            continue
        if value is not None and abs(value.astype(float)).max(initial=0) <= _LARGEST_SMALL:
            continue
        moves = node.op in _MOVES or node.op in _PASSING
        is_followed = moves or node.op in _WRAPPING or node.op in _DIVIDING
        if not is_followed or key in known or (dtype not in INTEGERS and "/opkiln/" not in name):
            known[start] = False
            return False
        sources = [source for source in data_inputs(node) if node.op == "Cast" or net.dtype(source) == dtype]
        following = {(source, carrier, only_moved and moves) for source in sources} - seen
        waiting += sorted(following)
        seen |= following
    known.update(dict.fromkeys(seen, True))
    return True
