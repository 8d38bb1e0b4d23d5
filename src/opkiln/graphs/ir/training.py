"""Recognise what a graph does only while it trains: dropout, and normalising by a batch's own statistics."""

import re

from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs, op_set, upstream
from opkiln.graphs.ir.tensors import node_of

_PASSING = op_set("Cast Enter Identity Switch")
_BATCH_NORM = re.compile("batch_?norm|(^|[/_])bn", re.IGNORECASE)


def is_dropout(net: Net, node: NodeDef) -> bool:
    """Whether the node draws the mask of TensorFlow's dropout."""
    return node.op == "RandomUniform" and "dropout" in node.name.casefold() and not _keeps_all(net, node)


def uses_batch_statistics(net: Net, node: NodeDef) -> bool:
    """Whether a batch normalisation is in training mode. A layer normalisation borrows that op."""
    if not node.op.startswith("FusedBatchNorm") or "Grad" in node.op or not net.attr(node, "is_training"):
        return False
    return bool(_BATCH_NORM.search(node.name.rpartition("/")[0]))


def training_nodes(net: Net, outputs: list[str]) -> list[str]:
    """The nodes under `outputs` that train in every run, with no switch or input to turn them off."""
    found = [name for name, node in net.nodes.items() if _always_trains(net, node)]
    under = upstream(net.nodes, outputs) if found else set()
    return [name for name in found if name in under]


def dropout_off(net: Net, flow: DataFlow, tensor: str) -> int | None:
    """The value of an input that turns dropout off: 1 for the share that is kept, 0 for a rate.

    Up to 1.12 the share is added to a random number. Later the number is compared with the rate.
    """
    waiting = [(node_of(tensor), True)]
    seen: set[str] = set()
    while waiting:
        name, is_same = waiting.pop()
        for reader in set(flow.readers(name)) - seen:
            seen.add(reader)
            node = net.nodes[reader]
            others = [other for other in data_inputs(node) if node_of(other) != name]
            if node.op in _PASSING:
                waiting.append((reader, is_same))
            elif node.op == "Sub" and others and _is(net, others[0], 1):
                waiting.append((reader, not is_same))
            elif node.op in ("Add", "AddV2", "GreaterEqual") and others and _is_uniform(net, others[0]):
                return int(is_same == (node.op != "GreaterEqual"))
    return None


def _always_trains(net: Net, node: NodeDef) -> bool:
    return (is_dropout(net, node) or uses_batch_statistics(net, node)) and not net.depth(node.name)


def _keeps_all(net: Net, draw: NodeDef) -> bool:
    """Whether the dropout around a draw has its share as an input, or keeps everything."""
    scope = draw.name.rpartition("/random_uniform")[0]
    for last, off in (("GreaterEqual", 0), ("add", 1)):
        if (node := net.nodes.get(f"{scope}/{last}")) is not None:
            shares = [tensor for tensor in data_inputs(node) if not _is_uniform(net, tensor)]
            return any(not net.is_constant(share) or _is(net, share, off) for share in shares)
    return False


def _is(net: Net, tensor: str, number: int) -> bool:
    value = net.partial(tensor)
    return value is not None and value.size == 1 and value.item() == number


def _is_uniform(net: Net, tensor: str) -> bool:
    """Whether it is a uniform draw, which old releases scale and shift even for the range 0 to 1."""
    for _ in range(2):
        if net.op_of(tensor) in ("Add", "AddV2", "Mul") and net.nodes[node_of(tensor)].input:
            tensor = net.nodes[node_of(tensor)].input[0]
    return net.op_of(tensor) == "RandomUniform"
