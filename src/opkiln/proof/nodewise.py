"""Find the node at which an export computes something else than its model.

Whole graphs can part for an innocent reason: rounding that a tie or a cancellation blows up. So each node of
the model is given the very inputs that it had in the export. Whatever still differs is that node's own doing.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opkiln.graphs.ir.messages import GraphDef, NodeDef, serialize
from opkiln.graphs.ir.order import ENTER, EXIT, FORKS, MERGE, Nodes, data_inputs, needed, op_set
from opkiln.graphs.ir.ranges import PASSING
from opkiln.graphs.ir.references import sharing_memory
from opkiln.graphs.ir.tensors import STRING, Array, full_name, node_of, numpy_dtype, split
from opkiln.proof.compare import TOLERANCE, Outputs, gap, magnitude
from opkiln.proof.draws import is_random
from opkiln.proof.pair import Pair
from opkiln.proof.samples import Feeds
from opkiln.proof.wheel import Run, Trial, failing_node

#: Ops with float outputs that jump, and have one right answer all the same.
_EXACT = op_set("""
    Ceil Floor FloorDiv FloorMod Mod NonMaxSuppressionV5 Rint Round Sign TopK TopKV2 TruncateDiv TruncateMod
""")
#: Ops that add up many terms, in an order that decides on their last digits and on what overflows.
_SUMMING = re.compile(
    "AddN|AvgPool|Conv|Cum|Einsum|FFT|LRN|Loss|MatMul|Matrix|Mean|Norm|Prod|Resize|Softmax|Sum"
)
_SUPPRESSION = "NonMaxSuppression"
_OTHER_ORDER = "equal scores in another order"
_SUMMING_TOLERANCE = 1e-2
#: Kernels differ by this much near zero, as where one flushes a sigmoid.
_NEGLIGIBLE = 1e-5
#: Inputs are moved by this many units in the last place, to see how far rounding can move a node.
_NUDGE = 8
#: A node may be off by this many times as much.
_LEEWAY = 16
#: The exponential of more than this overflows a float32.
_LARGEST_EXPONENT = 80


@dataclass(frozen=True)
class NodeFault:
    node: str | None
    """None if no node could be singled out."""
    detail: str
    is_open: bool = False
    """Whether the producer's own answer is an arbitrary one, so that no other is wrong."""

    def __str__(self) -> str:
        return f'the first node to differ is "{self.node}", which {self.detail}' if self.node else self.detail


def find_faults(pair: Pair, runs: Sequence[Feeds], executed: Collection[str]) -> list[NodeFault | None]:
    """Each run's first faulty node, or None where rounding explains all. The runs took the same branches."""
    watched = _watched(pair, executed)
    judged = [tensor for tensor in watched if not is_random(pair.nodes[node_of(tensor)], pair.lowered.tables)]
    (exported,) = pair.in_wheel([Trial(pair.wheel.graph, watched, runs, fresh=pair.original.fresh)])
    known = [{**feeds, **run.outputs} for feeds, run in zip(runs, exported.runs, strict=True)]
    if exported.error:
        return [NodeFault(None, "its nodes cannot be compared one by one")] * len(runs)
    # A tensor that is fed is not computed, so a twin of its node computes it. Messages merge by joining.
    twins = GraphDef()
    for name in dict.fromkeys(map(node_of, judged)):
        twins.node.add().CopyFrom(pair.nodes[name])
        twins.node[-1].name = f"{name}/opkiln/twin"
    fetch = ["{}/opkiln/twin:{}".format(*split(tensor)) for tensor in judged]
    nudged = [nudge(values, direction) for values in known for direction in (0, 1, -1)]
    apart, original, plain = pair.producer.run(
        [
            Trial(pair.plain + serialize(twins), fetch, nudged, pair.rewind, fresh=pair.original.fresh),
            replace(pair.original, feeds=[nudge(feeds, way) for feeds in runs for way in (0, 1, -1)]),
            replace(pair.original, feeds=runs, graph=pair.plain, setup=pair.rewind),
        ]
    )
    faults = []
    for at, values in enumerate(known):
        answers = [
            dict(zip(judged, run.outputs.values(), strict=False)) for run in apart.runs[3 * at : 3 * at + 3]
        ]
        overflows = not all(map(_is_finite, values.values()))
        fault = None if overflows else _freezing(original.runs[3 * at : 3 * at + 3], plain.runs[at])
        if not fault and (refusing := failing_node(apart.runs[3 * at].error or "")):
            fault = _unseen_ties(pair, refusing, values)
        faults.append(fault or _first_fault(pair, values, answers))
    return faults


def _watched(pair: Pair, executed: Collection[str]) -> list[str]:
    """The numeric tensors of both graphs that a run can fetch: none in a loop or a dead branch."""
    net, found = pair.lowered, []
    # An output that nothing reads may never have been written.
    read = {*pair.original.fetch, *(full_name(t) for node in pair.nodes.values() for t in data_inputs(node))}
    read -= _flows(pair.nodes)
    # The value of a reference variable depends on when it is looked at, and a write must not run twice.
    changing = sharing_memory(pair.nodes)
    for name, node in pair.nodes.items():
        if name not in net.nodes or not node.input or net.is_constant(name) or node.op in (*FORKS, *ENTER):
            continue
        if pair.flow.loop_depth[name] or (pair.flow.gates[name] and name not in executed):
            continue
        if not changing.isdisjoint(map(node_of, data_inputs(node))):
            continue
        op = net.tables.op(node.op)
        if op is None or "TensorArray" in node.op or (op.stateful and not is_random(node, net.tables)):
            continue
        dtypes = net.dtypes(node)[: 1 if name in pair.rewritten or node.op in MERGE else None]
        for port, dtype in enumerate(dtypes):
            tensor = f"{name}:{port}"
            if tensor in read and dtype != STRING and numpy_dtype(dtype) and net.dtype(tensor) == dtype:
                found.append(tensor)
    return found


def _flows(nodes: Nodes) -> set[str]:
    """The floats that make a TensorArray's reads wait for its writes. If one were fed, they would not."""
    waiting = [t for node in nodes.values() if "TensorArray" in node.op for t in data_inputs(node)[1:][-1:]]
    found: set[str] = set()
    while waiting:
        tensor = full_name(waiting.pop())
        node = nodes[node_of(tensor)]
        if tensor not in found and node.op in (*PASSING, *FORKS):
            found.add(tensor)
            waiting += data_inputs(node)[: None if node.op in MERGE else 1]
    return found


def nudge(values: Feeds, direction: int) -> Feeds:
    """Move each float a little up or down. The other direction moves each the other way."""
    moved, random = dict(values), np.random.RandomState(0)
    for name, array in values.items():
        if direction and array.dtype.kind in "fc":
            signs = random.randint(0, 2, array.shape, np.int8) * 2 - 1
            step = (direction * _NUDGE * np.finfo(array.dtype).eps * signs).astype(array.dtype)
            with np.errstate(all="ignore"):
                moved[name] = np.asarray(array * (1 + step), array.dtype)
    return moved


def _first_fault(pair: Pair, values: Feeds, answers: Sequence[Outputs]) -> NodeFault | None:
    """`answers` are the producer's for each node: on the export's `values`, then on nudged ones."""
    right, *nudged = answers
    if not right and all(map(_is_finite, values.values())):
        return NodeFault(None, "the producer refuses the tensors that the exported nodes give")
    fed, left_open = set(map(node_of, values)), None
    for tensor, expected in right.items():
        got, node = values[tensor], pair.nodes[node_of(tensor)]
        if not gap(expected, got):
            continue
        if _SUPPRESSION in node.op and "suppression-ties" in pair.producer.lacks and _has_ties(node, values):
            left_open = left_open or NodeFault(node.name, f"takes {_OTHER_ORDER}", is_open=True)
            continue
        if unseen := _unseen_ties(pair, node.name, values):
            left_open = left_open or unseen
            continue
        cone = needed(pair.nodes, data_inputs(node), stop=fed)
        inputs = [array for name, array in values.items() if node_of(name) in cone]
        moved = [gap(expected, run[tensor]) if run else np.inf for run in nudged]
        if detail := _difference(node, _is_direct(pair, node, values), inputs, expected, got, max(moved)):
            is_saturating = node.name not in pair.rewritten and _is_near_the_limit(expected)
            if not is_saturating:
                return NodeFault(node.name, detail)
    return left_open


def _has_ties(suppression: NodeDef, values: Feeds) -> bool:
    scores = values.get(full_name(suppression.input[1]))
    return scores is not None and len(np.unique(scores)) < scores.size


def _unseen_ties(pair: Pair, name: str, values: Feeds) -> NodeFault | None:
    """A suppression in a loop that the node reads. Its scores cannot be fetched, and may have been equal."""
    if "suppression-ties" not in pair.producer.lacks or name not in pair.nodes:
        return None
    fed = set(map(node_of, values))
    for node in needed(pair.nodes, data_inputs(pair.nodes[name]), stop=fed).values():
        if _SUPPRESSION in node.op and node.name not in fed:
            return NodeFault(node.name, f"is in a loop, and may take {_OTHER_ORDER}", is_open=True)
    return None


def _is_direct(pair: Pair, node: NodeDef, values: Mapping[str, Array]) -> bool:
    """Whether the node alone lies between the fed tensors and its output, and no loop or unwatched node."""
    return node.op not in EXIT and all(
        full_name(tensor) in values or pair.lowered.is_constant(tensor) or pair.lowered.op_of(tensor) in FORKS
        for tensor in data_inputs(node)
    )


def _difference(
    node: NodeDef, is_direct: bool, inputs: list[Array], right: Array, got: Array, noise: float
) -> str | None:
    """How `got` is wrong, unless rounding or overflow explains it. `noise` is how far nudging moved it."""
    floats = [array for array in inputs if array.dtype.kind in "fc"]
    if not all(map(_is_finite, floats)) or any(map(_has_denormals, floats)):
        return None
    is_exact = is_direct and (right.dtype.kind not in "fc" or node.op in _EXACT)
    is_summing = not is_direct or bool(_SUMMING.search(node.op))
    multiplies = is_summing or _SUPPRESSION in node.op  # The area of a box may overflow.
    if multiplies and any(magnitude([array]) > np.sqrt(np.finfo(array.dtype).max) for array in floats):
        return None
    if node.op == "Cast" and right.dtype.kind in "iu" and not _can_hold(right, floats):
        return None  # C++ leaves the result open.
    size = magnitude([right])
    if not is_exact and noise > (size / 10 if right.dtype.kind in "fc" else 0):
        return None
    if got.shape != right.shape:
        return f"has shape {list(got.shape)}, not {list(right.shape)}"
    counted = np.isfinite(right)
    if not is_direct and magnitude(floats) > _LARGEST_EXPONENT:
        counted &= np.isfinite(got)
    allowed = 0.0
    if right.dtype.kind in "fc":
        allowed = (_SUMMING_TOLERANCE if is_summing else TOLERANCE) * size
        allowed += 0 if is_exact else _NEGLIGIBLE + _LEEWAY * noise
    right, got = right[counted], got[counted]
    if gap(right, got) <= allowed:
        return None
    with np.errstate(all="ignore"):
        worst = np.argmax((right != got) * (1 + np.abs(right.astype(complex) - got)))
    return f"gives {got[worst]!s} for {right[worst]!s}"


def _can_hold(integers: Array, floats: list[Array]) -> bool:
    limits = np.iinfo(integers.dtype)
    return all(((array > limits.min - 1.0) & (array < limits.max + 1.0)).all() for array in floats)


def _is_finite(array: Array) -> bool:
    return array.dtype.kind not in "fc" or bool(np.isfinite(array).all())


def _has_denormals(array: Array) -> bool:
    """Whether a single or double is so tiny that one kernel takes it for zero, and another does not."""
    return array.itemsize > 2 and bool(((array != 0) & (np.abs(array) < np.finfo(array.dtype).tiny)).any())


def _is_near_the_limit(array: Array) -> bool:
    """Whether a kernel may have clamped the value, as old ones do to an exponential."""
    return array.dtype.kind in "fc" and magnitude([array]) > np.finfo(array.dtype).max / 2


def _freezing(originals: Sequence[Run], plain: Run) -> NodeFault | None:
    """Compare the model with its frozen graph. Its runs on nudged inputs show how far rounding moves it."""
    original, *nudged = originals
    for name, right in original.outputs.items():
        allowed = 0.0
        if right.dtype.kind in "fc":
            noise = max((gap(right, run.outputs[name]) for run in nudged if not run.error), default=0)
            allowed = TOLERANCE * magnitude([right]) + _LEEWAY * noise
        if plain.error or gap(right, plain.outputs[name]) > allowed:
            return NodeFault(None, f"{name} already differs once the model is frozen")
    return None
