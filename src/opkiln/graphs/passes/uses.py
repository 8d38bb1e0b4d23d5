"""How a graph uses its tensors: who reads each, which integers matter in all their bits, and its lists."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.flow import Readers, readers_by_tensor
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs, op_set, reachable
from opkiln.graphs.ir.ranges import COPYING, PASSING, limits_of
from opkiln.graphs.ir.tensors import INT64, INTEGERS, VARIANT, Shape, full_name, is_whole, node_of
from opkiln.graphs.passes.handles import CARRIERS
from opkiln.graphs.support.runtime import Runtime

#: Integer ops for which the low bits of the result depend only on the low bits of the inputs.
WRAPPING = op_set(
    "Add AddN AddV2 BiasAdd Cumprod Cumsum MatMul Mul Neg Prod Square SquaredDifference Sub Sum"
)
#: The inputs that are indices or sizes, and for which a value beyond int32 is an error.
CHECKED_INDICES = {
    **dict.fromkeys(op_set("BroadcastTo ExpandDims Gather GatherNd MirrorPad Pad PadV2 Reshape"), (1,)),
    **dict.fromkeys(op_set("ReverseSequence Tile Transpose"), (1,)),
    **dict.fromkeys(op_set("TensorScatterAdd TensorScatterSub TensorScatterUpdate"), (1,)),
    **dict.fromkeys(op_set("GatherV2 Slice SplitV"), (1, 2)),
    "Fill": (0,),
    "ScatterNd": (0, 2),
}
#: The position of the shape that a list op declares for its elements.
_DECLARED = {"EmptyTensorList": 0, "TensorListReserve": 0, "TensorListStack": 1}
_DECLARED |= {"TensorListGather": 2, "TensorListGetItem": 2}
#: The position of the element that a list op writes.
_WRITTEN = {"TensorListPushBack": 1, "TensorListSetItem": 2}


@dataclass(frozen=True)
class ListLayout:
    """What is known of one list, through all the nodes that it passes."""

    dtype: int
    element: Shape
    is_uniform: bool
    """Whether its elements have one shape in every run that the producer completes."""


def is_list_op(node: NodeDef) -> bool:
    return "TensorList" in node.op


def holds_list(net: Net, node: NodeDef) -> bool:
    return is_list_op(node) or (node.op in CARRIERS and net.dtype(node.name) == VARIANT)


class Uses:
    """Facts about the nodes as they were before any was replaced."""

    def __init__(self, net: Net, runtime: Runtime, outputs: Collection[str]) -> None:
        self._net, self._runtime, self.originals = net, runtime, dict(net.nodes)
        self._outputs = {full_name(tensor) for tensor in outputs}

    def is_output(self, tensor: str) -> bool:
        return full_name(tensor) in self._outputs

    def is_only_cast(self, tensor: str, dtype: int) -> bool:
        """Whether all that happens to an original tensor is a Cast to `dtype`."""
        readers = self._readers.get(full_name(tensor), ())
        return full_name(tensor) not in self._outputs and all(
            node.op == "Cast" and self._net.attr(node, "DstT") == dtype for node, _ in readers
        )

    def needs_high_bits(self, tensor: str) -> bool:
        """Whether an output could show more of an original int64 tensor than its low 32 bits."""
        return full_name(tensor) in self._wide

    def list_layouts(self) -> dict[str, ListLayout]:
        """The layout of each list, by the name of every node that holds it."""
        holders = {name: node for name, node in self.originals.items() if holds_list(self._net, node)}
        neighbours: dict[str, set[str]] = {name: set() for name in holders}
        for name, node in holders.items():
            for tensor in data_inputs(node):
                if self._net.dtype(tensor) == VARIANT and node_of(tensor) in holders:
                    neighbours[name].add(node_of(tensor))
                    neighbours[node_of(tensor)].add(name)
        layouts: dict[str, ListLayout] = {}
        for name in holders:
            if name in layouts:
                continue
            family = reachable([name], lambda holder: neighbours[holder])
            layouts |= dict.fromkeys(family, _layout(self._net, [holders[each] for each in sorted(family)]))
        return layouts

    @cached_property
    def _readers(self) -> Readers:
        return readers_by_tensor(self.originals)

    @cached_property
    def _wide(self) -> set[str]:
        wide = self._outputs | {
            tensor
            for tensor, readers in self._readers.items()
            if not all(self._ends_narrow(node, at) or self._keeps_low_bits(node, at) for node, at in readers)
        }
        return reachable(wide, self._carried)

    def _ends_narrow(self, node: NodeDef, at: int) -> bool:
        if node.op == "Cast":
            dtype = self._net.attr(node, "DstT")
            return dtype in INTEGERS and limits_of(dtype).high < 2**32
        return node.op in ("Rank", "Shape", "Size") or at in CHECKED_INDICES.get(node.op, ())

    def _keeps_low_bits(self, node: NodeDef, at: int) -> bool:
        """Whether the low bits of a node's result need only the low bits of input `at`.

        Arithmetic counts only if it is narrowed too: in int64 it would spoil the high bits of an index.
        """
        op = self._net.tables.op(node.op)
        if op is None or not op.outputs:
            return False
        if node.op in WRAPPING:
            kernels = ("Add", "AddV2") if node.op == "AddV2" else (node.op,)
            if any(self._runtime.accepts(kernel, "T", INT64) for kernel in kernels):
                return False
        elif node.op not in COPYING and node.op not in PASSING:
            return False
        return op.input_roles(node)[at : at + 1] == [op.outputs[0].type_attr]

    def _carried(self, result: str) -> Iterator[str]:
        """The inputs whose high bits matter if those of `result` do."""
        node = self.originals.get(node_of(result))
        if node is None:
            return
        for at, tensor in enumerate(data_inputs(node)):
            if self._keeps_low_bits(node, at):
                yield full_name(tensor)


def _layout(net: Net, nodes: list[NodeDef]) -> ListLayout:
    def inputs(positions: dict[str, int]) -> list[tuple[NodeDef, str]]:
        return [(n, t) for n in nodes if n.op in positions for t in data_inputs(n)[positions[n.op] :][:1]]

    dtype = next(filter(None, (net.attr(node, "element_dtype") for node in nodes)), 0)
    declared = [(node, _declared(net, tensor)) for node, tensor in inputs(_DECLARED)]
    written = [net.shape(tensor) for _, tensor in inputs(_WRITTEN)]
    stacks = [net.shape(tensor) for _, tensor in inputs({"TensorListFromTensor": 0})]
    unstacked = [stack[1:] if stack else None for stack in stacks]
    blank = [shape for node, shape in declared if _DECLARED[node.op] == 0]
    if not written and not blank:
        return ListLayout(dtype, None, is_uniform=True)
    every = [*(shape for _, shape in declared), *written, *unstacked]
    element = reduce(shapes.merge, every, None)
    is_plain = all(net.is_constant(tensor) for _, tensor in inputs(_DECLARED))
    is_plain &= all(shapes.merge(shape, element) == element for shape in every)
    # TensorFlow refuses an element that does not fit its list's shape, and a stack of unequal ones.
    is_enforced = not unstacked and all(map(is_whole, blank))
    is_only_stacked = not any(node.op in ("TensorListGather", "TensorListGetItem") for node in nodes)
    is_one_stack = is_only_stacked and len(written) <= 1 and not unstacked
    is_static = all(map(is_whole, [*written, *unstacked]))
    return ListLayout(dtype, element, is_plain and (is_enforced or is_one_stack or is_static))


def _declared(net: Net, tensor: str) -> Shape:
    value = net.value(tensor)
    if value is None or value.ndim != 1:
        return None
    return tuple(None if size < 0 else size for size in value.tolist())
