"""Rows for the proof, made from the graph: known and unknown words, blanks, other scripts, bucket edges."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from opkiln.export.openvino.preprocess.cells import Column, RowError, check_weights
from opkiln.export.openvino.preprocess.main import given_by, run_steps
from opkiln.export.openvino.splitting.features import COMPARISONS, Feature, carriers, features_behind
from opkiln.export.openvino.splitting.frozen import Frozen
from opkiln.export.openvino.splitting.halves import Halves
from opkiln.export.openvino.splitting.program import HostProgram

Batch = dict[str, list[Any]]
"""The cells of some rows, column by column."""

ROWS = 256
_KNOWN_WORDS = 64
# FarmHash takes another path above 16, 32 and 64 bytes.
_STRANGE_WORDS = (
    "",
    "Never seen",
    " padded ",
    "a,b c|d",
    "naïve",
    "東京",
    "🙂",
    "é" * 10,
    "x" * 40,
    "Ω" * 70,
)


def seeded_batches(halves: Halves) -> list[Batch]:
    maker = _RowMaker(halves.program.frozen, halves.features)
    groups = [maker.rows(ROWS), maker.rows(1), maker.rows(1, longest=0), maker.rows(31, in_step=False)]
    return [{name: [row[name] for row in rows] for name in rows[0]} for rows in groups if rows]


class _RowMaker:
    def __init__(self, frozen: Frozen, features: Sequence[Feature]) -> None:
        self.random = random.Random(0)
        self.columns = [feature.column for feature in features]
        self.weighted = {
            name for column in self.columns if column.weighs for name in (column.name, *column.weighs)
        }
        self.values: dict[str, Iterator[Any]] = {}
        for feature in features:
            pool = self._pool(frozen, feature, features)
            self.random.shuffle(pool)
            self.values[feature.column.name] = cycle(pool)

    def rows(self, count: int, *, longest: int = 4, in_step: bool = True) -> list[dict[str, Any]]:
        """Make rows. A row's lists share a pattern, since weights and sequences must line up."""
        rows = []
        for _ in range(count):
            shared = self._pattern(longest)
            rows.append(
                {
                    column.name: self._cell(
                        column, shared if in_step or column.name in self.weighted else self._pattern(longest)
                    )
                    for column in self.columns
                }
            )
        return [row for row in rows if self._lines_up(row)]

    def _lines_up(self, row: dict[str, Any]) -> bool:
        try:
            check_weights(self.columns, {name: [cell] for name, cell in row.items()})
        except RowError:
            return False
        return True

    def _pattern(self, longest: int) -> list[bool]:
        return [self.random.random() > 0.1 for _ in range(self.random.randint(0, longest))]

    def _cell(self, column: Column, pattern: list[bool]) -> list[Any]:
        values, capacity = self.values[column.name], column.capacity
        if column.name not in self.weighted and capacity is not None:
            absent = column.default is not None and not pattern
            return [] if absent else [next(values) for _ in range(capacity)]
        step = 1 if capacity else int(np.prod([size for size in column.shape if size]))
        if column.sparse or column.blank is None:
            count = capacity or sum(pattern) * step
            return [next(values) for _ in range(count)]
        filled = (value for value in values if value != column.blank)
        return [
            next(filled) if present else column.blank for present in pattern[:capacity] for _ in range(step)
        ]

    def _pool(self, frozen: Frozen, feature: Feature, features: Sequence[Feature]) -> list[Any]:
        column, draw = feature.column, self.random
        reached = frozen.downstream(feature.values, lambda reader, _: frozen.outputs(reader))
        readers = [node for tensor in reached for node in frozen.readers(tensor)]
        tables = (frozen.producer(node.input[0]).name for node in readers if node.op == "LookupTableFindV2")
        keys = (key for table in dict.fromkeys(tables) for key, _ in frozen.lookup_tables.get(table, ()))
        known = [key for key in dict.fromkeys(keys) if isinstance(key, str) == (column.dtype == "string")]
        if len(known) > _KNOWN_WORDS:
            known = [known[0], known[-1], *draw.sample(known, _KNOWN_WORDS - 2)]
        if column.dtype == "string":
            known = known or [f"word{number}" for number in range(20)]
            phrases = [mark.join(draw.choices(known, k=3)) for mark in " ,|"]
            return [*known * -(-20 // len(known)), *_STRANGE_WORDS, *phrases, known[0].swapcase()]
        if column.dtype == "bool":
            return [False, True]
        if column.weighs and not column.dtype.startswith("float"):
            return [1, 2, 3, 5]
        if column.weighs:
            return [round(draw.uniform(-0.5, 3), 3) or 1.0 for _ in range(61)]
        # Positive, since a normaliser may take a logarithm; of several sizes, since some saturate a model.
        sizes = [draw.uniform(0.05, 1) * draw.choice((1, 1, 1, 10, 10, 100)) for _ in range(61)]
        edges = _edges(frozen, feature, features)
        if column.dtype.startswith("float"):
            return [float(np.float32(value)) for value in (*sizes, *edges)]
        whole = [round(value) + step for value in edges for step in (-1, 0, 1)]
        whole += [int(size) for size in sizes]
        if known:
            whole = [*known * 4, *whole[:10]]
        skips = column.blank is not None or column.sparse
        if skips:
            whole += [-1] * 4
        if skips and any(
            node.op == "AsString" for tensor in carriers(frozen, feature) for node in frozen.readers(tensor)
        ):
            whole += [2**31 - 1]
        if column.limit:
            return [
                0,
                column.limit - 1,
                *(value if value == -1 and skips else value % column.limit for value in whole),
            ]
        return [value for value in whole if np.iinfo(column.dtype).min <= value <= np.iinfo(column.dtype).max]


def _edges(frozen: Frozen, feature: Feature, features: Sequence[Feature]) -> list[float]:
    """Values of a column at which the graph changes course, with their nearest neighbours."""
    direct = carriers(frozen, feature)
    edges: list[float] = []
    for tensor in frozen.downstream(feature.values, lambda reader, _: frozen.outputs(reader)):
        for node in frozen.readers(tensor):
            if node.op == "Bucketize" and tensor in direct:
                for edge in np.array(node.attr["boundaries"].list.f, np.float32):
                    below = np.nextafter(edge, np.float32(-np.inf)) if edge else -1e-30
                    edges += [float(edge), float(below)]
            elif node.op == "Bucketize" and features_behind(frozen, tensor, features) == [feature]:
                edges += _edges_behind_normaliser(frozen, feature, f"{node.name}:0")
            elif node.op in (*COMPARISONS, "OneHot") and tensor in direct:
                edges += [
                    value for value in map(frozen.scalar, frozen.inputs(node)[:2]) if value and value > 0
                ]
    return sorted(set(edges))


def _edges_behind_normaliser(frozen: Frozen, feature: Feature, buckets: str) -> list[float]:
    """Run the normaliser on every positive number of three digits; keep those where the bucket changes."""
    program = HostProgram(frozen, [feature])
    column = feature.column
    if program.blockers(buckets) or column.capacity is None or not column.dtype.startswith("float"):
        return []
    number, _ = program.port(buckets)
    grid = [float(f"{digits}e{power}") for power in range(-6, 6) for digits in range(100, 1000)]
    given = given_by([column], {column.name: [[value] * column.capacity for value in grid]})
    found = run_steps(program.steps, given, [number])[number][0].reshape(len(grid), -1)
    changes = np.flatnonzero((found[1:] != found[:-1]).any(axis=1))
    return [grid[index + side] for index in changes[:100] for side in (0, 1)]
