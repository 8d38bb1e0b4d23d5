"""Make a graph for predictions from the training graph that a checkpoint holds."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from opkiln.errors import BuildError, InputError
from opkiln.export.openvino.lines import check_vocabulary
from opkiln.export.openvino.loading.naming import feature_names
from opkiln.graphs.ir.edits import become
from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.order import Nodes, by_name, data_inputs, needed
from opkiln.graphs.ir.tensors import INT64, full_name, node_of, split, to_array, write_shape
from opkiln.graphs.read.vocabularies import READS_VOCABULARY, stored_path

_PIPELINES = ("IteratorGetNext", "IteratorGetNextSync", "QueueDequeueManyV2", "QueueDequeueUpToV2")
_SOURCES = (*_PIPELINES, "DeserializeSparse", "Placeholder")
_RESAVE = "export a SavedModel with estimator.export_saved_model, and give that"


def default_outputs(graph: GraphDef) -> dict[str, str]:
    """Find the outputs by what Estimator heads call their results: a training graph has no signature."""
    found = {}
    for node in graph.node:
        if node.name.rpartition("/")[2] == "probabilities" and "gradients" not in node.name:
            found[node.name] = f"{node.name}:0"
    if not found:
        for node in graph.node:
            if re.fullmatch(r"(.*/)?head/logits/Shape", node.name) and node.op == "Shape":
                return {"logits": full_name(node.input[0])}
    heads = {name: tensor for name, tensor in found.items() if "predictions/" in name} or found
    return heads if len(heads) != 1 else {"probabilities": next(iter(heads.values()))}


def switch_to_inference(graph: GraphDef, outputs: Sequence[str]) -> None:
    """Bypass dropout, and make batch normalisation use its moving averages."""
    nodes = by_name(graph)
    used = needed(nodes, outputs, controls=False)

    def made_by(tensor: str, *ops: str) -> list[str]:
        node = nodes[node_of(tensor)]
        return _tensors_read(node) if node.op in ops else []

    def is_random(tensor: str) -> bool:
        inputs = made_by(tensor, "Cast", "GreaterEqual", "Floor", "Add", "AddV2", "Mul")
        return nodes[node_of(tensor)].op == "RandomUniform" or any(map(is_random, inputs[:2]))

    def bypass(node: NodeDef, tensor: str) -> None:
        node.ClearField("input")  # Its control inputs may be the training's updates.
        become(node, "Identity", [tensor], T=node.attr["T"].type)

    for node in graph.node:
        inputs = _tensors_read(node)
        if node.name in used and node.op in ("Mul", "SelectV2"):
            mask, scaled = inputs[:2] if node.op == "SelectV2" else inputs[::-1]
            factors = made_by(scaled, "Mul", "RealDiv")
            if factors and made_by(mask, "Cast", "GreaterEqual", "Floor") and is_random(mask):
                bypass(node, factors[0])
        elif node.op in ("AssignSub", "AssignSubVariableOp") and (scaled_gap := made_by(inputs[1], "Mul")):
            gap = made_by(scaled_gap[0], "Sub")  # average -= (average - this batch's) * rate
            if (
                gap
                and node_of(gap[1]) in used
                and made_by(gap[0], "Identity", "ReadVariableOp") == inputs[:1]
            ):
                bypass(nodes[node_of(gap[1])], gap[0])
    for node in _after_sources(nodes, outputs):
        over_batch = node.op == "Mean" and _holds_zero(nodes[node_of(node.input[1])])
        if "Random" in node.op or over_batch or ("is_training" in node.attr and node.attr["is_training"].b):
            raise BuildError(f'{node.op} "{node.name}" works differently in training', mend=_RESAVE)


def _tensors_read(node: NodeDef) -> list[str]:
    return list(map(full_name, data_inputs(node)))


def _after_sources(nodes: Nodes, outputs: Sequence[str]) -> list[NodeDef]:
    """The nodes between the features and `outputs`, by name."""
    sources = {name for name, node in nodes.items() if node.op in _SOURCES}
    return [nodes[name] for name in sorted(needed(nodes, outputs, sources, controls=False).keys() - sources)]


def _holds_zero(node: NodeDef) -> bool:
    value = to_array(node.attr["value"].tensor) if node.op == "Const" else None
    return value is not None and not value.all()


def replace_pipeline(
    graph: GraphDef, outputs: Sequence[str], given: Mapping[str, str]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Put placeholders where features enter. Returns them by feature, and the tensor that each replaced."""
    nodes = by_name(graph)
    readers: dict[str, list[NodeDef]] = {}
    for node in _after_sources(nodes, outputs):
        for tensor in _tensors_read(node):
            source = nodes[node_of(tensor)]
            if source.op in _SOURCES:
                readers.setdefault(
                    f"{source.name}:0" if source.op == "DeserializeSparse" else tensor, []
                ).append(node)

    def place(tensor: str) -> tuple[str, int]:
        source = nodes[node_of(tensor)]
        return split(source.input[0] if source.op == "DeserializeSparse" else tensor)

    order = sorted(readers, key=place)
    piped = {tensor: readers[tensor] for tensor in order if nodes[node_of(tensor)].op != "Placeholder"}
    names = {tensor: node_of(tensor).rpartition("/")[2] for tensor in order if tensor not in piped}
    names |= {tensor: "examples" for tensor in piped if piped[tensor][0].op.startswith("ParseExample")}
    names |= feature_names(
        {tensor: [node.name for node in piped[tensor]] for tensor in piped if tensor not in names},
        in_key_order=not any(nodes[node_of(tensor)].op.startswith("Queue") for tensor in piped),
    )
    for name, tensor in given.items():
        if full_name(tensor) not in readers:
            raise InputError(f'no feature enters at "{tensor}"', mend="use one of: " + ", ".join(order))
        names[full_name(tensor)] = name
    if unnamed := [tensor for tensor in order if [*names.values()].count(names.get(tensor, "")) != 1]:
        hints = "; ".join(f"{tensor} is read by {readers[tensor][0].name}" for tensor in unnamed)
        raise InputError(
            f"the checkpoint does not say what these features are called: {hints}",
            mend=f"name each, as in --input age={unnamed[0]}; or {_RESAVE}",
        )
    inputs: dict[str, list[str]] = {}
    replaced: dict[str, str] = {}
    for tensor in order:
        source = nodes[node_of(tensor)]
        parts = (
            [f"{source.name}:{port}" for port in range(3)] if source.op == "DeserializeSparse" else [tensor]
        )
        replaced |= {part: _placeholder(graph, source, split(part)[1]) for part in parts if tensor in piped}
        inputs[names[tensor]] = [replaced.get(part, part) for part in parts]
    for node in nodes.values():
        node.input[:] = [
            name if name[0] == "^" else replaced.get(full_name(name), name) for name in node.input
        ]
    return inputs, {new: old for old, new in replaced.items()}


def _placeholder(graph: GraphDef, source: NodeDef, port: int) -> str:
    node = graph.node.add(name=f"{source.name}/opkiln_{port}", op="Placeholder")
    if source.op == "DeserializeSparse":
        node.attr["dtype"].type = source.attr["dtype"].type if port == 1 else INT64
        write_shape(node.attr["shape"].shape, [(None, 2), (None,), (2,)][port])
    else:
        types = source.attr["component_types" if source.op.startswith("Queue") else "output_types"]
        shapes = source.attr["_output_shapes" if source.op.startswith("Queue") else "output_shapes"]
        node.attr["dtype"].type = types.list.type[port]
        node.attr["shape"].shape.CopyFrom(shapes.list.shape[port])
    return f"{node.name}:0"


def table_initialisers(graph: GraphDef, outputs: Sequence[str]) -> list[NodeDef]:
    nodes = by_name(graph)
    used = needed(nodes, outputs, controls=False)
    ops = ("LookupTableImportV2", "InitializeTableV2", "InitializeTableFromTextFileV2")
    return [
        node
        for node in graph.node
        if node.op in ops
        and node_of(node.input[0]) in used
        and nodes[node_of(node.input[0])].op == "HashTableV2"
    ]


def vocabulary_files(
    graph: GraphDef, initialisers: Sequence[NodeDef], paths: Mapping[str, Path], folder: Path
) -> dict[str, Path]:
    """Point the graph at copies of its vocabularies, and return what to copy. `folder` is only for advice."""
    nodes = by_name(graph)
    copies: dict[str, Path] = {}
    for name in sorted({node_of(node.input[1]) for node in initialisers if node.op in READS_VOCABULARY}):
        path = stored_path(nodes[name])
        if path is None:
            raise BuildError(f'the path of the vocabulary file "{name}" is not a constant', mend=_RESAVE)
        if path not in paths:
            raise InputError(
                f'the model was trained with the vocabulary file "{path}", and no such plain file is here',
                mend=f"put {PureWindowsPath(path).name} in {folder}",
            )
        check_vocabulary(paths[path])
        copy = f"vocabulary{len(copies)}.txt"
        nodes[name].attr["value"].tensor.string_val[0] = copy.encode()
        copies[copy] = paths[path]
    return copies
