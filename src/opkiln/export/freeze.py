"""Get what only the producer can give: a Keras model's graph, and the contents of variables and tables."""

import shutil
from pathlib import Path

import numpy as np

from opkiln.catalogue.release import Release
from opkiln.digests import data_digest, path_digest
from opkiln.errors import BuildError, InputError
from opkiln.export.producers import UnfitProducerError, is_beyond_the_release
from opkiln.graphs.ir.messages import GraphDef, NodeDef, TensorProto, serialize
from opkiln.graphs.ir.order import Nodes, needed, upstream
from opkiln.graphs.ir.tensors import Array, from_array, node_of
from opkiln.graphs.passes.access import FILL, Contents, getter, own_contents
from opkiln.graphs.passes.cut import Cut
from opkiln.graphs.passes.frozen_writes import referent
from opkiln.graphs.passes.handles import MUTABLE_TABLES, TABLES, VARIABLES
from opkiln.graphs.read import saved
from opkiln.graphs.read.keras import AS_SAVED_MODEL
from opkiln.graphs.read.models import ModelFile, read_model
from opkiln.graphs.support.limits import FILLS
from opkiln.proof.mounts import model_mounts
from opkiln.proof.weights import trial_bytes
from opkiln.proof.wheel import Trial, run_trials
from opkiln.proof.worker import first_lines, run_worker
from opkiln.resources import PACKAGE
from opkiln.workshop import Workshop

_KERAS_WORKER = "keras_to_saved_model"


def with_graph(shop: Workshop, model: ModelFile, producer: Release) -> ModelFile:
    """The model itself, or for a Keras model the SavedModel that Keras makes of it, which the store keeps."""
    if model.graph is not None:
        return model

    def make(entry: Path) -> None:
        title = f"load the Keras model in TensorFlow {producer.version}"
        with shop.reporter.step(title), shop.store.workdir() as folder:
            mounts = model_mounts(model.path, ["config.json", "metadata.json", "model.weights.h5"])
            if failure := run_worker(shop, producer.worker, _KERAS_WORKER, folder, mounts=mounts):
                raise BuildError(
                    f"Keras cannot load this model in TensorFlow {producer.version}",
                    where=str(model.path),
                    log=first_lines(failure.message, 8),
                    mend=f"{AS_SAVED_MODEL}; that holds custom and Lambda layers too. "
                    "Or name the release that made it as its producer",
                )
            shutil.move(folder / "saved", entry / "saved")

    parts = [
        path_digest(model.path),
        shop.digest(producer.worker),
        path_digest(PACKAGE / "workers"),
    ]
    return read_model(shop.store.entry("steps", f"keras-{data_digest(parts)[:32]}", make) / "saved")


def load_steps(model: ModelFile, cut: Cut) -> list[saved.LoadStep]:
    """What to run before the model: restoring its variables and filling its tables, if it has any."""
    used = cut.needed()
    fills = [name for name, node in used.items() if node.op in FILLS and _fills_a_constant_table(cut, node)]
    fills += [name + FILL for name in own_contents(cut.nodes) if name in used]
    by_hand = saved.LoadStep(fills, {}) if fills else None
    if model.meta is None or model.weights is None:
        return [by_hand] if by_hand else []
    ops = {node.op for node in used.values()}
    steps = []
    if ops & {*VARIABLES, *MUTABLE_TABLES}:
        if not Path(f"{model.weights}.index").is_file() and not model.weights.is_file():
            mend = "copy the whole folder, with its .index and .data files"
            raise InputError(f"its weights are missing: there is no {model.weights}.index", mend=mend)
        saved.restore_into_originals(model.meta, cut.nodes)
        steps.append(saved.restore_step(model.meta, str(model.weights.relative_to(model.path))))
    restored = upstream(cut.nodes, [model.meta.saver_def.restore_op_name], controls=True)
    others = [name for name, node in used.items() if node.op in VARIABLES and name not in restored]
    if local := [name for name in saved.local_initialisers(model.meta, others) if name in cut.nodes]:
        steps.append(saved.LoadStep(local, {}))
    if others or any("HashTable" in op for op in ops):
        steps.append(saved.table_step(model.meta) or by_hand)
    return [step for step in steps if step]


def _fills_a_constant_table(cut: Cut, fill: NodeDef) -> bool:
    return referent(cut.nodes, fill).op not in MUTABLE_TABLES


def original_nodes(cut: Cut, steps: list[saved.LoadStep]) -> Nodes:
    """The cut graph, and what loads it."""
    roots = [*cut.signature.input_names, *cut.signature.output_names]
    roots += [name for step in steps for name in (*step.targets, *step.paths)]
    if missing := [name for name in roots if node_of(name) not in cut.nodes]:
        raise InputError(
            f'the model names "{missing[0]}" to load it, which is not in its graph', mend="export it again"
        )
    return needed(cut.nodes, roots)


def original_graph(shop: Workshop, cut: Cut, steps: list[saved.LoadStep]) -> bytes:
    """The cut graph as its producer runs it: functions, variables and training branches all in place."""
    nodes = original_nodes(cut, steps).values()
    graph = GraphDef.FromString(trial_bytes(shop, nodes, cut.graph.versions, cut.graph.library.function))
    # Old releases fill a table only once, so that is left to the steps.
    fills = {
        f"^{node.name}" for node in graph.node if node.op in FILLS and _fills_a_constant_table(cut, node)
    }
    for node in graph.node:
        if fills and node.op.startswith("LookupTable"):
            node.input[:] = [tensor for tensor in node.input if tensor not in fills]
    return serialize(graph)


def read_contents(
    shop: Workshop, model: ModelFile, producer: Release, cut: Cut, steps: list[saved.LoadStep]
) -> Contents:
    """Load the model as the producer's C++ loader does, and fetch what each variable and table holds."""
    if not steps or model.meta is None:
        return {}
    graph, used = GraphDef.FromString(original_graph(shop, cut, steps)), cut.needed()
    filled = {node_of(node.input[0]) for node in used.values() if node.op in FILLS}
    fetches: dict[str, list[str]] = {}
    for name, node in used.items():
        if node.op in (*VARIABLES, *MUTABLE_TABLES) or (node.op in TABLES and name not in filled):
            graph.node.append(read := getter(f"{name}/opkiln_read", node))
            fetches[name] = [f"{read.name}:{port}" for port in range(1 if node.op in VARIABLES else 2)]
    if not fetches:
        return {}
    trial = Trial(
        serialize(graph), [tensor for tensors in fetches.values() for tensor in tensors], [{}], steps
    )
    with shop.reporter.step(f"read the weights in TensorFlow {producer.version}"):
        (run,) = run_trials(shop, producer.worker, [trial], model=model.path)[0].runs
        if run.error:
            kind = UnfitProducerError if is_beyond_the_release(run.error) else InputError
            raise kind(
                f"TensorFlow {producer.version} cannot load this {model.kind}",
                where=str(model.path),
                log=first_lines(run.error, 5),
                mend="check that its files are whole, and name the release that made it as its producer",
            )
    return {name: _tensors(used[name], run.outputs, tensors) for name, tensors in fetches.items()}


def _tensors(handle: NodeDef, arrays: dict[str, Array], names: list[str]) -> tuple[TensorProto, ...]:
    """Take a variable's value, or a table's keys and values, out of `arrays`."""
    if len(names) == 1 or "Dense" in handle.op:  # A dense table gives its buckets, and takes them back so.
        return tuple(from_array(arrays.pop(name)) for name in names)
    # A table comes out in the order of its hashes, which may differ from run to run.
    order = np.argsort(arrays[names[0]], kind="stable")
    return tuple(from_array(arrays.pop(name)[order]) for name in names)
