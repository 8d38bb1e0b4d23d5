"""Einsum equations."""

from collections.abc import Sequence


def parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand and of the result, with "..." spelt out in digits from the right."""
    left, result = equation.replace(" ", "").split("->")
    terms = left.split(",")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    operands = [_labels(term, count) for term, count in zip(terms, hidden, strict=True)]
    if [len(labels) for labels in operands] != list(ranks):
        raise ValueError(f'the equation "{equation}" does not fit operands of rank {list(ranks)}')
    return operands, _labels(result, max(hidden))


def _labels(term: str, hidden: int) -> list[str]:
    before, dots, after = term.partition("...")
    return [*before, *(str(axis) for axis in reversed(range(hidden if dots else 0))), *after]
