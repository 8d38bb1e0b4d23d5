"""What a rewrite rule works with: the node to replace, its inputs as tensors, and a way to make new nodes.

Each new node is folded if its inputs are constant, and is otherwise lowered in its turn. So a rule may
use any op and compute shapes with ops: it gets constants where shapes are static, and only what the
target can run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from opkiln.graphs.ir import attrs, values
from opkiln.graphs.ir.edits import become_constant
from opkiln.graphs.ir.messages import MOST_BYTES, NodeDef
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import FORKS, Names, control_inputs, data_inputs, set_inputs
from opkiln.graphs.ir.ranges import Bounds, Ranges
from opkiln.graphs.ir.tables import Op
from opkiln.graphs.ir.tensors import INT32, Array, Shape, dtype_name, element_count, node_of, numpy_dtype
from opkiln.graphs.ir.wire import large_tensor
from opkiln.graphs.passes.uses import ListLayout, Uses
from opkiln.graphs.support.runtime import Runtime

#: A Tensor, or a number or array that becomes a constant of the dtype that its place calls for.
Operand: TypeAlias = Any
#: A constant that is not just rearranged weights is folded up to this many elements.
_FOLDED = 4096
#: In all, rules may fold this many elements, and `_FOLDS` more for each element of the weights.
_ALWAYS_FOLDED, _FOLDS = 2**25, 4


def folding_allowance(net: Net) -> int:
    """The elements that rules may fold. Past that, a weight which many nodes share stays shared."""
    weights = sum(element_count(t) for t in map(large_tensor, net.nodes.values()) if t is not None)
    return _ALWAYS_FOLDED + _FOLDS * min(weights, MOST_BYTES)


class RefusalError(Exception):
    """Why a node cannot be rewritten."""


class UnknownShapeError(RefusalError):
    """A refusal for want of a shape. `export`, which also asks TensorFlow for shapes, may not meet it."""


class Adopter(Protocol):
    """The pass that takes in a rule's new nodes."""

    net: Net
    runtime: Runtime
    names: Names
    foldable: int
    """What is left of the `folding_allowance`."""
    ranges: Ranges
    estimates: Ranges
    """The ranges for inputs of a usual size."""
    uses: Uses
    lists: dict[str, ListLayout]
    cautions: list[tuple[str, str]]
    """Each is a node's name, and what to warn of if that node is kept."""

    def adopt(self, node: NodeDef, scope: str) -> list[str]: ...


@dataclass(frozen=True, eq=False)
class Tensor:
    site: "Site"
    name: str

    @property
    def dtype(self) -> int:
        return self.site.net.dtype(self.name)

    @property
    def shape(self) -> Shape:
        return self.site.net.shape(self.name)

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise UnknownShapeError(
                f'the rank of "{self.name}" is not known; declare the shapes of the inputs'
            )
        return len(self.shape)

    @property
    def value(self) -> Array | None:
        return self.site.net.value(self.name)

    @property
    def bounds(self) -> Bounds:
        return self.site.lowering.ranges.of(self.name)

    def constant(self, what: str) -> Array:
        if (value := self.value) is None:
            raise RefusalError(
                f"its {what} is computed when the graph runs, and the rewrite needs a constant"
            )
        return value

    def size(self, axis: int) -> int:
        size = self.shape[axis] if self.rank and self.shape else None
        if size is None:
            raise UnknownShapeError(
                f'the size of axis {axis} of "{self.name}" is not known; declare the inputs\' shapes'
            )
        return size

    @property
    def dims(self) -> "Tensor":
        return self.site.op("Shape", self)

    def cast(self, dtype: int) -> "Tensor":
        return self if self.dtype == dtype else self.site.op("Cast", self, DstT=dtype)

    def reshape(self, *parts: Operand) -> "Tensor":
        """Each part is a size or a vector of sizes."""
        return self.site.op("Reshape", self, self.site.vector(*parts))

    def transpose(self, order: Sequence[int]) -> "Tensor":
        return self if list(order) == sorted(order) else self.site.op("Transpose", self, list(order))

    def __getitem__(self, index: Any) -> "Tensor":
        """NumPy's basic indexing. Bounds may be scalar tensors."""
        parts = index if isinstance(index, tuple) else (index,)
        begin, end = [], []
        masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
        for at, part in enumerate(parts):
            bounds = (part.start, part.stop) if isinstance(part, slice) else (0, 0)
            if isinstance(part, int):
                bounds = (part, part + 1)
            flags = {
                "begin": bounds[0] is None,
                "end": bounds[1] is None,
                "ellipsis": part is ...,
                "new_axis": part is None,
                "shrink_axis": isinstance(part, int),
            }
            for mask, is_set in flags.items():
                if is_set:
                    masks[mask] |= 1 << at
            begin.append(0 if bounds[0] is None else bounds[0])
            end.append(0 if bounds[1] is None else bounds[1])
        vectors = [self.site.vector(*items) for items in (begin, end, [1] * len(parts))]
        return self.site.op(
            "StridedSlice", self, *vectors, **{f"{name}_mask": mask for name, mask in masks.items()}
        )

    def __add__(self, other: Operand) -> "Tensor":
        return self.site.op("Add", self, other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.site.op("Sub", self, other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return self.site.op("Sub", other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.site.op("Mul", self, other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.site.op("RealDiv", self, other)

    def __floordiv__(self, other: Operand) -> "Tensor":
        return self.site.op("FloorDiv", self, other)

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return self.site.op("RealDiv", other, self)

    def __mod__(self, other: Operand) -> "Tensor":
        return self.site.op("FloorMod", self, other)

    def __neg__(self) -> "Tensor":
        return self.site.op("Neg", self)

    def __lt__(self, other: Operand) -> "Tensor":
        return self.site.op("Less", self, other)

    def __gt__(self, other: Operand) -> "Tensor":
        return self.site.op("Greater", self, other)

    def __ge__(self, other: Operand) -> "Tensor":
        return self.site.op("GreaterEqual", self, other)

    def __and__(self, other: Operand) -> "Tensor":
        return self.site.op("LogicalAnd", self, other)

    def __or__(self, other: Operand) -> "Tensor":
        return self.site.op("LogicalOr", self, other)

    def __invert__(self) -> "Tensor":
        return self.site.op("LogicalNot", self)

    __radd__ = __add__
    __rmul__ = __mul__


class Site:
    """One node that is being replaced."""

    def __init__(self, lowering: Adopter, node: NodeDef, scope: str) -> None:
        self.lowering, self.node, self.scope = lowering, node, scope
        self.net, self.runtime, self.uses = lowering.net, lowering.runtime, lowering.uses
        self.inputs = [Tensor(self, name) for name in data_inputs(node)]
        self.controls = control_inputs(node)
        self._anchor: list[str] | None = None

    @property
    def definition(self) -> Op:
        return self._definition(self.node.op)

    @property
    def original(self) -> NodeDef:
        """The model's own node: this one, or the one for which a rule made it."""
        return self.uses.originals[self.scope.removesuffix("/opkiln")]

    @property
    def is_original(self) -> bool:
        return self.original is self.node

    def warn(self, text: str) -> None:
        """Have the export warn of this, at the model's own node."""
        self.lowering.cautions.append((self.original.name, text))

    def attr(self, name: str, default: Any = None) -> Any:
        return self.net.attr(self.node, name, default)

    def op(self, op: str, *inputs: Operand, **attributes: Any) -> Tensor:
        return self.ops(op, *inputs, **attributes)[0]

    def ops(self, op: str, *inputs: Operand, **attributes: Any) -> list[Tensor]:
        """Make a node and return its outputs. A list argument, as in Pack, takes a list."""
        definition = self._definition(op)
        pairs = [
            (argument, list(given) if argument.number_attr else [given])
            for argument, given in zip(definition.inputs, inputs, strict=True)
        ]
        for argument, items in pairs:
            if argument.number_attr:
                attributes[argument.number_attr] = len(items)
            if argument.type_attr and (typed := [item for item in items if isinstance(item, Tensor)]):
                attributes.setdefault(argument.type_attr, typed[0].dtype)
        names = []
        for argument, items in pairs:
            dtype = attributes.setdefault(argument.type_attr, INT32) if argument.type_attr else argument.type
            names += [
                (item if isinstance(item, Tensor) else self.constant(item, dtype)).name for item in items
            ]
        return self._finish(NodeDef(op=op), names, attributes)

    def like(self, *inputs: Tensor, op: str | None = None, **changes: Any) -> list[Tensor]:
        """The same node with other inputs or attributes, or as a sibling op. None resets an attribute."""
        node = NodeDef(op=op or self.node.op)
        definition = self._definition(node.op)
        for name in self.node.attr:
            if name not in changes and (name in definition.attrs or not (op or name.startswith("_"))):
                node.attr[name].CopyFrom(self.node.attr[name])
        given = {
            name: value for name, value in changes.items() if value is not None and name in definition.attrs
        }
        return self._finish(node, [tensor.name for tensor in inputs or self.inputs], given)

    def constant(self, value: Any, dtype: int) -> Tensor:
        kind = numpy_dtype(dtype)
        if kind is None:
            raise RefusalError(f"the rewrite cannot make constants of {dtype_name(dtype)}")
        node = NodeDef(name=self.lowering.names.new(f"{self.scope}/Const"), input=self.anchor())
        become_constant(node, np.asarray(value).astype(kind, copy=False))
        return Tensor(self, self.lowering.adopt(node, self.scope)[0])

    def vector(self, *parts: Operand) -> Tensor:
        """An int32 vector made of numbers, lists, and scalar or vector tensors."""
        known: list[Any] = [part.value if isinstance(part, Tensor) else part for part in parts]
        if all(part is not None for part in known):
            return self.constant([item for part in known for item in np.ravel(part)], INT32)
        pieces = [
            np.ravel(value) if value is not None else part.cast(INT32)
            for part, value in zip(parts, known, strict=True)
        ]
        pieces = [
            self.op("Reshape", piece, [-1])
            if isinstance(piece, Tensor) and len(piece.shape or ()) != 1
            else piece
            for piece in pieces
        ]
        return pieces[0] if len(pieces) == 1 else self.op("ConcatV2", pieces, 0)  # type: ignore[return-value]

    def fill(self, dims: Operand, value: Any, dtype: int) -> Tensor:
        return self.op("Fill", dims, value, T=dtype)

    def where(self, condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
        """For operands that have the condition's shape, or are numbers."""
        dtype = next(item.dtype for item in (if_true, if_false) if isinstance(item, Tensor))
        sides = [
            item if isinstance(item, Tensor) else self.fill(condition.dims, item, dtype)
            for item in (if_true, if_false)
        ]
        return self.op("Select", condition, *sides)

    def anchor(self) -> list[str]:
        """Control inputs that hold a node without data inputs in the same loop or branch as this one."""
        if self._anchor is None:
            self._anchor = list(self.controls)
            deepest = self.net.deepest(self.node.input)
            if deepest and not deepest.startswith("^"):
                # A Switch is live when either side is, so only a copy of one side will do.
                is_switch = self.net.op_of(deepest) in FORKS
                held = self.op("Identity", Tensor(self, deepest)).name if is_switch else deepest
                self._anchor.append(f"^{node_of(held)}")
        return self._anchor

    def _definition(self, op: str) -> Op:
        definition = self.net.tables.op(op)
        assert definition, op
        return definition

    def _finish(self, node: NodeDef, inputs: list[str], attributes: dict[str, Any]) -> list[Tensor]:
        definition = self._definition(node.op)
        node.name = self.lowering.names.new(f"{self.scope}/{node.op}")
        set_inputs(node, [*inputs, *self.controls])
        for name, value in attributes.items():
            attrs.put(node, name, definition.attrs[name].type, value)
        self.net.add(node)
        if node.op != "Identity" and (value := self._folded(node, inputs)) is not None:
            return [self.constant(value, self.net.dtype(node.name))]
        return [Tensor(self, name) for name in self.lowering.adopt(node, self.scope)]

    def _folded(self, node: NodeDef, inputs: list[str]) -> Array | None:
        value = self.net.value(node.name) if node.op != "Enter" else None
        if value is not None or not inputs or not all(map(self.net.is_constant, inputs)):
            return value
        largest = max(int(np.prod(self.net.shape(name) or ())) for name in inputs)  # type: ignore[arg-type]
        if largest > max(_FOLDED, self.lowering.foldable):
            return None
        self.lowering.foldable -= largest
        try:
            return values.evaluate(self.net, node, inputs, self.net.value, max(_FOLDED, largest))
        except MALFORMED:
            return None
