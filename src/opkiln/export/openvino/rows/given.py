"""Read a user's sample rows, from a CSV file as spreadsheets and people save it, a batch at a time."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from opkiln.errors import InputError
from opkiln.export.openvino.lines import numbered_lines, require_plain_file
from opkiln.export.openvino.preprocess.cells import (
    Column,
    RowError,
    check_weights,
    find_key,
    read_cells,
    simplified,
)
from opkiln.export.openvino.splitting.features import Feature
from opkiln.graphs.ir.tensors import node_of
from opkiln.proof.samples import Sample

BATCH_ROWS = 4096
_HEADER_WITHIN = 30
_DELIMITERS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_UNDECODED = re.compile("[\0\udc80-\udcff]")


@dataclass(frozen=True)
class Rows:
    cells: dict[str, list[list[Any]]]
    """Each column's cells, as lists of typed values."""
    lines: list[int] | None = None
    """Where each row is in the user's file. None for rows that opkiln made up."""


def read_csv(path: Path, columns: Sequence[Column], vocabulary: Iterable[str] = ()) -> Iterator[Rows]:
    """Spaces around a cell are dropped, unless the model's own `vocabulary` has them."""
    words = set(vocabulary)
    spellings = {word.strip(): word for word in sorted(words) if word.strip() not in words}
    records = _records(path, columns)
    count = 0
    while chunk := list(islice(records, BATCH_ROWS)):
        count += len(chunk)
        lines, rows = zip(*chunk, strict=True)
        texts = {}
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
            tidied = {cell: _tidy(column, cell, words, spellings) for cell in set(cells)}
            texts[column.name] = [tidied[cell] for cell in cells]
        yield _typed(path, columns, texts, list(lines))
    if not count:
        raise InputError(
            "there are no rows under the header", where=str(path), mend="add some, or leave out --samples"
        )


def from_arrays(path: Path, samples: Sequence[Sample], features: Sequence[Feature]) -> Iterator[Rows]:
    """Rows from an .npz file, whose arrays are named for columns or their tensors."""
    for sample in samples:
        cells = {}
        for feature in features:
            names = [f"{feature.column.name}:0", *feature.tensors[:1]]
            array = next((sample.inputs[name] for name in names if name in sample.inputs), None)
            if array is None or not array.size or not array.ndim:
                has = ", ".join(map(node_of, sample.inputs))
                message = f'it has no rows for the column "{feature.column.name}"; it has {has}'
                raise InputError(
                    message, where=str(path), mend="name each array in|COLUMN, or give a CSV file"
                )
            cells[feature.column.name] = list(array)
        if len(counts := {len(column) for column in cells.values()}) > 1:
            raise InputError(
                "its arrays differ in their number of rows", where=str(path), mend="make them equal"
            )
        yield _typed(path, [feature.column for feature in features], cells, list(range(1, counts.pop() + 1)))


def _typed(
    path: Path, columns: Sequence[Column], cells: Mapping[str, Sequence[Any]], lines: list[int]
) -> Rows:
    try:
        table = {column.name: read_cells(column, cells[column.name]) for column in columns}
        check_weights(columns, table)
    except RowError as error:
        mend = "correct or remove that row"
        if error.cause.endswith("is not a number"):
            mend = "write it with a decimal point, and with no thousands separator or unit"
        raise InputError(error.cause, where=f"{path}:{lines[error.row]}", mend=mend) from None
    return Rows(table, lines)


def _tidy(column: Column, cell: str, words: set[str], spellings: Mapping[str, str]) -> str:
    if cell in words:
        return cell
    text = cell.strip()
    if column.dtype == "string":
        return spellings.get(text, text) if text else text
    if column.capacity == 1 and _DECIMAL_COMMA.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text):
        return text.replace(",", ".")
    return text


def _records(path: Path, columns: Sequence[Column]) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells in the order of `columns`."""
    lines = _lines(path)
    head = list(islice(lines, _HEADER_WITHIN))
    above, delimiter = _find_header(path, head, columns)
    reader = csv.reader(chain(head[above:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        header = next(reader)
        places = _places(header, columns, f"{path}:{line}")
        width = len(header) - next(index for index, name in enumerate(reversed(header)) if name.strip())
        line = above + reader.line_num + 1
        for row in reader:
            blank = not "".join(row).strip() and (row != [""] or len(header) > 1)
            if not blank and row != header:
                if len(row) < width or any(cell.strip() for cell in row[len(header) :]):
                    raise InputError(
                        f"the row has {len(row)} cells, and the header {len(header)}",
                        where=f"{path}:{line}",
                        mend=f"give a cell for each column, and quote a cell that holds {delimiter!r}",
                    )
                yield line, [row[place] for place in places]
            line = above + reader.line_num + 1
    except csv.Error as error:
        mend = "close each quote, and double a quote inside a cell"
        raise InputError(f"the row is not valid CSV: {error}", where=f"{path}:{line}", mend=mend) from None


def _lines(path: Path) -> Iterator[str]:
    mend = "give a CSV file with a header row"
    require_plain_file(path, mend)
    with path.open("rb") as raw:
        start = raw.read(4)
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError("this is a workbook or an archive, not text", where=str(path), mend="save it as CSV")
    encoding = json.detect_encoding(start)
    with path.open(
        encoding=encoding, errors="surrogateescape" if "8" in encoding else "replace", newline=""
    ) as file:
        for number, line in numbered_lines(file, path, mend):
            if _UNDECODED.search(line):
                raise InputError(
                    "the file is not UTF-8 text", where=f"{path}:{number}", mend="save it as UTF-8"
                )
            yield line


def _find_header(path: Path, head: Sequence[str], columns: Sequence[Column]) -> tuple[int, str]:
    """The number of lines above the header, and the delimiter: whatever names the most columns."""

    def named(line: str, delimiter: str) -> int:
        keys = {simplified(cell) for cell in line.split(delimiter)}
        return sum(simplified(column.name) in keys for column in columns)

    candidates = [(above, delimiter) for above in range(len(head)) for delimiter in _DELIMITERS]
    best = max(candidates, key=lambda at: named(head[at[0]], at[1]), default=None)
    if best is None or not named(head[best[0]], best[1]):
        raise InputError(
            "there is no header row that names the model's columns" if head else "the file is empty",
            where=f"{path}:1",
            mend="start it with: " + ",".join(column.name for column in columns),
        )
    return best


def _places(header: Sequence[str], columns: Sequence[Column], where: str) -> list[int]:
    names = [column.name for column in columns]
    try:
        keys = [find_key(name, header, names) for name in names]
    except ValueError as error:
        raise InputError(str(error), where=where, mend="rename or remove one") from None
    if twice := [key for key in keys if header.count(key) > 1]:
        raise InputError(f'the header has "{twice[0]}" twice', where=where, mend="rename or remove one")
    if missing := [name for name, key in zip(names, keys, strict=True) if key is None]:
        spare = ", ".join(cell for cell in header if cell not in keys)
        raise InputError(
            "the header lacks " + ", ".join(f'"{name}"' for name in missing),
            where=where,
            mend="add a column for each" + (f", or rename one of: {spare:.300}" if spare else ""),
        )
    return [header.index(key) for key in keys]
