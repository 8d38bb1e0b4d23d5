"""`peer.py MODEL THREADS SAMPLE OUTPUT` times LiteRT or ONNX Runtime for turns.py, with their defaults.

It prints "ready". Each line of stdin is then a number of runs, answered with their CPU and wall seconds; the
first answer includes opening the model. At the end of stdin it writes the last output, raw.

Inputs and outputs are bound once, so that a run copies no array and costs one call from Python.
"""

import importlib
import sys
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

Feeds = dict[str, np.ndarray]
Opened = tuple[Callable[[], object], Callable[[], np.ndarray]]
"""What runs the model, and what then gives its output."""


def open_litert(litert: ModuleType, path: str, threads: int, feeds: Feeds) -> Opened:
    model = litert.Interpreter(model_path=path, num_threads=threads)  # XNNPACK is its default delegate.
    ports = {details["name"]: details["index"] for details in model.get_input_details()}
    for name, array in feeds.items():
        model.resize_tensor_input(ports[name], array.shape)
    model.allocate_tensors()
    for name, array in feeds.items():
        model.set_tensor(ports[name], array)
    (output,) = model.get_output_details()
    return model.invoke, partial(model.get_tensor, output["index"])


def open_onnx(ort: ModuleType, path: str, threads: int, feeds: Feeds) -> Opened:
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output(session.get_outputs()[0].name)
    return partial(session.run_with_iobinding, binding), lambda: binding.copy_outputs_to_cpu()[0]


ENGINES = {"tflite": ("ai_edge_litert.interpreter", open_litert), "onnx": ("onnxruntime", open_onnx)}


def main(path: str, threads: str, sample: str, output: str) -> None:
    package, open_model = ENGINES[path.rpartition(".")[2]]
    engine = importlib.import_module(package)
    arrays = np.load(sample)
    feeds = {key[3:].removesuffix(":0"): arrays[key] for key in arrays if key.startswith("in|")}
    print("ready", flush=True)
    run = None
    for line in sys.stdin:
        cpu, wall = time.process_time(), time.perf_counter()
        if run is None:
            run, result = open_model(engine, path, int(threads), feeds)
        for _ in range(int(line)):
            run()
        print(time.process_time() - cpu, time.perf_counter() - wall, flush=True)
    result().tofile(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
