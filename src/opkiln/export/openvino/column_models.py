"""Export a feature-column model: freeze it, split it, convert it, and prove the result against TensorFlow."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from opkiln.containers.jobs import Mount
from opkiln.errors import BuildError, InputError
from opkiln.export.openvino.converter import Endpoint, convert
from opkiln.export.openvino.exact.columns import exact_halves
from opkiln.export.openvino.loading.servable import Servable
from opkiln.export.openvino.result import OpenVinoExport, Parity
from opkiln.export.openvino.rows.given import Rows, from_arrays, read_csv
from opkiln.export.openvino.rows.seeded import ROWS, seeded_batches
from opkiln.export.openvino.splitting import script
from opkiln.export.openvino.splitting.frozen import Frozen
from opkiln.export.openvino.splitting.halves import Halves, split_model
from opkiln.export.openvino.splitting.model_optimizer import mo_inputs
from opkiln.export.openvino.tolerance import ErrorBound, tolerance_of
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.order import by_name
from opkiln.graphs.ir.signature import TensorSpec
from opkiln.graphs.ir.tensors import Array, from_array
from opkiln.graphs.read.models import blaming
from opkiln.graphs.support.runtime import Runtime
from opkiln.proof.compare import Outputs, compare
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
    """Fill folder/out."""
    samples = request.samples
    tensorflow = _TensorFlow(shop, servable, folder)
    with shop.reporter.step("freeze in TensorFlow"):
        frozen, outputs = tensorflow.freeze()
    halves = split_model(frozen, servable.inputs, outputs)
    arrays = load_samples(samples) if samples and holds_arrays(samples) else []
    with shop.reporter.step("answer rows in TensorFlow"):
        seeded = [Rows(batch) for batch in seeded_batches(halves)]
        digest = _write_rows(folder, halves, chain(_sample_rows(samples, arrays, halves), seeded))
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

    parity, error = _compare_rows(folder, servable.outputs, request, arrays)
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
        mounts = [Mount(servable.folder, "/model")] if servable.folder else []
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


def _write_rows(folder: Path, halves: Halves, batches: Iterable[Rows]) -> str:
    """Write rows.jsonl, and return a digest of the values alone, however their file was saved."""
    single = {feature.column.name for feature in halves.features if feature.column.capacity == 1}
    digest = hashlib.sha256()
    with (folder / "rows.jsonl").open("w") as file:
        for rows in batches:
            cells = {
                name: [cell[0] if cell else cell for cell in column] if name in single else column
                for name, column in rows.cells.items()
            }
            text = json.dumps(cells, separators=(",", ":"))
            digest.update(text.encode())
            file.write(f'{{"lines":{json.dumps(rows.lines)},"cells":{text}}}\n')
    return digest.hexdigest()


def _compare_rows(
    folder: Path, outputs: Mapping[str, str], request: ModelRequest, arrays: list[Sample]
) -> tuple[Parity, float]:
    """Bound every row's error. The seeded rows and the user's first batch are also held to their spread."""
    references, answers = read_arrays(folder / "tensorflow.npy"), read_arrays(folder / "openvino.npy")
    tolerance = tolerance_of(request)
    bound = ErrorBound(tolerance.columns, tolerance.mend)
    generated = given = unanswered = 0
    right: list[Outputs] = []
    got: list[Outputs] = []
    with (folder / "rows.jsonl").open() as file:
        for number, entry in enumerate(map(json.loads, file)):
            lines, kept = entry["lines"], next(references).tolist()
            if lines:
                given, unanswered = given + len(kept), unanswered + len(lines) - len(kept)
            else:
                generated += len(kept)
            if not kept:
                continue
            expected, actual = ({name: next(source) for name in outputs} for source in (references, answers))
            places = [
                f"{request.samples}:{lines[row]}" if lines else _shown(entry["cells"], row) for row in kept
            ]
            bound.check(expected, actual, places)
            if number < len(arrays):
                _check_known_answers(arrays[number], outputs, expected, bound.tolerance, request.samples)
            if not lines or number == 0:
                right += _row_by_row(expected, len(kept))
                got += _row_by_row(actual, len(kept))
    if not given and generated < ROWS // 8:
        raise BuildError(
            f"TensorFlow answers only {generated} of the rows made up for the proof",
            mend="give real rows with --samples",
        )
    if problems := compare(right, got, tolerance=tolerance.share_of_spread).problems:
        mend = "check that the model is trained, or give rows that it responds to with --samples"
        raise BuildError("the proof failed: " + "; ".join(problems), mend=mend)
    parity: Parity = {
        **bound.figures(),
        "generated_rows": generated,
        "sample_rows": given,
        "sample_rows_without_answer": unanswered,
    }
    return parity, bound.error


def _row_by_row(batch: Outputs, rows: int) -> list[Outputs]:
    return [
        {name: np.atleast_1d(array)[row : row + 1] for name, array in batch.items()} for row in range(rows)
    ]


def _shown(cells: Mapping[str, list[Any]], row: int) -> str:
    return "the row " + json.dumps({name: column[row] for name, column in cells.items()}, ensure_ascii=False)


def _check_known_answers(
    sample: Sample,
    outputs: Mapping[str, str],
    expected: Mapping[str, Array],
    tolerance: float,
    path: Path | None,
) -> None:
    names = {f"{name}:0": name for name in outputs} | {tensor: name for name, tensor in outputs.items()}
    for tensor, known in sample.outputs.items():
        if tensor not in names:
            raise InputError(
                f'"{tensor}" is not an output', where=str(path), mend="use " + ", ".join(outputs)
            )
        right = expected[names[tensor]]
        if known.shape != right.shape or not np.allclose(known, right, tolerance, tolerance):
            mend = "check that the samples were made with this model"
            raise BuildError(
                f'TensorFlow does not give these values of "{tensor}"', where=str(path), mend=mend
            )
