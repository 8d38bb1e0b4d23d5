"""Convert a graph with OpenVINO, then run the files that will be published, as a user's program would.

It reads model.pb, and writes out/model.xml and out/model.bin. The inputs come from feeds.npy, or from
rows.jsonl through out/preprocess.py. The outputs go to openvino.npy.
"""

import itertools
import json
import runpy
import sys
from typing import Any, Dict, Iterator

import numpy as np

from .protocol import RefusedError, serve

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing OpenVINO would report usage.
import openvino as ov  # noqa: E402

__all__ = ["infer", "ov"]


def feeds_from_rows(job: Any) -> Iterator[Dict[str, Any]]:
    """The rows that TensorFlow answered. Half of the made-up ones go in as text, as a CSV file gives them."""
    features = runpy.run_path("out/preprocess.py")["features"]
    with open("rows.jsonl") as source, open("tensorflow.npy", "rb") as answers:
        for text in source:
            entry, kept = json.loads(text), np.load(answers).tolist()
            if not kept:
                continue
            for _ in job["outputs"]:
                np.load(answers)
            rows = [{name: cells[row] for name, cells in entry["cells"].items()} for row in kept]
            for row in [] if entry["lines"] else rows[::2]:
                row.update({name: None if cell == [] else str(cell) for name, cell in row.items()})
            yield features(rows)


def feeds_from_arrays(job: Any) -> Iterator[Dict[str, Any]]:
    with open("feeds.npy", "rb") as file:
        for _ in range(job["runs"]):
            yield {entry["name"]: np.load(file) for entry in job["inputs"]}


def convert(job: Any, first: Dict[str, Any]) -> None:
    shapes = {}
    for entry in job["inputs"]:
        sizes = [None] * first[entry["name"]].ndim if entry["shape"] is None else entry["shape"]
        shapes[entry["tensor"]] = ov.PartialShape([-1 if size is None else size for size in sizes])
    model = ov.convert_model("model.pb", input=shapes, output=[entry["tensor"] for entry in job["outputs"]])
    # The converter sorts the outputs by name, and lets equal ones share a tensor.
    sources = [model.output(entry["tensor"]).get_node().input_value(0) for entry in job["outputs"]]
    for result in model.get_results():
        model.remove_result(result)
    model.add_results([ov.op.Result(source) for source in sources])
    ports = [model.input(entry["tensor"]) for entry in job["inputs"]]
    for port, entry in zip(ports, job["inputs"]):
        port.get_node().set_friendly_name(entry["name"])
        port.get_tensor().set_names({entry["name"], *entry["aliases"]})
    for port, source in zip(model.outputs, sources):
        # A compiled model keeps one set of names for a shared tensor, so each output has them all.
        equal = [entry for entry, other in zip(job["outputs"], sources) if other == source]
        source.get_tensor().set_names(set())
        port.get_tensor().set_names({name for entry in equal for name in [entry["name"], *entry["aliases"]]})
    ov.save_model(model, "out/model.xml", compress_to_fp16=job["precision"] == "fp16")


def infer(compiled: Any, feed: Dict[str, Any]) -> Any:
    """Run a model once. On one thread, a call that is not asynchronous would hide a failure."""
    request = compiled.create_infer_request()
    request.start_async(feed)
    request.wait()
    return request.results


def run(job: Any) -> None:
    feeds = feeds_from_arrays(job) if job["runs"] else feeds_from_rows(job)
    first = next(feeds)
    convert(job, first)
    # On a CPU with bfloat16, OpenVINO would otherwise compute in that.
    compiled = ov.Core().compile_model("out/model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    with open("openvino.npy", "wb") as file:
        for feed in itertools.chain([first], feeds):
            results = infer(compiled, feed)
            for index in range(len(job["outputs"])):
                np.save(file, results[index])
    with open("version.txt", "w") as text:
        text.write(ov.get_version().partition("-")[0])


def work(job: Any) -> None:
    try:
        run(job)
    except MemoryError:
        raise
    except Exception as error:  # OpenVINO's failures have no common class.
        raise RefusedError(f"{type(error).__name__}: {error}") from None


if __name__ == "__main__":
    serve(work)
