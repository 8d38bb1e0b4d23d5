"""A model's inputs and outputs."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from typing_extensions import TypedDict  # pydantic reads typing's own only from Python 3.12 on.

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import EXIT, MERGE, data_inputs
from opkiln.graphs.ir.tensors import (
    BOOL,
    RESOURCE,
    STRING,
    VARIANT,
    Shape,
    dtype_name,
    full_name,
    node_of,
    numpy_dtype,
)

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_LABELS = re.compile("label|target|y_true|ground_?truth", re.IGNORECASE)
_TRAINING = re.compile(
    r"(^|[/_])(phase|(is_?)?train(ing|able)?(_?(mode|phase|flag|pl|ph|placeholder))?)(_[0-9]+)?$", re.I
)
#: Flags that are true when the model is not training.
_NOT_TRAINING = re.compile(r"(^|[/_])(not?|non|(test|eval|infer|predict|valid)[a-z]*)_[^/]*$", re.I)
_KERAS_PHASE = re.compile(r"(^|/)keras_learning_phase(_[0-9]+)?$")
_NOT_FOR_INFERENCE = re.compile(
    r"(Resource)?(Sparse)?Apply|Assign|Save|Restore|.*Summary|.*Grad$|.*BackpropFilter|.*CrossEntropy|"
    r"Is.*Initialized|VarIsInitializedOp|Assert|Print|Switch|NextIteration|LoopCond|Placeholder"
)


class TensorEntry(TypedDict, total=False):
    """An input or output, as a manifest lists it."""

    name: str
    dtype: str | None
    shape: list[int | None] | None
    tensor: str
    """What the original model calls an output that was renamed."""


@dataclass(frozen=True)
class TensorSpec:
    name: str
    """With the output's number: "image:0"."""
    dtype: int = 0
    """0 when it is not known."""
    shape: Shape = None

    def as_data(self) -> TensorEntry:
        shape = None if self.shape is None else list(self.shape)
        return {"name": self.name, "dtype": dtype_name(self.dtype) if self.dtype else None, "shape": shape}

    def __str__(self) -> str:
        sizes = (
            "..."
            if self.shape is None
            else ", ".join("?" if size is None else str(size) for size in self.shape)
        )
        return f"{self.name} {dtype_name(self.dtype) if self.dtype else 'unknown'}[{sizes}]"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()

    @property
    def input_names(self) -> list[str]:
        return [spec.name for spec in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [spec.name for spec in self.outputs]


def describe(net: Net, tensor: str) -> TensorSpec:
    return TensorSpec(full_name(tensor), net.dtype(tensor), net.shape(tensor))


def is_training_flag(net: Net, node: NodeDef) -> bool:
    """Whether an input is Keras's learning phase, or a boolean scalar that is named like `is_training`."""
    if node.op not in (*PLACEHOLDERS, "PlaceholderWithDefault") or net.shape(node.name) not in (None, ()):
        return False
    dtype = net.dtype(node.name)
    if _KERAS_PHASE.search(node.name):
        return numpy_dtype(dtype) is not None and dtype != STRING
    return dtype == BOOL and bool(_TRAINING.search(node.name)) and not _NOT_TRAINING.search(node.name)


def infer_outputs(net: Net, fed: Collection[str] = ()) -> list[str]:
    """The tensors that nothing reads and that depend on an input, less those that only training needs.

    With `fed`, the names of the input nodes, only outputs that need no other placeholder count.
    """
    readers: dict[str, list[str]] = {}
    for name, node in net.nodes.items():
        for tensor in data_inputs(node) if name not in fed else ():
            readers.setdefault(node_of(tensor), []).append(name)

    def downstream(names: Iterable[str], stop: Collection[str] = ()) -> set[str]:
        waiting = list(names)
        reached = set(waiting)
        while waiting:
            following = [name for name in readers.get(waiting.pop(), ()) if name not in reached]
            following = [name for name in following if net.op_of(name) not in stop]
            reached.update(following)
            waiting += following
        return reached

    def named(*ops: str) -> list[str]:
        return [
            n for n, node in net.nodes.items() if node.op.startswith(ops) and not is_training_flag(net, node)
        ]

    inputs = [name for name in named("Placeholder") if net.op_of(name) in PLACEHOLDERS]
    sources = fed or [*inputs, *named("Decode", "IteratorGetNext")] or named("PlaceholderWithDefault")
    is_trainable = bool(named("Variable", "VarHandleOp"))
    live = downstream(sources, stop=("Shape", "Size", "Rank")) or downstream(sources)
    live -= downstream(
        name for name in inputs if (name not in fed if fed else is_trainable and _LABELS.search(name))
    )
    live -= downstream(
        n for n, node in net.nodes.items() if node.op.endswith(("CrossEntropyWithLogits", "Grad"))
    )
    read = {node_of(tensor) for node in net.nodes.values() for tensor in node.input}
    ends = [
        node
        for name, node in net.nodes.items()
        if name in live and name not in read and name not in fed
        if not _NOT_FOR_INFERENCE.match(node.op) and not net.depth(name)
    ]
    ends = [node for node in ends if not _is_leftover(net, node)] or ends
    if is_trainable:  # Nothing has pruned its loose ends yet. Its author named the ones that matter.
        ends = [node for node in ends if not _has_default_name(node)] or ends
    # A frozen tf.function marks its results with these names.
    results = [
        node for node in ends if node.op == "Identity" and re.fullmatch("Identity(_[0-9]+)?", node.name)
    ]
    return [
        f"{node.name}:{port}"
        for node in sorted(results or ends, key=lambda node: (len(node.name) if results else 0, node.name))
        for port, dtype in enumerate(net.dtypes(node) or [0])
        if dtype not in (RESOURCE, VARIANT) and not (port and node.op.startswith(("FusedBatchNorm", *MERGE)))
    ]


def _is_leftover(net: Net, node: NodeDef) -> bool:
    """A loop's counter, or a shape that was asked for and never used."""
    source = net.op_of(node.input[0]) if node.op == "Identity" and "/" in node.name else node.op
    return source in (*EXIT, "Shape", "Size", "Rank", "TensorArraySizeV3") or net.is_constant(node.name)


def _has_default_name(node: NodeDef) -> bool:
    last = re.sub("_[0-9]+$", "", node.name.rpartition("/")[2]).replace("_", "").casefold()
    return "/" in node.name and node.op.casefold().startswith(last) and node.op not in ("Softmax", "Sigmoid")
