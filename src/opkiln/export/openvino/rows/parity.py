"""Write the rows that TensorFlow and OpenVINO both answer, and compare their answers."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opkiln.errors import BuildError, InputError
from opkiln.export.openvino.result import Parity
from opkiln.export.openvino.rows.given import Rows
from opkiln.export.openvino.rows.seeded import ROWS
from opkiln.export.openvino.splitting.halves import Halves
from opkiln.export.openvino.tolerance import ErrorBound, tolerance_of
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.tensors import Array
from opkiln.proof.compare import Outputs, compare
from opkiln.proof.npy import read_arrays
from opkiln.proof.samples import Sample


def write_rows(folder: Path, halves: Halves, batches: Iterable[Rows]) -> str:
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


def compare_rows(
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
