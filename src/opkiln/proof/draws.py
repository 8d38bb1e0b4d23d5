"""Give random ops seeds, so that two runtimes draw the same numbers and their answers can be compared."""

import re
import zlib
from itertools import chain

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, NodeDef, serialize
from opkiln.graphs.ir.tables import Tables

#: These take seeds, and draw nothing when a model infers.
_NOT_DRAWING = re.compile("Cudnn|Queue|Dataset|AccidentalHits")


def is_random(node: NodeDef, tables: Tables) -> bool:
    op = tables.op(node.op)
    return op is not None and "seed2" in op.attrs and not _NOT_DRAWING.search(node.op)


def with_seeds(serialized: bytes, tables: Tables) -> bytes:
    """The graph with a seed on each random op, and its loops in single file so that draws stay in order."""
    graph = GraphDef.FromString(serialized)
    for node in chain(graph.node, *(function.node_def for function in graph.library.function)):
        if is_random(node, tables):
            # Inlining numbers a function's nodes, and a rule puts its own under the one that they replace.
            name = re.sub(r"(_\d+)*(/opkiln/.*)?$", "", node.name)
            attrs.put(node, "seed", "int", 1)
            attrs.put(node, "seed2", "int", zlib.crc32(name.encode()))
        elif node.op.endswith(("Enter", "While")) and tables.op(node.op):
            attrs.put(node, "parallel_iterations", "int", 1)
    return serialize(graph)
