"""Find the node at which an exported graph parts from the model."""

from collections.abc import Collection

import numpy as np

from opkiln.export.source import FrozenModel
from opkiln.graphs.ir.order import MERGE, SWITCH
from opkiln.graphs.ir.tensors import STRING, numpy_dtype
from opkiln.proof.compare import compare
from opkiln.proof.samples import Feeds
from opkiln.proof.wheel import Trial, WheelRunner, run_trials

#: At most this many tensors are fetched.
_MOST_WATCHED = 300


def first_difference(
    source: FrozenModel, wheel: WheelRunner, feeds: Feeds, rewritten: Collection[str]
) -> str | None:
    """Fetch the same tensors from both graphs, since rewrites keep their nodes' names, and compare them."""
    net = source.net
    fetchable = [
        name
        for name, node in net.nodes.items()
        if "/opkiln" not in name and node.input and not net.depth(name) and not net.is_constant(name)
        if node.op not in (*SWITCH, *MERGE) and net.dtype(name) != STRING and numpy_dtype(net.dtype(name))
        if net.shape(name) is not None or name in rewritten
    ]
    if len(fetchable) > _MOST_WATCHED:
        fetchable = [name for name in fetchable if name in rewritten] or fetchable
    fetch = [f"{name}:0" for name in fetchable[:: len(fetchable) // _MOST_WATCHED + 1]]
    (before,) = run_trials(wheel.shop, source.producer.worker, [Trial(source.plain, fetch, [feeds])])[0].runs
    (after,) = run_trials(wheel.shop, wheel.container, [Trial(wheel.graph, fetch, [feeds])])[0].runs
    for name, right in before.outputs.items() if after.outputs else ():
        got = after.outputs[name]
        if got.shape != right.shape or compare([{name: np.ravel(right)}], [{name: np.ravel(got)}]).mismatches:
            return name.removesuffix(":0")
    return None
