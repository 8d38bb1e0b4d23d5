"""Choose the release that stands for the TensorFlow which made a model."""

from pathlib import Path

from opkiln.catalogue.project import Catalogue
from opkiln.catalogue.release import Release
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.order import op_set
from opkiln.graphs.ir.tables import FOLDER, Table, Tables, version_key
from opkiln.graphs.read.models import ModelFile
from opkiln.resources import DATA

#: Graph versions after 1.1's hardly moved while kernels and attrs did, and old freezers dropped them.
#: So a frozen graph of that era, or of none, goes to 1.14, whose graph version is the last here.
_VAGUE_GRAPH_VERSIONS = range(22, 39)
#: Later wheels come with Keras 3.
_LAST_WITH_KERAS_2 = (2, 15)
#: Built-in releases that produce a model only if named. Published bundles and manifests expect 1.14.0 there.
_ONLY_BY_NAME = ("1.13.1",)
_SPARES = ((1, 15), _LAST_WITH_KERAS_2)
_FIRST_WITH_ONEDNN = (2, 5)
_WINDOWS = op_set(
    "AvgPool AvgPool3D Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative MaxPool MaxPool3D"
)


def download_producers(catalogue: Catalogue, name: str) -> list[Release]:
    """The producers that a download may need, the newest first, going by its name alone."""
    newest = choose_producer(catalogue, None)
    if not name.lower().endswith((".keras", ".h5", ".hdf5")):
        return [newest]
    return [newest, choose_producer(catalogue, ModelFile("Keras model", Path(name), made_by="2"))]


def choose_producer(catalogue: Catalogue, model: ModelFile | None, named: str | None = None) -> Release:
    """The named release, or else the oldest one that is new enough. With no model to go by, the newest."""
    if named:
        return catalogue.release(named)
    tables, releases = Tables(catalogue), catalogue.files("releases")
    names = [name for name in tables.paths if name in releases]
    names = [
        name
        for name in names
        if name not in _ONLY_BY_NAME or not tables.paths[name].is_relative_to(DATA / FOLDER)
    ]
    if model is None:
        return catalogue.release(names[-1])
    if model.graph is None:
        is_keras_2 = version_key(model.made_by or "3") < (3,)
        fitting = [name for name in names if not is_keras_2 or version_key(name)[:2] <= _LAST_WITH_KERAS_2]
        return catalogue.release((fitting or names)[-1])
    graph = model.graph
    ops = {node.op for node in graph.node}.union(
        *({n.op for n in f.node_def} for f in graph.library.function)
    )
    ops = {op for op in ops if op in tables.newest}
    stated = graph.versions.producer
    is_vague = not model.made_by and (not stated or stated in _VAGUE_GRAPH_VERSIONS)
    fitting = []
    for name in names:
        table = tables[name]
        is_new_enough = table.graph_def_version >= (_VAGUE_GRAPH_VERSIONS[-1] if is_vague else stated)
        is_new_enough &= version_key(table.version)[:2] >= version_key(model.made_by or "0")[:2]
        if is_new_enough and all(op in table for op in ops):
            if _can_run(table, graph):
                return catalogue.release(name)
            fitting.append(name)
    return catalogue.release(fitting[0] if fitting else names[-1])


def spare_producers(
    catalogue: Catalogue, model: ModelFile, failed: Release, pinned: Release | None
) -> list[Release]:
    """The newer releases to try in place of one that cannot run a graph, the pinned one first.

    The others are the last of TensorFlow 1, which has its contrib ops, and the last with Keras 2.
    """
    if model.graph is None:
        return []
    tables, releases = Tables(catalogue), catalogue.files("releases")
    names = [name for name in tables.paths if name in releases]
    spares = [pinned.name] if pinned and pinned.name in names else []
    for series in _SPARES:
        if up_to := [name for name in names if version_key(name)[:2] <= series]:
            spares.append(up_to[-1])
    ops = {node.op for node in model.graph.node if tables.op(node.op)}
    return [
        catalogue.release(name)
        for name in dict.fromkeys(spares)
        if version_key(name) > version_key(failed.tables)
        if all(op in tables[name] for op in ops if op in tables[failed.tables])
    ]


def _can_run(table: Table, graph: GraphDef) -> bool:
    """Whether the release has the graph's layouts. Channels-first data runs on a CPU only with oneDNN."""
    if version_key(table.version) >= _FIRST_WITH_ONEDNN:
        return True
    return not any(
        node.op in _WINDOWS and "data_format" in node.attr and node.attr["data_format"].s.startswith(b"NC")
        for node in graph.node
    )
