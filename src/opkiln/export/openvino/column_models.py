"""Export a feature-column model: freeze it, split it, convert it, and prove the result against TensorFlow."""

import json
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from opkiln.errors import BuildError, InputError
from opkiln.export.openvino.converter import Endpoint, convert
from opkiln.export.openvino.exact.columns import exact_halves
from opkiln.export.openvino.loading.servable import Servable
from opkiln.export.openvino.result import OpenVinoExport
from opkiln.export.openvino.rows.given import Rows, from_arrays, read_csv
from opkiln.export.openvino.rows.parity import compare_rows, write_rows
from opkiln.export.openvino.rows.seeded import seeded_batches
from opkiln.export.openvino.splitting import script
from opkiln.export.openvino.splitting.frozen import Frozen
from opkiln.export.openvino.splitting.halves import Halves, split_model
from opkiln.export.openvino.splitting.model_optimizer import mo_inputs
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.order import by_name
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tensors import from_array
from opkiln.graphs.read.models import blaming
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.npy import read_arrays
from opkiln.proof.samples import Sample, holds_arrays, load_samples
from opkiln.proof.worker import WorkerFailure, run_worker
from opkiln.workshop import Workshop

RELEASE = "2.15.1"
TENSORFLOW = f"tf-{RELEASE}"
"""The last release with Estimators. It loads what every release since 1.14 saved."""
_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL": "0",
}


def export_columns(shop: Workshop, request: ModelRequest, servable: Servable, folder: Path) -> OpenVinoExport:
    """Convert the model into folder/out, and prove it."""
    samples = request.samples
    tensorflow = _TensorFlow(shop, servable, folder)
    with shop.reporter.step("freeze in TensorFlow"):
        frozen, outputs = tensorflow.freeze()
    halves = split_model(frozen, servable.inputs, outputs)
    arrays = load_samples(samples) if samples and holds_arrays(samples) else []
    with shop.reporter.step("answer rows in TensorFlow"):
        seeded = [Rows(batch) for batch in seeded_batches(halves)]
        digest = write_rows(folder, halves, chain(_sample_rows(samples, arrays, halves), seeded))
        tensorflow.answer(halves, samples)
    with blaming(request.path):
        halves, warnings = exact_halves(halves, Runtime.named(shop.catalogue, RELEASE))

    out = folder / "out"
    (out / "preprocess.py").write_text(script.script(), encoding="utf-8")
    (out / "preprocess.json").write_text(script.plan(halves), encoding="utf-8")
    cut_list = mo_inputs(frozen, halves.features, list(outputs.values()), servable.original_names)
    (out / "mo_input.txt").write_text(cut_list + "\n", encoding="utf-8")
    inputs = [Endpoint(entry.name, f"{entry.node}:0", entry.shape) for entry in halves.inputs]
    results = [Endpoint(name, f"{node}:0") for name, node in halves.outputs.items()]
    version = convert(shop, folder, halves.graph, inputs, results, request.precision)

    parity, error = compare_rows(folder, servable.outputs, request, arrays)
    if unanswered := parity["sample_rows_without_answer"]:
        warnings.append(f"TensorFlow answers NaN or infinity for {unanswered} sample rows")
    return OpenVinoExport(
        columns=[feature.column.name for feature in halves.features],
        inputs=[TensorSpec(entry.name, entry.dtype, entry.shape).as_data() for entry in halves.inputs],
        outputs=[{"name": name, "tensor": tensor} for name, tensor in servable.outputs.items()],
        precision=request.precision,
        parity={**parity, "rows_sha256": digest},
        versions={"openvino": version, "tensorflow": RELEASE},
        warnings=warnings,
        measured_error=error,
    )


class _TensorFlow:
    """Runs workers/columns_tensorflow.py on one model."""

    def __init__(self, shop: Workshop, servable: Servable, folder: Path) -> None:
        self.shop, self.servable, self.folder = shop, servable, folder
        for name, content in servable.files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, folder / name)
            else:
                (folder / name).write_bytes(content)

    def freeze(self) -> tuple[Frozen, dict[str, str]]:
        if failure := self._run("freeze", inputs=list(chain(*self.servable.inputs.values()))):
            raise BuildError("TensorFlow cannot load the model", log=_cause(failure))
        report = json.loads((self.folder / "frozen.json").read_text())
        frozen = Frozen(
            GraphDef.FromString((self.folder / "frozen.pb").read_bytes()), report["lookup_tables"]
        )
        return frozen, dict(zip(self.servable.outputs, report["outputs"], strict=True))

    def answer(self, halves: Halves, samples: Path | None) -> None:
        """Run the rows, and give the model its embedding tables."""
        # A tf.Example must hold every required feature, even one that the outputs do not depend on.
        fed = [*halves.features, *(feature for feature in halves.unused if feature.example)]
        columns = [{**f.column._asdict(), "tensors": f.tensors, "example": f.example} for f in fed]
        failure = self._run(
            "answer", columns=columns, batch=halves.batch, embeddings=list(map(vars, halves.embeddings))
        )
        if failure and failure.line is not None:
            where, mend = f"{samples}:{failure.line}", "correct or remove that row"
            raise InputError("TensorFlow refuses this row", where=where, log=_cause(failure), mend=mend)
        if failure:
            raise BuildError("TensorFlow cannot run the model", log=_cause(failure))
        nodes = by_name(halves.graph)
        for table, values in zip(halves.embeddings, read_arrays(self.folder / "embeddings.npy"), strict=True):
            with_blank = np.concatenate([np.zeros_like(values[:1]), values])
            nodes[table.node].attr["value"].tensor.CopyFrom(from_array(with_blank))

    def _run(self, task: str, **more: Any) -> WorkerFailure | None:
        servable = self.servable
        job = {**servable.job, "task": task, "outputs": list(servable.outputs.values()), **more}
        mounts = servable.mounts
        return run_worker(
            self.shop, TENSORFLOW, "columns_tensorflow", self.folder, job, mounts=mounts, env=_ENVIRONMENT
        )


def _cause(failure: WorkerFailure) -> list[str]:
    """TensorFlow's cause, without the stack of the program that made the node."""
    lines = failure.message.partition("Original stack trace")[0].splitlines()
    return [line for line in lines if line.strip() and not line.lstrip().startswith('File "')][-8:]


def _sample_rows(path: Path | None, arrays: list[Sample], halves: Halves) -> Iterator[Rows]:
    if path and arrays:
        yield from from_arrays(path, arrays, halves.features)
    elif path:
        words = (
            key for table in halves.program.lookup_tables.values() for key, _ in table if isinstance(key, str)
        )
        yield from read_csv(path, [feature.column for feature in halves.features], words)
