"""Export a feature-column model: freeze it, cut it, convert it, and prove the result against TensorFlow."""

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
from opkiln.export.openvino import converter, script
from opkiln.export.openvino.converter import Judge, Port, run_job
from opkiln.export.openvino.frozen import Frozen
from opkiln.export.openvino.model_optimizer import mo_inputs
from opkiln.export.openvino.sample_rows import Rows, from_arrays, read_csv
from opkiln.export.openvino.seeded_rows import ROWS, probe_batches
from opkiln.export.openvino.servable import Servable
from opkiln.export.openvino.split import Cut, cut
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.tensors import Array, dtype_name, from_array
from opkiln.proof.npy import read_arrays
from opkiln.proof.samples import Sample, holds_arrays, load_samples
from opkiln.workshop import Workshop

TENSORFLOW = "tf-2.15.1"
"""The last release with Estimators. It loads what every release since 1.14 saved."""
_ENVIRONMENT = {"TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "0"}


def export_columns(
    shop: Workshop, servable: Servable, folder: Path, *, samples: Path | None, precision: str
) -> dict[str, Any]:
    """Fill folder/out, and return its description for the manifest."""
    tensorflow = _TensorFlow(shop, servable, folder)
    with shop.reporter.step("freeze in TensorFlow"):
        frozen, outputs = tensorflow.freeze()
    parts = cut(frozen, servable.inputs, outputs)
    arrays = load_samples(samples) if samples and holds_arrays(samples) else []
    with shop.reporter.step("answer rows in TensorFlow"):
        probes = [Rows(batch) for batch in probe_batches(parts)]
        digest = _write_rows(folder, parts, chain(_sample_rows(samples, arrays, parts), probes))
        tensorflow.answer(parts, samples)

    out = folder / "out"
    out.mkdir()
    (out / "preprocess.py").write_text(script.script(), encoding="utf-8")
    (out / "preprocess.json").write_text(script.plan(parts), encoding="utf-8")
    cut_list = mo_inputs(frozen, parts.features, list(outputs.values()), servable.original_names)
    (out / "mo_input.txt").write_text(cut_list + "\n", encoding="utf-8")
    inputs = [Port(entry.name, f"{entry.node}:0", entry.shape) for entry in parts.inputs]
    results = [Port(name, f"{node}:0") for name, node in parts.outputs.items()]
    version = converter.convert(shop, folder, parts.graph, inputs, results, precision)

    parity = _prove(folder, servable.outputs, Judge(precision), samples, arrays)
    if parity["sample_rows_without_answer"]:
        shop.reporter.warn(
            f"TensorFlow answers NaN or infinity for {parity['sample_rows_without_answer']} sample rows"
        )
    return {
        "columns": [feature.column.name for feature in parts.features],
        "inputs": [
            {"name": entry.name, "dtype": dtype_name(entry.dtype), "shape": entry.shape}
            for entry in parts.inputs
        ],
        "outputs": [{"name": name, "tensor": tensor} for name, tensor in servable.outputs.items()],
        "parity": parity | {"rows_sha256": digest},
        "versions": {"openvino": version, "tensorflow": TENSORFLOW.removeprefix("tf-")},
    }


class _TensorFlow:
    def __init__(self, shop: Workshop, servable: Servable, folder: Path) -> None:
        self.shop, self.servable, self.folder = shop, servable, folder
        for name, content in servable.files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, folder / name)
            else:
                (folder / name).write_bytes(content)

    def freeze(self) -> tuple[Frozen, dict[str, str]]:
        if failure := self._run("freeze", inputs=list(chain(*self.servable.inputs.values()))):
            raise BuildError("TensorFlow cannot load the model", log=_first_lines(failure))
        report = json.loads((self.folder / "tables.json").read_text())
        frozen = Frozen(GraphDef.FromString((self.folder / "frozen.pb").read_bytes()), report["tables"])
        return frozen, dict(zip(self.servable.outputs, report["outputs"], strict=True))

    def answer(self, parts: Cut, samples: Path | None) -> None:
        """Run the rows, and give the model its embedding tables."""
        # A tf.Example must hold every required feature, even one that the outputs do not depend on.
        fed = [*parts.features, *(feature for feature in parts.unused if feature.example)]
        columns = [{**f.column._asdict(), "tensors": f.tensors, "example": f.example} for f in fed]
        failure = self._run(
            "answer", columns=columns, batch=parts.batch, tables=list(map(vars, parts.tables))
        )
        if failure and failure["line"] is not None:
            where, mend = f"{samples}:{failure['line']}", "correct or remove that row"
            raise InputError("TensorFlow refuses this row", where=where, log=_first_lines(failure), mend=mend)
        if failure:
            raise BuildError("TensorFlow cannot run the model", log=_first_lines(failure))
        nodes = {node.name: node for node in parts.graph.node}
        for table, values in zip(parts.tables, read_arrays(self.folder / "tables.npy"), strict=True):
            with_blank = np.concatenate([np.zeros_like(values[:1]), values])
            nodes[table.node].attr["value"].tensor.CopyFrom(from_array(with_blank))

    def _run(self, task: str, **more: Any) -> dict[str, Any] | None:
        servable = self.servable
        job = {**servable.job, "task": task, "outputs": list(servable.outputs.values()), **more}
        mounts = [Mount(servable.folder, "/model")] if servable.folder else []
        return run_job(
            self.shop, TENSORFLOW, "columns_tensorflow", self.folder, job, mounts=mounts, env=_ENVIRONMENT
        )


def _first_lines(failure: Mapping[str, Any]) -> list[str]:
    """TensorFlow's cause, without the stack of the program that made the node."""
    lines = failure["message"].partition("Original stack trace")[0].splitlines()
    return [line for line in lines if line.strip() and not line.lstrip().startswith('File "')][-8:]


def _sample_rows(path: Path | None, arrays: list[Sample], parts: Cut) -> Iterator[Rows]:
    if path and arrays:
        yield from from_arrays(path, arrays, parts.features)
    elif path:
        words = (key for table in parts.program.tables.values() for key, _ in table if isinstance(key, str))
        yield from read_csv(path, [feature.column for feature in parts.features], words)


def _write_rows(folder: Path, parts: Cut, batches: Iterable[Rows]) -> str:
    """Write rows.jsonl, and return a digest of the values alone, however their file was saved."""
    single = {feature.column.name for feature in parts.features if feature.column.capacity == 1}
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


def _prove(
    folder: Path, outputs: Mapping[str, str], judge: Judge, samples: Path | None, arrays: list[Sample]
) -> dict[str, Any]:
    references, answers = read_arrays(folder / "tensorflow.npy"), read_arrays(folder / "openvino.npy")
    counts = dict.fromkeys(("generated_rows", "sample_rows", "sample_rows_without_answer"), 0)
    row_by_row: tuple[list[dict[str, Array]], list[dict[str, Array]]] = ([], [])
    with (folder / "rows.jsonl").open() as file:
        for number, entry in enumerate(map(json.loads, file)):
            lines, kept = entry["lines"], next(references).tolist()
            counts["sample_rows" if lines else "generated_rows"] += len(kept)
            counts["sample_rows_without_answer"] += len(lines) - len(kept) if lines else 0
            if not kept:
                continue
            expected, actual = ({name: next(source) for name in outputs} for source in (references, answers))
            places = [f"{samples}:{lines[row]}" if lines else _shown(entry["cells"], row) for row in kept]
            judge.check(expected, actual, places)
            if number < len(arrays):
                _check_known_answers(arrays[number], outputs, expected, judge, samples)
            for rows, batch in zip(row_by_row, (expected, actual), strict=True):
                if not lines or number == 0:
                    rows += [
                        {name: np.atleast_1d(batch[name])[row : row + 1] for name in batch}
                        for row in range(len(kept))
                    ]
    if counts["generated_rows"] + counts["sample_rows"] < (1 if counts["sample_rows"] else ROWS // 8):
        raise BuildError(
            f"TensorFlow answers only {counts['generated_rows']} of the rows made up for the proof",
            mend="give real rows with --samples",
        )
    judge.check_spread(*row_by_row)
    return counts | judge.record()


def _shown(cells: Mapping[str, list[Any]], row: int) -> str:
    return "the row " + json.dumps({name: column[row] for name, column in cells.items()}, ensure_ascii=False)


def _check_known_answers(
    sample: Sample, outputs: Mapping[str, str], expected: Mapping[str, Array], judge: Judge, path: Path | None
) -> None:
    names = {f"{name}:0": name for name in outputs} | {tensor: name for name, tensor in outputs.items()}
    for tensor, known in sample.outputs.items():
        if tensor not in names:
            raise InputError(
                f'"{tensor}" is not an output', where=str(path), mend="use " + ", ".join(outputs)
            )
        right = expected[names[tensor]]
        if known.shape != right.shape or not np.allclose(known, right, judge.tolerance, judge.tolerance):
            mend = "check that the samples were made with this model"
            raise BuildError(
                f'TensorFlow does not give these values of "{tensor}"', where=str(path), mend=mend
            )
