"""Store a graph's weights as fp16 or int8, and widen them again with ops that stock TensorFlow has.

    fp16    NAME = Cast(NAME/narrow)
    int8    NAME = Mul(Cast(NAME/narrow), NAME/scales)

A lookup in a table takes the same form, where NAME/narrow and NAME/scales gather from the table's own.
"""

from collections.abc import Sequence

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become_constant, new_node
from opkiln.graphs.ir.messages import NodeDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Names, control_inputs, needed, set_inputs
from opkiln.graphs.ir.tensors import FLOAT, HALF, INT8, Array, node_of, to_array
from opkiln.graphs.passes.weights import GATHERS, Weight, find_weights

DTYPES = {"fp16": HALF, "int8": INT8}
_STEPS = 127
#: Weights are divided this many at a time, so that no second float copy of them is made.
_CHUNK = 2**18


def narrow(net: Net, precision: str, roots: Sequence[str]) -> tuple[Net, list[str]]:
    """A graph with narrow weights, and their names. It shares its other nodes with `net`, which stays."""
    narrowing = _Narrowing(net, DTYPES[precision])
    names = [weight.node.name for weight in find_weights(net) if narrowing.replace(weight)]
    narrowing.wait_for_narrow_tables()
    return Net(needed(narrowing.nodes, roots), net.tables, net.graph_version), names


class _Narrowing:
    def __init__(self, net: Net, dtype: int) -> None:
        self.nodes = dict(net.nodes)
        self._dtype = dtype
        self._names = Names(net.nodes)
        self._tables: dict[str, str] = {}
        """Each table, and each copy of one, with its narrow twin."""

    def replace(self, weight: Weight) -> bool:
        """Narrow a weight, unless its values do not allow that."""
        node = weight.node
        arrays = _narrowed(to_array(node.attr["value"].tensor, most_repeats=0), weight, self._dtype)
        if not arrays:
            return False
        parts = []
        for role in ("narrow", "scales")[: len(arrays)]:
            parts.append(self._add(NodeDef(input=control_inputs(node)), f"{node.name}/{role}"))
            become_constant(self.nodes[parts[-1]], arrays.pop(0))
        self._widen(node.name, parts)
        if weight.lookups:
            self._look_up(weight, parts)
        return True

    def wait_for_narrow_tables(self) -> None:
        """Redirect control inputs, each of which would have a table widened whole."""
        for name, node in self.nodes.items():
            if any(node_of(control) in self._tables for control in control_inputs(node)):
                self.nodes[name] = node = copied(node)
                set_inputs(
                    node,
                    [f"^{self._tables.get(t[1:], t[1:])}" if t.startswith("^") else t for t in node.input],
                )

    def _look_up(self, weight: Weight, parts: list[str]) -> None:
        twins = {weight.node.name: parts}
        for node in weight.copies:
            twins[node.name] = self._twins(node, twins[node_of(node.input[0])])
        self._tables |= {name: made[0] for name, made in twins.items()}
        for node in weight.lookups:
            made = self._twins(node, twins[node_of(node.input[0])])
            if node.op in GATHERS:
                self._widen(node.name, made)
            else:
                self.nodes[node.name] = self.nodes.pop(made[0])
                self.nodes[node.name].name = node.name

    def _twins(self, node: NodeDef, sources: list[str]) -> list[str]:
        """Copies of a node that read the narrow values, and the scales, in place of its first input."""
        made = []
        for source, role, dtype in zip(sources, ("narrow", "scales"), (self._dtype, FLOAT), strict=False):
            twin = copied(node)
            twin.input[0] = source + node.input[0].removeprefix(node_of(node.input[0]))
            twin.attr.pop(attrs.SHAPES, None)
            attrs.put(twin, "Tparams" if node.op in GATHERS else "T", "type", dtype)
            made.append(self._add(twin, f"{node.name}/{role}"))
        return made

    def _widen(self, name: str, parts: list[str]) -> None:
        """Make `name` the float32 value of the narrow tensor and the scales in `parts`."""
        widened = new_node(name, "Cast", parts[:1], SrcT=self._dtype, DstT=FLOAT)
        if parts[1:]:
            factors = [self._add(widened, f"{name}/widened"), parts[1]]
            widened = new_node(name, "Mul", factors, T=FLOAT)
        self.nodes[name] = widened

    def _add(self, node: NodeDef, name: str) -> str:
        node.name = self._names.new(name)
        self.nodes[node.name] = node
        return node.name


def _narrowed(values: Array | None, weight: Weight, dtype: int) -> list[Array]:
    """The narrow values and, for int8, their scales. Empty if one value is repeated, or one does not fit."""
    if values is None:
        return []
    axes = tuple(sorted(weight.summed))
    peaks = np.maximum(values.max(axes, keepdims=True), -values.min(axes, keepdims=True))
    if not peaks.max() <= np.finfo(np.float16 if dtype == HALF else np.float32).max:
        return []
    if dtype == HALF:
        return [values.astype(np.float16)]
    scales = peaks / np.float32(_STEPS)
    scales[scales < np.finfo(np.float32).tiny] = 1  # Kernels flush a denormal scale, or refuse it.
    steps = np.empty(values.shape, np.int8)
    with np.nditer(
        [values, scales, steps],
        ["external_loop", "buffered"],
        [["readonly"], ["readonly"], ["writeonly"]],
        buffersize=_CHUNK,
    ) as chunks:
        for some, scale, into in chunks:
            into[...] = np.rint(some / scale)
    while not weight.lookups and scales.ndim > 1 and scales.shape[0] == 1:
        scales = scales[0]
    return [steps, scales]
