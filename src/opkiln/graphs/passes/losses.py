"""Tell a model from what trains and measures it: labels, losses, metrics, gradients and summaries.

A graph does not say which is which, and its names seldom do. Its shape does: a label passes through no
layer, a loss is what gradients were taken of, and a prediction is what a loss compares with a label.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import SWITCH, WRITES, data_inputs, op_set, upstream
from opkiln.graphs.ir.tensors import FLOATS, node_of
from opkiln.graphs.passes.handles import VARIABLES
from opkiln.graphs.passes.pipelines import read_from

_BACKWARD = re.compile(r"(?:^|/)(?:gradients(?:_[0-9]+)?|gradient_tape)/(?:(.+)_grad(?:_[0-9]+)?/)?")
_BESIDE = re.compile(".*Summary|Assert$|Print|Save")
_LOSS_OPS = re.compile(".*CrossEntropyWithLogits|CTCLoss|InTopK")
_LOSS_NAME = re.compile(
    "loss|cost|entropy|error|accura|correct|metric|perplex|(^|_)(acc|r?mse|mae|xent|psnr)($|_)", re.I
)
_RESULT_NAME = re.compile(
    "out(put)?s?($|_)|pred|prob|score|logit|result|softmax|sigmoid|y_?hat|infer|hypothesis|detection", re.I
)
_REDUCTIONS = op_set("L2Loss Mean Sum")
_DIFFERENCES = op_set("SquaredDifference Sub")
#: What losses and metrics are written with.
_ARITHMETIC = _REDUCTIONS | _DIFFERENCES
_ARITHMETIC |= op_set("""
    Abs Add AddN AddV2 ArgMax ArgMin Cast CheckNumerics ClipByValue Div DivNoNan Equal Exp Greater
    GreaterEqual Less LessEqual Log Log1p LogSoftmax Max Maximum Min Minimum Mul Neg OnesLike Pow RealDiv
    Rint Round Select SelectV2 Sign Softplus Sqrt Square StopGradient ZerosLike
""")


def last_name(name: str) -> str:
    return re.sub("_[0-9]+$", "", name.rpartition("/")[2])


def has_default_name(node: NodeDef) -> bool:
    """Whether TensorFlow named the node after its op."""
    last = last_name(node.name).replace("_", "").casefold()
    return node.op.casefold().startswith(last) or last == "truediv"


def is_named_as_result(node: NodeDef) -> bool:
    last = last_name(node.name)
    return bool(_RESULT_NAME.search(last)) and not _LOSS_NAME.search(last) and node.op != "LogSoftmax"


class Training:
    """The parts of a graph. `live` holds the nodes whose values depend on an input."""

    def __init__(self, net: Net, flow: DataFlow, live: set[str]) -> None:
        self._net, self._flow, self._live = net, flow, live
        nodes = net.nodes
        self.has_variables = any(node.op in VARIABLES for node in nodes.values())
        self.weights = {name for name, node in nodes.items() if self._is_weight(node)}
        scopes = {name: found for name in nodes if "gradient" in name and (found := _BACKWARD.search(name))}
        if not self.has_variables and not any("Apply" in node.op for node in nodes.values()):
            scopes = {}  # Whoever froze these gradients asked for them.
        self.trains = bool(scopes)
        self._differentiated = {found[1] for found in scopes.values()}
        self._backward = flow.downstream([*scopes, *(n for n, d in nodes.items() if d.op.endswith("Grad"))])
        self._beside = self._backward | {name for name, node in nodes.items() if _is_beside(node)}
        carried = flow.downstream(self.weights, self._carries_weights)
        self._layers = {reader for name in carried for reader in flow.readers(name)} & live
        self._layers -= carried | self._beside
        self.layered = flow.downstream(self._layers) - self._backward
        """The nodes that have passed through a layer, which is a node that joins data with weights."""
        self._core = upstream(nodes, self._layers) & live

    def is_label(self, tensor: str, *, is_named: bool) -> bool:
        """Whether an input passes through no layer, and serves only to judge the model."""
        after = self._flow.after([tensor]) if self._layers else set()
        forward = [self._net.nodes[name] for name in after - self._backward]
        if after & self._layers or not after & self.layered:
            return False
        if is_named:
            return True
        if self._net.shape(tensor) == ():  # A setting, such as a temperature, unless it is a single target.
            readers = self._flow.readers_of(tensor)
            if not any(self._net.op_of(name) in _DIFFERENCES and name in self.layered for name in readers):
                return False
        if any(self._is_wanted(node) for node in forward if self._is_end(node.name)):
            return False
        return any(self._is_verdict(node) or node.name in self._differentiated for node in forward)

    def split(self, labels: Collection[str]) -> tuple[set[str], list[str]]:
        """The nodes that only judge the model, and the tensors that they judge."""
        nodes = self._net.nodes
        judging = self._flow.after(labels)
        judging |= self._flow.downstream(name for name, node in nodes.items() if _LOSS_OPS.match(node.op))
        judging -= self._backward
        if self.trains:
            judging |= {name for name in self.layered - self._core if self._is_final_loss(nodes[name])}
        if not judging:
            return set(self._backward), []
        taken = {scope for name in self._core for scope in _scopes(name)}
        scopes = {scope for name in judging for scope in _scopes(name)} - taken
        for name in reversed(nodes):
            readers = self._forward_readers(name)
            is_candidate = name in self._live and name not in self._core and name not in self._backward
            if is_candidate and readers and readers <= judging and self._is_of_loss(nodes[name], scopes):
                judging.add(name)
        model = (self.layered & self._live) - judging
        readers_of_model = [nodes[name] for name in judging - self._beside if name in self._live]
        judged = [tensor for tensor in read_from(readers_of_model, model) if not self._net.depth(tensor)]
        return judging | self._backward, judged

    def watched(self) -> Iterator[NodeDef]:
        """The results that their author named, and that only a summary reads."""
        for name in sorted(self.layered - self._beside):
            node, readers = self._net.nodes[name], self._flow.readers(name)
            if readers and all("Summary" in self._net.op_of(r) for r in readers) and is_named_as_result(node):
                yield node

    def _is_weight(self, node: NodeDef) -> bool:
        """A float variable, or the constant that TensorFlow 1's freezer makes of one."""
        is_frozen = node.op == "Const" and f"{node.name}/read" in self._net.nodes
        return (node.op in VARIABLES or is_frozen) and self._net.attr(node, "dtype") in FLOATS

    def _carries_weights(self, node: NodeDef) -> bool:
        if node.op in SWITCH:
            return node_of(node.input[0]) not in self._live or node_of(node.input[0]) in self.weights
        return node.name not in self._live and node.op not in _REDUCTIONS and node.name not in self._beside

    def _forward_readers(self, name: str) -> set[str]:
        return {r for r in self._flow.readers(name) if r in self._live and r not in self._beside}

    def _is_end(self, name: str) -> bool:
        return name in self._live and name not in self._beside and not self._forward_readers(name)

    def _is_wanted(self, end: NodeDef) -> bool:
        """Whether its author means an end as a result. Beside an optimiser, that takes a telling name."""
        if self.trains:
            return is_named_as_result(end) and not self._is_final_loss(end)
        return not has_default_name(end) and not _LOSS_NAME.search(end.name) and not _LOSS_OPS.match(end.op)

    def _is_verdict(self, node: NodeDef) -> bool:
        if _LOSS_OPS.match(node.op) or _LOSS_NAME.search(last_name(node.name)):
            return True
        is_total = self._net.shape(node.name) == () or "Range" in map(self._net.op_of, node.input[1:2])
        return node.op in _REDUCTIONS and is_total

    def _is_final_loss(self, node: NodeDef) -> bool:
        if not self._is_end(node.name):
            return False
        is_figure = self._is_verdict(node) or self._net.shape(node.name) == ()
        return node.name in self._differentiated or (is_figure and not is_named_as_result(node))

    def _is_of_loss(self, node: NodeDef, scopes: set[str]) -> bool:
        """Whether a node that only a loss or a metric reads is itself a part of it."""
        if node.op in ("Log", "LogSoftmax") and has_default_name(node):
            return True
        readers = [self._net.nodes[name] for name in self._forward_readers(node.name)]
        if is_named_as_result(node) or any(map(self._compares_with_data, readers)):
            return False
        if not scopes.isdisjoint(_scopes(node.name)):
            return True
        if any(_LOSS_OPS.match(reader.op) for reader in readers):  # Before 1.5 it flattens outside any scope.
            return node.op == "Reshape" and has_default_name(node) and self._is_flattening(node)
        is_handed_over = any(r.op == "Reshape" or _is_in_library_loss(r, scopes) for r in readers)
        return node.op in _ARITHMETIC and not is_handed_over

    def _is_flattening(self, reshape: NodeDef) -> bool:
        """Whether its shape is -1 and a slice of another shape."""
        shape = self._net.nodes[node_of(reshape.input[1])]
        return shape.op.startswith("Concat") and "Slice" in map(self._net.op_of, shape.input)

    def _compares_with_data(self, node: NodeDef) -> bool:
        operands = map(node_of, data_inputs(node))
        return node.op in _DIFFERENCES and any(o in self._live and o not in self.layered for o in operands)


def _is_beside(node: NodeDef) -> bool:
    """Whether a node only records, checks or updates something."""
    return bool(_BESIDE.match(node.op) or WRITES.match(node.op))


def _is_in_library_loss(node: NodeDef, scopes: set[str]) -> bool:
    """A metric's own arithmetic may stand outside its scope. That of tf.nn's and tf.losses's does not."""
    own = [scope for scope in _scopes(node.name) if scope in scopes]
    return any(re.search("_(loss|error|entropy|difference)", last_name(scope)) for scope in own)


def _scopes(name: str) -> Iterable[str]:
    """For "a/b/c", "a" and "a/b"."""
    return (name[:at] for at, letter in enumerate(name) if letter == "/")
