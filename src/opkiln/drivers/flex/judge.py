"""Which of a model's Flex ops can be built, and whether a library that has shipped holds them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.drivers.flex.model import FlexNode, LiteModel
from opkiln.errors import some
from opkiln.graphs.check import Report
from opkiln.graphs.findings import Finding
from opkiln.graphs.ir.messages import copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tables import Op
from opkiln.graphs.ir.tensors import dtype_name
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.library.selection import Index

NEEDS_NONE = "has no Flex op, so it needs no Flex library"
#: Those that the delegate can pass between the interpreter and a kernel.
_PASSED_TYPES = {
    *("float16", "float32", "float64", "complex64", "complex128", "bool", "string", "resource", "variant"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_HINTS = ("grad_a", "grad_b", "grad_x", "grad_y")
"""Newer converters mark a gradient's products so, for XLA alone."""
_CONVERT = "Do that step in the app, or write it with other ops, and convert the model again"


@dataclass(frozen=True)
class FlexReport(Report):
    kernels: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    """Each Flex op, with the dtypes that its nodes give its type attributes."""

    @property
    def flex_ops(self) -> dict[str, list[str]]:
        """Each with its dtypes."""
        return {
            op: sorted({t for types in used for t in types.values()}) for op, used in self.kernels.items()
        }

    def as_data(self) -> dict[str, object]:
        return {**super().as_data(), "flex_ops": self.flex_ops}

    def text(self, path: Path) -> str:
        notes = [f"note: {note}" for note in self.notes]
        if not self.kernels:
            return "\n".join([f"{path} {NEEDS_NONE}", *notes])
        count = f"{len(self.kernels)} Flex op{'s' * (len(self.kernels) > 1)}"
        lines = [
            f"{path} has {count}, and {self.runtime} {'can run them' if self.runs else 'cannot run all'}"
        ]
        lines += [f"  {op}  {', '.join(dtypes)}".rstrip() for op, dtypes in self.flex_ops.items()]
        return "\n".join([*lines, *self.causes, *notes, *self.mend])

    @property
    def causes(self) -> list[str]:
        """Two lines for each."""
        nodes: dict[str, list[str]] = {}
        for finding in self.findings:
            nodes.setdefault(f"{finding.kind}: {finding.message}", []).append(finding.node)
        return [line for cause, names in nodes.items() for line in (cause, f"    at {some(set(names))}")]


def judge(
    model: LiteModel, runtime: Runtime, index: Index, shipped: ShippedKernels | None = None
) -> FlexReport:
    findings, kernels = [], dict[str, set[tuple[tuple[str, str], ...]]]()
    net = Net({}, runtime.tables, runtime.table.graph_def_version)
    for each in model.nodes:
        node, op = each.node, runtime.table.op(each.node.op)
        names = op.single_type_attrs if op else []
        types = {name: dtype_name(net.attr(node, name, 0)) for name in names}
        kernels.setdefault(node.op, set()).add(tuple(types.items()))
        if refusal := next(_refusals(each, types, net, runtime, index), None):
            findings.append(Finding(node.name, node.op, *refusal, False, _CONVERT))
        elif problem := shipped and shipped.problem(net, node):
            findings.append(
                Finding(node.name, node.op, problem.kind, problem.message, False, is_of_library=True)
            )
    used = {op: [dict(types) for types in sorted(found)] for op, found in sorted(kernels.items())}
    custom = f"no Flex library holds its custom ops, which LiteRT or the app must: {some(model.custom_ops)}"
    notes = [custom] if model.custom_ops else []
    return FlexReport(f"a Flex library of {runtime.release}", model.signature, findings, notes, kernels=used)


def never_works(op: Op) -> str | None:
    """Why the delegate can run no node of this op. It has no functions, which an iterator needs too."""
    if any("func" in attr.type for attr in op.attrs.values()):
        return f"{op.name} calls a function, which a delegate can do only in its own version of LiteRT"
    if "Iterator" in op.name:
        return f"{op.name} runs a dataset, which a delegate can do only in its own version of LiteRT"
    if any(argument.is_ref for argument in (*op.inputs, *op.outputs)):
        return f"{op.name} works on a reference, which LiteRT has no tensor for"
    return None


def _refusals(
    each: FlexNode, types: dict[str, str], net: Net, runtime: Runtime, index: Index
) -> Iterator[tuple[str, str]]:
    """Each kind and cause for which no Flex library could run a node."""
    node, op = each.node, runtime.table.op(each.node.op)
    if op is None:
        yield (
            "unknown-op",
            f"{runtime.release} has no op {node.op}: it is newer, or of a package such as TF Text",
        )
        return
    if cause := never_works(op):
        yield "flex-limit", cause
    if cause := index.refusal(node.op, types):
        yield "missing-kernel", cause
    if odd := each.tensor_types - _PASSED_TYPES:
        yield "dtype", f"{node.op} has a tensor of {some(odd)}, which the delegate cannot pass"
    plain = copied(node)
    for hint in _HINTS:
        plain.attr.pop(hint, None)
    for problem in runtime.problems(net, plain):
        if problem.certain:
            yield problem.kind, problem.message
