"""Apply OpenVINO's rewrites to a graph, and guard the inputs that it cannot take in all their bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opkiln.errors import BuildError
from opkiln.export.openvino.exact import floats, integers, widths
from opkiln.export.openvino.exact.widths import INT32_RANGE, USUAL_SIZE, WIDE, Widths
from opkiln.graphs.ir.edits import become
from opkiln.graphs.ir.messages import NodeDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Names, needed
from opkiln.graphs.ir.ranges import COPYING, PASSING, Ranges
from opkiln.graphs.ir.tensors import DOUBLE, FLOAT, FLOATS, INT32, full_name, node_of, split
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor, folding_allowance
from opkiln.graphs.passes.rules import elementwise, mends, nn
from opkiln.graphs.passes.rules.registry import Rule
from opkiln.graphs.passes.uses import ListLayout, Uses
from opkiln.graphs.support.runtime import Runtime

#: In the name of the node that fails a run whose integers are too wide, and so in OpenVINO's message.
GUARD = "opkiln/beyond_32_bits"
#: In the order in which they are tried. Those of one module come as it defines them.
_RULES = [
    *(rule for module in (integers, floats) for rule in vars(module).values() if isinstance(rule, Rule)),
    elementwise.expm1,
    elementwise.log1p,
    mends.scaled_exp.rule,
    nn.fake_quantise,  # OpenVINO rounds a half to even, and TensorFlow rounds it up.
]


@dataclass(frozen=True)
class Mended:
    rewritten: frozenset[str]
    """The nodes that were changed. Each keeps its name."""
    limits: dict[str, int]
    """For each input that must be below a limit and has no guard in the graph, that limit."""
    warnings: list[str]


def make_exact(
    net: Net, runtime: Runtime, inputs: Sequence[str], outputs: Sequence[str], *, hosted: bool = False
) -> Mended:
    """Rewrite `net` in place, or raise BuildError. `runtime` is a TensorFlow that has every op.

    If the inputs are `hosted`, preprocess.py checks their limits, and the answers to match are those of
    a TensorFlow whose Grappler multiplies by the reciprocal of a constant divisor, as OpenVINO does.
    """
    found = widths.find_widths(net, outputs)
    originals, warnings = dict(net.nodes), _warnings(net, found, hosted)
    before = {name: _form(node) for name, node in originals.items()}
    mender = _Mender(net, runtime, outputs, found, hosted)
    # Views are copied from the original nodes and read the guards, so they come between the two.
    for node in sorted(
        originals.values(), key=lambda node: (node.op != "Placeholder", node.name not in found.views)
    ):
        try:
            mender.mend(node)
        except RefusalError as refusal:
            raise BuildError(
                f'{node.op} "{node.name}" cannot be made exact in OpenVINO: {refusal}',
                mend="compute it in another dtype in the model, or do that step outside the model",
            ) from None
    net.nodes = needed(net.nodes, [*inputs, *outputs])
    rewritten = frozenset(
        name for name, node in net.nodes.items() if name in before and before[name] != _form(node)
    )
    limits = {name: limit for name, limit in found.limits.items() if hosted and name in inputs}
    return Mended(rewritten, limits, warnings)


def _form(node: NodeDef) -> tuple[str, ...]:
    return (node.op, *node.input[:])


def _warnings(net: Net, found: Widths, hosted: bool) -> list[str]:
    warnings = [
        f'OpenVINO holds "{node_of(name)}" in 32 bits: a run fails unless it is {-limit} to {limit - 1}'
        for name, limit in found.limits.items()
        if not (hosted and net.op_of(name) == "Placeholder")
    ]
    if warnings:
        warnings.append(
            "on one thread, OpenVINO reports a failed run only to start_async, and else gives stale answers"
        )
    if found.estimated:
        warnings.append(
            f'OpenVINO holds the sizes and counts that "{found.estimated[0]}" reads in 32 bits, which is '
            "exact for tensors of 1 to 2^24 elements"
        )
    computing = [node for node in net.nodes.values() if node.input and node.op not in PASSING | COPYING]
    if doubles := [node.name for node in computing if net.attr(node, "T") == DOUBLE]:
        warnings.append(f'OpenVINO computes float64 in float32, as at "{doubles[0]}"')
    if ops := {
        node.op for node in computing if node.op in floats.NOT_FINITE and net.attr(node, "T") in FLOATS
    }:
        warnings.append(
            f"at NaN or infinity, OpenVINO may differ from TensorFlow in {', '.join(sorted(ops))}"
        )
    return warnings


class _Mender:
    """Takes the nodes in order. A rule's new nodes are mended too, by any rule but those at work."""

    def __init__(
        self, net: Net, runtime: Runtime, outputs: Sequence[str], found: Widths, hosted: bool
    ) -> None:
        self.net, self.runtime, self.names = net, runtime, Names(net.nodes)
        self.ranges = Ranges(net, assumed=found.assumed)
        self.estimates = Ranges(net, USUAL_SIZE, found.assumed)
        self.uses = Uses(net, runtime, outputs)
        self.lists: dict[str, ListLayout] = {}
        self.cautions: list[tuple[str, str]] = []
        self.foldable = folding_allowance(net)
        self._limits, self._views, self._hosted = found.limits, found.views, hosted
        self._before_steps = floats.before_steps(net)
        self._guarded: dict[str, str] = {}
        self._active: list[tuple[Rule, str, int]] = []

    def adopt(self, node: NodeDef, scope: str) -> list[str]:
        if node.name not in self.net.nodes:
            self.net.add(node)
        if result := self._by_rules(Site(self, node, scope)):
            return [result.name]
        return [node.name, *(f"{node.name}:{port}" for port in range(1, len(self.net.dtypes(node))))]

    def mend(self, node: NodeDef) -> None:
        scope, tensor = f"{node.name}/opkiln", f"{node.name}:0"
        if self.net.tables.op(node.op) is None:
            return
        site = Site(self, node, scope)
        if node.op == "Placeholder":
            if tensor in self._limits and not self._hosted:
                self._guarded[tensor] = _guard_input(Tensor(site, tensor), self._limits[tensor]).name
            return
        integers.require_exact(site)
        floats.require_float32(site)
        if node.name in self._views:
            result: Tensor | None = self._viewed(site, self._views[node.name])
        else:
            node.input[: len(site.inputs)] = self._operands(site)
            result = self._replacement(Site(self, node, scope))
        if result is not None:
            replacement = copied(node)  # The ranges go by the original.
            become(replacement, "Identity", [result.name], T=result.dtype)
            shape = self.net.shape(tensor)
            self.net.add(replacement)
            self.net.set_shape(tensor, shape)

    def _replacement(self, site: Site) -> Tensor | None:
        node = site.node
        if limit := self._limits.get(f"{node.name}:0"):
            x = site.inputs[0].cast(FLOAT)
            return _guard(x.cast(INT32), (x >= limit) | (x < -limit)).cast(site.attr("DstT"))
        if node.op in ("RealDiv", "Div") and node.name in self._before_steps:
            is_as_in_tensorflow = self._hosted and self.net.is_constant(site.inputs[1].name)
            if not is_as_in_tensorflow and not floats.divides_exactly(site):
                return floats.rounded_quotient(site)
        return self._by_rules(site)

    def _by_rules(self, site: Site) -> Tensor | None:
        op = site.node.op
        for rule in _RULES:
            if op in rule.ops and (key := (rule, op, site.attr("T"))) not in self._active:
                self._active.append(key)
                result = rule.apply(site)
                self._active.pop()
                if result is not None:
                    return result[0] if isinstance(result, list) else result
        return None

    def _operands(self, site: Site) -> list[str]:
        """The node's inputs: guarded where they have a guard, and wrapped where OpenVINO would saturate."""
        operands = []
        for x, is_carried in zip(site.inputs, widths.carries(self.net, site.node), strict=True):
            is_low = (is_carried and site.node.op not in PASSING) or site.node.op == "Cast"
            if is_low and x.dtype in WIDE and not x.bounds.within(INT32_RANGE) and x.value is not None:
                x = site.constant(x.value.astype(np.int32), x.dtype)
            operands.append(self._guarded.get(full_name(x.name), x.name))
        return operands

    def _viewed(self, site: Site, at: int) -> Tensor:
        """A cast to float or a comparison, made on the model's input itself, where all its bits still are."""
        if site.node.op == "Cast":
            return self._view(site, site.inputs[0].name, lambda x: x.cast(FLOAT)).cast(site.attr("DstT"))
        inputs = [x.cast(INT32) for x in site.inputs]
        inputs[at] = self._view(site, site.inputs[at].name, _saturated)
        return site.like(*inputs, T=INT32)[0]

    def _view(self, site: Site, tensor: str, convert: Callable[[Tensor], Tensor]) -> Tensor:
        """The tensor as it would be if the inputs and constants that it is moved from were converted."""
        name, port = split(tensor)
        node = self.net.nodes[name]
        if node.op == "Placeholder" or self.net.is_constant(tensor):
            return convert(Tensor(site, tensor))
        move, carried = Site(self, node, site.scope), widths.carries(self.net, node)
        inputs = [
            self._view(site, x.name, convert) if is_data else Tensor(site, operand)
            for x, operand, is_data in zip(move.inputs, self._operands(move), carried, strict=True)
        ]
        dtype = inputs[carried.index(True)].dtype
        return move.like(*inputs, op=None, **{move.definition.outputs[0].type_attr: dtype})[port]


def _is_too_wide(x: Tensor) -> Tensor:
    """Whether an input's float, which OpenVINO makes from all its bits, is not that of its low bits."""
    low = x.site.op("Maximum", x.cast(INT32), INT32_RANGE.low)  # Or OpenVINO would join the two casts.
    return x.site.op("NotEqual", x.cast(FLOAT), low.cast(FLOAT))


def _saturated(x: Tensor) -> Tensor:
    if x.value is not None:
        return x.site.constant(np.clip(x.value.astype(float), *INT32_RANGE), INT32)
    limit = (x.cast(FLOAT) < 0).cast(INT32) + INT32_RANGE.high  # It wraps round to the least.
    return x.site.op("SelectV2", _is_too_wide(x), limit, x.cast(INT32))


def _guard_input(x: Tensor, limit: int) -> Tensor:
    low = x.cast(INT32)
    return _guard(low, _is_too_wide(x) | (low > limit - 1) | (low < -limit)).cast(x.dtype)


def _guard(x: Tensor, is_wrong: Tensor) -> Tensor:
    """Pass int32 values on, or fail the run if any is wrong. OpenVINO has no Assert, so a scatter fails."""
    site = x.site
    any_wrong = site.op("Any", is_wrong.reshape(-1), 0).cast(INT32)
    check = Site(site.lowering, site.node, f"{site.node.name}/{GUARD}")
    zero = site.constant([0], INT32)
    return x + check.op("TensorScatterUpdate", zero, any_wrong.reshape(1, 1), zero).reshape([])
