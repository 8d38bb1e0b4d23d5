"""What a rule is: a function that returns None where its precondition does not hold."""

from collections.abc import Callable
from dataclasses import dataclass

from opkiln.graphs.passes.builder import Site, Tensor

Results = Tensor | list[Tensor] | None
Apply = Callable[[Site], Results]


@dataclass(frozen=True, eq=False)
class Rule:
    ops: tuple[str, ...]
    """Empty for a rule that may apply to any op."""
    does: str
    apply: Apply


def rule(*ops: str, does: str) -> Callable[[Apply], Rule]:
    return lambda apply: Rule(ops, does, apply)
