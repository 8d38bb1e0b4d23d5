"""Split a feature-column graph between preprocess.py and OpenVINO, by what its ops do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from opkiln.errors import BuildError
from opkiln.export.openvino.exact.integers import DIVISIONS
from opkiln.export.openvino.refusals import text_output
from opkiln.export.openvino.splitting.batch import BATCH_SIZE, batch_size_from, with_any_batch
from opkiln.export.openvino.splitting.features import (
    Feature,
    assertions,
    describe,
    features_behind,
    find_features,
)
from opkiln.export.openvino.splitting.frozen import Frozen
from opkiln.export.openvino.splitting.lookups import EmbeddingTable, densify
from opkiln.export.openvino.splitting.program import HostProgram, StepOutput
from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.tensors import FLOAT, INT64, RESOURCE, STRING, Shape, split, write_shape

#: Ops with an output of one entry for each value present, whose length is no multiple of the batch size.
_RAGGED = frozenset(
    {
        "Where",
        "SparseCross",
        "SparseReshape",
        "SparseReorder",
        "SparseSlice",
        "SparseFillEmptyRows",
        "StringSplit",
        "StringSplitV2",
    }
)
_MOST_NAMED = 8
_ENDS_RAGGED = frozenset({"Padded", "SparseToDense", "ScatterNd", "ConcatV2"})


@dataclass(frozen=True)
class ModelInput:
    name: str
    node: str
    dtype: int
    shape: Shape
    port: StepOutput


@dataclass(frozen=True)
class Halves:
    """A model as the steps of preprocess.py, and a graph for OpenVINO that takes their results."""

    features: list[Feature]
    """Those that the outputs depend on."""
    unused: list[Feature]
    batch: int | None
    program: HostProgram
    graph: GraphDef
    """OpenVINO's share. The constants named in `embeddings` have no value yet."""
    embeddings: list[EmbeddingTable]
    inputs: list[ModelInput]
    outputs: dict[str, str]


def split_model(frozen: Frozen, inputs: Mapping[str, Sequence[str]], outputs: Mapping[str, str]) -> Halves:
    found, batch = find_features(frozen, inputs)
    frozen = Frozen(with_any_batch(frozen.graph, batch) if batch else frozen.graph, frozen.lookup_tables)
    used = {feature for tensor in outputs.values() for feature in features_behind(frozen, tensor, found)}
    names = [feature.column.name for feature in found if feature in used]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise BuildError(f'the model parses the column "{twice[0]}" twice, which is unsupported')
    dense = densify(frozen)
    features = describe(frozen, [feature for feature in found if feature in used], dense.lookups)
    program = HostProgram(frozen, features)
    sides = _Sides(frozen, program, features)
    graph, handed, results = _model_graph(frozen, sides, dense.replacements, outputs)
    if not handed:
        raise BuildError(
            f"{', '.join(outputs)} does not depend on any input", mend="choose another with --output"
        )
    for node, predicate in assertions(frozen):
        if sides.computable(predicate) and (behind := features_behind(frozen, predicate, features)):
            message = f"a row's {_quoted(behind)} fails the model's check {node.name}"
            program.add("Assert", [program.port(predicate)], message=message)
    kept = {node.name for node in graph.node}
    return Halves(
        features=features,
        unused=[feature for feature in found if feature not in used],
        batch=batch,
        program=program,
        graph=graph,
        embeddings=[table for table in dense.embeddings if table.node in kept],
        inputs=_named(frozen, features, handed, taken=set(outputs)),
        outputs=results,
    )


class _Sides:
    """Which tensors the host can compute, and which it should."""

    def __init__(self, frozen: Frozen, program: HostProgram, features: Sequence[Feature]) -> None:
        self.frozen, self.program, self.features = frozen, program, features
        self._computable = set(program.sources)
        self._ragged = {
            tensor for feature in features if feature.column.sparse for tensor in feature.tensors[:2]
        }
        self._hosted = set(program.sources)
        self._values = {feature.values for feature in features}
        self._varying = set(self._values)
        for node in frozen.ancestors(frozen.nodes).values():
            self._classify(node)

    def _classify(self, node: NodeDef) -> None:
        inputs, outputs = self.frozen.inputs(node), self.frozen.outputs(node)
        if not (self.program.supports(node) and self._computable.issuperset(inputs)):
            return
        self._computable.update(outputs)
        ragged = node.op in _RAGGED or not self._ragged.isdisjoint(inputs)
        if ragged and node.op not in _ENDS_RAGGED:
            self._ragged.update(outputs[:1] if node.op == "SparseReshape" else outputs[:2])
        # OpenVINO's CPU plugin narrows int64 to int32, and FP16 would move the edges of buckets.
        widens = node.op == "Cast" and self.frozen.dtype(inputs[0]) != FLOAT
        raw = widens and self.frozen.skip(inputs[0], "ExpandDims") in self._values
        if node.op not in ("Shape", "Size") and not self._varying.isdisjoint(inputs):
            self._varying.update(outputs)
        divides = node.op in DIVISIONS and node.attr["T"].type == INT64 and outputs[0] in self._varying
        if ragged or raw or divides or node.op in ("Padded", "Bucketize") or self.needs_host(node):
            self._hosted.update(outputs)

    def needs_host(self, node: NodeDef) -> bool:
        types = [*node.attr["_output_types"].list.type]
        for name, port in map(split, self.frozen.inputs(node)):
            types += self.frozen.nodes[name].attr["_output_types"].list.type[port : port + 1]
        return STRING in types or "Table" in node.op

    def computable(self, tensor: str) -> bool:
        return self.frozen.origin(tensor) in self._computable

    def hosted(self, tensor: str) -> bool:
        return tensor in self._hosted

    def refusals(self, tensor: str) -> list[str]:
        """The ops, with their columns, that keep the host from computing `tensor`."""
        reasons = []
        for node in self.program.blockers(tensor) or [self.frozen.producer(tensor)]:
            behind = features_behind(self.frozen, f"{node.name}:0", self.features)
            reasons.append(f'{node.op} "{node.name}"' + (f" (column {_quoted(behind)})" if behind else ""))
        return reasons


def _quoted(features: Sequence[Feature]) -> str:
    return ", ".join(f'"{feature.column.name}"' for feature in features)


def _model_graph(
    frozen: Frozen, sides: _Sides, replacements: Mapping[str, str], outputs: Mapping[str, str]
) -> tuple[GraphDef, dict[StepOutput, tuple[str, str]], dict[str, str]]:
    """The graph, the host's tensors that it reads (each with its placeholder), and its outputs."""
    graph = GraphDef(versions=frozen.graph.versions)
    handed: dict[StepOutput, tuple[str, str]] = {}
    pending: list[str] = []
    seen: set[str] = set()
    refused: dict[str, None] = {}

    def read(tensor: str) -> str:
        tensor = frozen.origin(tensor)
        while tensor in replacements:
            tensor = frozen.origin(replacements[tensor])
        node = frozen.producer(tensor)
        if sides.hosted(tensor) and frozen.dtype(tensor) not in (STRING, RESOURCE):
            port = sides.program.port(tensor)
            if port not in handed:
                handed[port] = (tensor, f"opkiln_input_{len(handed)}")
                placeholder = graph.node.add(name=handed[port][1], op="Placeholder")
                placeholder.attr["dtype"].type = frozen.dtype(tensor)
                write_shape(placeholder.attr["shape"].shape, None)
            return handed[port][1]
        if node.op in ("Padded", "Placeholder") or sides.needs_host(node):
            refused.update(dict.fromkeys(sides.refusals(tensor)))
        elif node.name not in seen:
            seen.add(node.name)
            pending.append(node.name)
        return tensor

    results: dict[str, str] = {}
    for key, tensor in outputs.items():
        if frozen.dtype(tensor) == STRING:
            raise text_output(key)
        results[key] = graph.node.add(
            name=f"opkiln_output_{len(results)}", op="Identity", input=[read(tensor)]
        ).name
    while pending:
        node = frozen.nodes[pending.pop()]
        if node.op == BATCH_SIZE:
            batch_size_from(graph, "opkiln_input_0")
            continue
        copy = graph.node.add(
            name=node.name, op=node.op, input=[read(tensor) for tensor in frozen.inputs(node)]
        )
        for name, value in node.attr.items():
            if not name.startswith("_"):
                copy.attr[name].CopyFrom(value)
            if value.HasField("func") and not graph.HasField("library"):
                graph.library.CopyFrom(frozen.graph.library)
    if refused:
        raise BuildError(
            "neither preprocess.py nor OpenVINO supports " + "; ".join(list(refused)[:_MOST_NAMED]),
            mend="do that step before the model, and export the model without it",
        )
    return graph, handed, results


def _named(
    frozen: Frozen, features: Sequence[Feature], handed: Mapping[StepOutput, tuple[str, str]], taken: set[str]
) -> list[ModelInput]:
    """Name each input for the columns that it comes from."""

    def label(tensor: str) -> str:
        padded = frozen.made_by(tensor, "Padded")
        values = padded[2] if padded else tensor
        name = "_X_".join(feature.column.name for feature in features_behind(frozen, values, features))
        ops = {node.op for node in frozen.ancestors([values]).values()}
        if any(tensor in feature.tensors[2:] for feature in features):
            return f"{name}_shape"
        if "SegmentMax" in ops:
            return f"{name}_length"
        return f"{name}_bucketized" if "Bucketize" in ops and "SparseCross" not in ops else name or "constant"

    inputs = []
    for base, port in sorted((label(tensor), port) for port, (tensor, _) in handed.items()):
        candidates = chain([base], (f"{base}_{number}" for number in count(2)))
        name = next(candidate for candidate in candidates if candidate not in taken)
        taken.add(name)
        tensor, node = handed[port]
        shape = frozen.shape(tensor)
        shape = (None, *shape[1:]) if shape and BATCH_SIZE in frozen.nodes else shape
        inputs.append(ModelInput(name, node, frozen.dtype(tensor), shape, port))
    return inputs
