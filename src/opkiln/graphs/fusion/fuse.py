"""Find every fusion of a graph."""

from collections.abc import Iterable

from opkiln.graphs.fusion.attention import fuse_attention, fuse_stacks
from opkiln.graphs.fusion.flow import Flow, Fusion, Made
from opkiln.graphs.fusion.layers import fuse_layer, fuse_pooling
from opkiln.graphs.fusion.loops import fuse_loop
from opkiln.graphs.fusion.polynomials import find_gelu, find_norm
from opkiln.graphs.fusion.products import find_dilation, find_tensordot, find_weighted_product
from opkiln.graphs.fusion.programs import program_from
from opkiln.graphs.ir.net import Net


def find_fusions(net: Net, outputs: Iterable[str]) -> list[Fusion]:
    flow = Flow(net, outputs)
    for find in (find_weighted_product, find_tensordot, find_dilation, find_gelu, find_norm):
        for step in flow.steps.values():
            if step.name not in flow.constants:
                find(flow, step)
        flow.refresh()
    steps = [step for step in flow.steps.values() if step.name not in flow.constants]
    taken: set[str] = set()
    # The steps in a loop are fused too, for a run that cannot use the whole loop's op.
    found: list[Fusion | None] = [fusion for step in steps for fusion in fuse_loop(flow, step)]
    found += [fuse_attention(flow, step, taken) for step in steps if step.name not in taken]
    # Of two layers whose results are added, the later one does the adding.
    found += [fuse_layer(flow, step, taken) for step in reversed(steps) if step.name not in taken]
    for step in steps:
        if step.name in taken:
            continue
        if program := program_from(flow, step, taken):
            taken.update(each.name for each in program.steps)
            nodes = [*program.constants, Made("_KilnMap", program.operands, program.attributes)]
            found.append(Fusion(program.steps[-1].name, nodes, [f"#{len(nodes) - 1}:0"]))
        else:
            found.append(fuse_pooling(flow, step) or fuse_stacks(flow, step, taken))
    return [*filter(None, found), *_copies(flow)]


def _copies(flow: Flow) -> list[Fusion]:
    """Copies that would keep other tensors alive, or cost a pass. An Identity costs nothing as it is."""
    fusions = []
    for name, node in flow.net.nodes.items():
        if node.op in ("IdentityN", "Mul", "Transpose") and f"{name}:0" in flow.copies:
            ports = range(len(flow.net.dtypes(node)))
            fusions.append(Fusion(name, [], [flow.copies[f"{name}:{port}"] for port in ports]))
    return fusions
