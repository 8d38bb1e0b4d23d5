"""Give graphs' raw bytes to TensorFlow's C++ session, as an app does, and run them.

The job lists trials. Trial N reads N/graph.pb, and its run R reads N/R/in.npy and writes N/R/out.npy.
A trial with no runs writes N/shapes.json. A refusal is reported in the folder of its trial or run.

Python's `import_graph_def` is avoided, because it refuses graphs that C++ runs and repairs graphs that C++
refuses. Loading only the native library is also much faster.
"""

import ctypes
import glob
import importlib.util
import json
import os
import signal
import struct
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Dict, List, Optional, Sequence

import numpy as np

from .protocol import RefusedError, report, reporting, serve

STRING = 7
DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 8: "c8", 9: "i8", 10: "?"}
DTYPES.update({17: "u2", 18: "c16", 19: "f2", 22: "u4", 23: "u8"})
TSTRING_BYTES = 24


class TFOutput(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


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
        self, session: Any, feeds: Dict[str, Any], fetch: Sequence[str], targets: Sequence[str]
    ) -> List[Any]:
        def names(items: Any) -> Any:
            return (c_char_p * len(items))(*[item.encode() for item in items])

        inputs = (c_void_p * len(feeds))(*[self.tensor(array) for array in feeds.values()])
        outputs = (c_void_p * len(fetch))()
        fed, fetched = (names(feeds), inputs, len(feeds)), (names(fetch), outputs, len(fetch))
        self.checked("TF_Run", None, session, None, *(*fed, *fetched, names(targets), len(targets), None))
        return [self.array(c_void_p(output)) for output in outputs]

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
        self, session: Any, feeds: Dict[str, Any], fetch: Sequence[str], targets: Sequence[str]
    ) -> List[Any]:
        fed = {
            name.encode(): array.astype(object) if array.dtype.kind == "S" else array
            for name, array in feeds.items()
        }
        names, nodes = ([name.encode() for name in items] for items in (fetch, targets))
        arrays = [
            np.asarray(a)
            for a in self.checked(self.api.TF_Run(session, None, fed, names, nodes, self.status, None))
        ]
        return [array.astype("S") if array.dtype == object else array for array in arrays]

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


def run_trial(api: Any, config: bytes, folder: str, trial: Dict[str, Any]) -> None:
    with open(folder + "/graph.pb", "rb") as file:
        graph = file.read()
    signal.alarm(trial["seconds"])
    if not trial["runs"]:
        with open(folder + "/shapes.json", "w") as text:
            json.dump(api.shapes(graph), text)
        return
    session = api.open(config)
    api.load(session, graph)
    for step in trial["setup"]:
        paths = {name: np.array(os.fsencode(path)) for name, path in step["paths"].items()}
        api.run(session, paths, [], step["targets"])
    for index in range(trial["runs"]):
        signal.alarm(trial["seconds"])
        run = "{}/{}".format(folder, index)
        with reporting(run), open(run + "/in.npy", "rb") as source, open(run + "/out.npy", "wb") as sink:
            feeds = {name: np.load(source) for name in trial["feed"]}
            for array in api.run(session, feeds, trial["fetch"], []):
                np.save(sink, array)
    api.close(session)


def crash_report(status: int, log: str) -> str:
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
        return "the run did not end within the time limit"
    with open(log, errors="replace") as file:
        lines = [line for line in file.read().splitlines() if line.strip()]
    last = [line for line in lines if "Check failed" in line] or lines or [""]
    cause = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else "an error"
    return "TensorFlow crashed with {}: {}".format(cause, last[-1])


def main(job: Any) -> None:
    pending = [(str(index), trial) for index, trial in enumerate(job["trials"])]
    library = native_library()
    api = CApi(library) if library else Swig()
    # A failed CHECK aborts the process, so trials run in a child, and a crash costs only the one at fault.
    while pending:
        child = os.fork()
        if child == 0:
            os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
            for folder, trial in pending:
                with reporting(folder):
                    run_trial(api, bytes.fromhex(job["config"]), folder, trial)
                os.remove(folder + "/graph.pb")
            os._exit(0)
        _, status = os.waitpid(child, 0)
        pending = [(folder, trial) for folder, trial in pending if os.path.exists(folder + "/graph.pb")]
        if pending:
            report(pending.pop(0)[0], crash_report(status, "stderr"))
    os._exit(0)  # Unloading TensorFlow is slow, and nothing needs it.


if __name__ == "__main__":
    serve(main)
