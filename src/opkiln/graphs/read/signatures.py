"""Choose among a SavedModel's signatures, and give each of several its own tensors over shared weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from opkiln.errors import InputError, suggest
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import new_constant, new_node
from opkiln.graphs.ir.messages import GraphDef, MetaGraphDef, NodeDef, TensorInfo, copied
from opkiln.graphs.ir.order import ENTER, WRITES, Names, Nodes, by_name, needed, set_inputs, upstream
from opkiln.graphs.ir.ports import DEFAULT_SIGNATURE, listed_ports, signature_of
from opkiln.graphs.ir.tensors import INT64, base_dtype, full_name, node_of, read_shape, split, write_shape
from opkiln.graphs.read import saved
from opkiln.graphs.read.models import ModelFile

_SHARED = ("Const", "Variable", "VariableV2", "VarHandleOp")
_TABLE_WRITES = ("LookupTableImport", "LookupTableInsert", "LookupTableRemove")


@dataclass(frozen=True)
class Served:
    """The signatures that are exported, and their tensors."""

    names: Sequence[str] = (DEFAULT_SIGNATURE,)
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The tensor for each key that could not be a node's name."""
    owners: Mapping[str, str] = field(default_factory=dict)
    """With several signatures, the one that each node belongs to. Weights belong to none."""
    notes: Sequence[str] = ()


def offered_signatures(model: ModelFile) -> list[str]:
    """A model's signatures, with the one that is served by default first."""
    if model.meta is None:
        return list(dict.fromkeys(map(signature_of, _exported_ports(model))))
    first = saved.serving_signature(model.meta)
    names = [name for name in model.meta.signature_def if not name.startswith("__")]
    return sorted(names, key=lambda name: (name != first, name))


def distinct_signatures(model: ModelFile) -> list[str]:
    """Those of `offered_signatures` that are no other name for an earlier one, as Keras's "serve" is."""
    if model.meta is None:
        return offered_signatures(model)
    firsts: dict[str, str] = {}
    for name in offered_signatures(model):
        firsts.setdefault(_essence(model.meta, name), name)
    return list(firsts.values())


def _essence(meta: MetaGraphDef, signature: str) -> str:
    """What a signature computes: the functions that its wrapper calls, or else its tensors."""
    definition = meta.signature_def[signature]
    sides = [list(_flat(side)) for side in (definition.inputs, definition.outputs)]
    wrappers = [call.attr["f"].func.name for call in _calls_of(meta, signature)]
    bodies = (f.node_def for f in meta.graph_def.library.function if f.signature.name in wrappers)
    called = [node.attr["f"].func.name for node in chain(*bodies) if "f" in node.attr]
    return str([called, *([key if called else (key, info.name) for key, info in side] for side in sides)])


def require_signatures(model: ModelFile, chosen: Sequence[str]) -> None:
    offered = offered_signatures(model)
    if chosen and not offered:
        mend = "leave the signature out, and name its inputs and outputs"
        raise InputError(f'this {model.kind} has no signatures, so none is called "{chosen[0]}"', mend=mend)
    if unknown := [name for name in chosen if name not in offered]:
        near = suggest(unknown[0], offered)
        mend = f"{near} It has: {', '.join(offered)}" if near.endswith("?") else near
        raise InputError(f'the model has no signature "{unknown[0]}"', mend=mend)


def serve(model: ModelFile, asked: Sequence[str]) -> Served:
    """Name the tensors of the `asked` signatures, or else of the default one. Changes the model's graph."""
    meta, offered, chosen = model.meta, offered_signatures(model), list(dict.fromkeys(asked))
    require_signatures(model, chosen)
    if meta is None:
        return _as_exported(model, chosen or offered) if offered else Served()
    if not (first := next(iter(chosen), saved.serving_signature(meta))):
        return Served()
    others = [name for name in offered if name not in (first, *chosen)]
    notes = _notes(meta, first, others, is_picked=not chosen)
    # TensorFlow 1's default signature keeps the graph's own names.
    is_tf2 = meta.HasField("object_graph_def") and bool(meta.signature_def[first].outputs)
    if not chosen or (len(chosen) == 1 and is_tf2):
        inputs, outputs, renamed = saved.serving_tensors(meta, first)
        return Served([first], inputs, outputs, renamed, notes=notes)
    splitter = _Splitter(meta, chosen)
    for name in chosen:
        splitter.add(name, f"{saved.node_name(name)}/" if len(chosen) > 1 else "")
    splitter.replace_graph()
    return Served(chosen, splitter.inputs, splitter.outputs, splitter.renamed, splitter.owners, notes)


def _exported_ports(model: ModelFile) -> list[NodeDef]:
    """The inputs and outputs that opkiln listed in a graph, unless its one signature can be inferred."""
    ports = listed_ports(model.graph) if model.graph is not None else []
    tensors = [port for port in ports if port.op in ("input", "output")]
    return tensors if len(tensors) < len(ports) or len(set(map(signature_of, tensors))) > 1 else []


def _as_exported(model: ModelFile, names: list[str]) -> Served:
    ports = [port for port in _exported_ports(model) if signature_of(port) in names]
    inputs, outputs = ([port.name for port in ports if port.op == side] for side in ("input", "output"))
    owners = {node_of(port.name): signature_of(port) for port in ports if len(names) > 1}
    return Served(names, inputs, outputs, owners=owners)


def _notes(meta: MetaGraphDef, first: str, others: list[str], *, is_picked: bool) -> list[str]:
    notes = []
    if is_picked and others:
        notes.append(
            f'opkiln took the signature "{first}", and the model also has {_quoted(others)}. '
            "Choose with --signature, or with `signatures` in a recipe"
        )
    if writing := [name for name in others if changes_variables(meta, name)]:
        notes.append(
            f"what only {_quoted(writing)} changes is frozen as it was saved, since that is left out"
        )
    return notes


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def changes_variables(meta: MetaGraphDef, signature: str) -> bool:
    """Whether a signature, or a function that it calls, writes to a variable or a table."""
    nodes = by_name(meta.graph_def)
    functions = {function.signature.name: function for function in meta.graph_def.library.function}
    ends = [info.name for _, info in _flat(meta.signature_def[signature].outputs)]
    ends = ends or [node.name for node in _calls_of(meta, signature)]
    waiting = [nodes[name] for name in upstream(nodes, ends, controls=True) if name in nodes]
    while waiting:
        node = waiting.pop()
        if WRITES.match(node.op) or node.op.startswith(_TABLE_WRITES):
            return True
        called = [f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func)]
        for name in {node.op, *called} & functions.keys():
            waiting += functions.pop(name).node_def
    return False


def _calls_of(meta: MetaGraphDef, signature: str) -> list[NodeDef]:
    """The node that runs a signature, if that is clear. TensorFlow 2 makes them in the order of the names."""
    names = sorted(name for name in meta.signature_def if not name.startswith("__"))
    calls = [
        node
        for node in meta.graph_def.node
        if "f" in node.attr and "signature_wrapper" in node.attr["f"].func.name
    ]
    return [calls[names.index(signature)]] if len(calls) == len(names) else []


def _flat(side: Mapping[str, TensorInfo]) -> Iterator[tuple[str, TensorInfo]]:
    """A signature's inputs or outputs by key. A sparse or ragged one gives a key for each of its parts."""
    for key in sorted(side):
        info, sparse = side[key], side[key].coo_sparse
        if info.name:
            yield key, info
        elif info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                dtype = info.dtype if part == "values" else INT64
                made = TensorInfo(name=getattr(sparse, f"{part}_tensor_name"), dtype=dtype)
                write_shape(made.tensor_shape, (None, None) if part == "indices" else (None,))
                yield f"{key}_{part}", made
        else:
            yield from ((f"{key}_{at}", part) for at, part in enumerate(info.composite_tensor.components))


class _Splitter:
    """Copies each signature's nodes, since in TensorFlow 1 one's input may be another's input or result."""

    def __init__(self, meta: MetaGraphDef, signatures: list[str]) -> None:
        self._meta, self._nodes = meta, by_name(meta.graph_def)
        self._reached = {name: self._reach(name) for name in signatures}
        steps = filter(None, (saved.restore_step(meta, ""), saved.table_step(meta)))
        roots = [node_of(name) for step in steps for name in (*step.targets, *step.paths)]
        roots += [name for name, node in self._nodes.items() if node.op.startswith("InitializeTable")]
        roots += [name for name in chain(*self._reached.values()) if _is_shared(self._nodes[name])]
        variables = [name for name, node in self._nodes.items() if node.op.startswith("Var")]
        roots += saved.local_initialisers(meta, variables)
        self._result = needed(self._nodes, [name for name in roots if name in self._nodes])
        self._names = Names(self._result)
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.renamed: dict[str, str] = {}
        self.owners: dict[str, str] = {}

    def add(self, signature: str, prefix: str) -> None:
        count, definition = len(self._result), self._meta.signature_def[signature]
        fed = {}
        for key, info in _flat(definition.inputs):
            if full_name(info.name) not in fed:
                fed[full_name(info.name)] = self._placeholder(self._named("input", prefix, key), info)
        results = {self._named("output", prefix, key): info for key, info in _flat(definition.outputs)}
        own = [name for name in self._reached[signature] if not _is_shared(self._nodes[name])]
        copies = {name: self._names.new(prefix + name) for name in own}
        if not prefix:
            fed = {old: self._alias(old, new) for old, new in fed.items()}

        def moved(tensor: str) -> str:
            name, port = split(tensor)
            if port < 0:
                return "^" + (fed.get(f"{name}:0") or copies.get(name, name))
            return fed.get(full_name(tensor)) or copies.get(name, name) + (f":{port}" if port else "")

        for name, new in copies.items():
            node = self._result[new] = copied(self._nodes[name])
            node.name = new
            set_inputs(node, map(moved, node.input[:]))
            if node.op in ENTER:
                attrs.put(node, "frame_name", "string", prefix + attrs.get(node, "frame_name"))
        for name, info in results.items():
            self._result[name] = saved.result_node(name, moved(info.name), info)
            self.outputs.append(f"{name}:0")
        if not results:  # It is run for what it changes, and every API can fetch a tensor.
            calls = [moved(f"^{call.name}") for call in _calls_of(self._meta, signature)]
            done = new_constant(self._named("output", prefix, "done"), np.zeros((), np.float32), calls)
            self._result[done.name] = done
            self.outputs.append(f"{done.name}:0")
        if prefix:
            self.owners |= dict.fromkeys(list(self._result)[count:], signature)

    def replace_graph(self) -> None:
        graph = GraphDef(node=self._result.values())
        del self._meta.graph_def.node[:]
        self._meta.graph_def.MergeFrom(graph)

    def _reach(self, signature: str) -> list[str]:
        """The nodes between a signature's inputs and its outputs."""
        definition = self._meta.signature_def[signature]
        fed = {full_name(info.name) for _, info in _flat(definition.inputs)}
        waiting = [info.name for _, info in _flat(definition.outputs)]
        waiting = waiting or [f"^{call.name}" for call in _calls_of(self._meta, signature)]
        if not waiting:
            raise InputError(f'the signature "{signature}" has no outputs', mend="leave it out")
        reached: Nodes = {}
        while waiting:
            tensor = waiting.pop()
            name = node_of(tensor)
            if name in reached or full_name(tensor.removeprefix("^")) in fed:
                continue
            if name not in self._nodes:
                cause = f'the signature "{signature}" needs "{name}", which is not in the graph'
                raise InputError(cause, mend="export the model again, or leave that signature out")
            reached[name] = self._nodes[name]
            if not _is_shared(reached[name]):
                waiting += reached[name].input
        return sorted(reached)

    def _named(self, role: str, prefix: str, key: str) -> str:
        name = self._names.new(saved.node_name(prefix + key))
        if name != prefix + key:
            self.renamed[f'{role} "{prefix}{key}"'] = f"{name}:0"
        return name

    def _placeholder(self, name: str, info: TensorInfo) -> str:
        node = self._result[name] = new_node(name, "Placeholder", dtype=base_dtype(info.dtype))
        attrs.put(node, "shape", "shape", read_shape(info.tensor_shape))
        self.inputs.append(f"{name}:0")
        return name

    def _alias(self, old: str, placeholder: str) -> str:
        """Keep the graph's own name for an input, if that is free, so that either name can be fed."""
        name, port = split(old)
        if port or self._names.new(name) != name:
            return placeholder
        dtype = attrs.get(self._result[placeholder], "dtype")
        self._result[name] = new_node(name, "Identity", [placeholder], T=dtype)
        return name


def _is_shared(node: NodeDef) -> bool:
    return "HashTable" in node.op or (node.op in _SHARED and not node.input)
