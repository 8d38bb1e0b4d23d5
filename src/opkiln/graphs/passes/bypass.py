"""Find the flags that cut a graph around nodes which cannot run, for a message that can be followed."""

import shlex
from collections.abc import Collection, Iterable

from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import WRITES, data_inputs, needed, op_set, upstream
from opkiln.graphs.ir.signature import PLACEHOLDERS, Signature
from opkiln.graphs.ir.tensors import FLOAT, full_name, node_of, numpy_dtype, split
from opkiln.graphs.passes.cut import known_as
from opkiln.graphs.passes.handles import TABLES, VARIABLES
from opkiln.graphs.passes.pipelines import PARSERS, is_source, read_from

_LAYERS = op_set("BatchMatMul BatchMatMulV2 Conv2D Conv3D DepthwiseConv2dNative Einsum MatMul")
#: These fail for want of something, and are no step that an app could take in their place.
_NOT_STEPS = (*PLACEHOLDERS, *TABLES, *VARIABLES, "Const")
#: A cut through more tensors than this is no advice.
_MOST_TENSORS = 40


class Bypass:
    """Remembers a graph as its user knows it, before rules replace its nodes."""

    def __init__(self, net: Net, signature: Signature) -> None:
        self._net, self._signature = net, signature
        self._known_as = {name: known_as(net, name) for name in signature.input_names}
        # The constants are left out, so that lowering can let go of them.
        self._nodes = {n: NodeDef(name=n, op="Const") if d.op == "Const" else d for n, d in net.nodes.items()}

    def flags(self, failed: Collection[str]) -> dict[str, str]:
        """The inputs for each failed node before the first layer, and the outputs for any after the last."""
        failed = [name for name in failed if name in self._nodes and _is_a_step(self._nodes[name])]
        if not failed or any(
            t not in self._nodes for n in self._nodes.values() for t in map(node_of, n.input)
        ):
            return {}
        flow = DataFlow(self._nodes)
        layers = [name for name, node in self._nodes.items() if node.op in _LAYERS]
        after, before = flow.downstream(layers), upstream(self._nodes, layers)
        varying = flow.downstream(map(node_of, self._signature.input_names))
        early = before & varying
        front = [n for n in failed if n not in after and (n in early or is_reader(self._nodes[n]))]
        back = [name for name in failed if name in after and name not in before]
        found = dict.fromkeys(front, _flags("--input", self._inputs(flow, front) if front else []))
        found |= dict.fromkeys(back, _flags("--output", self._outputs(flow, back, varying) if back else []))
        return {name: flags for name, flags in found.items() if flags}

    def _inputs(self, flow: DataFlow, failed: list[str]) -> list[str]:
        gone, waiting = set(failed), list(failed)
        while waiting:
            name = waiting.pop()
            for reader in set(flow.readers(name)) - gone:
                tensors = [t for t in data_inputs(self._nodes[reader]) if node_of(t) == name]
                if not all(self._is_plain(tensor, reader) for tensor in tensors):
                    gone.add(reader)
                    waiting.append(reader)
        gone |= {last for name in sorted(gone) if (last := self._after_preparation(flow, name, gone))}
        outputs = self._signature.output_names
        kept = needed(self._nodes, outputs, stop=gone, controls=False)
        if not gone.isdisjoint(map(node_of, outputs)) or any(self._nodes[n].op in _LAYERS for n in gone):
            return []
        cut_at = read_from((node for name, node in kept.items() if name not in gone), gone)
        others = [f"{name}:0" for name, node in kept.items() if node.op in PLACEHOLDERS]
        return [*cut_at, *(self._known_as.get(name, name) for name in sorted(others))]

    def _after_preparation(self, flow: DataFlow, name: str, gone: set[str]) -> str | None:
        """The last float tensor that all of a decoded picture passes through before the first layer."""
        if not any(self._nodes[n].op.startswith("Decode") for n in upstream(self._nodes, [name]) & gone):
            return None
        best = None
        while len(following := set(flow.readers(name))) == 1:
            node = self._nodes[name := following.pop()]
            if node.op in _LAYERS or not flow.readers(name) or self._net.depth(name) or name in gone:
                break
            best = name if self._net.dtypes(node) == [FLOAT] else best
        return best

    def _outputs(self, flow: DataFlow, failed: list[str], varying: set[str]) -> list[str]:
        gone = flow.downstream(failed)
        while True:
            reads = [
                (t, name) for name in gone for t in data_inputs(self._nodes[name]) if node_of(t) not in gone
            ]
            inner = {node_of(tensor) for tensor, reader in reads if not self._is_plain(tensor, reader)}
            if not inner:
                break
            gone |= flow.downstream(inner)
        if any(self._nodes[name].op in _LAYERS for name in gone):
            return []
        cut_at = {full_name(tensor) for tensor, _ in reads if node_of(tensor) in varying}
        return [
            *sorted(cut_at),
            *(name for name in self._signature.output_names if node_of(name) not in gone),
        ]

    def _is_plain(self, tensor: str, reader: str) -> bool:
        """Whether an app could feed or fetch it: it is in no loop or branch, and is no part of a list."""
        name, port = split(tensor)
        dtypes = self._net.dtypes(self._nodes[name])
        if self._net.depth(name) or (dtypes and numpy_dtype(dtypes[port]) is None):
            return False
        is_last = node_of(data_inputs(self._nodes[reader])[-1]) == name
        return not (is_last and self._nodes[reader].op.startswith("TensorArray"))


def _is_a_step(node: NodeDef) -> bool:
    return node.op not in _NOT_STEPS and not WRITES.match(node.op)


def is_reader(node: NodeDef) -> bool:
    """Whether the node fetches, parses or decodes the model's input."""
    return is_source(node) or node.op in PARSERS or node.op.startswith(("Decode", "DatasetToSingleElement"))


def _flags(flag: str, tensors: Iterable[str]) -> str:
    words = [word for tensor in tensors for word in (flag, tensor)]
    return shlex.join(words) if len(words) <= 2 * _MOST_TENSORS else ""
