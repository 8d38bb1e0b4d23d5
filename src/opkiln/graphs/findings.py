"""Reasons why a graph will not run, and their report, grouped by cause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.tensors import FLOAT, node_of
from opkiln.graphs.passes.lower import Failure

_NAMED_NODES = 3
_WITH_WEIGHTS = ("Conv2D", "DepthwiseConv2dNative", "MatMul")


@dataclass(frozen=True)
class Finding:
    node: str
    op: str
    kind: str
    cause: str
    fixable: bool
    """Whether `export` has a rewrite for it."""
    advice: str = ""

    @property
    def message(self) -> str:
        return f"{self.cause}. {self.advice}" if self.advice else self.cause

    def refused(self, refusal: "Finding") -> "Finding":
        """This finding, once it is known that its node cannot be rewritten."""
        return replace(self, fixable=False, advice=refusal.advice)

    def as_data(self) -> dict[str, object]:
        return {
            "node": self.node,
            "op": self.op,
            "kind": self.kind,
            "message": self.message,
            "fixable": self.fixable,
        }


def from_failures(failures: Sequence[Failure], net: Net) -> list[Finding]:
    readers: dict[str, list[str]] = {}
    if any(failure.op.startswith("Decode") for failure in failures):
        for name, node in net.nodes.items():
            for tensor in data_inputs(node):
                readers.setdefault(node_of(tensor), []).append(name)
    return [
        Finding(f.node, f.op, f.problem.kind, f.problem.message, False, _advice(f, net, readers))
        for f in failures
    ]


def describe(findings: Iterable[Finding]) -> list[str]:
    """Two lines for each cause, those that cannot be mended first."""
    groups: dict[tuple[bool, str, str], list[str]] = {}
    for finding in findings:
        groups.setdefault((finding.fixable, finding.kind, finding.message), []).append(finding.node)
    lines = []
    for (fixable, kind, message), nodes in sorted(groups.items(), key=lambda group: group[0][:2]):
        lines.append(f"{kind} ({'export mends it' if fixable else 'export cannot mend it'}): {message}")
        if any(nodes):
            more = f" and {len(nodes) - _NAMED_NODES} more" if len(nodes) > _NAMED_NODES else ""
            lines.append(f"    at {', '.join(nodes[:_NAMED_NODES])}{more}")
    return lines


def _advice(failure: Failure, net: Net, readers: dict[str, list[str]]) -> str:
    if failure.op.startswith("Decode"):
        point = _cut_point(failure.node, net, readers)
        return f"Decode in the app, and cut the graph after this node: --input {point}"
    is_list = failure.reason and failure.problem.message.endswith(" variant")
    if failure.problem.kind == "dtype" and " has no dtype " in failure.problem.message and not is_list:
        return "Use another dtype in the model, or pin a newer TensorFlow"
    if failure.reason:
        return f"No rewrite fits, because {failure.reason}"
    return "There is no rewrite: replace it in the model, cut the graph around it, or pin another TensorFlow"


def _cut_point(name: str, net: Net, readers: dict[str, list[str]]) -> str:
    """The last float tensor that all the data passes through before the first layer."""
    best = name
    while len(following := set(readers.get(name, ()))) == 1:
        name = following.pop()
        if net.nodes[name].op in _WITH_WEIGHTS or name not in readers or net.depth(name):
            break
        best = name if net.dtype(name) == FLOAT else best
    return f"{best}:0"
