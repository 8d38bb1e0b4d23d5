"""What a rule is: a function that returns None where its precondition does not hold."""

from collections.abc import Callable
from dataclasses import dataclass

from opkiln.graphs.passes.builder import Site, Tensor

NOT_FINITE = "results may differ from the producer's where a value is NaN or infinite"

Results = Tensor | list[Tensor] | None
Apply = Callable[[Site], Results]


@dataclass(frozen=True, eq=False)
class Rule:
    ops: tuple[str, ...]
    """Empty for a rule that may apply to any op."""
    does: str
    apply: Apply
    finite_only: bool = False
    """Whether it may give other results at NaN or infinity, which the export then warns of."""


@dataclass(frozen=True, eq=False)
class Mend:
    """A rule for a kernel that runs, but on some finite values does not give what the producer's gives."""

    rule: Rule
    probe: str
    says: str
    """Completes "its <op> kernel ..."."""
    is_needed: Callable[[bool, bool], bool]
    """Takes whether the pinned release, and whether the producer, failed the probe."""


def rule(*ops: str, does: str, finite_only: bool = False) -> Callable[[Apply], Rule]:
    return lambda apply: Rule(ops, does, apply, finite_only)


def mend(
    probe: str,
    *ops: str,
    says: str,
    does: str,
    when: Callable[[bool, bool], bool] = lambda pinned, producer: pinned and not producer,
) -> Callable[[Apply], Mend]:
    """The function returns None for a node that is safe as it is, and raises if it cannot be made so."""
    return lambda apply: Mend(Rule(ops, does, apply), probe, says, when)
