"""Settle a model's inputs and outputs, and cut its graph down to what lies between them."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from opkiln.errors import InputError, suggest
from opkiln.graphs.ir import attrs, shapes
from opkiln.graphs.ir.edits import become, become_constant
from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Names, Nodes, by_name, needed
from opkiln.graphs.ir.signature import PLACEHOLDERS, Signature, TensorSpec, describe, is_training_flag
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import RESOURCE, dtype_name, full_name, node_of, numpy_dtype, split
from opkiln.graphs.passes.frozen_writes import mend_references
from opkiln.graphs.passes.functions import inline
from opkiln.graphs.passes.pipelines import (
    PARSERS,
    describe_input,
    embedded_data,
    embedded_files,
    entries,
    is_source,
    read_from,
)
from opkiln.graphs.passes.predictions import infer_outputs
from opkiln.graphs.passes.state import wait_for_fills
from opkiln.graphs.read.models import ModelFile
from opkiln.graphs.read.signatures import offered_signatures
from opkiln.graphs.support.runtime import Problem

NAME_THE_OUTPUTS = "name its outputs, and its inputs if it has no placeholder: --input TENSOR --output TENSOR"
_NAME_A_NODE = "name one of its nodes, as TensorBoard or Netron shows them"
#: On a placeholder that stands for a second or later output, the name of that tensor. It is not exported.
_CUT_AT = "_opkiln_cut_at"


@dataclass(frozen=True)
class Request:
    """What the user says of a model. Whatever is left out is inferred."""

    inputs: Sequence[TensorSpec] = ()
    outputs: Sequence[str] = ()
    sampled: Signature = field(default_factory=Signature)
    """The tensors that the samples hold."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The tensor for each key of a SavedModel's signature that could not be a node's name."""


@dataclass
class Cut:
    """A graph whose inputs are placeholders. It still has its functions and variables."""

    graph: GraphDef
    """For its versions and function library."""
    nodes: Nodes
    """Every node, needed or not."""
    signature: Signature
    renamed: dict[str, str]
    """An input such as "split:1" needs a placeholder with a name of its own."""
    flags: list[str]
    """Training flags that were set to false."""
    writes: list[NodeDef]
    """Updates of a frozen batch normalisation, as they were before they became plain ops."""
    changes: dict[str, list[str]] = field(default_factory=dict)
    """What the cut left to the app, in words, with the inputs that take its place."""

    def needed(self) -> Nodes:
        return needed(self.nodes, [*self.signature.input_names, *self.signature.output_names])


def open_net(model: ModelFile, tables: Tables, request: Request) -> Net:
    """The model's whole graph. Its functions are inlined only to reach a tensor inside one."""
    assert model.graph is not None
    nodes = by_name(model.graph)
    asked = [*(spec.name for spec in request.inputs), *request.outputs]
    if any(node_of(name) not in nodes for name in asked):
        nodes = inline(nodes, model.graph, tables).nodes
    return Net(needed(nodes, nodes), tables, model.graph.versions.producer)


def renamings(renamed: Mapping[str, str], signature: Signature) -> dict[str, str]:
    """A line for each input or output that has lost the name which its user knows, by its new name."""
    kept = {*signature.input_names, *signature.output_names}
    return {new: f"{old} is renamed to {new}" for old, new in renamed.items() if new in kept}


def resolve(net: Net, request: Request) -> Signature:
    """The model's inputs and outputs: as asked, else as sampled, else as inferred."""
    declared = [_checked_input(net, spec) for spec in request.inputs]
    outputs = [_existing(net, name, "output") for name in request.outputs]
    sampled = {spec.name: spec for spec in request.sampled.inputs}
    if not declared:
        declared = [describe_input(net, _existing(net, name, "sample input")) for name in sampled]
    if not outputs:
        outputs = [_existing(net, name, "sample output") for name in request.sampled.output_names]
        outputs += infer_outputs(net, [spec.name for spec in declared])
        outputs = outputs or infer_outputs(net)
    outputs = list(dict.fromkeys(outputs))
    if not declared:
        declared = [describe_input(net, name) for name in _inferred_inputs(net, outputs)]
    inputs = {spec.name: _with_rank(spec, sampled.get(spec.name)) for spec in declared}
    return Signature(tuple(inputs.values()), tuple(describe(net, name) for name in outputs))


def _inferred_inputs(net: Net, outputs: list[str]) -> list[str]:
    """The placeholders that the outputs need, and what an input pipeline hands them."""
    piped = entries(net, outputs)
    used = needed(net.nodes, outputs, stop=map(node_of, piped))
    nodes = [node for node in used.values() if not is_training_flag(net, node)]
    found = [f"{n.name}:0" for n in nodes if n.op in PLACEHOLDERS and net.dtype(n.name) != RESOURCE]
    optional = [n for n in nodes if n.op == "PlaceholderWithDefault" and net.is_constant(n.input[0])]
    inputs = [*found, *piped] or embedded_files(net, nodes) or [f"{node.name}:0" for node in optional]
    return sorted(inputs or embedded_data(net, used))


def how_to_find_outputs(model: ModelFile, naming: str = NAME_THE_OUTPUTS) -> str:
    """Advice for a model whose outputs cannot be inferred. In TensorFlow 2 only a signature gives them."""
    if model.meta is not None and model.meta.HasField("object_graph_def") and not offered_signatures(model):
        return (
            'it has no signature: load it, and save it again with tf.saved_model.save(model, "folder", '
            "signatures=model.__call__.get_concrete_function(tf.TensorSpec(SHAPE, DTYPE)))"
        )
    return naming


def known_as(net: Net, tensor: str) -> str:
    """The name under which the user gives an input of the cut graph."""
    return (
        str(attrs.get(net.nodes[node_of(tensor)], _CUT_AT, tensor))
        if node_of(tensor) in net.nodes
        else tensor
    )


def cut(net: Net, graph: GraphDef, signature: Signature) -> Cut:
    """Make placeholders of the inputs, and turn training off. `net` must not be used afterwards."""
    nodes, names = net.nodes, Names(net.nodes)
    fed = {node_of(name) for name in signature.input_names}
    used = needed(nodes, signature.output_names, stop=fed)
    flags = [name for name, node in used.items() if name not in fed and is_training_flag(net, node)]
    for name in flags:
        become_constant(nodes[name], np.zeros((), numpy_dtype(net.dtype(name))))
    reshaped = any(shapes.merge(net.shape(spec.name), spec.shape) != spec.shape for spec in signature.inputs)
    changes: dict[str, list[str]] = {}
    for spec in signature.inputs:
        if is_source(node := nodes[node_of(spec.name)]) or node.op in PARSERS:
            changes.setdefault(f"cut after {node.op}, whose work is left to the app", []).append(spec.name)
    renamed: dict[str, str] = {}
    for spec in signature.inputs:
        name, port = split(spec.name)
        if port:
            name = names.new(f"{name}_{port}")
            nodes[name], renamed[spec.name] = NodeDef(name=name), f"{name}:0"
        del nodes[name].input[:]
        become(nodes[name], "Placeholder", [], dtype=spec.dtype)
        attrs.put(nodes[name], "shape", "shape", spec.shape)
        if port:
            attrs.put(nodes[name], _CUT_AT, "string", spec.name)
    replaced = {node_of(name) for name in signature.input_names if name not in renamed}
    for node in _every_node(nodes, graph):
        node.ClearField("device")
        for key in ("_class", attrs.SHAPES) if reshaped else ("_class",):
            node.attr.pop(key, None)
    for node in nodes.values():
        for at, tensor in enumerate(node.input):
            if tensor in renamed:
                node.input[at] = renamed[tensor]
            elif node.name in used and ":" in tensor and node_of(tensor) in replaced and split(tensor)[1] > 0:
                lost = [t for t in read_from(used.values(), replaced) if t not in signature.input_names]
                mend = f"add {' '.join(f'--input {shlex.quote(name)}' for name in lost)}"
                raise InputError(f"the outputs also need {tensor}, which the cut removes", mend=mend)
    writes = mend_references(nodes, signature.output_names)
    wait_for_fills(nodes)
    inputs = tuple(replace(spec, name=renamed.get(spec.name, spec.name)) for spec in signature.inputs)
    return Cut(graph, nodes, Signature(inputs, signature.outputs), renamed, flags, writes, changes)


def unfed_problems(net: Net, names: Iterable[str], signature: Signature) -> Iterator[tuple[NodeDef, Problem]]:
    fed = {node_of(name) for name in signature.input_names}
    for name in names:
        node = net.nodes[name]
        if node.op in PLACEHOLDERS and name not in fed and net.dtype(name) != RESOURCE:
            yield node, Problem("unfed-input", "the outputs need this placeholder too")


def _every_node(nodes: Nodes, graph: GraphDef) -> Iterator[NodeDef]:
    yield from nodes.values()
    for function in graph.library.function:
        yield from function.node_def


def _existing(net: Net, tensor: str, role: str) -> str:
    name, port = split(tensor.strip())
    if name not in net.nodes:
        likely = infer_outputs(net)
        if "input" in role:
            placeholders = [name for name in net.nodes if net.op_of(name) in PLACEHOLDERS]
            likely = _inferred_inputs(net, likely) or placeholders
        ending = [known for known in net.nodes if known.casefold().endswith(f"/{name}".casefold())]
        near = suggest(name, [*likely, *ending][:50] if len(net.nodes) > 5000 or ending else net.nodes)
        listed = f"its likely {role.split()[-1]}s are: {', '.join(likely[:10])}" if likely else _NAME_A_NODE
        mend = near if near.endswith("?") else listed
        raise InputError(f'the {role} "{tensor}" is not in the graph', mend=mend)
    op = net.tables.op(net.nodes[name].op)
    count = len(net.dtypes(net.nodes[name]))
    if port < 0 or (op and port >= count):
        mend = (
            f"name one of its {count} outputs, from {name}:0" if count else "name a node that gives a tensor"
        )
        raise InputError(
            f'the {role} "{tensor}" is not a tensor of that {net.nodes[name].op} node', mend=mend
        )
    return f"{name}:{port}"


def _checked_input(net: Net, asked: TensorSpec) -> TensorSpec:
    known = describe_input(net, _existing(net, asked.name, "input"))
    if asked.dtype and known.dtype and asked.dtype != known.dtype:
        cause = f"the input {known.name} is {dtype_name(known.dtype)}, not {dtype_name(asked.dtype)}"
        raise InputError(cause, mend="declare that dtype, or leave it out")
    if not (asked.dtype or known.dtype):
        raise InputError(
            f"the graph does not say the dtype of {known.name}", mend="declare it in a recipe's `inputs`"
        )
    if asked.shape is not None and known.shape is not None:
        sizes = zip(asked.shape[1:], known.shape[1:], strict=False)
        if len(asked.shape) != len(known.shape) or any(
            None not in pair and pair[0] != pair[1] for pair in sizes
        ):
            cause = f"the input is {known}, not {replace(asked, name=known.name, dtype=known.dtype)}"
            raise InputError(cause, mend="declare that shape, or leave it out")
    shape = known.shape
    if asked.shape is not None:
        shape = (*asked.shape[:1], *(shapes.merge(asked.shape, known.shape) or ())[1:])
    return TensorSpec(full_name(known.name), asked.dtype or known.dtype, shape)


def _with_rank(spec: TensorSpec, sample: TensorSpec | None) -> TensorSpec:
    """Take an unknown rank from the sample, since many rewrites need one."""
    if spec.shape is None and sample and sample.shape is not None:
        return replace(spec, shape=(None,) * len(sample.shape))
    return spec
