"""Analyse a graph node by node, to find the facts about its tensors."""

import numpy as np

from opkiln.graphs.ir import attrs, shapes, values
from opkiln.graphs.ir.facts import Facts
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import ENTER, EXIT, FORKS, MERGE, Nodes, data_inputs
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import VARIANT, Array, element_count, node_of, to_array

#: What inference raises on a node that TensorFlow itself would refuse.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Net(Facts):
    """Nodes are added after their inputs, and each is analysed once unless a loop changes a rank."""

    def __init__(self, nodes: Nodes, tables: Tables, graph_version: int) -> None:
        super().__init__(nodes, tables, graph_version)
        while True:
            for node in list(nodes.values()):
                self.add(node)
            changing = {name for name, node in nodes.items() if self._changes_rank(node)}
            if changing <= self.changing_rank:
                break
            self.changing_rank |= changing
            self._shapes.clear()
            self._values.clear()

    def add(self, node: NodeDef) -> None:
        self.nodes[node.name] = node
        inputs = data_inputs(node)
        if self._depths or node.op in ENTER or node.op in FORKS:
            self._depths[node.name] = self._depth_of(node)
        try:
            found = list(map(shapes.possible, shapes.infer(self, node, inputs)))
            self._note_value(node, inputs)
        except MALFORMED:
            found = []
        if recorded := attrs.recorded_shapes(node):
            found += [None] * (len(recorded) - len(found))
            for port, (dtype, shape) in enumerate(zip(self.dtypes(node), recorded, strict=False)):
                if dtype != VARIANT:  # A list's shape here is that of its elements, stacked.
                    found[port] = shapes.merge(found[port], shape)
        self._shapes[node.name] = found

    def clear(self) -> None:
        """Let go of every node now. Rules leave circles of references, which may hold all the weights."""
        self.nodes, self._constants = {}, {}

    def forget(self, name: str) -> None:
        """Let go of a constant that nothing will read."""
        del self.nodes[name], self._constants[name]

    def _changes_rank(self, node: NodeDef) -> bool:
        if not self.is_loop_merge(node) or self.dtype(node.name) == VARIANT:
            return False
        return len({self.rank(tensor) for tensor in data_inputs(node)} - {None}) > 1

    def _depth_of(self, node: NodeDef) -> int:
        depth = max((self.depth(tensor) for tensor in node.input), default=0)
        if node.op in ENTER or node.op in FORKS:
            return depth + 1
        if node.op in EXIT:
            return max(depth - 2, 0)  # Out of the loop's Switch and its Enter.
        return max(depth - 1, 0) if node.op in MERGE and not self.is_loop_merge(node) else depth

    def _note_value(self, node: NodeDef, inputs: list[str]) -> None:
        found: Array | None
        if node.op == "Const" and "value" in node.attr:
            self._constants[node.name] = node
            tensor = node.attr["value"].tensor
            found = to_array(tensor) if element_count(tensor) <= values.SMALL else None
            found = None if found is None or found.dtype == object else found
        elif node.op in ("Identity", "StopGradient") or (
            node.op == "Enter" and attrs.get(node, "is_constant")
        ):
            if constant := self._constants.get(node_of(inputs[0])):
                self._constants[node.name] = constant
            found = self.partial(inputs[0])
        else:
            found = values.evaluate(self, node, inputs, self.partial, values.SMALL)
        if found is not None:
            self._values[node.name] = np.asarray(found)
