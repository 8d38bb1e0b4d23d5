"""Give a TensorFlow 1 graph that has no saver the nodes that load its weights, as TF Hub's modules need."""

import numpy as np
from google.protobuf.message import DecodeError

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become_constant
from opkiln.graphs.ir.messages import MetaGraphDef, VariableDef
from opkiln.graphs.ir.order import Names
from opkiln.graphs.ir.tensors import node_of

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


def add_saver(meta: MetaGraphDef) -> None:
    """Each variable is then restored from the tensor of its own name, or from its slice of a larger one."""
    if meta.saver_def.restore_op_name or meta.HasField("object_graph_def"):
        return
    graph = meta.graph_def
    saved = _saved_as(meta)
    variables = [node for node in graph.node if node.op in _VARIABLES and (not saved or node.name in saved)]
    if not variables:
        return
    names = Names(node.name for node in graph.node)

    def constant(name: str, value: bytes | list[bytes]) -> str:
        node = graph.node.add(name=names.new(f"opkiln/saver/{name}"))
        become_constant(node, np.array(value, object))
        return node.name

    path, assignments = constant("path", b""), []
    for variable in variables:
        key, part = saved.get(variable.name, (variable.name, ""))
        dtype = attrs.get(variable, "dtype", 0)
        read = graph.node.add(name=names.new("opkiln/saver/read"), op="RestoreV2")
        read.input[:] = [path, constant("key", [key.encode()]), constant("slice", [part.encode()])]
        attrs.put(read, "dtypes", "list(type)", [dtype])
        op, attr = ("AssignVariableOp", "dtype") if variable.op == "VarHandleOp" else ("Assign", "T")
        write = graph.node.add(name=names.new("opkiln/saver/write"), op=op, input=[variable.name, read.name])
        attrs.put(write, attr, "type", dtype)
        assignments.append(f"^{write.name}")
    restore = graph.node.add(name=names.new("opkiln/saver/restore"), op="NoOp", input=assignments)
    meta.saver_def.restore_op_name, meta.saver_def.filename_tensor_name = restore.name, f"{path}:0"


def _saved_as(meta: MetaGraphDef) -> dict[str, tuple[str, str]]:
    """Each global variable's key in the checkpoint, and which slice of that tensor it is."""
    if "variables" not in meta.collection_def:
        return {}
    found = {}
    for data in meta.collection_def["variables"].bytes_list.value:
        try:
            variable = VariableDef.FromString(data)
        except DecodeError:
            continue
        name, part = node_of(variable.variable_name), variable.save_slice_info_def
        spans = ":".join(
            f"{start},{size}" for start, size in zip(part.var_offset, part.var_shape, strict=True)
        )
        whole = " ".join(map(str, part.full_shape))
        found[name] = (part.full_name, f"{whole} {spans}") if part.full_name else (name, "")
    return found
