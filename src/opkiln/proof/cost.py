"""Reckon what a run costs, in elements computed. A timing would choose other runs on another machine."""

import math
from dataclasses import dataclass

from opkiln.graphs.ir.order import op_set
from opkiln.proof.edges import Edge
from opkiln.proof.pair import Pair

_PRODUCTS = op_set("Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative MatMul")
#: So many multiplications of a matrix product take as long as one element of another op.
_PER_ELEMENT = 50
#: Starting an op takes as long as so many elements.
_PER_NODE = 1000
#: Guesses at what the graph leaves open: the sizes after the batch, and the turns of a loop.
_OPEN_SIZE, _TURNS = 32, 4


@dataclass(frozen=True)
class Cost:
    steps: int
    """How many ops a run starts."""
    fixed: int
    """The part that the graph's own shapes and weights tell."""
    weights: int
    """The elements of the graph's constants."""

    @classmethod
    def of(cls, pair: Pair) -> "Cost":
        net, steps, fixed = pair.lowered, 0, 0
        constants = [net.shape(name) or () for name, node in net.nodes.items() if node.op == "Const"]
        weights = sum(math.prod(size or 1 for size in shape) for shape in constants)
        for name, node in net.nodes.items():
            if net.is_constant(name):
                continue
            sizes = [size or (_OPEN_SIZE if axis else 1) for axis, size in enumerate(net.shape(name) or ())]
            steps += _TURNS if pair.flow.loop_depth.get(name.partition("/opkiln/")[0]) else 1
            fixed += math.prod(sizes)
            if node.op in _PRODUCTS:
                kernel = math.prod(size or 1 for size in net.shape(node.input[1]) or ())
                fixed += math.prod(sizes[:-1]) * kernel // _PER_ELEMENT
        return cls(steps, fixed + weights, weights)

    def of_run(self, edge: Edge) -> int:
        elements = sum(array.size for array in edge.feeds.values())
        return max((elements + _PER_NODE) * self.steps, self.fixed)
