"""Lookups in a constant table, without the table: an app then has no initialiser to run."""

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
    site.controls.remove(f"^{fill.name}")
    keys, values = (Tensor(site, name).constant("table") for name in data_inputs(fill)[1:])
    if not len(keys):
        return site.op("Fill", wanted.dims, default)
    matches = site.op("Equal", site.op("ExpandDims", wanted, -1), keys).cast(INT32)
    # Row 0 is for a key that matches none.
    rows = site.op("Max", matches * np.arange(1, len(keys) + 1), -1)
    return site.op(
        "Gather",
        np.concatenate([default.constant("default").reshape(1), values]),
        rows,
        Tparams=default.dtype,
    )
