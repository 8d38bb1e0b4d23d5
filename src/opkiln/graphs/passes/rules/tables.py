"""Lookups in a constant table, for a runtime that has no kernels for the table."""

import numpy as np

from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.tensors import INT32, node_of
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.support.limits import FILLS


@rule("LookupTableFind", "LookupTableFindV2", does="replaced by a search of the constant keys")
def search(site: Site) -> Results:
    """Compare each wanted key with the whole vocabulary."""
    table, wanted, default = site.inputs
    fills = [
        site.net.nodes[node_of(control)] for control in site.controls if site.net.op_of(control) in FILLS
    ]
    fill = next((node for node in fills if node_of(node.input[0]) == node_of(table.name)), None)
    if fill is None or "Mutable" in site.net.op_of(table.name):
        raise RefusalError("its table is not filled from constants in the graph")
    problems = [
        site.runtime.problems(site.net, n) for n in (site.net.nodes[node_of(table.name)], fill, site.node)
    ]
    # Where a phone's kernels are not listed, it may well lack these.
    if not site.runtime.caveats and not any(problem.certain for found in problems for problem in found):
        return None
    site.controls.remove(f"^{fill.name}")
    keys, values = (Tensor(site, name).constant("table") for name in data_inputs(fill)[1:])
    if not len(keys):
        return site.op("Fill", wanted.dims, default)
    count = "all of the table's keys" if keys.ndim == 0 else f"all {len(keys):,} keys of the table"
    site.warn(
        f"there is no hash table for it in {site.runtime.name}, so each key that is looked up is compared "
        f"with {count}. Time and memory grow with their product; for a large table, pin 2.14.1"
    )
    matches = site.op("Equal", site.op("ExpandDims", wanted, -1), keys).cast(INT32)
    # Row 0 is for a key that matches none.
    rows = site.op("Max", matches * np.arange(1, len(keys) + 1), -1)
    return site.op(
        "Gather",
        np.concatenate([default.constant("default").reshape(1), values]),
        rows,
        Tparams=default.dtype,
    )
