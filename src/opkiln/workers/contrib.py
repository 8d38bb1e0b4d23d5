"""Load the libraries in which a wheel up to 1.14 keeps the kernels of tf.contrib's recurrent cells.

Only a producer's graph holds these ops: the tables list no kernels for them, so an export replaces them.
"""

import ctypes
import glob
import mmap
import os
from typing import Any, Sequence

_LIBRARIES = {"_lstm_ops.so": (b"LSTMBlockCell", b"BlockLSTM"), "_gru_ops.so": (b"GRUBlockCell",)}
#: In a serialised NodeDef, this byte and a length come before the op's name.
_OP_FIELD = b"\x12"


def load_contrib(library: Any, package: str) -> None:
    """Load those that the job's graphs need. `library` exports the C API, and is None before 1.2."""
    for name, ops in _LIBRARIES.items():
        path = os.path.join(package, "contrib/rnn/python/ops", name)
        if not os.path.exists(path) or not any(_holds(graph, ops) for graph in glob.glob("*/graph.pb")):
            continue
        if library:
            # Unlike dlopen, this puts up with ops that the wheel defines twice.
            library.TF_NewStatus.restype = ctypes.c_void_p
            library.TF_LoadLibrary(os.fsencode(path), ctypes.c_void_p(library.TF_NewStatus()))
        else:
            ctypes.CDLL(os.path.join(package, "python/_pywrap_tensorflow_internal.so"), ctypes.RTLD_GLOBAL)
            ctypes.CDLL(path)


def _holds(graph: str, ops: Sequence[bytes]) -> bool:
    if not os.path.getsize(graph):
        return False
    with open(graph, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(_OP_FIELD + bytes([len(op)]) + op) >= 0 for op in ops)
