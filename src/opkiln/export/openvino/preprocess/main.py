"""Runs the steps in preprocess.json."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opkiln.export.openvino.preprocess.cells import Column, cells_of, check_weights, read_cells, to_tensors
from opkiln.export.openvino.preprocess.ops import OPS


def run_steps(
    steps: Sequence[Any], given: Mapping[str, tuple[Any, ...]], wanted: Iterable[int]
) -> dict[int, Any]:
    """The outputs of the `wanted` steps. Each other result is dropped after its last use."""
    last_use = {source: number for number, step in enumerate(steps) for source, _ in step["inputs"]}
    last_use.update(dict.fromkeys(wanted, len(steps)))
    results: dict[int, Any] = {}
    for number, step in enumerate(steps):
        if step["op"] == "Given":
            results[number] = given[step["attrs"]["name"]]
            continue
        with np.errstate(all="ignore"):
            result = OPS[step["op"]](*(results[at][port] for at, port in step["inputs"]), **step["attrs"])
        parts = result if isinstance(result, tuple) else (result,)
        results[number] = [np.asarray(part, object if isinstance(part, str) else None) for part in parts]
        for source, _ in step["inputs"]:
            if last_use[source] == number:
                results.pop(source, None)
    return results


def given_by(columns: Sequence[Column], table: Mapping[str, list[list[Any]]]) -> dict[str, tuple[Any, ...]]:
    given = {f"column {column.name}": to_tensors(column, table[column.name]) for column in columns}
    return given | {"batch size": (np.array([len(table[columns[0].name])], np.int32),)}


@functools.cache
def load(path: Path) -> tuple[Any, list[Column], dict[str, Any]]:
    plan = json.loads(path.read_text(encoding="utf-8"))
    tables = {f"table {name}": (dict(pairs),) for name, pairs in plan.pop("tables")}
    return plan, [Column(**column) for column in plan["columns"]], tables


PLAN_FILE = Path(__file__).resolve().with_name("preprocess.json")


def features(rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The model's inputs by name, for a list of dicts that hold numbers or text.

    A multi-valued cell is a list. A bad row raises ValueError, which names the row and the column.
    """
    plan, columns, tables = load(PLAN_FILE)
    if isinstance(rows, Mapping):
        raise TypeError("features takes a list of rows; put a single row in a list")
    rows = list(rows)
    if not rows:
        raise ValueError("there are no rows")
    names = {column.name for column in columns}
    table = {column.name: read_cells(column, cells_of(column, rows, names)) for column in columns}
    check_weights(columns, table)
    results = run_steps(
        plan["steps"], given_by(columns, table) | tables, (at for _, (at, _) in plan["inputs"])
    )
    return {name: np.array(results[at][port], order="C") for name, (at, port) in plan["inputs"]}
