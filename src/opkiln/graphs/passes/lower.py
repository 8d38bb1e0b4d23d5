"""Replace each node that a runtime cannot run with nodes that it can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.messages import NodeDef, copied
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import EXIT, MERGE, Names, data_inputs, set_inputs, upstream
from opkiln.graphs.ir.ranges import Ranges
from opkiln.graphs.ir.tables import Table
from opkiln.graphs.ir.tensors import VARIANT, full_name, split
from opkiln.graphs.ir.wire import large_tensor
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor, UnknownShapeError, folding_allowance
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.passes.rules import MENDS, rules_for
from opkiln.graphs.passes.rules.cautions import CAUTIONS, Caution, takes_floats
from opkiln.graphs.passes.rules.elementwise import TWINS
from opkiln.graphs.passes.rules.registry import NOT_FINITE, Mend, Rule
from opkiln.graphs.passes.uses import ListLayout, Uses, holds_list, is_list_op
from opkiln.graphs.support.runtime import Problem, Runtime

#: Rules that call on further rules stop at this depth.
_DEEPEST = 24
#: Rules may make this many nodes, and `_GROWTH` more for each node of the graph.
_ALWAYS_MADE, _GROWTH = 20_000, 1000
#: int64 sizes are computed in int32, with a check, if they fit it for tensors of up to this many elements.
_USUAL_SIZE = 2**24

_Place = Callable[[NodeDef, list[Tensor]], None]


@dataclass(frozen=True)
class Failure:
    node: str
    op: str
    problem: Problem
    reason: str | None
    """Why the rules for this op gave up; None when there is none."""
    for_want_of_shapes: bool = False


@dataclass
class _UnmetError(Exception):
    """A problem that a node certainly has, and why no rule solved it."""

    problem: Problem
    refusal: RefusalError


class Lowering:
    """Changes `net` in place. Nodes keep their names, and what is no longer needed is left for pruning."""

    def __init__(
        self, net: Net, runtime: Runtime, producer: Table, outputs: list[str], rewrites: Rewrites
    ) -> None:
        self.net, self.runtime, self.rewrites = net, runtime, rewrites
        self.names = Names(net.nodes)
        self.ranges, self.estimates = Ranges(net), Ranges(net, _USUAL_SIZE)
        self.uses = Uses(net, runtime, outputs)
        self.lists: dict[str, ListLayout] = {}
        self.cautions: list[tuple[str, str]] = []
        self.foldable = folding_allowance(net)
        self._most_nodes = _ALWAYS_MADE + _GROWTH * len(net.nodes)
        self._producer = producer
        self._outputs = set(outputs)
        self._read = {
            full_name(t) for node in net.nodes.values() for t in node.input if ":" in t
        } | self._outputs
        self._aliases: dict[str, str] = {}
        self._active: list[tuple[Rule, str, list[int]]] = []
        self._mends: dict[str, list[Mend]] = {}
        for mend in filter(self._is_needed, MENDS):
            for op in mend.rule.ops:
                self._mends.setdefault(op, []).append(mend)
        self._cautions = [caution for caution in CAUTIONS if self._is_needed(caution)]

    def run(self) -> list[Failure]:
        nodes = list(self.net.nodes.values())
        for node in nodes:
            if dropped := self._fit(node):
                self.rewrites.note(
                    f"{node.op}: {', '.join(dropped)} dropped at the default value", [node.name]
                )
        # A list passes from op to op, so either all of them keep it or none does.
        if any(is_list_op(node) and self.runtime.problems(self.net, node) for node in nodes):
            self.lists = self.uses.list_layouts()
        return [failure for node in nodes if (failure := self._lower_original(node))]

    def warnings(self) -> list[str]:
        """One line for each caution that concerns a node which is still in the graph."""
        names: dict[str, list[str]] = {}
        for name, text in dict.fromkeys(self.cautions):
            if name in self.net.nodes:
                names.setdefault(text, []).append(name)
        return [
            f"{', '.join(sorted({self.uses.originals[name].op for name in found}))} "
            f"({found[0] if len(found) == 1 else f'{len(found)} nodes'}): {text}"
            for text, found in sorted(names.items())
        ]

    def adopt(self, node: NodeDef, scope: str) -> list[str]:
        """Take in a node that a rule made. Returns the tensors that stand for its outputs."""
        if len(self.net.nodes) > self._most_nodes:
            raise RefusalError(f"the graph would grow past {self._most_nodes:,} nodes")
        if node.name not in self.net.nodes:
            self.net.add(node)
        self._fit(node)
        try:
            replaced = self._replacement(node, scope, self.runtime.problems(self.net, node))
        except _UnmetError as unmet:
            refusal = unmet.refusal
            raise type(refusal)(
                str(refusal) or f"it would need {node.op}, and {unmet.problem.message}"
            ) from None
        if replaced:
            return [tensor.name for tensor in replaced[1]]
        return [node.name, *(f"{node.name}:{port}" for port in range(1, len(self.net.dtypes(node))))]

    def _is_needed(self, difference: Mend | Caution) -> bool:
        pinned, producer, probe = self.runtime.table, self._producer, difference.probe
        is_another = pinned.version != producer.version
        return is_another and difference.is_needed(probe in pinned.lacks, probe in producer.lacks)

    def _lower_original(self, node: NodeDef) -> Failure | None:
        if self._aliases and any(tensor in self._aliases for tensor in node.input):
            node.input[:] = [self._aliases.get(tensor, tensor) for tensor in node.input]
        scope = f"{node.name}/opkiln"
        for caution in self._cautions:
            if node.op in caution.ops and _concerns(caution, site := Site(self, node, scope)):
                site.warn(caution.says)
        problems = self.runtime.problems(self.net, node)
        if problems and node.op in TWINS and self._rename(node):
            return None
        if not problems and self.lists and holds_list(self.net, node):
            problems = [
                Problem("dtype", f"{self.runtime.name} cannot run all of this graph's TensorList ops")
            ]
        count = len(self.net.nodes)
        try:
            if replaced := self._replacement(node, scope, problems, self._substitute):
                self._forget_spare_weights(count, replaced[1])
                self.rewrites.note(f"{node.op}: {replaced[0].does}", [node.name])
                for mend in self._mends.get(node.op, ()):
                    if mend.rule is replaced[0]:
                        self.rewrites.mended[node.name] = self._problem(node, mend).message
        except _UnmetError as unmet:
            is_unknown = isinstance(unmet.refusal, UnknownShapeError)
            return Failure(node.name, node.op, unmet.problem, str(unmet.refusal) or None, is_unknown)
        return None

    def _forget_spare_weights(self, count: int, results: list[Tensor]) -> None:
        """Of the nodes after the first `count`, drop the large constants that were only steps in a fold."""
        made = dict(islice(reversed(self.net.nodes.items()), len(self.net.nodes) - count))
        used = upstream(made, [result.name for result in results], controls=True)
        for name, node in made.items():
            if name not in used and large_tensor(node) is not None:
                self.net.forget(name)

    def _replacement(
        self, node: NodeDef, scope: str, problems: list[Problem], place: _Place | None = None
    ) -> tuple[Rule, list[Tensor]] | None:
        """The rule that a node needs and its results, or None if the node may stay."""
        attempts = [(rules_for(node.op), next((p for p in problems if p.certain), None))] if problems else []
        attempts += [([mend.rule], self._problem(node, mend)) for mend in self._mends.get(node.op, ())]
        for rules, problem in attempts:
            try:
                if found := self._rewrite(node, scope, rules):
                    if place:
                        place(node, found[1])
                    return found
                if problem in problems:
                    raise RefusalError
            except RefusalError as refusal:
                if problem:
                    raise _UnmetError(problem, refusal) from None
        return None

    def _problem(self, node: NodeDef, mend: Mend) -> Problem:
        return Problem("kernel-limit", f"the {node.op} kernel of {self.runtime.release} {mend.says}")

    def _rename(self, node: NodeDef) -> bool:
        """Make a node its older twin in place, if that is enough. Most rewrites are AddV2 made Add."""
        op, node.op = node.op, TWINS[node.op]
        if self.runtime.problems(self.net, node):
            node.op = op
            return False
        self.rewrites.note(f"{op}: renamed to {node.op}", [node.name])
        return True

    def _fit(self, node: NodeDef) -> list[str]:
        """Drop unknown attributes that have their defaults, and add those that the runtime needs."""
        op, source = self.runtime.table.op(node.op), self.net.tables.op(node.op)
        if op is None or source is None:
            return []
        dropped = sorted(
            name for name in node.attr if name not in op.attrs and self.runtime.is_default(node, name)
        )
        for name in dropped:
            del node.attr[name]
        for name in op.attrs:
            if (
                name not in node.attr
                and name in source.defaults
                and op.defaults.get(name) != source.defaults[name]
            ):
                node.attr[name].CopyFrom(source.defaults[name])
        return dropped

    def _rewrite(self, node: NodeDef, scope: str, rules: Sequence[Rule]) -> tuple[Rule, list[Tensor]] | None:
        """Try rules in order. One that gives up leaves only nodes that nothing reads."""
        if self.net.tables.op(node.op) is None or len(self._active) >= _DEEPEST:
            raise RefusalError
        refusal: RefusalError | None = None
        dtypes = [self.net.dtype(tensor) for tensor in data_inputs(node)]
        for rule in rules:
            if (rule, node.op, dtypes) in self._active:
                continue
            self._active.append((rule, node.op, dtypes))
            cautions = len(self.cautions)
            try:
                site = Site(self, node, scope)
                if (results := rule.apply(site)) is not None:
                    if rule.finite_only and takes_floats(site):
                        site.warn(NOT_FINITE)
                    return rule, [
                        self._held(site, r) for r in (results if isinstance(results, list) else [results])
                    ]
            except RefusalError as error:
                refusal = refusal if refusal and not isinstance(error, UnknownShapeError) else error
            except MALFORMED:  # The node may be sound, and only beyond this rule.
                cause = f'the rule "{rule.does}" does not handle these inputs and attrs'
                refusal = refusal or RefusalError(cause)
            finally:
                self._active.pop()
            del self.cautions[cautions:]
        if refusal:
            raise refusal
        return None

    def _held(self, site: Site, result: Tensor) -> Tensor:
        """The result, tied down so that it runs only when the node that it replaces would have."""
        if site.node.op in (*EXIT, *MERGE) or self.net.depth(result.name) >= self.net.depth(site.node.name):
            return result
        held = site.op("Identity", result)
        node = self.net.nodes[held.name]
        set_inputs(node, [*node.input, *site.anchor()])
        self.net.add(node)
        return held

    def _substitute(self, node: NodeDef, results: list[Tensor]) -> None:
        """Give the first result the node's name, and send readers of its other outputs to theirs."""
        net, ports = self.net, [f"{node.name}:{port}" for port in range(len(self.net.dtypes(node)))]
        if unmade := [tensor for tensor in ports[len(results) :] if tensor in self._read]:
            raise RefusalError(f"the rewrite does not compute {unmade[0]}, which the graph reads")
        known = [(net.dtype(tensor), net.shape(tensor)) for tensor in ports]
        source, port = split(results[0].name)
        if port or not source.startswith(f"{node.name}/opkiln/"):
            source = results[0].site.op("Identity", results[0]).name
        others = {
            tensor: result.name
            for port, (tensor, result) in enumerate(zip(ports, results, strict=False))
            if port and result.name != f"{source}:{port}"
        }
        if fetched := sorted(self._outputs & others.keys()):
            raise RefusalError(
                f"the output {fetched[0]} would lose its name; end the model with an Identity of it"
            )
        replacement = copied(net.nodes[source])
        replacement.name = node.name
        net.add(replacement)
        self._aliases |= others
        for tensor, (dtype, shape) in zip(ports[: len(results)], known, strict=False):
            now = others.get(tensor, tensor)
            # A dense list changes rank when its first element is set.
            net.set_shape(now, None if dtype == VARIANT else shapes.merge(shape, net.shape(now)))


def _concerns(caution: Caution, site: Site) -> bool:
    """Whether to warn of a node. A malformed one is reported as such, and needs no warning."""
    try:
        return caution.concerns(site)
    except MALFORMED:
        return False
