"""Turn sparse embedding lookups into dense ones, which OpenVINO runs at any batch size.

TensorFlow reshapes a sparse tensor of ids, prunes it, fills its empty rows, gathers and sums segments. Here
the host hands over the ids as one [batch, length] array padded with -1, and the model gathers from a table
whose first row is zeros. Whatever part of that chain is not recognised simply stays on the host.
"""

from dataclasses import dataclass, field

import numpy as np

from opkiln.export.openvino.splitting.frozen import Frozen, constant_node, typed_node
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.tensors import FLOAT, INT32, INT64, Shape, node_of, numpy_dtype

COMBINERS = {"SparseSegmentSum": "sum", "SparseSegmentMean": "mean", "SparseSegmentSqrtN": "sqrtn"}


@dataclass(frozen=True)
class EmbeddingTable:
    """A constant that TensorFlow must work out, since partitions and `max_norm` shape it."""

    node: str
    fetch: str
    feed: str | None
    """Where to feed every id, or None if `fetch` is the whole table already."""
    rows: int


@dataclass(frozen=True)
class Lookup:
    """The flat ids and weights that one lookup starts from, and the size of its table."""

    ids: str
    weights: str | None
    rows: int


@dataclass
class DenseLookups:
    replacements: dict[str, str] = field(default_factory=dict)
    """What the model reads in place of a tensor. The host still reads the original."""
    embeddings: list[EmbeddingTable] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)


def densify(frozen: Frozen) -> DenseLookups:
    rewriter = _Rewriter(frozen)
    for node in frozen.graph.node:
        if node.op in COMBINERS:
            rewriter.unweighted(node)
        elif node.op == "SegmentSum":
            rewriter.weighted(node)
        elif node.op == "SparseToDense":
            rewriter.sparse_to_dense(node)
    return rewriter.result


@dataclass(frozen=True)
class _Bag:
    """One lookup's operands on the model's side."""

    vectors: str
    """[rows, length, size]; zeros where there is no id."""
    present: str
    """[rows, length, 1]; 1.0 or 0.0."""
    weights: str | None
    """[rows, length, 1]; 0.0 where there is no id."""
    zero_means_empty: bool


class _Rewriter:
    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self.result = DenseLookups()
        self._scope = ""

    def unweighted(self, node: NodeDef) -> None:
        self._scope = node.name
        data, positions, segments = self.frozen.inputs(node)
        if bag := self._bag(data, positions, segments, None):
            total = self._sum(bag.vectors)
            if COMBINERS[node.op] != "sum":
                count = self._op("Maximum", self._sum(bag.present), self._const(1.0))
                total = self._op(
                    "RealDiv", total, count if COMBINERS[node.op] == "mean" else self._op("Sqrt", count)
                )
            self.result.replacements[f"{node.name}:0"] = total

    def weighted(self, node: NodeDef) -> None:
        """SegmentSum(Gather(table, ids) * weights), and the sums of those weights that divide it."""
        frozen, self._scope = self.frozen, node.name
        product, segments = frozen.inputs(node)
        factors = frozen.made_by(product, "Mul")
        gathered = factors and frozen.made_by(factors[0], "GatherV2")
        weights = factors and frozen.made_by(factors[1], "Reshape")
        bag = (
            gathered
            and weights
            and self._bag(gathered[0], gathered[1], segments, frozen.skip(weights[0], "Cast"))
        )
        if not bag or not bag.weights:
            return
        self.result.replacements[f"{node.name}:0"] = self._sum(self._op("Mul", bag.vectors, bag.weights))
        for other in frozen.readers(segments):
            summed = frozen.inputs(other)[0] if other.op == "SegmentSum" else None
            power = frozen.made_by(summed, "Pow") if summed else []
            if summed == factors[1]:
                total = self._sum(bag.weights)
            elif power and power[0] == factors[1] and frozen.scalar(power[1]) == 2:
                total = self._sum(self._op("Mul", bag.weights, bag.weights))
            else:
                continue
            if bag.zero_means_empty:  # TensorFlow gives an empty row one weight of 1.
                total = self._op(
                    "AddV2", total, self._cast(self._op("Equal", total, self._const(0.0)), FLOAT)
                )
            self.result.replacements[f"{other.name}:0"] = total

    def sparse_to_dense(self, node: NodeDef) -> None:
        self._scope = node.name
        indices, shape, values, default = self.frozen.inputs(node)
        fill = self.frozen.scalar(default)
        if isinstance(fill, int | float) and self.frozen.shape(values) != ():
            self.result.replacements[f"{node.name}:0"] = self._dense(indices, shape, values, fill)

    def _bag(self, data: str, positions: str, segments: str, weights: str | None) -> _Bag | None:
        frozen = self.frozen
        unique = frozen.producer(positions)
        feed, ids = (
            (f"{unique.name}:0", frozen.inputs(unique)[0]) if unique.op == "Unique" else (None, positions)
        )
        rows = self._table_rows(data, feed)
        sliced = frozen.made_by(frozen.skip(segments, "Cast"), "StridedSlice")
        begin = frozen.constant(sliced[1]) if sliced else None
        if rows is None or begin is None or begin.tolist() != [0, 0]:  # The segments must be indices[:, 0].
            return None
        indices, positive = sliced[0], False
        filled = frozen.made_by(indices, "SparseFillEmptyRows")
        shape = filled[2] if filled else self._host("BoundingShape", [indices], INT64, (2,))
        zeroed = bool(filled) and self._drop_zeroing(frozen.producer(indices))
        if zeroed:
            indices, ids = filled[:2]
            weights = weights and frozen.made_by(weights, "SparseFillEmptyRows")[1]
            indices, ids, weights, positive = self._before_pruning(indices, ids, weights)
        self.result.lookups.append(Lookup(ids, weights, rows))
        table = self._op("Const", dtype=FLOAT)
        self.result.embeddings.append(EmbeddingTable(node_of(table), data, feed, rows))

        dense = self._dense(indices, shape, ids, -1, limit=rows)
        # Clipped before it is narrowed, or a very negative id would wrap round to a row of the table.
        clipped = self._cast(self._op("Maximum", dense, self._const(-1, frozen.dtype(ids))), INT32)
        shifted = self._op("AddV2", clipped, self._const(1))
        present = self._column(self._cast(self._op("Greater", shifted, self._const(0)), FLOAT))
        if weights:
            weights = self._column(self._cast(self._dense(indices, shape, weights, 0), FLOAT))
            weights = self._op("Mul", self._op("Relu", weights) if positive else weights, present)
        return _Bag(self._op("GatherV2", table, shifted, self._const(0)), present, weights, zeroed)

    def _table_rows(self, data: str, feed: str | None) -> int | None:
        """The number of ids, or None unless `data` is a float matrix that depends on the ids alone."""
        frozen = self.frozen
        shape = frozen.shape(data)
        above = frozen.ancestors([data], stop=[node_of(feed)] if feed else []).values()
        if (
            frozen.dtype(data) != FLOAT
            or (shape and len(shape) != 2)
            or any(n.op == "Placeholder" for n in above)
        ):
            return None
        if feed is None:
            return shape[0] if shape else None
        parts = {frozen.inputs(node)[0] for node in above if node.op in ("Gather", "GatherV2")}
        sizes = [(frozen.shape(part) or (None,))[0] for part in parts]
        return sum(size or 0 for size in sizes) if sizes and all(sizes) else None

    def _drop_zeroing(self, fill: NodeDef) -> bool:
        """Remove the Select that zeroes filled rows, if there is one: a sum of no vectors is zero already."""
        frozen = self.frozen
        masks = frozen.downstream(
            f"{fill.name}:2",
            lambda reader, _: frozen.outputs(reader) if reader.op in ("Reshape", "Tile") else [],
        )
        for select in (
            node for mask in masks for node in frozen.readers(mask) if node.op.startswith("Select")
        ):
            _, zeros, result = frozen.inputs(select)
            if frozen.made_by(zeros, "ZerosLike") == [result]:
                self.result.replacements[f"{select.name}:0"] = result
                return True
        return False

    def _before_pruning(
        self, indices: str, ids: str, weights: str | None
    ) -> tuple[str, str, str | None, bool]:
        """Undo the removal of negative ids and, if the flag says so, of weights that are not positive."""
        frozen, positive = self.frozen, False
        while True:
            steps = [self._retained(tensor) for tensor in (indices, ids, weights or ids)]
            if None in steps or len({step[1] for step in steps if step}) != 1:
                return indices, ids, weights, positive
            (all_indices, kept), (all_ids, _), (all_weights, _) = (step for step in steps if step)
            both = frozen.made_by(kept, "LogicalAnd")
            if both and frozen.scalar(frozen.inputs(frozen.producer(both[1]))[-1]) is True:
                kept = both[0]
            test = frozen.made_by(kept, "GreaterEqual", "Greater")
            subject = all_weights if frozen.producer(kept).op == "Greater" else all_ids
            if not test or test[0] != subject or frozen.scalar(test[1]) != 0:
                return indices, ids, weights, positive
            if frozen.producer(kept).op == "Greater":
                if not weights:
                    return indices, ids, weights, positive
                positive = True
            indices, ids, weights = all_indices, all_ids, weights and all_weights

    def _retained(self, tensor: str) -> tuple[str, str] | None:
        """(x, mask) for Gather(x, Where(mask))."""
        gather = self.frozen.made_by(tensor, "GatherV2")
        where = gather and self.frozen.made_by(self.frozen.skip(gather[1], "Reshape"), "Where")
        return (gather[0], where[0]) if where else None

    def _dense(self, indices: str, shape: str, values: str, fill: float, limit: int | None = None) -> str:
        """A sparse tensor as a padded one. Reshapes move into the model, so that columns share an input."""
        frozen = self.frozen
        if reshaped := frozen.made_by(indices, "SparseReshape"):
            dense = self._op(
                "Reshape", self._dense(reshaped[0], reshaped[1], values, fill, limit), reshaped[2]
            )
            shape = f"{node_of(indices)}:1"
        else:
            dtype, rank = frozen.dtype(values), (frozen.shape(shape) or (None,))[0]
            padding = self._const(fill, dtype)
            dense = self._host(
                "Padded", [indices, shape, values, padding], dtype, (None,) * rank if rank else None
            )
            if limit is not None:
                frozen.producer(dense).attr["limit"].i = limit
        if frozen.producer(shape).op != "Const":
            self.result.replacements.setdefault(shape, self._op("Shape", dense, out_type=INT64))
        return dense

    def _name(self, op: str) -> str:
        return f"{self._scope}/dense/{op}_{len(self.frozen.nodes)}"

    def _host(self, op: str, inputs: list[str], dtype: int, shape: Shape) -> str:
        return self.frozen.add(typed_node(self._name(op), op, inputs, dtype, shape))

    def _op(self, op: str, *inputs: str, **types: int) -> str:
        """A node for the model. It has no known type, which keeps it off the host."""
        node = NodeDef(name=self._name(op), op=op, input=inputs)
        for name, dtype in types.items():
            node.attr[name].type = dtype
        return self.frozen.add(node)

    def _const(self, value: float, dtype: int | None = None) -> str:
        array = np.array(value, numpy_dtype(dtype or (FLOAT if isinstance(value, float) else INT32)))
        return self.frozen.add(constant_node(self._name("Const"), array))

    def _cast(self, tensor: str, dtype: int) -> str:
        return self._op("Cast", tensor, DstT=dtype)

    def _column(self, tensor: str) -> str:
        return self._op("ExpandDims", tensor, self._const(2))

    def _sum(self, tensor: str) -> str:
        return self._op("Sum", tensor, self._const(1))
