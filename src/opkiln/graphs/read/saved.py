"""What a MetaGraphDef says of itself: its serving signature, and how to load its weights and tables."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become
from opkiln.graphs.ir.messages import AssetFileDef, MetaGraphDef, NodeDef, TensorInfo, VariableDef
from opkiln.graphs.ir.order import Names, Nodes, by_name
from opkiln.graphs.ir.tensors import base_dtype, full_name, node_of

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


@dataclass(frozen=True)
class LoadStep:
    """Nodes to run before the model, fed with paths relative to the model's folder."""

    targets: list[str]
    paths: dict[str, str]
    each_run: bool = False
    """Whether it is taken before every run, to undo what the last one changed."""


def serving_signature(meta: MetaGraphDef) -> str | None:
    """The name of the signature to serve. An Estimator's `predict` comes first: it has all of the outputs."""
    signatures = meta.signature_def
    offered = sorted(key for key in signatures if not key.startswith("__") and signatures[key].outputs)
    return next((key for key in ("predict", "serving_default", *offered) if key in offered), None)


def serving_tensors(meta: MetaGraphDef, signature: str) -> tuple[list[str], list[str], dict[str, str]]:
    """A signature's inputs and outputs, and the tensor for each key that could not be a node's name.

    TensorFlow 2 names them "serving_default_x:0" and "StatefulPartitionedCall:1", so nodes with the names
    that the model's author chose are added to the graph. Both sets of names then work.
    """
    definition = meta.signature_def[signature]
    inputs, outputs = (
        {name: side[name] for name in sorted(side) if side[name].name}
        for side in (definition.inputs, definition.outputs)
    )
    nodes = by_name(meta.graph_def)
    fed, results = ([full_name(info.name) for info in side.values()] for side in (inputs, outputs))
    if not meta.HasField("object_graph_def") or any(node_of(name) not in nodes for name in fed):
        return list(dict.fromkeys(fed)), list(dict.fromkeys(results)), {}
    names = Names(nodes)
    fed, results, renamed = [], [], {}

    def named(role: str, key: str) -> str:
        name = names.new(node_name(key))
        if name != key:
            renamed[f'{role} "{key}"'] = f"{name}:0"
        return name

    for key, info in inputs.items():
        placeholder = meta.graph_def.node.add()
        placeholder.CopyFrom(nodes[node_of(info.name)])
        placeholder.name = named("input", key)
        become(nodes[node_of(info.name)], "Identity", [placeholder.name], T=info.dtype)
        fed.append(f"{placeholder.name}:0")
    for key, info in outputs.items():
        meta.graph_def.node.append(result := result_node(named("output", key), info.name, info))
        results.append(f"{result.name}:0")
    return fed, results, renamed


def result_node(name: str, tensor: str, info: TensorInfo) -> NodeDef:
    """A copy of `tensor` under the name of a signature's output."""
    result = NodeDef(name=name, op="Identity", input=[tensor])
    attrs.put(result, "T", "type", base_dtype(info.dtype))
    result.attr[attrs.SHAPES].list.shape.add().CopyFrom(info.tensor_shape)
    return result


def restore_step(meta: MetaGraphDef, weights: str) -> LoadStep | None:
    saver = meta.saver_def
    if not saver.restore_op_name:
        return None
    return LoadStep([node_of(saver.restore_op_name)], {full_name(saver.filename_tensor_name): weights})


def restore_into_originals(meta: MetaGraphDef, nodes: Nodes) -> None:
    """Have the restore op load the variables that the signatures read, where it would load copies of them.

    tf.saved_model.save makes such a copy of each variable of Keras 3. Only Python's loader joins the two.
    """
    restore = nodes.get(node_of(meta.saver_def.restore_op_name))
    if restore is None:
        return
    restored = set(restore.input)
    for at, copy in enumerate(restore.input):
        read = nodes.get(f"{copy}/Initializer/ReadVariableOp")
        if read is not None and read.input and read.input[0] not in restored:
            restore.input[at] = read.input[0]


def local_initialisers(meta: MetaGraphDef, variables: Collection[str]) -> list[str]:
    """The nodes that set those of `variables` which TensorFlow 1 leaves out of checkpoints."""
    if "local_variables" not in meta.collection_def:
        return []
    try:
        listed = list(map(VariableDef.FromString, meta.collection_def["local_variables"].bytes_list.value))
    except DecodeError:
        return []
    return [node_of(each.initializer_name) for each in listed if node_of(each.variable_name) in variables]


def table_step(meta: MetaGraphDef) -> LoadStep | None:
    if _INIT_SIGNATURE in meta.signature_def:
        targets = [info.name for info in meta.signature_def[_INIT_SIGNATURE].outputs.values()]
    else:
        lists = [
            meta.collection_def[key].node_list.value
            for key in _INIT_COLLECTIONS
            if key in meta.collection_def
        ]
        targets = list(lists[0]) if lists else []
    return LoadStep([node_of(target) for target in targets], asset_paths(meta)) if targets else None


def asset_paths(meta: MetaGraphDef) -> dict[str, str]:
    """The tensors that a loader feeds with the paths of assets, and those paths within the model's folder."""
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in meta.collection_def:
        packed = meta.collection_def["saved_model_assets"].any_list.value
        assets = [AssetFileDef.FromString(asset.value) for asset in packed]
    return {full_name(asset.tensor_info.name): f"assets/{asset.filename}" for asset in assets}


def node_name(key: str) -> str:
    """The nearest name that a node may have."""
    name = re.sub(r"[^A-Za-z0-9_./]", "_", key)
    return name if name[:1].isalnum() else f"x{name}"
