"""What a MetaGraphDef says of itself: its serving signature, and how to load its weights and tables."""

import re
from dataclasses import dataclass

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become
from opkiln.graphs.ir.messages import AssetFileDef, MetaGraphDef
from opkiln.graphs.ir.order import Names, by_name
from opkiln.graphs.ir.tensors import full_name, node_of

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


@dataclass(frozen=True)
class LoadStep:
    """Nodes to run before the model, fed with paths relative to the model's folder."""

    targets: list[str]
    paths: dict[str, str]


def serving_signature(meta: MetaGraphDef) -> str | None:
    """The name of the signature to serve. An Estimator's `predict` comes first: it has all of the outputs."""
    signatures = meta.signature_def
    offered = sorted(key for key in signatures if not key.startswith("__") and signatures[key].outputs)
    return next((key for key in ("predict", "serving_default", *offered) if key in offered), None)


def serving_tensors(meta: MetaGraphDef) -> tuple[list[str], dict[str, str]]:
    """The signature's outputs, and the tensor for each key that could not be a node's name.

    TensorFlow 2 names them "serving_default_x:0" and "StatefulPartitionedCall:1", so nodes with the names
    that the model's author chose are added to the graph. Both sets of names then work.
    """
    signatures, key = meta.signature_def, serving_signature(meta)
    if key is None:
        return [], {}
    inputs, outputs = (
        {name: side[name] for name in sorted(side) if side[name].name}
        for side in (signatures[key].inputs, signatures[key].outputs)
    )
    nodes = by_name(meta.graph_def)
    given = [[full_name(info.name) for info in side.values()] for side in (inputs, outputs)]
    if not meta.HasField("object_graph_def") or any(node_of(name) not in nodes for name in given[0]):
        return list(dict.fromkeys(given[1])), {}
    names = Names(nodes)
    results, renamed = [], {}

    def node_name(role: str, key: str) -> str:
        name = names.new(_node_name(key))
        if name != key:
            renamed[f'{role} "{key}"'] = f"{name}:0"
        return name

    for name, info in inputs.items():
        placeholder = meta.graph_def.node.add()
        placeholder.CopyFrom(nodes[node_of(info.name)])
        placeholder.name = node_name("input", name)
        become(nodes[node_of(info.name)], "Identity", [placeholder.name], T=info.dtype)
    for name, info in outputs.items():
        result = meta.graph_def.node.add(name=node_name("output", name), op="Identity", input=[info.name])
        attrs.put(result, "T", "type", info.dtype)
        result.attr[attrs.SHAPES].list.shape.add().CopyFrom(info.tensor_shape)
        results.append(f"{result.name}:0")
    return results, renamed


def restore_step(meta: MetaGraphDef, weights: str) -> LoadStep | None:
    saver = meta.saver_def
    if not saver.restore_op_name:
        return None
    return LoadStep([node_of(saver.restore_op_name)], {full_name(saver.filename_tensor_name): weights})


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
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in meta.collection_def:
        packed = meta.collection_def["saved_model_assets"].any_list.value
        assets = [AssetFileDef.FromString(asset.value) for asset in packed]
    paths = {full_name(asset.tensor_info.name): f"assets/{asset.filename}" for asset in assets}
    return LoadStep([node_of(target) for target in targets], paths) if targets else None


def _node_name(key: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_./]", "_", key)
    return name if name[:1].isalnum() else f"x{name}"
