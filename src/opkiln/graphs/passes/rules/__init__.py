"""Rewrite rules. Each is tried only on a node that the runtime cannot run, and each has a property test."""

from functools import cache

from opkiln.graphs.passes.rules import (
    arrays,
    attributes,
    dtypes,
    elementwise,
    images,
    integers,
    linalg,
    lists,
    nn,
    tables,
)
from opkiln.graphs.passes.rules.registry import RULES, Rule

__all__ = [
    "RULES",
    "arrays",
    "attributes",
    "dtypes",
    "elementwise",
    "images",
    "integers",
    "linalg",
    "lists",
    "nn",
    "rules_for",
    "tables",
]


@cache
def rules_for(op: str) -> list[Rule]:
    """Folding first, then the op's own rules, then those that change its attributes or dtypes."""
    general = [rule for rule in RULES if not rule.ops]
    return [general[0], *(rule for rule in RULES if op in rule.ops), *general[1:]]
