"""Translate the host's share of a graph into steps for preprocess.py. Equal work becomes one step."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from opkiln.export.openvino.preprocess.cells import to_word
from opkiln.export.openvino.preprocess.ops import OPS
from opkiln.export.openvino.splitting.batch import BATCH_SIZE
from opkiln.export.openvino.splitting.features import Feature
from opkiln.export.openvino.splitting.frozen import Frozen, LookupEntries
from opkiln.graphs.ir.messages import AttrValue, NodeDef
from opkiln.graphs.ir.tensors import BFLOAT16, FLOATS, HALF, INTEGERS, dtype_name, node_of, split, to_array

StepOutput = tuple[int, int]
"""A step's number, and one of its outputs."""


class HostProgram:
    """The steps of preprocess.json, which grow as tensors are asked for."""

    def __init__(self, frozen: Frozen, features: Sequence[Feature]) -> None:
        self.frozen = frozen
        self.steps: list[dict[str, Any]] = []
        self.lookup_tables: dict[str, LookupEntries] = {}
        self.sources = {
            tensor: (feature.column.name, port)
            for feature in features
            for port, tensor in enumerate(feature.tensors)
        }
        self._numbers: dict[str, int] = {}
        self._ports: dict[str, StepOutput] = {}

    def supports(self, node: NodeDef) -> bool:
        attr = node.attr
        if node.name in self.frozen.lookup_tables or node.op == BATCH_SIZE:
            return True
        if node.op not in OPS or {HALF, BFLOAT16} & set(attr["_output_types"].list.type):
            return False
        if node.op == "AsString":
            return attr["T"].type in INTEGERS and attr["width"].i < 0
        if node.op == "SparseCross":
            return bool(attr["hashed_output"].b)
        return "batch_dims" not in attr or attr["batch_dims"].i == 0

    def blockers(self, tensor: str) -> list[NodeDef]:
        """The nodes between the columns and `tensor` that there is no NumPy version of."""
        pending, seen = [self.frozen.origin(tensor)], {}
        while pending:
            if (tensor := pending.pop()) not in self.sources and node_of(tensor) not in seen:
                seen[node_of(tensor)] = node = self.frozen.producer(tensor)
                pending += self.frozen.inputs(node)
        return [node for node in reversed(seen.values()) if not self.supports(node)]

    def port(self, tensor: str) -> StepOutput:
        """Add the steps that compute `tensor`."""
        tensor = self.frozen.origin(tensor)
        if tensor not in self._ports:
            self._ports[tensor] = self._translate(tensor)
        return self._ports[tensor]

    def add(self, op: str, inputs: Sequence[StepOutput] = (), **attrs: Any) -> int:
        step = {"op": op, "inputs": list(inputs), "attrs": attrs}
        number = self._numbers.setdefault(json.dumps(step, sort_keys=True), len(self.steps))
        if number == len(self.steps):
            self.steps.append(step)
        return number

    def _translate(self, tensor: str) -> StepOutput:
        frozen, (name, port) = self.frozen, split(tensor)
        node = frozen.nodes[name]
        if tensor in self.sources:
            column, port = self.sources[tensor]
            return self.add("Given", name=f"column {column}"), port
        if node.op == BATCH_SIZE:
            return self.add("Given", name="batch size"), 0
        if name in frozen.lookup_tables:
            known = (key for key, table in self.lookup_tables.items() if table == frozen.lookup_tables[name])
            key = next(known, str(len(self.lookup_tables)))
            self.lookup_tables[key] = frozen.lookup_tables[name]
            return self.add("Given", name=f"table {key}"), 0
        if node.op == "Const":
            return self._constant(to_array(node.attr["value"].tensor))
        inputs = frozen.inputs(node)
        if node.op == "Cast" and frozen.dtype(inputs[0]) == frozen.dtype(tensor):
            return self.port(inputs[0])
        if node.op in ("RealDiv", "Div") and frozen.dtype(tensor) in FLOATS:
            divisor = frozen.constant(inputs[1])
            if divisor is not None and divisor.all():
                # TensorFlow multiplies by the reciprocal, which can round across a bucket's edge.
                reciprocal = self._constant(np.reciprocal(divisor.astype(dtype_name(frozen.dtype(tensor)))))
                return self.add("Mul", [self.port(inputs[0]), reciprocal]), 0
        ports = [self.port(source) for source in inputs]
        if node.op != "Padded":
            return self.add(node.op, ports, **_attributes(node)), port
        number = self.add(node.op, ports)
        if "limit" in node.attr:  # Set afterwards, so that columns with and without a table share the step.
            attrs, limit = self.steps[number]["attrs"], node.attr["limit"].i
            attrs["limit"] = min(attrs.get("limit", limit), limit)
        return number, 0

    def _constant(self, array: Any) -> StepOutput:
        array = np.asarray(array)
        values = [to_word(item) if isinstance(item, bytes) else item for item in array.ravel().tolist()]
        return self.add("Const", values=values, dtype=array.dtype.name, shape=array.shape), 0


def _attributes(node: NodeDef) -> dict[str, Any]:
    """The attributes that the op's NumPy version takes by keyword."""
    function = OPS[node.op]
    parameters = inspect.signature(function).parameters.values() if inspect.isfunction(function) else ()
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    names += [name for name in node.attr if name.endswith("_mask")]
    return {name: _plain(node.attr[name]) for name in sorted(names)}


def _plain(attr: AttrValue) -> Any:
    kind = attr.WhichOneof("value")
    if kind in ("list", None):
        return [*attr.list.i, *attr.list.f]
    value = getattr(attr, kind)
    if kind == "type":
        return dtype_name(value)
    return to_word(value) if kind == "s" else value
