"""Replace each node that a runtime cannot run with nodes that it can."""

from dataclasses import dataclass

from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.messages import NodeDef, copied
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import EXIT, MERGE, Names, data_inputs, set_inputs
from opkiln.graphs.ir.tensors import VARIANT, full_name, split
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor, UnknownShapeError
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.passes.rules import lists, rules_for
from opkiln.graphs.passes.rules.elementwise import TWINS
from opkiln.graphs.passes.rules.registry import Rule
from opkiln.graphs.support.runtime import Problem, Runtime

#: Rules that call on further rules stop at this depth.
_DEEPEST = 16


@dataclass(frozen=True)
class Failure:
    node: str
    op: str
    problem: Problem
    reason: str | None
    """Why the rules for this op gave up; None when there is none."""
    for_want_of_shapes: bool = False


class Lowering:
    """Changes `net` in place. Nodes keep their names, and what is no longer needed is left for pruning."""

    def __init__(self, net: Net, runtime: Runtime, outputs: list[str], rewrites: Rewrites) -> None:
        self.net, self.runtime, self.rewrites = net, runtime, rewrites
        self.names = Names(net.nodes)
        self.fitting: dict[tuple[str, int, bool], bool] = {}
        """What `rules.dtypes` has found out about integer tensors."""
        self._outputs = set(outputs)
        self._read = {
            full_name(t) for node in net.nodes.values() for t in node.input if ":" in t
        } | self._outputs
        self._aliases: dict[str, str] = {}
        self._active: list[tuple[Rule, str, list[int]]] = []
        self._dense_lists = False

    def run(self) -> list[Failure]:
        nodes = list(self.net.nodes.values())
        for node in nodes:
            if dropped := self._fit(node):
                self.rewrites.note(
                    f"{node.op}: {', '.join(dropped)} dropped at the default value", [node.name]
                )
        # A list passes from op to op, so either all of them keep it or none does.
        self._dense_lists = any(lists.is_list_op(n) and self.runtime.problems(self.net, n) for n in nodes)
        return [failure for node in nodes if (failure := self._lower_original(node))]

    def adopt(self, node: NodeDef, scope: str) -> list[str]:
        """Take in a node that a rule made. Returns the tensors that stand for its outputs."""
        if node.name not in self.net.nodes:
            self.net.add(node)
        self._fit(node)
        if problems := self.runtime.problems(self.net, node):
            try:
                return [tensor.name for tensor in self._rewrite(node, scope)[1]]
            except RefusalError as refusal:
                if any(problem.certain for problem in problems):
                    raise type(refusal)(
                        str(refusal) or f"it would need {node.op}, and {problems[0].message}"
                    ) from None
        return [node.name, *(f"{node.name}:{port}" for port in range(1, len(self.net.dtypes(node))))]

    def _lower_original(self, node: NodeDef) -> Failure | None:
        if self._aliases and any(tensor in self._aliases for tensor in node.input):
            node.input[:] = [self._aliases.get(tensor, tensor) for tensor in node.input]
        problems = self.runtime.problems(self.net, node)
        if problems and node.op in TWINS and self._rename(node):
            return None
        if not problems and self._dense_lists and lists.holds_list(self.net, node):
            problems = [
                Problem("dtype", f"{self.runtime.name} cannot run all of this graph's TensorList ops")
            ]
        if not problems:
            return None
        try:
            rule, results = self._rewrite(node, f"{node.name}/opkiln")
            self._substitute(node, results)
        except RefusalError as refusal:
            certain = [problem for problem in problems if problem.certain]
            unknown = isinstance(refusal, UnknownShapeError)
            return Failure(node.name, node.op, certain[0], str(refusal) or None, unknown) if certain else None
        self.rewrites.note(f"{node.op}: {rule.does}", [node.name])
        return None

    def _rename(self, node: NodeDef) -> bool:
        """Most of what a new graph needs is AddV2 made Add, so that is done in place where it is enough."""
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

    def _rewrite(self, node: NodeDef, scope: str) -> tuple[Rule, list[Tensor]]:
        """Try the op's rules in order. A rule that gives up leaves only nodes that nothing reads."""
        refusal = RefusalError()
        if self.net.tables.op(node.op) is None or len(self._active) >= _DEEPEST:
            raise refusal
        dtypes = [self.net.dtype(tensor) for tensor in data_inputs(node)]
        for rule in rules_for(node.op):
            if (rule, node.op, dtypes) in self._active:
                continue
            self._active.append((rule, node.op, dtypes))
            try:
                site = Site(self, node, scope)
                if (results := rule.apply(site)) is not None:
                    return rule, [
                        self._held(site, r) for r in (results if isinstance(results, list) else [results])
                    ]
            except RefusalError as error:
                refusal = refusal if str(refusal) and not isinstance(error, UnknownShapeError) else error
            except MALFORMED as error:
                refusal = (
                    refusal
                    if str(refusal)
                    else RefusalError(f"its inputs or attrs are malformed ({error!r})")
                )
            finally:
                self._active.pop()
        raise refusal

    def _held(self, site: Site, result: Tensor) -> Tensor:
        """A result must run only when the node that it replaces would have."""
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
