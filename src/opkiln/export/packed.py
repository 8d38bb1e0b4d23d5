"""Write <model>.kiln: an exported graph with its hints followed, and its weights ready to be mapped.

header    8 bytes of magic, the format (1) and the graph's CRC-32 in 32 bits, then the file's size and the
          graph's offset in 64; all little-endian
weights   each at a multiple of 64 bytes. Those of float32 convolutions and products are in the panels of
          bazel/cpu/engine/weights.h, with their scales and biases
graph     a GraphDef to the end of the file, with fused ops, and a _KilnStored node for each of the weights
"""

import hashlib
import math
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from opkiln.graphs.fusion.following import follow_hints
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, NodeDef, serialize
from opkiln.graphs.ir.order import Names, Nodes, assemble, by_name, control_inputs, needed
from opkiln.graphs.ir.ports import SIGNATURE
from opkiln.graphs.ir.tensors import Array, dtype_of, node_of, to_array

_HEADER, _MAGIC, _FORMAT = struct.Struct("<8sIIQQ"), b"\x89KILN\r\n\x1a", 1
_ALIGNMENT, _LEAST_STORED = 64, 256
#: A last panel of half this width is used where that is enough.
_WIDEST_PANEL = 32


def panel_of(machine: str) -> int:
    """The panel width of an ELF machine's fastest microkernels. Its other CPUs repack as they load."""
    return _WIDEST_PANEL if machine == "EM_X86_64" else 8


def write_packed(graph_path: Path, to: Path, panel: int) -> set[str]:
    """Write the packed form of an exported graph, and return the ops that it holds."""
    graph = GraphDef.FromString(graph_path.read_bytes())
    (holder,) = (node for node in graph.node if SIGNATURE in node.attr)
    ports = GraphDef.FromString(holder.attr[SIGNATURE].s)
    del holder.attr[SIGNATURE]
    fed = [port.input[-1] for port in ports.node if port.op in ("input", "state")]
    outputs = [port for port in ports.node if port.op != "input"]
    nodes, results = follow_hints(by_name(graph), fed, [port.input[0] for port in outputs])
    for port, tensor in zip(outputs, results, strict=True):
        port.input[0] = node_of(tensor) if port.op in ("reset", "restore") else tensor
    with to.open("wb") as file:
        file.write(bytes(_HEADER.size))
        names, offsets = Names(nodes), dict[bytes, int]()
        for node in list(nodes.values()):
            if (panels := _take_weights(nodes, node, panel)) is not None:
                node.input[1] = names.new(f"{node.name}/packed")
                nodes[node.input[1]] = _stored(file, offsets, node.input[1], panels)
        nodes = needed(nodes, [*fed, *results])
        for name, node in nodes.items():
            if node.op == "Const" and len(node.attr["value"].tensor.tensor_content) >= _LEAST_STORED:
                value = to_array(node.attr["value"].tensor)
                if value is not None:
                    nodes[name] = _stored(file, offsets, name, value, control_inputs(node))
        fused = assemble(nodes.values(), graph)
        fused.node[0].attr[SIGNATURE].s = serialize(ports)
        data, offset = serialize(fused), file.tell()
        file.write(data)
        file.seek(0)
        file.write(_HEADER.pack(_MAGIC, _FORMAT, zlib.crc32(data), offset + len(data), offset))
    return {node.op for node in fused.node}


def _stored(
    file: IO[bytes], offsets: dict[bytes, int], name: str, value: Array, controls: list[str] | None = None
) -> NodeDef:
    """Append a value to the file, and return the node that maps it.

    `offsets` has what is stored already, by its digest: signatures share their weights.
    """
    data = np.ascontiguousarray(value).data
    if (digest := hashlib.sha256(data).digest()) not in offsets:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offsets[digest] = file.tell()
        file.write(data)
    node = NodeDef(name=name, op="_KilnStored", input=controls)
    attrs.put(node, "dtype", "type", dtype_of(value))
    attrs.put(node, "_shape", "shape", value.shape)
    attrs.put(node, "_offset", "int", offsets[digest])
    return node


def _value(nodes: Nodes, tensor: str) -> Array | None:
    """A constant outside any loop or branch, which may have been reshaped or transposed."""
    node = nodes[node_of(tensor)]
    if control_inputs(node) or node.op not in ("Const", "ExpandDims", "Reshape", "Transpose"):
        return None
    if node.op == "Const":
        return to_array(node.attr["value"].tensor, most_repeats=0)
    value, how = (_value(nodes, operand) for operand in node.input)
    if value is None or how is None:
        return None
    if node.op == "ExpandDims":
        return np.expand_dims(value, how.item())
    return value.reshape(how) if node.op == "Reshape" else value.transpose(how)


def _take_weights(nodes: Nodes, node: NodeDef, panel: int) -> Array | None:
    """A layer's weights in panels, if they can be packed. The layer then expects them so."""
    groups = 1 if node.op == "_KilnProduct" else attrs.get(node, "_groups")
    weights = _value(nodes, node.input[1]) if groups else None
    if weights is None or weights.dtype != np.float32 or not weights.size:
        return None
    depth_axes = attrs.get(node, "_axes", weights.ndim - 1)
    if attrs.get(node, "_transpose_b"):
        matrix = weights.reshape(-1, math.prod(weights.shape[-depth_axes:])).T
    else:
        matrix = weights.reshape(math.prod(weights.shape[:depth_axes]), -1)
    scale, shift = (
        np.broadcast_to(np.array(attrs.get(node, name, plain), np.float32), matrix.shape[1])
        for name, plain in (("_scale", 1), ("_shift", 0))
    )
    each = matrix.shape[1] // groups
    step = panel // 2 if panel == _WIDEST_PANEL else panel
    padded = -(-each // step) * step
    panels = np.zeros((groups, padded * (len(matrix) + 1)), np.float32)
    for group, flat in enumerate(panels):
        for first in range(0, each, panel):
            width, count = min(panel, padded - first), min(panel, each - first)
            own = slice(group * each + first, group * each + first + count)
            rows = flat[first * (len(matrix) + 1) :][: width * (len(matrix) + 1)].reshape(-1, width)
            rows[0, :count] = shift[own]
            rows[1:, :count] = matrix[:, own] * scale[own]
    for name in ("_scale", "_shift"):
        node.attr.pop(name, None)
    attrs.put(node, "_packed_dims", "list(int)", weights.shape)
    attrs.put(node, "_panel", "int", panel)
    return panels.ravel()
