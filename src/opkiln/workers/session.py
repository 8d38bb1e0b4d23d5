"""Give graphs' raw bytes to TensorFlow's C++ session, as an app does, and run the job's trials.

Python's `import_graph_def` is avoided, because it refuses graphs that C++ runs and repairs graphs that C++
refuses. Loading only the native library is also much faster.
"""

import ctypes
import functools
import glob
import importlib.util
import os
import struct
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from .contrib import load_contrib
from .protocol import RefusedError, serve
from .trials import run_apart, take_steps

STRING = 7
DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 8: "c8", 9: "i8", 10: "?"}
DTYPES.update({17: "u2", 18: "c16", 19: "f2", 22: "u4", 23: "u8"})
TSTRING_BYTES = 24
#: RunOptions with trace_level SOFTWARE_TRACE.
TRACE = b"\x08\x01"


class TFOutput(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class TFBuffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


def package_folder() -> str:
    spec = importlib.util.find_spec("tensorflow")
    assert spec and spec.origin
    return os.path.dirname(spec.origin)


def native_library() -> Any:
    """The library that exports the C API, or None: before 1.2 it is reached only through SWIG."""
    packages = package_folder() + "*"  # 1.15 to 2.1 keep it in tensorflow_core.
    for name in ("libtensorflow_cc.so.2", "python/_pywrap_tensorflow_internal.so"):
        for path in sorted(glob.glob(os.path.join(packages, name))):
            library = ctypes.CDLL(path)
            if hasattr(library, "TF_ExtendGraph"):
                return library
    return None


class CApi:
    def __init__(self, library: Any) -> None:
        self.library = library
        self.status = self.pointer("TF_NewStatus")
        self.offset_strings = hasattr(library, "TF_StringEncode")  # The encoding before 2.4.
        self.version = tuple(map(int, self.call("TF_Version", c_char_p).split(b".")[:2]))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        function = getattr(self.library, name)
        function.restype = result
        return function(*arguments)

    def pointer(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self.call(name, c_void_p, *arguments))

    def checked(self, name: str, result: Any, *arguments: Any) -> Any:
        self.call("TF_SetStatus", None, self.status, 0, b"")  # Not every call clears an earlier error.
        value = self.call(name, result, *(*arguments, self.status))
        if self.call("TF_GetCode", c_int, self.status):
            raise RefusedError(self.call("TF_Message", c_char_p, self.status).decode(errors="replace"))
        return value

    def open(self, config: bytes) -> Any:
        options = self.pointer("TF_NewSessionOptions")
        self.checked("TF_SetConfig", None, options, config, c_size_t(len(config)))
        return c_void_p(self.checked("TF_NewDeprecatedSession", c_void_p, options))

    def load(self, session: Any, graph: bytes) -> None:
        self.checked("TF_ExtendGraph", None, session, graph, c_size_t(len(graph)))

    def close(self, session: Any) -> None:
        self.checked("TF_DeleteDeprecatedSession", None, session)

    def run(
        self, session: Any, feeds: Dict[str, Any], fetch: Sequence[str], targets: Sequence[str], traced: bool
    ) -> Tuple[List[Any], bytes]:
        """The fetched arrays, and the serialised RunMetadata."""

        def names(items: Any) -> Any:
            return (c_char_p * len(items))(*[item.encode() for item in items])

        inputs = (c_void_p * len(feeds))(*[self.tensor(array) for array in feeds.values()])
        outputs = (c_void_p * len(fetch))()
        fed, fetched = (names(feeds), inputs, len(feeds)), (names(fetch), outputs, len(fetch))
        options = self.pointer("TF_NewBufferFromString", TRACE, c_size_t(len(TRACE))) if traced else None
        metadata = TFBuffer()
        into = byref(metadata) if traced else None
        self.checked("TF_Run", None, session, options, *(*fed, *fetched, names(targets), len(targets), into))
        trace = ctypes.string_at(metadata.data, metadata.length) if metadata.length else b""
        return [self.array(c_void_p(output)) for output in outputs], trace

    def tensor(self, array: Any) -> c_void_p:
        strings = [bytes(value) for value in array.flat] if array.dtype.kind == "S" else None
        if strings is None:
            dtype = next(number for number, name in DTYPES.items() if array.dtype == name)
            content = array.tobytes()
        else:
            dtype = STRING
            content = offset_table(strings) if self.offset_strings else bytes(TSTRING_BYTES * len(strings))
        dims = (c_int64 * array.ndim)(*array.shape)
        tensor = self.pointer("TF_AllocateTensor", dtype, dims, array.ndim, c_size_t(len(content)))
        data = self.call("TF_TensorData", c_void_p, tensor)
        ctypes.memmove(data, content, len(content))
        if strings and not self.offset_strings:
            for index, text in enumerate(strings):
                self.call(
                    "TF_StringCopy", None, c_void_p(data + index * TSTRING_BYTES), text, c_size_t(len(text))
                )
        return tensor

    def array(self, tensor: c_void_p) -> Any:
        dtype = self.call("TF_TensorType", c_int, tensor)
        shape = [
            self.call("TF_Dim", c_int64, tensor, i) for i in range(self.call("TF_NumDims", c_int, tensor))
        ]
        data = self.call("TF_TensorData", c_void_p, tensor)
        size = self.call("TF_TensorByteSize", c_size_t, tensor)
        content = ctypes.string_at(data, size) if size else b""
        if dtype == STRING:
            count = int(np.prod(shape))
            strings = from_offset_table(content, count) if self.offset_strings else self.tstrings(data, count)
            result = np.array(strings, "S")
        elif dtype in DTYPES:
            result = np.frombuffer(content, DTYPES[dtype])
        else:
            raise RefusedError("an output has dtype {}, which NumPy cannot hold".format(dtype))
        self.call("TF_DeleteTensor", None, tensor)
        return result.reshape(shape)

    def tstrings(self, data: int, count: int) -> List[bytes]:
        cells = [c_void_p(data + index * TSTRING_BYTES) for index in range(count)]
        return [
            ctypes.string_at(
                self.pointer("TF_StringGetDataPointer", cell), self.call("TF_StringGetSize", c_size_t, cell)
            )
            for cell in cells
        ]

    def shapes(self, graph_bytes: bytes) -> Dict[str, List[Optional[List[int]]]]:
        """What TensorFlow's shape inference knows of each node's outputs."""
        graph = self.pointer("TF_NewGraph")
        buffer = self.pointer("TF_NewBufferFromString", graph_bytes, c_size_t(len(graph_bytes)))
        self.checked(
            "TF_GraphImportGraphDef", None, graph, buffer, self.pointer("TF_NewImportGraphDefOptions")
        )
        found = {}
        position = c_size_t(0)
        while True:
            operation = self.pointer("TF_GraphNextOperation", graph, byref(position))
            if not operation:
                break
            ports = [
                TFOutput(operation, i) for i in range(self.call("TF_OperationNumOutputs", c_int, operation))
            ]
            name = self.call("TF_OperationName", c_char_p, operation).decode()
            found[name] = [self.shape(graph, port) for port in ports]
        self.call("TF_DeleteBuffer", None, buffer)
        self.call("TF_DeleteGraph", None, graph)
        return found

    def shape(self, graph: c_void_p, port: TFOutput) -> Optional[List[int]]:
        rank = self.checked("TF_GraphGetTensorNumDims", c_int, graph, port)
        if rank < 0:
            return None
        dims = (c_int64 * rank)()
        self.checked("TF_GraphGetTensorShape", None, graph, port, dims, rank)
        return list(dims)


class Swig:
    """The same C functions, through the wrappers that the oldest releases have."""

    version = (1, 1)

    def __init__(self) -> None:
        sys.path.append(os.path.join(package_folder(), "python"))
        bare = importlib.util.find_spec("pywrap_tensorflow_internal")  # Spares importing all of TensorFlow.
        self.api = importlib.import_module(bare.name if bare else "tensorflow.python.pywrap_tensorflow")
        self.status = self.api.TF_NewStatus()

    def checked(self, value: Any) -> Any:
        if self.api.TF_GetCode(self.status):
            message = self.api.TF_Message(self.status)
            self.status = self.api.TF_NewStatus()
            raise RefusedError(message.decode(errors="replace") if isinstance(message, bytes) else message)
        return value

    def open(self, config: bytes) -> Any:
        options = self.api.TF_NewSessionOptions()
        self.checked(self.api._TF_SetConfig(options, config, self.status))
        return self.checked(self.api.TF_NewDeprecatedSession(options, self.status))

    def load(self, session: Any, graph: bytes) -> None:
        self.checked(self.api.TF_ExtendGraph(session, graph, self.status))

    def close(self, session: Any) -> None:
        self.checked(self.api.TF_DeleteDeprecatedSession(session, self.status))

    def run(
        self, session: Any, feeds: Dict[str, Any], fetch: Sequence[str], targets: Sequence[str], traced: bool
    ) -> Tuple[List[Any], bytes]:
        fed = {
            name.encode(): array.astype(object) if array.dtype.kind == "S" else array
            for name, array in feeds.items()
        }
        names, nodes = ([name.encode() for name in items] for items in (fetch, targets))
        options = self.api.TF_NewBufferFromString(TRACE) if traced else None
        metadata = self.api.TF_NewBuffer() if traced else None
        fetched = self.checked(self.api.TF_Run(session, options, fed, names, nodes, self.status, metadata))
        arrays = [array.astype("S") if array.dtype == object else array for array in map(np.asarray, fetched)]
        return arrays, self.api.TF_GetBuffer(metadata) if traced else b""

    def shapes(self, graph_bytes: bytes) -> Dict[str, List[Optional[List[int]]]]:
        del graph_bytes
        return {}


def offset_table(strings: Sequence[bytes]) -> bytes:
    offsets, body = [], b""
    for text in strings:
        offsets.append(len(body))
        size = len(text)
        while size > 127:
            body += bytes([size & 127 | 128])
            size >>= 7
        body += bytes([size]) + text
    return struct.pack("{}Q".format(len(offsets)), *offsets) + body


def from_offset_table(content: bytes, count: int) -> List[bytes]:
    starts = [8 * count + offset for offset in struct.unpack_from("{}Q".format(count), content)]
    strings = []
    for start, end in zip(starts, [*starts[1:], len(content)]):
        while content[start] & 128:  # Skip the length.
            start += 1
        strings.append(content[start + 1 : end])
    return strings


def open_session(api: Any, config: bytes, folder: str, trial: Dict[str, Any]) -> Any:
    session = api.open(config)
    with open(folder + "/graph.pb", "rb") as file:
        api.load(session, file.read())
    take_steps(api, session, [step for step in trial["setup"] if not step["each_run"]])
    return session


def main(job: Any) -> None:
    library = native_library()
    api = CApi(library) if library else Swig()
    load_contrib(library, package_folder())
    if "library" in job:
        CApi(library).checked("TF_LoadLibrary", c_void_p, job["library"].encode())
    # Older releases read Grappler's switches as booleans, to which OFF is true. They are off by default.
    config = bytes.fromhex(job["config"] + (job["no_grappler"] if api.version >= (1, 5) else ""))
    run_apart(api, functools.partial(open_session, api, config), job["trials"])


if __name__ == "__main__":
    serve(main)
