"""Find a model's features in its graph: their types and shapes, and what the graph does with their values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opkiln.errors import BuildError
from opkiln.export.openvino.preprocess.cells import Column, to_word
from opkiln.export.openvino.splitting.frozen import Frozen
from opkiln.export.openvino.splitting.lookups import Lookup
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.tensors import FLOATS, INTEGERS, STRING, dtype_name, node_of, read_shape

PARSERS = ("ParseExample", "ParseExampleV2")
COMPARISONS = ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual")
#: Ops that pass values on unchanged: the input that they come in by, and the output that they leave by.
_CARRIERS = dict.fromkeys(
    ("Cast", "ExpandDims", "Reshape", "Squeeze", "GatherNd", "GatherV2", "Unique"), (0, 0)
)
_CARRIERS |= {"SparseToDense": (2, 0), "SparseFillEmptyRows": (1, 1)}
_DTYPES = {"string", "bool", "float32", "float64", *map(dtype_name, INTEGERS)}


@dataclass(frozen=True)
class Feature:
    column: Column
    tensors: tuple[str, ...]
    """One dense tensor, or the indices, values and shape of a sparse one."""
    example: str | None = None
    """The tensor of serialised tf.Examples that it is parsed from."""

    @property
    def values(self) -> str:
        return self.tensors[1 if self.column.sparse else 0]


def find_features(frozen: Frozen, inputs: Mapping[str, Sequence[str]]) -> tuple[list[Feature], int | None]:
    """Every feature of the signature, by name, and the batch size if the graph fixes it."""
    features: list[Feature] = []
    batch = None
    for name, tensors in sorted(inputs.items()):
        if any(node_of(tensor) not in frozen.nodes for tensor in tensors):
            continue  # The outputs do not depend on it.
        shape = frozen.shape(tensors[0])
        parsers = [node for node in frozen.readers(tensors[0]) if node.op in PARSERS]
        if len(tensors) == 3:
            rank = (frozen.shape(tensors[2]) or (None,))[0] or 2
            column = Column(
                name, dtype_name(frozen.dtype(tensors[1])), (None, *[1] * (rank - 2)), sparse=True
            )
            features.append(Feature(column, tuple(tensors)))
            continue
        if parsers and shape != ():
            features += [feature for parser in parsers for feature in _parsed(frozen, parser, tensors[0])]
        elif not shape:
            found = "has no batch dimension" if shape == () else "has no known rank"
            raise BuildError(f'the input "{name}" {found}', mend="export it with a shape such as [None]")
        else:
            features.append(
                Feature(Column(name, dtype_name(frozen.dtype(tensors[0])), shape[1:]), (tensors[0],))
            )
        batch = batch or (shape or (None,))[0]
    return sorted(features, key=lambda feature: feature.column.name), batch


def _parsed(frozen: Frozen, parser: NodeDef, example: str) -> Iterator[Feature]:
    def constant(tensor: str) -> list[Any]:
        value = frozen.constant(frozen.skip(tensor, "Reshape"))
        if value is None:
            raise BuildError(
                f'{parser.op} "{parser.name}" computes its keys or defaults, which is unsupported'
            )
        return [to_word(item) if isinstance(item, bytes) else item for item in value.ravel().tolist()]

    inputs, outputs = frozen.inputs(parser), frozen.outputs(parser)
    sparse, shapes = len(parser.attr["sparse_types"].list.type), parser.attr["dense_shapes"].list.shape
    keys = [key for tensor in inputs[2 : len(inputs) - len(shapes)] for key in constant(tensor)]
    for index, key in enumerate(keys[:sparse]):
        tensors = tuple(outputs[index : 3 * sparse : sparse])
        yield Feature(
            Column(key, dtype_name(frozen.dtype(tensors[1])), (None,), sparse=True), tensors, example
        )
    for index, shape in enumerate(map(read_shape, shapes)):
        tensor, default = outputs[3 * sparse + index], constant(inputs[index - len(shapes)])
        column = Column(keys[sparse + index], dtype_name(frozen.dtype(tensor)), shape or ())
        if column.capacity is None:  # A FixedLenSequenceFeature's default is its padding.
            column = column._replace(blank=default[0], default=())
        elif default:
            column = column._replace(default=tuple(default))
        yield Feature(column, (tensor,), example)


def carriers(frozen: Frozen, feature: Feature) -> list[str]:
    """The tensors that hold a feature's values unchanged, though perhaps rearranged or cast."""

    def follow(reader: NodeDef, tensor: str) -> list[str]:
        way = _CARRIERS.get(reader.op)
        return [f"{reader.name}:{way[1]}"] if way and frozen.inputs(reader)[way[0]] == tensor else []

    return frozen.downstream(feature.values, follow)


def features_behind(frozen: Frozen, tensor: str, features: Sequence[Feature]) -> list[Feature]:
    read = {frozen.origin(tensor)}
    read.update(t for node in frozen.ancestors([tensor]).values() for t in frozen.inputs(node))
    return [feature for feature in features if read.intersection(feature.tensors)]


def describe(frozen: Frozen, features: Sequence[Feature], lookups: Sequence[Lookup]) -> list[Feature]:
    """Add what the graph reveals of each column: its blank value, its range, and whose weights it holds."""
    pairs = [(lookup.ids, lookup.weights) for lookup in lookups if lookup.weights]
    merges = (frozen.inputs(node) for node in frozen.graph.node if node.op == "SparseReorder")
    pairs += [(indices, values) for indices, values, _ in merges]  # A weighted indicator column.
    weighs: dict[str, set[str]] = {}
    for pair in pairs:
        ids, weights = (features_behind(frozen, tensor, features) for tensor in pair)
        if len(ids) == len(weights) == 1 and ids != weights:
            weighs.setdefault(weights[0].column.name, set()).add(ids[0].column.name)
    described = []
    for feature in features:
        column, tensors = feature.column, carriers(frozen, feature)
        if column.dtype not in _DTYPES or list(column.shape).count(None) > 1:
            kind = f"{column.dtype} {[None, *column.shape]}"
            raise BuildError(f'the column "{column.name}" is {kind}, which is unsupported')
        if not column.sparse and column.blank is None:
            column = column._replace(blank=_blank(frozen, feature, tensors, column.name in weighs))
        if frozen.dtype(feature.values) in INTEGERS:
            column = column._replace(limit=min(_limits(frozen, tensors, lookups), default=None))
        described.append(replace(feature, column=column._replace(weighs=sorted(weighs.get(column.name, ())))))
    return described


def _blank(frozen: Frozen, feature: Feature, tensors: Sequence[str], is_weight: bool) -> Any:
    """The value that Where(NotEqual(values, value)) drops, unless the column also serves as a number."""
    dtype = frozen.dtype(feature.values)
    if dtype == STRING:
        return ""
    readers = [node for tensor in tensors for node in frozen.readers(tensor)]
    dropping = [
        node
        for node in readers
        if node.op == "NotEqual" and any(reader.op == "Where" for reader in frozen.readers(node.name))
    ]
    whole = [tensor for tensor in tensors if frozen.skip(tensor, "Cast", "ExpandDims") == feature.values]
    numeric = any(
        node.op in ("Reshape", "Bucketize") and frozen.dtype(tensor) in FLOATS
        for tensor in whole
        for node in frozen.readers(tensor)
    )
    if not dropping or (numeric and not is_weight and feature.column.capacity is not None):
        return None
    value = frozen.scalar(frozen.inputs(dropping[0])[1])
    return None if value is None else np.array(value, feature.column.dtype).item()


def _limits(frozen: Frozen, tensors: Sequence[str], lookups: Sequence[Lookup]) -> Iterator[int]:
    """Sizes that the values must stay under: of tables that they index, and in assertions."""
    yield from (lookup.rows for lookup in lookups if lookup.ids in tensors)
    asserted = {frozen.skip(predicate, "All") for _, predicate in assertions(frozen)}
    for tensor in tensors:
        for node in frozen.readers(tensor):
            first, second = [*frozen.inputs(node), tensor][:2]
            if (
                node.op == "Less"
                and first == tensor
                and f"{node.name}:0" in asserted
                and frozen.scalar(second)
            ):
                yield frozen.scalar(second)
            elif node.op == "GatherV2" and second == tensor and frozen.scalar(frozen.inputs(node)[2]) == 0:
                partitioned = frozen.producer(tensor).op == "Unique"  # Counted whole among the lookups.
                if not partitioned and (rows := (frozen.shape(first) or (None,))[0]):
                    yield rows


def assertions(frozen: Frozen) -> Iterator[tuple[NodeDef, str]]:
    """Each check that the graph makes as it runs, and the tensor that must be true."""
    functions = {function.signature.name: function for function in frozen.graph.library.function}
    for node in frozen.graph.node:
        if node.op == "Assert":
            condition = frozen.inputs(node)[0]
            guard = frozen.made_by(condition, "Switch")
            if not guard or guard[0] == guard[1]:
                yield node, guard[1] if guard else condition
        elif node.op == "If" and "AssertGuard" in node.name.rpartition("/")[2]:
            failing = functions[node.attr["else_branch"].func.name]
            if any(inner.op == "Assert" for inner in failing.node_def):
                yield node, frozen.inputs(node)[0]
