"""Unsorted segment reductions. A negative id is left out, and an empty segment holds the neutral element."""

import numpy as np

from opkiln.graphs.ir.tensors import FLOAT, HALF, INT32, numpy_dtype
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.looping import Tensors, loop
from opkiln.graphs.passes.rules.arrays import count_up, saturated
from opkiln.graphs.passes.rules.registry import Results, mend, rule

_SUM, _PRODUCT, _MAX, _MIN = (f"UnsortedSegment{name}" for name in ("Sum", "Prod", "Max", "Min"))
_COMBINING = {_SUM: "Add", _PRODUCT: "Mul", _MAX: "Maximum", _MIN: "Minimum"}
_SCANNED = "rows sorted by their ids, and combined in a loop"


@rule(_SUM, _PRODUCT, does=_SCANNED)
def accumulate(site: Site) -> Results:
    return None if site.runtime.accepts(site.node.op, "T", site.attr("T")) else _by_sorting(site)


extreme = rule(_MAX, _MIN, does=_SCANNED, finite_only=True)(accumulate.apply)


@mend("negative-segment", _SUM, _MAX, says="refuses negative ids", does="negative ids given a spare segment")
def spare_segment(site: Site) -> Results:
    data, ids, count = site.inputs
    return None if ids.bounds.low >= 0 else site.like(data, _slots(ids), count + 1)[0][1:]


def _slots(ids: Tensor) -> Tensor:
    """The ids counted from 1, with 0 for all that are negative."""
    return ids.site.op("Maximum", ids, -1) + 1


def _by_sorting(site: Site) -> Tensor | None:
    """Sort the rows, accumulate along each run of one id, and keep the last row of every run.

    That takes no more memory than the data, where a mask would take as much again for each segment.
    """
    data, ids, count = site.inputs
    kind, op = numpy_dtype(data.dtype), site.node.op
    if kind is None:
        return None
    carrier = data.dtype
    if kind.itemsize < 4:
        carrier = FLOAT if data.dtype == HALF else INT32
    count, size, inner = count.cast(INT32), site.op("Size", ids), data.dims[site.op("Rank", ids) :]
    width = site.op("Prod", inner, 0)
    slots, order = site.ops("TopKV2", _slots(saturated(ids)).reshape(size), size)
    rows = site.op("Gather", data.cast(carrier).reshape(size, width), order)
    totals = _in_turn(slots, rows) if op == _PRODUCT and kind.kind in "fc" else _doubling(op, slots, rows)

    neutral: float = 1 if op == _PRODUCT else 0
    if op in (_MAX, _MIN):
        limits = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
        neutral = limits.min if op == _MAX else limits.max
    every, blank = count_up(site, count + 1), site.fill(site.vector(count + 1, width), neutral, carrier)
    # Gather refuses an id that is too large, as the kernel does. Of equal ids, DynamicStitch takes the last.
    stitched = site.op("DynamicStitch", [every, site.op("Gather", every, slots)], [blank, totals])
    return stitched[1:].reshape(count, inner).cast(data.dtype)


def _same_as_before(slots: Tensor, distance: Tensor | int) -> Tensor:
    return slots.site.op("Equal", slots[distance:], slots[: distance * -1])


def _has_a_longer_run(changing: Tensors, fixed: Tensors) -> Tensor:
    return fixed[0].site.op("Any", _same_as_before(fixed[0], changing[0]), 0)


def _doubling(op: str, slots: Tensor, rows: Tensor) -> Tensor:
    """Each turn combines every row with the one that lies twice as far back in its run as last time."""

    def step(changing: Tensors, fixed: Tensors) -> Tensors:
        (distance, totals), site = changing, changing[0].site
        later = totals[distance:]
        combined = site.op(_COMBINING[op], totals[: distance * -1], later)
        later = site.op("Select", _same_as_before(fixed[0], distance), combined, later)
        return [distance * 2, site.op("ConcatV2", [totals[:distance], later], 0)]

    return loop(rows.site, [rows.site.constant(1, INT32), rows], [slots], _has_a_longer_run, step)[1]


def _in_turn(slots: Tensor, rows: Tensor) -> Tensor:
    """Multiply in the kernel's order, one factor a turn. In another, a zero could meet an overflow."""

    def step(changing: Tensors, fixed: Tensors) -> Tensors:
        (done, totals), (slots, rows), site = changing, fixed, changing[0].site
        later = site.op("Select", _same_as_before(slots, 1), totals[:-1] * rows[1:], rows[1:])
        return [done + 1, site.op("ConcatV2", [rows[:1], later], 0)]

    return loop(rows.site, [rows.site.constant(1, INT32), rows], [slots, rows], _has_a_longer_run, step)[1]
