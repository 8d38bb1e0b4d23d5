"""From a cut graph to a plain one: no functions, no training branches, and no variables but its state."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import SWITCH, needed
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.passes import state
from opkiln.graphs.passes.access import Contents, own_contents
from opkiln.graphs.passes.assets import embed_assets
from opkiln.graphs.passes.cut import Cut, renamings
from opkiln.graphs.passes.frozen_writes import settle_writes, unawaited_writes
from opkiln.graphs.passes.functions import BRANCHES, LOOPS, inline
from opkiln.graphs.passes.simplify import drop_idle_controls, fold_switches


@dataclass
class Rewrites:
    """What was done, in words, and to which nodes."""

    nodes: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """Where the result may yet differ from the producer's."""
    mended: dict[str, str] = field(default_factory=dict)
    """For each node that would have run as it was, how its kernel differs from the producer's."""

    def note(self, what: str, nodes: Iterable[str]) -> None:
        for name in nodes:
            self.nodes.setdefault(what, []).append(name)


def prepare(
    cut: Cut, tables: Tables, contents: Contents, assets: Mapping[str, Path], rewrites: Rewrites
) -> Net:
    """Inline, freeze and simplify the graph. Changes the nodes of `cut`.

    Of `contents`, only that of the model's state is left: the variables and tables which it changes.
    """
    roots = [*cut.signature.input_names, *cut.signature.output_names]
    contents |= own_contents(cut.nodes)
    used = cut.needed()
    rewrites.warnings += unawaited_writes(cut.nodes, used, cut.signature)
    inlined = inline(used, cut.graph, tables)
    for call in inlined.calls:
        how = "lowered to Switch and Merge" if call.op in (*LOOPS, *BRANCHES) else "inlined"
        rewrites.note(f"{call.op if tables.op(call.op) else 'function call'} {how}", [call.name])
    rewrites.note("training flag set to false", cut.flags)
    for line, names in cut.changes.items():
        rewrites.note(line, names)
    for name, line in renamings(cut.renamed, cut.signature).items():
        rewrites.note(line, [name])
    nodes = needed(inlined.nodes, roots) if inlined.calls else inlined.nodes
    rewrites.note("ReadFile of an asset replaced by its bytes", embed_assets(nodes, assets))
    if contents and state.join_twins(nodes, contents):
        nodes = needed(nodes, roots)
    state.note_shapes(nodes, tables, contents)
    # A branch that is folded away may have held a variable's only write, and that variable a predicate.
    while True:
        if state.freeze(nodes, tables, contents):
            state.wait_for_fills(nodes)
            nodes = needed(nodes, roots)
        net = Net(nodes, tables, cut.graph.versions.producer)
        if not any(node.op in SWITCH for node in nodes.values()) or not (folded := fold_switches(net, roots)):
            break
        rewrites.note("Switch on a constant folded away", folded)
        nodes = needed(net.nodes, roots)
    stale = settle_writes(net, cut.writes, cut.signature.output_names)
    rewrites.note("update of a batch normalisation's frozen statistics dropped", stale)
    kept = needed(net.nodes, roots) if drop_idle_controls(net) else net.nodes
    rewrites.note(
        "assertion dropped", [n for n, node in net.nodes.items() if node.op == "Assert" and n not in kept]
    )
    net.nodes = kept
    state.keep(net, contents)
    return net
