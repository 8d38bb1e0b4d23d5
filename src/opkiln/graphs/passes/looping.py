"""Make a loop of Switch and Merge, for a rule whose work depends on a size that only a run knows."""

from collections.abc import Callable, Sequence

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import set_inputs
from opkiln.graphs.passes.builder import Site, Tensor

Tensors = list[Tensor]


def loop(
    site: Site,
    changing: Sequence[Tensor],
    fixed: Sequence[Tensor],
    goes_on: Callable[[Tensors, Tensors], Tensor],
    step: Callable[[Tensors, Tensors], Tensors],
) -> Tensors:
    """The last values of `changing`, which `step` renews for as long as `goes_on` is true.

    Both functions get the changing and the fixed tensors as they are inside the loop. They may use no others,
    and must make their nodes at those tensors' own site. A changing tensor keeps its rank.
    """
    net, names = site.net, site.lowering.names
    entrance = Site(site.lowering, site.node, site.scope)
    entrance.controls = site.anchor()  # In a branch that is not taken, nothing may enter.
    frame = names.new(f"{site.scope}/loop")
    held = [entrance.op("Enter", tensor, frame_name=frame, is_constant=True) for tensor in fixed]
    entered = [entrance.op("Enter", tensor, frame_name=frame) for tensor in changing]

    top = _site_of(entered[0])
    top.controls = []
    back_edges, merged = [], []
    for tensor in entered:
        back = NodeDef(name=names.new(f"{site.scope}/NextIteration"), op="NextIteration")
        attrs.put(back, "T", "type", tensor.dtype)
        net.add(back)
        back_edges.append(back)
        merged.append(top.op("Merge", [tensor, Tensor(top, back.name)]))

    test = _site_of(top.op("Identity", merged[0]))
    condition = test.op("LoopCond", goes_on(_moved(merged, test), _moved(held, test)))
    sides = [test.ops("Switch", tensor, condition) for tensor in merged]
    inside = [test.op("Identity", taken) for _, taken in sides]

    body = _site_of(test.op("Identity", inside[0]))
    for back, result in zip(back_edges, step(_moved(inside, body), _moved(held, body)), strict=True):
        set_inputs(back, [result.name, *body.anchor()])
        net.add(back)
    return _moved([test.op("Exit", left) for left, _ in sides], site)


def _site_of(tensor: Tensor) -> Site:
    """A site whose constants run whenever the inputs of this tensor's node are live."""
    site = tensor.site
    return Site(site.lowering, site.net.nodes[tensor.name], site.scope)


def _moved(tensors: Sequence[Tensor], site: Site) -> Tensors:
    return [Tensor(site, tensor.name) for tensor in tensors]
