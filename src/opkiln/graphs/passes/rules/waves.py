"""Sines and cosines of constants, as in a window function: a phone's TensorFlow 1.1 has neither kernel."""

import numpy as np

from opkiln.graphs.ir import values
from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.tensors import Array, split
from opkiln.graphs.passes.builder import Site
from opkiln.graphs.passes.rules.registry import Results, rule

#: A table of up to this many elements is worked out, from nodes up to this far back.
_LONGEST, _FURTHEST = 2**18, 50


@rule("Cos", "Sin", does="folded to a constant")
def tabulate(site: Site) -> Results:
    """Work the table out. General folding stops at sizes far below a window's, and at any Range of floats."""
    found = _value(site, site.node.name, {}, 0)
    return None if found is None else site.constant(found, site.attr("T"))


def _value(site: Site, tensor: str, known: dict[str, Array | None], depth: int) -> Array | None:
    """A tensor's value, by the nodes as they were before any was replaced, if no input decides it."""
    net, (name, port) = site.net, split(tensor)
    if port or depth > _FURTHEST or net.is_constant(tensor):
        return net.value(tensor)
    if name not in known:
        node, known[name] = site.uses.originals.get(name, net.nodes[name]), None
        inputs = data_inputs(node)
        given = {source: _value(site, source, known, depth + 1) for source in inputs}
        if node.op == "Identity":
            known[name] = given[inputs[0]]
        elif node.op == "Range":
            known[name] = _whole_steps(*map(given.get, inputs))
        else:
            known[name] = values.evaluate(net, node, inputs, given.get, _LONGEST)
    return known[name]


def _whole_steps(start: Array | None, limit: Array | None, step: Array | None) -> Array | None:
    """A Range of small whole numbers, in which no release's rounding adds up."""
    if start is None or limit is None or step is None:
        return None
    if any(abs(float(bound)) > _LONGEST or bound % 1 for bound in (start, limit, step)):
        return None
    return np.arange(int(start), int(limit), int(step)).astype(start.dtype)
