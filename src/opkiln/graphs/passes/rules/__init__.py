"""Rewrite rules. Each is tried only on a node that the runtime cannot run, and each has a property test."""

from functools import cache

from opkiln.graphs.passes.rules import (
    arrays,
    attributes,
    cells,
    dtypes,
    elementwise,
    images,
    integers,
    linalg,
    lists,
    mends,
    nn,
    segments,
    slices,
    spectra,
    suppression,
    tables,
    waves,
)
from opkiln.graphs.passes.rules.registry import Mend, Rule

#: The order in which rules are tried: set by set, and within a set from the top of its file.
_SETS = [arrays, attributes, dtypes, integers, elementwise, images, linalg, lists, nn, suppression, tables]
_SETS += [cells, segments, slices, spectra, waves]
RULES = list(dict.fromkeys(rule for each in _SETS for rule in vars(each).values() if isinstance(rule, Rule)))
_MENDING = (suppression, mends, segments, spectra)
MENDS = [mend for each in _MENDING for mend in vars(each).values() if isinstance(mend, Mend)]


@cache
def rules_for(op: str) -> list[Rule]:
    """Folding first, then the op's own rules, then those that change its attributes or dtypes."""
    general = [rule for rule in RULES if not rule.ops and rule is not attributes.fold]
    return [attributes.fold, *(rule for rule in RULES if op in rule.ops), *general]
