"""A release on a platform, and why it would refuse a node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opkiln.catalogue.project import Catalogue
from opkiln.catalogue.release import Release
from opkiln.catalogue.target import Target
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import AttrValue, NodeDef, OpDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.tables import KernelTypes, Op, Tables, version_key
from opkiln.graphs.ir.tensors import BOOL, dtype_name
from opkiln.graphs.support.kernels import kernel_set
from opkiln.graphs.support.limits import LIMITS, Limit


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    """Says nothing of the node's name, so that problems group by cause."""
    at_load: bool = False
    """It stops the graph even in a node that no output needs."""
    certain: bool = True


class Runtime:
    """The TensorFlow that a graph must run in: a release's wheel, or its library for one target."""

    def __init__(self, catalogue: Catalogue, pinned: Release, target: Target | None = None) -> None:
        self.catalogue, self.pinned, self.tables = catalogue, pinned, Tables(catalogue)
        self.table = table = self.tables[pinned.tables]
        self._built = built = kernel_set(catalogue, pinned, target, table) if target else None
        self.caveats = [built.caveat] if built and built.caveat else []
        self.release = f"TensorFlow {table.version}"
        self.name = f"{self.release} on {target.name}" if target and built else self.release
        self._limits: dict[str, list[Limit]] = {}
        for limit in LIMITS:
            if limit.probe is None or limit.probe in table.lacks:
                for op in limit.ops:
                    self._limits.setdefault(op, []).append(limit)
        self._kernels: dict[str, Sequence[KernelTypes]] = {}
        self._unknown: dict[str, Problem] = {}

    @classmethod
    def named(cls, catalogue: Catalogue, tensorflow: str, target: str | None = None) -> "Runtime":
        return cls(catalogue, catalogue.release(tensorflow), catalogue.target(target) if target else None)

    def problems(self, net: Net, node: NodeDef) -> list[Problem]:
        op = self.table.op(node.op)
        if op is None:
            return [self._unknown_op(node.op)]
        found = [*self._attr_problems(op, node), *self._load_problems(op, node, net.graph_version)]
        if not any(problem.at_load for problem in found):
            found += self._kernel_problems(op, node) or self._run_problems(net, node, bool(found))
        return found

    def kernels(self, op: str) -> Sequence[KernelTypes]:
        if op not in self._kernels:
            found: Sequence[KernelTypes] = self.table.kernels.get(op, [])
            if self._built and op not in self.table.custom:
                found = [] if self._built.lacks(op) else self._built.narrow(op, found)
            self._kernels[op] = found
        return self._kernels[op]

    def accepts(self, op: str, attr: str, dtype: int) -> bool:
        """Whether some kernel of `op` takes this dtype for this attribute."""
        definition = self.table.op(op)
        if definition is None or attr not in definition.attrs or dtype not in self.table.dtypes:
            return False
        allowed = definition.attrs[attr].allowed_values.list.type
        return (not allowed or dtype in allowed) and any(
            dtype in k.get(attr, [dtype]) for k in self.kernels(op)
        )

    def is_default(self, node: NodeDef, name: str) -> bool:
        """Whether an attribute has the value that stands for "as before this attribute existed"."""
        source = self.tables.op(node.op)
        return (
            source is not None and name in source.defaults and _same(source.defaults[name], node.attr[name])
        )

    def _unknown_op(self, name: str) -> Problem:
        if name not in self._unknown:
            having = [table.version for table in self.tables.having(name)]
            later = [version for version in having if version_key(version) > version_key(self.table.version)]
            if later:
                kind, hint = "unknown-op", f"the first release in the catalogue that has it is {later[0]}"
            elif having:
                kind, hint = "removed-op", f"the last release in the catalogue that has it is {having[-1]}"
            else:
                kind = "unknown-op"
                hint = (
                    "no release in the catalogue has it, so it may be a custom or contrib op. "
                    "`build` takes its C++ source under a recipe's `custom_ops`"
                )
            self._unknown[name] = Problem(kind, f"{self.release} has no op {name}; {hint}", at_load=True)
        return self._unknown[name]

    def _attr_problems(self, op: Op, node: NodeDef) -> Iterator[Problem]:
        for name in sorted(node.attr):
            if name.startswith("_"):
                continue
            if name in op.attrs:
                yield from self._value_problems(op, op.attrs[name], node.attr[name])
                continue
            cause = f"{op.name} has no attr '{name}' in {self.release}"
            if not self.is_default(node, name):
                yield Problem("unknown-attr", f"{cause}, and here it is {attrs.show(node.attr[name])}")
            elif "unknown-attrs" in self.table.lacks:
                yield Problem("unknown-attr", f"{cause}; here it has its default")
        for name in op.attrs:
            if name not in op.defaults and name not in node.attr:
                yield Problem("missing-attr", f"{op.name} needs the attr '{name}' in {self.release}")

    def _value_problems(self, op: Op, definition: OpDef.AttrDef, attr: AttrValue) -> Iterator[Problem]:
        allowed = definition.allowed_values.list
        for dtype in attrs.types_in(attr):
            if dtype not in self.table.dtypes:
                yield Problem("dtype", f"{self.release} has no dtype {dtype_name(dtype)}")
            elif allowed.type and dtype not in allowed.type:
                yield Problem(
                    "dtype", f"{op.name} takes no {definition.name}={dtype_name(dtype)} in {self.release}"
                )
        if definition.type == "string" and allowed.s and attr.s not in allowed.s:
            yield Problem(
                "attr-value", f"{op.name} takes no {definition.name}={attrs.show(attr)} in {self.release}"
            )

    def _load_problems(self, op: Op, node: NodeDef, graph_version: int) -> Iterator[Problem]:
        if op.deprecation and graph_version >= op.deprecation.version:
            since, reason = op.deprecation.version, op.deprecation.explanation.rstrip(".")
            message = f"{self.release} removed {op.name} from graph version {since} on: {reason}"
            yield Problem("removed-op", message)
        wanted, given = len(op.input_types(node)), len(data_inputs(node))
        if wanted != given:
            message = f"{op.name} takes {wanted} inputs in {self.release}, and here it has {given}"
            yield Problem("input-count", message, at_load=True)

    def _kernel_problems(self, op: Op, node: NodeDef) -> list[Problem]:
        kernels = self.kernels(op.name)
        if not kernels:
            reason = op.name not in self.table.custom and self._built and self._built.lacks(op.name)
            message = f"{self.name} has no kernel for {op.name}" + (f": {reason}" if reason else " on a CPU")
            return [Problem("missing-kernel", message, at_load=True)]
        types = {
            name: attrs.types_in(attr) for name in op.type_attrs if (attr := op.attr(node, name)) is not None
        }
        if any(all(set(types.get(name, ())) <= set(kernel[name]) for name in kernel) for kernel in kernels):
            return []
        if any(dtype not in self.table.dtypes for given in types.values() for dtype in given):
            return []  # Already reported as a dtype.
        offered = {name: {t for kernel in kernels for t in kernel.get(name, types[name])} for name in types}
        name = next((name for name in types if not set(types[name]) <= offered[name]), next(iter(types), ""))
        given = ", ".join(map(dtype_name, types.get(name, ())))
        only = ", ".join(sorted(map(dtype_name, offered.get(name, ()))))
        message = f"{self.name} has no kernel for {op.name} with {name}={given}, only with {only}"
        if op.name == "Switch" and types["T"] == [BOOL]:
            message += (
                "; such a node is usually a training switch, so export the model in inference mode, or build "
                "the library with wider dtypes (-DSUPPORT_SELECTIVE_REGISTRATION)"
            )
        return [Problem("missing-kernel", message, at_load=True)]

    def _run_problems(self, net: Net, node: NodeDef, has_others: bool) -> list[Problem]:
        found = []
        most = self._built.most_addends if self._built else None
        if node.op == "AddN" and most and len(data_inputs(node)) > most:
            found.append(Problem("kernel-limit", f"AddN takes at most {most} inputs in {self.name}"))
        for limit in self._limits.get(node.op, ()):
            # An old release fails the dilation probe for want of the attr, which is reported as such.
            if has_others and str(limit.probe).startswith(("dilation", "explicit")):
                continue
            if (concerned := limit.concerns(net, node, data_inputs(node))) is not False:
                message = f"the {node.op} kernel of {self.release} {limit.says}"
                found.append(Problem("kernel-limit", message, certain=bool(concerned)))
        return found


def _same(first: AttrValue, second: AttrValue) -> bool:
    """An empty list may be stored as no value at all."""
    return first == second or (attrs.decode(first) in ([], None) and not second.ListFields())
