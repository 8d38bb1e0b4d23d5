"""Find the libraries in which a wheel up to 1.14 keeps the kernels of tf.contrib's recurrent cells."""

import os
from typing import List

_LIBRARIES = {"_lstm_ops.so": (b"LSTMBlockCell", b"BlockLSTM"), "_gru_ops.so": (b"GRUBlockCell",)}
#: In a serialised NodeDef, this byte and a length come before the op's name.
_OP_FIELD = b"\x12"


def contrib_libraries(packages: str, graph: bytes) -> List[str]:
    """The paths of those that this graph's ops need. An app has none of them, so no export needs any."""
    found = []
    for name, ops in _LIBRARIES.items():
        path = os.path.join(packages, "contrib/rnn/python/ops", name)
        if os.path.exists(path) and any(_OP_FIELD + bytes([len(op)]) + op in graph for op in ops):
            found.append(path)
    return found
