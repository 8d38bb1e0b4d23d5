"""From the cells of a row, as numbers or as text, to the tensors that the model was trained on."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)


class RowError(ValueError):
    """A row that the model cannot take. `row` counts from 0."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(f"rows[{row}]: {cause}")
        self.row, self.cause = row, cause


class Column(NamedTuple):
    """One feature of the model."""

    name: str
    dtype: str
    shape: Sequence[int | None] = ()  # Of one row; None is any length.
    sparse: bool = False
    default: Sequence[Any] | None = None  # The values of an empty cell.
    blank: Any = None  # The value that the model skips, which also pads a short cell.
    limit: int | None = None  # Ids must be less than this.
    weighs: Sequence[str] = ()  # The columns whose values this one gives a weight each.

    @property
    def capacity(self) -> int | None:
        """How many values a cell holds, if that is fixed."""
        return None if None in self.shape else math.prod(size or 0 for size in self.shape)

    @property
    def optional(self) -> bool:
        return self.sparse or self.default is not None


def simplified(key: object) -> str:
    """What is left of a header without its case, punctuation, spaces and byte order mark."""
    return re.sub(r"[\W_]+|^ï»¿", "", str(key)).casefold()


def find_key(name: str, keys: Iterable[Any], taken: Iterable[str] = ()) -> Any:
    """The one of `keys` that spells `name`, or None. Other columns' exact names are `taken`."""
    keys = list(keys)
    if name in keys:
        return name
    alike = [key for key in keys if key not in taken and simplified(key) == simplified(name)]
    if len(alike) > 1:
        raise ValueError(f'both "{alike[0]}" and "{alike[1]}" could be the column "{name}"')
    return alike[0] if alike else None


def to_word(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, (str, int, np.integer)):
        return str(value)
    raise ValueError(f"{value!r} is not text")


def to_number(value: Any, dtype: str) -> Any:
    if dtype == "bool" and str(value).strip().lower() in ("true", "false"):
        return str(value).strip().lower() == "true"
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{value!r:.60} is not a number") from None
    if not abs(number) <= FLOAT32_MAX:
        raise ValueError(f"{value!r:.60} is not a finite 32-bit number")
    if dtype.startswith("float"):
        return number
    if not number.is_integer():
        raise ValueError(f"{value!r:.60} is not a whole number")
    try:
        whole = int(value)  # Exact beyond 2**53.
    except ValueError:
        if abs(number) > 2**53:
            raise ValueError(f"{value!r:.60} has lost digits; write it out in full") from None
        whole = int(number)
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= whole <= high:
        raise ValueError(f"{value!r:.60} does not fit in {dtype}")
    return whole


def split_text(column: Column, text: str) -> list[Any]:
    """The items in a cell's text. A word is never trimmed or cut: only a list in brackets holds several."""
    if column.dtype != "string":
        items = re.split(r"[\s,;|\[\]()]+", text) if column.capacity != 1 else [text.strip()]
        return [item for item in items if item]
    if column.capacity != 1 and text.startswith("[") and text.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            try:
                return flattened(parse(text))
            except (ValueError, TypeError, SyntaxError, RecursionError):
                continue
    return [text]


def flattened(cell: Any) -> list[Any]:
    if isinstance(cell, (np.ndarray, np.generic)):
        cell = cell.tolist()
    if isinstance(cell, (list, tuple)):
        return [item for part in cell for item in flattened(part)]
    return [] if cell is None or (isinstance(cell, float) and math.isnan(cell)) else [cell]


def read_cell(column: Column, cell: Any) -> list[Any]:
    """A cell's values, checked against all that is known of its column."""
    items = split_text(column, cell) if isinstance(cell, str) else flattened(cell)
    if column.dtype == "string":
        values: list[Any] = [to_word(item) for item in items]
    else:
        values = [to_number(item, column.dtype) for item in items]
    if not values and column.default is not None:
        return list(column.default)
    capacity = column.capacity
    if capacity is not None and (len(values) > capacity or (len(values) < capacity and column.blank is None)):
        if not values:
            raise ValueError("is empty, and the model has no default for it")
        raise ValueError(f"holds {len(values)} values, and the model takes {capacity}")
    skips_negative = column.sparse or column.blank is not None
    for value in values:
        if column.limit is not None and (value >= column.limit or (value < 0 and not skips_negative)):
            raise ValueError(f"{value} is not among the model's ids, 0 to {column.limit - 1}")
    return values


def read_cells(column: Column, cells: Iterable[Any]) -> list[list[Any]]:
    seen: dict[Any, list[Any]] = {}
    result = []
    for row, cell in enumerate(cells):
        repeatable = type(cell) in (str, int, float)
        values = seen.get(cell) if repeatable else None
        if values is None:
            try:
                values = read_cell(column, cell)
            except ValueError as error:
                raise RowError(row, f'column "{column.name}": {error}') from None
            if repeatable:
                seen[cell] = values
        result.append(values)
    return result


def cells_of(column: Column, rows: Sequence[Mapping[Any, Any]], taken: Iterable[str]) -> Iterable[Any]:
    key = column.name
    for number, row in enumerate(rows):
        if key not in row:
            found = find_key(column.name, row, taken)
            if found is None and not column.optional:
                has = ", ".join(map(repr, row))
                raise RowError(number, f'the column "{column.name}" is missing; the row has {has:.300}')
            key = column.name if found is None else found
        yield row.get(key)


def check_weights(columns: Sequence[Column], table: Mapping[str, list[list[Any]]]) -> None:
    """TensorFlow pairs ids with weights in order across a batch, so one gap would shift all later rows."""

    def counts(column: Column) -> list[int]:
        return [len(cell) - (0 if column.sparse else cell.count(column.blank)) for cell in table[column.name]]

    for weights in columns:
        for ids in (column for column in columns if column.name in weights.weighs):
            for row, (wanted, given) in enumerate(zip(counts(ids), counts(weights), strict=True)):
                if wanted != given:
                    note = "" if weights.sparse else " (an empty value and a weight of 0 do not count)"
                    cause = f'"{ids.name}" has {wanted} values and "{weights.name}" {given} weights{note}'
                    raise RowError(row, cause)


def to_tensors(column: Column, cells: list[list[Any]]) -> tuple[Any, ...]:
    """One dense array, or the indices, values and shape of a sparse one."""
    dtype = object if column.dtype == "string" else column.dtype
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    values = np.array(list(chain.from_iterable(cells)), dtype)
    rows = np.repeat(np.arange(len(cells)), lengths)
    places = np.arange(len(values)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    step = math.prod(size for size in column.shape if size is not None)
    steps = 1 if column.capacity is not None else -(-int(lengths.max()) // step)
    if not column.sparse:
        steps = max(steps, 1)
    shape = [len(cells), *(steps if size is None else size for size in column.shape)]
    if column.sparse:
        within = np.unravel_index(places, [max(size, 1) for size in shape[1:]])
        return np.stack([rows, *within], axis=1), values, np.array(shape, np.int64)
    dense = np.full((len(cells), steps * step), 0 if column.blank is None else column.blank, dtype)
    dense[rows, places] = values
    return (dense.reshape(shape),)
