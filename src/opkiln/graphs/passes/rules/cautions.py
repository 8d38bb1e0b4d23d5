"""Differences between releases that an export warns of: at NaN and infinity, and where no result is set."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from opkiln.graphs.ir.ranges import limits_of
from opkiln.graphs.ir.tensors import FLOATS, INTEGERS
from opkiln.graphs.passes.builder import Site
from opkiln.graphs.passes.rules.registry import NOT_FINITE
from opkiln.graphs.passes.rules.suppression import SUPPRESSIONS
from opkiln.graphs.support.limits import COMPLEXES


@dataclass(frozen=True)
class Caution:
    probe: str
    ops: tuple[str, ...]
    says: str
    concerns: Callable[[Site], bool]
    is_needed: Callable[[bool, bool], bool] = operator.ne
    """Takes whether the pinned release, and whether the producer, failed the probe."""


def takes_floats(site: Site) -> bool:
    return any(x.dtype in (*FLOATS, *COMPLEXES) and not site.net.is_constant(x.name) for x in site.inputs)


def _may_not_fit(site: Site) -> bool:
    (x,), dtype = site.inputs, site.attr("DstT")
    is_short = dtype in INTEGERS and limits_of(dtype).high < 2**16
    return is_short and x.dtype in FLOATS and not x.bounds.within(limits_of(dtype))


def _not_finite(op: str, *others: str) -> Caution:
    return Caution(f"not-finite:{op}", (op, *others), NOT_FINITE, takes_floats)


CAUTIONS = (
    *map(_not_finite, ("Digamma", "Log", "Sign", "Tanh", "TopKV2")),
    _not_finite("Max", "Min"),
    _not_finite("Maximum", "Minimum"),
    _not_finite("RFFT", "IRFFT"),
    _not_finite("UnsortedSegmentMax", "UnsortedSegmentMin"),
    _not_finite("Softmax", "LogSoftmax"),
    _not_finite("Sqrt", "Rsqrt"),
    Caution(
        "suppression-ties",
        SUPPRESSIONS,
        "the producer takes boxes of equal score in no set order, and this release may take another",
        lambda _: True,
        is_needed=lambda _, producer: producer,
    ),
    Caution(
        "unsorted-top",
        ("TopKV2",),
        "with sorted=False the results come in no set order, and this release may give another",
        lambda site: not site.attr("sorted"),
        is_needed=operator.or_,
    ),
    Caution(
        "cast-saturates",
        ("Cast",),
        "a float beyond the range of the integer that it is cast to has no set value; clip it first",
        _may_not_fit,
    ),
)
