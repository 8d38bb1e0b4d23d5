"""Follow a graph's hints as the library would, for a run that fetches only the model's outputs."""

from collections.abc import Mapping, Sequence

from opkiln.graphs.fusion.hints import HINT
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.order import EXIT, Names, Nodes, control_inputs, data_inputs, needed, set_inputs
from opkiln.graphs.ir.references import sharing_memory
from opkiln.graphs.ir.tensors import full_name, node_of


def follow_hints(nodes: Nodes, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Nodes, list[str]]:
    """The fused graph, and the tensor that now gives each output. Changes the nodes."""
    names, made = Names(nodes), dict[str, NodeDef]()
    exits = {node_of(node.input[0]): name for name, node in nodes.items() if node.op in EXIT}
    changing = sharing_memory(nodes)
    moves: list[tuple[int, dict[str, str]]] = []
    for name, node in nodes.items():
        if HINT in node.attr:
            header, *replacement = GraphDef.FromString(node.attr[HINT].s).node
            covered, tensors = _walk(nodes, name, attrs.get(header, "walk"))
            waits = [
                t for place in attrs.get(header, "waits", []) for t in control_inputs(nodes[covered[place]])
            ]
            for place, new in enumerate(replacement):
                new.name = tensors[str(place)] = names.new(f"{name}/fused{place}")
                set_inputs(new, [*(_named(tensors, tensor) for tensor in new.input), *waits])
                made[new.name] = new
            moved = {f"{name}:{port}": _named(tensors, tensor) for port, tensor in enumerate(header.input)}
            pairs = attrs.get(header, "exits", [])
            for place, port in zip(pairs[::2], pairs[1::2], strict=True):
                if covered[place] in exits:
                    moved[f"{exits[covered[place]]}:0"] = f"{replacement[-1].name}:{port}"
            if replacement:
                moved[f"^{name}"] = f"^{replacement[-1].name}"
            moves.append((len(covered), moved))
        elif node.op == "Identity" and not control_inputs(node) and name not in changing:
            moves.append((0, {f"{name}:0": full_name(node.input[0])}))
    # Of the hints for one loop, the largest has the last word.
    places = {old: new for _, moved in sorted(moves, key=lambda move: move[0]) for old, new in moved.items()}

    def now(tensor: str) -> str:
        tensor = tensor if tensor.startswith("^") else full_name(tensor)
        while tensor in places:
            tensor = places[tensor]
        return tensor

    fused = nodes | made
    for node in fused.values():
        set_inputs(node, map(now, node.input[:]))
        node.attr.pop(HINT, None)
    results = [now(tensor) for tensor in outputs]
    for place, tensor in enumerate(results):
        if tensor in inputs:  # TensorFlow fetches nothing that is fed.
            copy = NodeDef(name=names.new(f"{node_of(tensor)}/fetched"), op="Identity", input=[tensor])
            attrs.put(copy, "T", "type", attrs.get(nodes[node_of(tensor)], "dtype"))
            fused[copy.name], results[place] = copy, f"{copy.name}:0"
    return needed(fused, [*inputs, *results]), results


def _walk(nodes: Nodes, root: str, walk: Sequence[int]) -> tuple[list[str], dict[str, str]]:
    """The nodes that a hint covers, and its boundary by the names that the hint has for it."""
    covered, boundary, codes = [root], {}, iter(walk)
    for name in covered:
        for tensor in data_inputs(nodes[name]):
            code = next(codes)
            if code == 0:
                covered.append(node_of(tensor))
            elif code < 0:
                boundary[f"${-1 - code}"] = full_name(tensor)
    return covered, boundary


def _named(tensors: Mapping[str, str], reference: str) -> str:
    place, colon, port = reference.partition(":")
    return tensors[place] + colon + port
