"""Which kernels a library holds: written into its manifest, and read from a published folder."""

from collections.abc import Collection
from itertools import product
from pathlib import Path

from opkiln.digests import file_digest
from opkiln.errors import InputError
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tensors import dtype_name
from opkiln.graphs.passes.finish import kernels_used
from opkiln.graphs.read.models import read_model
from opkiln.graphs.support.kernel_index import read_kernel_index
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.library.selection import Index, Selection, Uses, plain_name, select
from opkiln.steps.manifest import Inventory, Manifest

_CAST_HEADER = "//kernels:cast"


def inventory_of(selection: Selection, index: Index, tables: str, own: Collection[str] = ()) -> Inventory:
    """`own` are custom ops. They, and ops that a graph pass replaces, get one kernel for any dtype."""
    wanted = {key for unit in selection.units for key in unit.wanted}
    kernels: dict[str, list[dict[str, str]]] = {}
    for op in sorted({*selection.ops, *own}):
        held = [kernel.constraints for kernel in index.kernels(op) if kernel.key in wanted]
        types = sorted({tuple((name, dtype_name(n)) for name, n in each.items()) for each in held})
        kernels[op] = [dict(each) for each in types] or [{}]
    kept = next((unit.dtypes for unit in selection.units if _CAST_HEADER in unit.headers), None)
    casts = None if kept is None else sorted(map(plain_name, kept))
    return {"tables": tables, "kernels": kernels, "casts": casts}


def shipped(folder: Path, manifest: Manifest, runtime: Runtime) -> ShippedKernels:
    if inventory := manifest.get("inventory"):
        return ShippedKernels(inventory["kernels"], inventory["casts"])
    slim = runtime.pinned.slim
    path = slim and runtime.catalogue.find(slim.index)
    if not slim or not path:
        cause = f"{runtime.release} is not the TensorFlow of this library"
        raise InputError(cause, where=str(folder), mend="leave out --tensorflow")
    index = Index(read_kernel_index(path))
    uses, caveats = _first_releases_uses(folder, manifest, runtime, index)
    inventory = inventory_of(select(uses, index, slim), index, runtime.pinned.tables)
    kernels = {op: inventory["kernels"].get(op, [{}]) for op in manifest.get("ops", ())}
    return ShippedKernels(kernels, inventory["casts"], caveats)


def _first_releases_uses(
    folder: Path, manifest: Manifest, runtime: Runtime, index: Index
) -> tuple[Uses, list[str]]:
    """What a library with no inventory was built for, and what cannot be told of it."""
    ops = [op for op in manifest.get("ops", ()) if index.kernels(op)]
    if len(ops) > len(index.ops) / 2:  # `ops: all`
        return dict.fromkeys(ops), []
    used: dict[str, list[dict[str, str]]] = {}
    caveats = ["if the recipe had one of its models' ops under `ops` too, that op has dtypes not known here"]
    for model, facts in manifest.get("models", {}).items():
        graph, built = folder / f"{model}.pb", manifest["outputs"].get(f"{model}.pb")
        if built and graph.is_file() and file_digest(graph) == built["sha256"]:
            found = kernels_used(_net(graph, runtime), runtime)
        else:
            found = {
                op: [types for types in _mixes(dtypes, op, runtime) if index.matching(op, types)]
                for op, dtypes in facts.get("ops", {}).items()
            }
            caveats.append(
                f"without {graph.name}, it is not known which attribute of an op had which of its dtypes, "
                "so a kernel or cast for another mix of them may be missing"
            )
        for op, variants in found.items():
            used.setdefault(op, []).extend(variants)
    return {op: used.get(op) for op in ops}, caveats


def _net(path: Path, runtime: Runtime) -> Net:
    graph = read_model(path).graph
    assert graph is not None
    return Net({node.name: node for node in graph.node}, runtime.tables, graph.versions.producer)


def _mixes(dtypes: Collection[str], op: str, runtime: Runtime) -> list[dict[str, str]]:
    """Each way to give these dtypes to the op's type attributes."""
    definition = runtime.table.op(op)
    names = definition.single_type_attrs if definition else []
    return [dict(zip(names, each, strict=True)) for each in product(dtypes, repeat=len(names))]
