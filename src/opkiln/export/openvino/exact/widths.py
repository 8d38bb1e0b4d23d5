"""Find where integers of more than 32 bits matter. OpenVINO's CPU plugin keeps only the low 32 of each.

That does no harm to a sum, a product or an index. Any other reader needs the value to fit, which follows
either from the graph or from a limit on the model's inputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opkiln.errors import BuildError
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import FORKS, data_inputs, op_set
from opkiln.graphs.ir.ranges import COPYING, PASSING, Bounds, Ranges, limits_of
from opkiln.graphs.ir.tensors import (
    FLOATS,
    INT32,
    INT64,
    INTEGERS,
    UINT32,
    UINT64,
    dtype_name,
    full_name,
    node_of,
)
from opkiln.graphs.passes.uses import CHECKED_INDICES, WRAPPING

WIDE = (INT64, UINT32, UINT64)
INT32_RANGE = limits_of(INT32)
#: Sizes and counts may be taken to fit if they do for tensors of this many elements. The export says so.
USUAL_SIZE = 2**24
#: What the inputs may be held below, tried in turn. The lower ones leave room to add a little, or another.
_LIMITS = (2**31, 2 * 10**9, 10**9)
_COMPARISONS = op_set("Equal Greater GreaterEqual Less LessEqual NotEqual")
_CLIPPING = op_set("ClipByValue Maximum Minimum")
_MOVES = (PASSING | COPYING) - op_set("Enter Exit Merge NextIteration") - set(FORKS)
_LONGEST_CHAIN = 32
#: Ops that the ranges do not follow, and whose results fit 32 bits if their inputs do.
_KEEPING = op_set("""
    BitwiseAnd BitwiseOr BitwiseXor CTCGreedyDecoder IdentityN If Invert ListDiff MaxPoolWithArgmax RightShift
    SegmentMax SparseFillEmptyRows SparseReshape StatelessIf StatelessWhile TensorScatterUpdate
    UniqueWithCounts UnsortedSegmentMax While
""")


@dataclass(frozen=True)
class Widths:
    limits: dict[str, int]
    """The inputs and casts whose values must be below a limit, and no less than its negative."""
    assumed: dict[str, Bounds]
    """What the ranges may take for granted."""
    views: dict[str, int]
    """The nodes that read all the bits of a model's input, each with that operand's position."""
    estimated: list[str]
    """The nodes whose integers fit only in tensors of a usual size."""


def find_widths(net: Net, outputs: Sequence[str]) -> Widths:
    """The loosest limits under which every integer fits where it must. With none, it raises BuildError."""
    kept = {
        f"{node.name}:{port}": Bounds(max(limits_of(dtype).low, INT32_RANGE.low), INT32_RANGE.high)
        for node in net.nodes.values()
        if node.op in _KEEPING or node.op.startswith(("TensorList", "TensorArray"))
        for port, dtype in enumerate(net.dtypes(node))
        if dtype in WIDE
    }
    ranges = Ranges(net, assumed=kept)
    views = {n: at for n, node in net.nodes.items() if (at := _viewed_input(net, ranges, node)) is not None}
    plain = [node for node in net.nodes.values() if node.name not in views]
    wanted = [(node, tensor) for node in plain for tensor in _read_whole(net, node)]
    wanted += [(net.nodes[node_of(tensor)], tensor) for tensor in outputs if net.dtype(tensor) in WIDE]
    pending = _misfits(ranges, wanted)
    sources = _sources(net, ranges, [tensor for _, tensor in pending])
    for limit in _LIMITS:
        assumed = kept | {name: Bounds(max(ranges.of(name).low, -limit), limit - 1) for name in sources}
        if not (misfits := _misfits(Ranges(net, USUAL_SIZE, assumed), pending)):
            estimated = [node.name for node, _ in _misfits(Ranges(net, assumed=assumed), pending)]
            return Widths(dict.fromkeys(sources, limit), assumed, views, estimated)
    _, tensor = misfits[0]
    culprit = _first_misfit(net, Ranges(net, USUAL_SIZE, assumed), tensor)
    raise BuildError(
        f'{culprit.op} "{culprit.name}" may give an {dtype_name(net.dtype(tensor))} beyond 32 bits, '
        "and OpenVINO keeps only those",
        mend="compute it in int32 or float32 in the model, or do that step outside the model",
    )


def carries(net: Net, node: NodeDef) -> list[bool]:
    """For each input, whether its low bits go into the low bits of the result, and nothing else does."""
    op = net.tables.op(node.op)
    if op is None or not (node.op in PASSING or node.op in COPYING or node.op in WRAPPING):
        return [False] * len(data_inputs(node))
    return [role == op.outputs[0].type_attr for role in op.input_roles(node)]


def _is_moved_input(net: Net, tensor: str, spent: int = 0) -> bool:
    """Whether the tensor holds only the model's inputs and constants, which can be read in all their bits."""
    node = net.nodes[node_of(tensor)]
    if node.op == "Placeholder" or net.is_constant(tensor):
        return True
    moved = [name for name, is_data in zip(data_inputs(node), carries(net, node), strict=True) if is_data]
    is_move = node.op in _MOVES and len(moved) <= 2 and spent < _LONGEST_CHAIN
    cost = 1 if len(moved) == 1 else 8  # Each fork doubles what must be copied.
    return is_move and all(_is_moved_input(net, name, spent + cost) for name in moved)


def _viewed_input(net: Net, ranges: Ranges, node: NodeDef) -> int | None:
    """Which operand is too wide, and can be cast or saturated at the model's input for this node's sake."""
    inputs = data_inputs(node)
    if node.op == "Cast" and net.attr(node, "DstT") in FLOATS:
        places = [0]
    elif node.op in _COMPARISONS:
        inside = Bounds(INT32_RANGE.low + 1, INT32_RANGE.high - 1)
        places = [at for at in (0, 1) if ranges.of(inputs[1 - at]).within(inside)]
    else:
        return None
    for at in places:
        is_too_wide = net.dtype(inputs[at]) in WIDE and not ranges.of(inputs[at]).within(INT32_RANGE)
        if is_too_wide and _is_moved_input(net, inputs[at]):
            return at
    return None


def _read_whole(net: Net, node: NodeDef) -> Iterator[str]:
    """The wide tensors of which a node sees more than the low bits."""
    inputs = data_inputs(node)
    if node.op == "Cast" and net.attr(node, "SrcT") in FLOATS and net.dtype(node.name) in WIDE:
        yield f"{node.name}:0"  # It saturates, so not even its low bits would be right.
    if not any(net.dtype(tensor) in WIDE for tensor in inputs):
        return
    if node.op in ("Rank", "Shape", "ShapeN", "Size", "OnesLike"):
        return
    if node.op == "Cast" and net.dtype(node.name) in INTEGERS and net.attr(node, "SrcT") != UINT32:
        return
    for at, (tensor, is_carried) in enumerate(zip(inputs, carries(net, node), strict=True)):
        # OpenVINO saturates a constant, which is as good for a bound that is never reached.
        is_bound = node.op in (*_CLIPPING, "StridedSlice") and net.is_constant(tensor)
        is_index = at in CHECKED_INDICES.get(node.op, ())
        if net.dtype(tensor) in WIDE and not (is_carried or is_bound or is_index):
            yield tensor
    if node.op in _CLIPPING:
        yield f"{node.name}:0"


def _misfits(ranges: Ranges, wanted: list[tuple[NodeDef, str]]) -> list[tuple[NodeDef, str]]:
    return [(node, tensor) for node, tensor in wanted if not ranges.of(tensor).within(INT32_RANGE)]


def _wide_inputs(net: Net, ranges: Ranges, tensor: str) -> list[str]:
    node = net.nodes[node_of(tensor)]
    indices = CHECKED_INDICES.get(node.op, ())
    inputs = [full_name(name) for at, name in enumerate(data_inputs(node)) if at not in indices]
    return [name for name in inputs if net.dtype(name) in WIDE and not ranges.of(name).within(INT32_RANGE)]


def _sources(net: Net, ranges: Ranges, tensors: list[str]) -> list[str]:
    """The inputs, and casts from floats, whose width reaches `tensors`."""
    seen, waiting = set(), list(map(full_name, tensors))
    while waiting:
        if (tensor := waiting.pop()) not in seen:
            seen.add(tensor)
            waiting += _wide_inputs(net, ranges, tensor)
    nodes = {tensor: net.nodes[node_of(tensor)] for tensor in sorted(seen)}
    return [
        name for name, node in nodes.items() if node.op == "Placeholder" or net.attr(node, "SrcT") in FLOATS
    ]


def _first_misfit(net: Net, ranges: Ranges, tensor: str) -> NodeDef:
    """The node at which the tensor's values grow too wide."""
    seen = {full_name(tensor)}
    while above := [
        name for name in _wide_inputs(net, ranges, tensor) if name not in seen and not net.is_constant(name)
    ]:
        seen.add(tensor := above[0])
    return net.nodes[node_of(tensor)]
