"""Follow variables and tables through a graph without functions, to the nodes that read or change them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from opkiln.graphs.ir.flow import readers_by_tensor
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import Nodes, op_set
from opkiln.graphs.ir.references import REFERENCES
from opkiln.graphs.ir.tables import Tables

VARIABLES = (*REFERENCES, "VarHandleOp")
TABLES = ("HashTable", "HashTableV2")
MUTABLE_TABLES = tuple(
    f"Mutable{kind}{version}"
    for kind in ("HashTable", "HashTableOfTensors", "DenseHashTable")
    for version in ("", "V2")
)
#: Ops that hand a variable or a list on. For a reference variable, their names begin with "Ref".
CARRIERS = ("Identity", "Enter", "Exit", "Merge", "NextIteration", "Switch")
#: Any other op that is given a variable or a table may change it.
_READS = op_set("""
    IsVariableInitialized LookupTableExport LookupTableExportV2 LookupTableFind LookupTableFindV2
    LookupTableSize LookupTableSizeV2 ReadVariableOp ResourceGather ResourceGatherNd VarIsInitializedOp
    VariableShape
""")


@dataclass(frozen=True)
class Use:
    """A node that is given a variable or a table itself, and not its value."""

    handle: str
    node: NodeDef
    passes: bool

    @property
    def writes(self) -> bool:
        return not self.passes and self.node.op not in _READS


def uses_of(nodes: Nodes, tables: Tables, handles: Collection[str]) -> Iterator[Use]:
    """Every use of the named variables and tables, in loops and branches too."""
    if not handles:
        return
    readers = readers_by_tensor(nodes)
    for handle in handles:
        is_reference = _gives_reference(tables, nodes[handle])
        carriers = [f"{handle}:0"]
        for tensor in carriers:
            for node, at in readers.get(tensor, ()):
                if is_reference and not _takes_reference(tables, node, at):
                    continue
                passes = node.op.removeprefix("Ref") in (*CARRIERS, "IdentityN")
                yield Use(handle, node, passes)
                if passes or (is_reference and _gives_reference(tables, node)):
                    ports = (0, 1) if node.op.endswith("Switch") else (at if node.op == "IdentityN" else 0,)
                    made = (f"{node.name}:{port}" for port in ports)
                    carriers += [tensor for tensor in made if tensor not in carriers]


def _takes_reference(tables: Tables, node: NodeDef, at: int) -> bool:
    op = tables.op(node.op)
    if op is None:
        return False
    flags = [argument.is_ref for argument in op.inputs for _ in op.argument_types(node, argument)]
    return any(flags[at : at + 1])


def _gives_reference(tables: Tables, node: NodeDef) -> bool:
    op = tables.op(node.op)
    return op is not None and any(argument.is_ref for argument in op.outputs[:1])
