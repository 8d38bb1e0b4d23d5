"""Choose the outputs of a model that names none."""

import re
from collections.abc import Collection

from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import EXIT, MERGE, upstream
from opkiln.graphs.ir.signature import PLACEHOLDERS, is_training_flag
from opkiln.graphs.ir.tensors import FLOATS, RESOURCE, VARIANT, node_of
from opkiln.graphs.ir.training import training_nodes
from opkiln.graphs.passes.functions import LOOPS
from opkiln.graphs.passes.losses import Training, has_default_name, is_named_as_result
from opkiln.graphs.passes.pipelines import PARSERS, embedded_data, is_source, read_from

_LABELS = re.compile("label|target|y_true|ground_?truth", re.IGNORECASE)
_NOT_FOR_INFERENCE = re.compile(
    r"(Resource)?(Sparse)?Apply|Assign|Save|Restore|.*Summary|.*Grad$|.*BackpropFilter|.*CrossEntropy|"
    r"Is.*Initialized|VarIsInitializedOp|Assert|Print|Switch|NextIteration|LoopCond|Placeholder|"
    r"Iterator|Queue"
)
#: A head that only helps training, and the copies of a model for further GPUs.
_SPARE = re.compile(r"(^|/)(aux[^/]*|(tower|clone|replica|gpu)_?[1-9][0-9]*)/", re.IGNORECASE)
_MEASURES = ("Shape", "Size", "Rank")
#: More results than this are not compared with each other, which takes a walk of the graph for each.
_MOST_COMPARED = 200


def infer_outputs(net: Net, fed: Collection[str] = ()) -> list[str]:
    """The tensors that nothing reads, and the predictions that only a loss or a metric reads.

    With `fed`, the input tensors, only outputs that need no other input count.
    """
    cut_at = set(map(node_of, fed))
    flow = DataFlow(net.nodes, cut_at)
    placeholders = _nodes_of(net, PLACEHOLDERS)
    piped = {name for name, node in net.nodes.items() if is_source(node) or node.op in PARSERS}
    decoders = [name for name, node in net.nodes.items() if node.op.startswith("Decode")]
    sources = cut_at or {*placeholders, *decoders, *piped} or _optional_inputs(net)
    sources = sources or list(map(node_of, embedded_data(net, net.nodes)))
    live = flow.downstream(sources, lambda node: node.op not in _MEASURES)
    training = Training(net, flow, live)
    inputs = [*(f"{name}:0" for name in placeholders), *read_from(net.nodes.values(), piped)]
    inputs = [tensor for tensor in inputs if tensor not in fed]
    named = [tensor for tensor in inputs if training.has_variables and _LABELS.search(tensor)]
    judging, judged = training.split([t for t in inputs if training.is_label(t, is_named=t in named)])
    live -= cut_at | judging
    if fed:
        absent = flow.after(tensor for tensor in inputs if net.op_of(tensor) not in PARSERS)
        return _choose(net, training, live - absent, judged)
    # A conditional model reads its labels, and then has no output without them.
    return _choose(net, training, live - flow.after(named), judged) or _choose(net, training, live, judged)


def _nodes_of(net: Net, ops: Collection[str]) -> list[str]:
    return [name for name, node in net.nodes.items() if node.op in ops and not is_training_flag(net, node)]


def _optional_inputs(net: Net) -> list[str]:
    """The placeholders with a default, but for a saver's file name, which newer releases make one."""
    restores = [node for node in net.nodes.values() if node.op.startswith("Restore")]
    files = upstream(net.nodes, [tensor for node in restores for tensor in node.input[:1]])
    return [name for name in _nodes_of(net, ["PlaceholderWithDefault"]) if name not in files]


def _choose(net: Net, training: Training, live: set[str], judged: list[str]) -> list[str]:
    ends = _ends(net, live)
    if judged:
        ends = [node for node in ends if not _is_leftover(net, node)]
        ends = ends or [node for node in training.watched() if node.name in live]
        return _with_predictions(net, training, ends, [t for t in judged if node_of(t) in live])
    ends = [node for node in ends if not _is_leftover(net, node)] or ends
    if training.has_variables:  # Nothing has pruned its loose ends yet. Its author named those that matter.
        ends = [node for node in ends if not _is_anonymous(node)] or ends
    # A frozen tf.function marks its results with these names.
    results = [n for n in ends if n.op == "Identity" and re.fullmatch("Identity(_[0-9]+)?", n.name)]
    ordered = sorted(results or ends, key=lambda node: (len(node.name) if results else 0, node.name))
    tensors = [tensor for node in ordered for tensor in _tensors(net, node)]
    return _fed_by_hand(net, training, tensors)


def _ends(net: Net, names: set[str]) -> list[NodeDef]:
    read = {node_of(tensor) for node in net.nodes.values() for tensor in node.input}
    return [
        node
        for name, node in net.nodes.items()
        if name in names and name not in read and not net.depth(name)
        if not _NOT_FOR_INFERENCE.match(node.op) and not is_source(node) and _tensors(net, node)
    ]


def _with_predictions(net: Net, training: Training, ends: list[NodeDef], judged: list[str]) -> list[str]:
    """The ends that matter, and each judged tensor that none of them stands for."""
    following = DataFlow(net.nodes).downstream(map(node_of, judged))
    named = [node for node in ends if not _is_anonymous(node)]
    if named:
        ends = [node for node in named if node.name in training.layered or not has_default_name(node)]
    else:
        ends = [node for node in ends if node.name in following]
    chosen = [tensor for node in ends for tensor in _tensors(net, node)]
    if any(node.name in training.layered and not has_default_name(node) for node in ends):
        judged = [tensor for tensor in judged if _is_titled(net.nodes[node_of(tensor)])]
    covered = upstream(net.nodes, _fed_by_hand(net, training, chosen)) & training.weights
    judged = [t for t in _last(net, judged) if not upstream(net.nodes, [t]) & training.weights <= covered]
    chosen += _best_copies(net, training, judged)
    chosen = [tensor for tensor in chosen if not _SPARE.search(tensor)] or chosen
    return sorted(dict.fromkeys(_fed_by_hand(net, training, chosen)))


def _last(net: Net, judged: list[str]) -> list[str]:
    """Those that no other is computed from. Scores also stay beside the class that is picked from them."""
    floats = [tensor for tensor in judged if net.dtype(tensor) in FLOATS]
    earlier = upstream(net.nodes, (source for t in floats for source in net.nodes[node_of(t)].input))
    return [tensor for tensor in judged if node_of(tensor) not in earlier][:_MOST_COMPARED]


def _best_copies(net: Net, training: Training, judged: list[str]) -> list[str]:
    """Of a model that was built twice over the same weights, the copy that is not in training mode."""
    plain = [tensor for tensor in judged if not training_nodes(net, [tensor])]
    covered = upstream(net.nodes, plain) & training.weights
    return [t for t in judged if t in plain or not upstream(net.nodes, [t]) & training.weights <= covered]


def _fed_by_hand(net: Net, training: Training, tensors: list[str]) -> list[str]:
    """Leave out a pipeline's own loose ends, and all that it feeds if the model is also fed by hand."""
    sources = [name for name, node in net.nodes.items() if is_source(node)]
    if not sources:
        return tensors
    piped = DataFlow(net.nodes).downstream(sources)
    of_model = [tensor for tensor in tensors if node_of(tensor) in training.layered]
    if any(node_of(tensor) not in piped for tensor in of_model):
        return [tensor for tensor in tensors if node_of(tensor) not in piped]
    return of_model or tensors


def _tensors(net: Net, node: NodeDef) -> list[str]:
    dtypes = net.dtypes(node) if net.tables.op(node.op) else [0]
    return [
        f"{node.name}:{port}"
        for port, dtype in enumerate(dtypes)
        if dtype not in (RESOURCE, VARIANT) and not (port and node.op.startswith(("FusedBatchNorm", *MERGE)))
    ]


def _is_leftover(net: Net, node: NodeDef) -> bool:
    """A loop's counter, or a shape that was asked for and never used."""
    source = net.op_of(node.input[0]) if node.op == "Identity" and "/" in node.name else node.op
    return source in (*EXIT, *LOOPS, *_MEASURES, "TensorArraySizeV3") or net.is_constant(node.name)


def _is_anonymous(node: NodeDef) -> bool:
    """Whether a library made the node on its way to something else."""
    return "/" in node.name and has_default_name(node) and node.op not in ("Softmax", "Sigmoid")


def _is_titled(node: NodeDef) -> bool:
    return is_named_as_result(node) and not has_default_name(node)
