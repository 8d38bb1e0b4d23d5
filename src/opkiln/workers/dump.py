"""Write down what this TensorFlow has: its ops, CPU kernels, dtypes and message descriptors.

Given a library of custom ops, it lists only the ops and kernels that this adds. It asks the C++ registries,
because Python's `op_def_registry` leaves ops out.
"""

import ctypes
import json
import os
import re
import tempfile
from collections import Counter
from typing import Any, Dict, List, Tuple

import tensorflow as tf
from google.protobuf import descriptor_pb2, text_format
from tensorflow.core.framework import kernel_def_pb2, op_def_pb2, types_pb2
from tensorflow.core.protobuf import config_pb2, meta_graph_pb2

from .protocol import RefusedError, serve


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def symbol(name: str, result: Any) -> Any:
    """A function of any of TensorFlow's loaded libraries, or None."""
    with open("/proc/self/maps") as maps:
        paths = sorted(set(re.findall(r"/\S*/(?:libtensorflow|_pywrap_tensorflow)\S*", maps.read())))
    for path in paths:
        function = getattr(ctypes.CDLL(path), name, None)
        if function:
            function.restype = result
            return function
    return None


def content(buffer: Any) -> bytes:
    return ctypes.string_at(buffer.contents.data, buffer.contents.length)


def all_ops() -> Any:
    get_all = symbol("TF_GetAllOpList", ctypes.POINTER(Buffer))
    if get_all:
        return op_def_pb2.OpList.FromString(content(get_all())).op
    # No C API is exported: build a C++ OpList in raw memory and have the registry fill it.
    op_list = ctypes.create_string_buffer(1024)
    symbol("_ZN10tensorflow6OpListC1Ev", None)(op_list)
    registry = ctypes.c_void_p(symbol("_ZN10tensorflow10OpRegistry6GlobalEv", ctypes.c_void_p)())
    symbol("_ZNK10tensorflow10OpRegistry6ExportEbPNS_6OpListE", None)(registry, True, op_list)
    size = symbol("_ZNK10tensorflow6OpList12ByteSizeLongEv", ctypes.c_size_t)(op_list)
    data = ctypes.create_string_buffer(size)
    symbol("_ZNK10tensorflow6OpList39InternalSerializeWithCachedSizesToArrayEbPh", None)(op_list, True, data)
    return op_def_pb2.OpList.FromString(data.raw).op


def all_kernels() -> Any:
    get_all = symbol("TF_GetAllRegisteredKernels", ctypes.POINTER(Buffer))
    if get_all:
        status = ctypes.c_void_p(symbol("TF_NewStatus", ctypes.c_void_p)())
        return kernel_def_pb2.KernelList.FromString(content(get_all(status))).kernel
    # Before 1.10 the registry can only be logged.
    with tempfile.TemporaryFile("w+") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        symbol("_ZN10tensorflow23LogAllRegisteredKernelsEv", None)()
        os.dup2(stderr, 2)
        log.seek(0)
        texts = re.findall(r"OpKernel \('(.*)'\)", log.read())
    return [text_format.Parse(text, kernel_def_pb2.KernelDef()) for text in texts]


def definition(op: Any) -> str:
    op.summary = op.description = ""
    for part in (*op.input_arg, *op.output_arg, *op.attr):
        part.description = ""
    return str(text_format.MessageToString(op, as_one_line=True))


def descriptors() -> bytes:
    """The files that define the messages opkiln reads, each after the files that it imports."""
    from tensorflow.core.protobuf import saved_model_pb2

    found: Dict[str, Any] = {}

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        found.setdefault(file.name, descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb))

    for module in (meta_graph_pb2, saved_model_pb2, config_pb2):
        add(module.DESCRIPTOR)
    return bytes(descriptor_pb2.FileDescriptorSet(file=list(found.values())).SerializeToString())


def added_by(library: str) -> Tuple[List[Any], List[Any]]:
    """The ops and kernels that loading `library` registers."""
    known = {op.name for op in all_ops()}
    counts = Counter(kernel.op for kernel in all_kernels())
    try:
        tf.load_op_library(library)
    except tf.errors.OpError as error:
        raise RefusedError(error.message) from None
    more = Counter(kernel.op for kernel in all_kernels()) - counts
    return [op for op in all_ops() if op.name not in known], [k for k in all_kernels() if k.op in more]


def main(job: Any) -> None:
    ops, registered = added_by(job["library"]) if job else (all_ops(), all_kernels())
    kernels: Dict[str, List[Dict[str, List[int]]]] = {}
    for kernel in registered:
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label:
            types = {
                c.name: sorted(c.allowed_values.list.type)
                for c in kernel.constraint
                if c.allowed_values.list.type
            }
            if types not in kernels.setdefault(kernel.op, []):
                kernels[kernel.op].append(types)
    versions = tf.version if hasattr(tf, "version") else tf
    table = {
        "version": tf.__version__,
        "graph_def_version": versions.GRAPH_DEF_VERSION,
        "dtypes": sorted(types_pb2.DataType.values()),
        "ops": {op.name: definition(op) for op in ops},
        "kernels": {
            op: sorted(found, key=lambda types: sorted(types.items())) for op, found in kernels.items()
        },
    }
    with open("table.json", "w") as text:
        json.dump(table, text)
    with open("descriptors.binpb", "wb") as binary:
        binary.write(descriptors())


if __name__ == "__main__":
    serve(main)
