"""What TensorFlow must load to serve a model, and the model's inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from opkiln.containers.jobs import Mount
from opkiln.errors import InputError, suggest
from opkiln.export.openvino.converter import nodes_read
from opkiln.export.openvino.lines import check_vocabulary
from opkiln.export.openvino.loading import training
from opkiln.export.openvino.loading.naming import COLUMN_SCOPE
from opkiln.export.openvino.refusals import keeps_state
from opkiln.graphs.ir.messages import GraphDef, MetaGraphDef, TensorInfo, copied, serialize
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.ir.tensors import FLOATS, STRING, full_name, node_of
from opkiln.graphs.read.models import ModelFile
from opkiln.graphs.read.saved import serving_signature, table_step
from opkiln.graphs.read.signatures import changes_variables, require_signatures
from opkiln.graphs.read.vocabularies import vocabulary_paths
from opkiln.proof.mounts import MODEL, model_mounts
from opkiln.proof.samples import holds_arrays

_COLUMN_OPS = ("LookupTableFind", "StringToHashBucket", "SparseCross", "ParseExample", "SparseFillEmptyRows")


@dataclass(frozen=True)
class Servable:
    job: dict[str, Any]
    """How workers/columns_tensorflow.py loads it."""
    inputs: dict[str, list[str]]
    """One tensor for each name, or the three of a sparse one."""
    outputs: dict[str, str]
    mounts: list[Mount]
    """The model's files that the job reads."""
    files: dict[str, bytes | Path] = field(default_factory=dict)
    """To put beside the job."""
    original_names: dict[str, str] = field(default_factory=dict)
    """Of tensors that were replaced by placeholders."""


def has_columns(model: ModelFile, inputs: Sequence[str], samples: Path | None) -> bool:
    """Whether a model needs preprocess.py. One that `inputs` cut in the middle is fed tensors instead."""
    if model.graph is None:
        return False
    if samples and not holds_arrays(samples):
        return True
    nodes = by_name(model.graph)
    cuts = [nodes[node_of(name)] for name in inputs if node_of(name) in nodes]
    if any(not node.op.startswith("Placeholder") for node in cuts):
        return False
    functions = model.graph.library.function if model.kind != "checkpoint" else ()
    ops = {node.op for node in chain(nodes.values(), *(function.node_def for function in functions))}
    signatures = model.meta.signature_def.values() if model.meta else ()
    return (
        any(op.startswith(_COLUMN_OPS) for op in ops)
        or any(map(COLUMN_SCOPE.fullmatch, nodes))
        or any(info.dtype == STRING for signature in signatures for info in signature.inputs.values())
    )


def open_model(
    model: ModelFile,
    inputs: Sequence[str],
    outputs: Sequence[str],
    vocabularies: Mapping[str, Path] | None = None,
    signatures: Sequence[str] = (),
) -> Servable:
    """Choose what to load and run. Vocabulary files are searched for unless `vocabularies` is given."""
    require_signatures(model, signatures)
    if model.kind == "SavedModel" and model.meta:
        name = signatures[0] if signatures else serving_signature(model.meta)
        return _from_saved_model(model.meta, model.path.resolve(), name, inputs, outputs)
    return _from_graph(
        model, inputs, outputs, vocabulary_paths(model) if vocabularies is None else vocabularies
    )


def _from_saved_model(
    meta: MetaGraphDef, folder: Path, name: str | None, inputs: Sequence[str], outputs: Sequence[str]
) -> Servable:
    signatures = meta.signature_def
    if name is None:
        raise InputError("the SavedModel has no signature", mend="save it with a serving signature")
    if changes_variables(meta, name):
        raise keeps_state("a variable")
    setup = table_step(meta)
    for asset in setup.paths.values() if setup else ():
        if (folder / asset).exists():  # TensorFlow misses only those that it reads.
            check_vocabulary(folder / asset)
    fed = {key: _tensors(info) for key, info in signatures[name].inputs.items()}
    for given in inputs:
        if node_of(given) not in fed and [full_name(given)] not in fed.values():
            raise InputError(f'the signature "{name}" has no input "{given}"', mend="leave out --input")
    offered = dict(sorted(signatures[name].outputs.items()))
    named = {key: info.name for key, info in offered.items() if info.name}
    main = [key for key in named if key.rpartition("/")[2] in ("probabilities", "predictions")]
    main = main or [key for key in named if offered[key].dtype in FLOATS]
    main = main or [key for key in named if offered[key].dtype != STRING]
    chosen = _choose(meta.graph_def, outputs, named) if outputs else {key: named[key] for key in main}
    if not chosen:
        raise InputError(f'the signature "{name}" has no numeric output', mend="name a tensor with --output")
    mounts = model_mounts(folder, ["saved_model.pb", "variables/", "assets/"])
    return Servable({"model": MODEL, "tags": list(meta.meta_info_def.tags)}, fed, chosen, mounts)


def _from_graph(
    model: ModelFile, inputs: Sequence[str], outputs: Sequence[str], vocabularies: Mapping[str, Path]
) -> Servable:
    """A checkpoint, or a frozen graph that still fills its tables."""
    assert model.graph is not None
    saver = model.meta.saver_def if model.meta and model.meta.HasField("saver_def") else None
    graph, path = copied(model.graph), (model.weights or model.path).absolute()
    defaults = training.default_outputs(graph)
    chosen = _choose(graph, outputs, defaults) if outputs else defaults or ({} if saver else _ends(graph))
    if not chosen:
        raise InputError("the graph does not say which tensor is its output", mend="name it with --output")
    results = list(chosen.values())
    training.switch_to_inference(graph, results)
    given = dict(entry.split("=", 1) for entry in inputs if "=" in entry)
    fed, original_names = training.replace_pipeline(graph, results, given)
    initialisers = training.table_initialisers(graph, results)
    files = training.vocabulary_files(graph, initialisers, vocabularies, path.parent)
    roots = [node.name for node in initialisers] + ([saver.restore_op_name] if saver else [])
    nodes = by_name(graph)
    roots += [name for name in nodes if name.endswith("/Read/ReadVariableOp")]  # Freezing fetches these.
    kept = needed(nodes, [*results, *roots])
    serving = GraphDef(versions=graph.versions, library=graph.library)
    serving.node.extend(node for node in graph.node if node.name in kept)
    for node in serving.node:
        node.device = ""
        node.attr.pop("_class", None)
    job = {
        "model": f"{MODEL}/{path.name}",
        "restore": saver and {"op": saver.restore_op_name, "path": saver.filename_tensor_name},
        "initialisers": [node.name for node in initialisers],
    }
    mounts = model_mounts(path.parent, [path.name]) if saver else []
    return Servable(job, fed, chosen, mounts, {**files, "serving.pb": serialize(serving)}, original_names)


def _tensors(info: TensorInfo) -> list[str]:
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        return [sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name]
    if not info.name:
        raise InputError(
            "the signature has a ragged input, which is unsupported", mend="use a padded or sparse one"
        )
    return [info.name]


def _choose(graph: GraphDef, wanted: Sequence[str], named: Mapping[str, str]) -> dict[str, str]:
    """Outputs by their names in the signature, or as tensors."""
    nodes = {node.name for node in graph.node}
    chosen = {}
    for name in wanted:
        key = name if name in named else node_of(name)
        if key not in named and key not in nodes:
            raise InputError(f'the model has no output "{name}"', mend=suggest(name, named))
        chosen[key if key in named else name] = named.get(key) or full_name(name)
    return chosen


def _ends(graph: GraphDef) -> dict[str, str]:
    """The numeric tensors of a frozen graph that nothing reads."""
    read = nodes_read(graph)
    ends = (node for node in graph.node if node.name not in read and "T" in node.attr)
    return {node.name: f"{node.name}:0" for node in ends if node.attr["T"].type in FLOATS}
