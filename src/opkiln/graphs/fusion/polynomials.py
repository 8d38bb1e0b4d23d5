"""Recognise GELU and layer normalisation by what they compute, however the arithmetic is arranged."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from opkiln.graphs.fusion.flow import OUTSIDE, Flow, FlowStep
from opkiln.graphs.ir.tensors import Array

#: Each product of unknowns, as their sorted letters, with its coefficient.
Polynomial = dict[str, Array]

_ADDS = ("Add", "AddV2", "BiasAdd")
_ARITHMETIC = (*_ADDS, "Sub", "Mul", "RealDiv", "Neg", "Square", "SquaredDifference")
_DEEPEST = 6
#: A constant such as the root of 2 is often written with six digits.
_CLOSE = 3e-6
#: The unknown whose reciprocal is `r`.
_ROOT = "q"


def find_gelu(flow: Flow, erf: FlowStep) -> None:
    """x * (1 + erf(x / sqrt 2)) / 2, or x * erfc(-x / sqrt 2) / 2."""
    if erf.op not in ("Erf", "Erfc") or not flow.is_float(erf.tensor):
        return
    slope = math.sqrt(0.5) if erf.op == "Erf" else -math.sqrt(0.5)
    wanted = {"ex": 0.5, "x": 0.5} if erf.op == "Erf" else {"ex": 0.5}
    x = erf.inputs[0]
    for _ in range(2):
        varying = [tensor for tensor in flow.maker(x).inputs if flow.baked(tensor) is None]
        if len(varying) != 1:
            return
        x = varying[0]
        if not _is(_expand(flow, erf.inputs[0], {x: "x"}), {"x": slope}):
            continue
        for step in _arithmetic_after(flow, erf):
            if _is(_expand(flow, step.tensor, {x: "x", erf.tensor: "e"}), wanted):
                flow.replace(step, "Gelu", [x])
                return


def find_norm(flow: Flow, root: FlowStep) -> None:
    """(x - mean) / sqrt(variance + epsilon) * scale + shift, over the last axes."""
    if root.op not in ("Rsqrt", "Sqrt") or not flow.is_float(root.tensor):
        return
    total = flow.maker(root.inputs[0])
    variances = [flow.maker(tensor) for tensor in total.inputs if flow.maker(tensor).op == "Mean"]
    epsilons = [number for number in map(flow.number, total.inputs) if number is not None]
    if total.op not in _ADDS or not variances or not epsilons or not (axes := _last_axes(flow, variances[0])):
        return
    squares = variances[0].inputs[0]
    for mean in _means_before(flow, squares):
        x = mean.inputs[0]
        unknowns = {x: "x", mean.tensor: "m", root.tensor: "r" if root.op == "Rsqrt" else _ROOT}
        shape = flow.net.shape(x) or ()
        columns = tuple(size for size in shape[-axes:] if size)
        if _last_axes(flow, mean) != axes or len(columns) < axes:
            continue
        if not _is(_expand(flow, squares, unknowns), {"xx": 1, "mx": -2, "mm": 1}):
            continue
        for step in _arithmetic_after(flow, root):
            found = _expand(flow, step.tensor, unknowns) or {}
            if found.keys() - {""} != {"rx", "mr"} or not np.array_equal(found["rx"], -found["mr"]):
                continue
            scale, shift = (
                per_column(found.get(key, np.zeros(())), len(shape), columns) for key in ("rx", "")
            )
            if scale is not None and shift is not None:
                flow.replace(
                    step, "Norm", [x], columns=columns, epsilon=epsilons[0], scale=scale, shift=shift
                )
                return


def per_column(value: Array | None, rank: int, columns: tuple[int, ...]) -> Array | None:
    """A constant that varies only along a tensor's last axes, as a number for each place along them."""
    if value is None or value.ndim > rank or math.prod(value.shape[: -len(columns)]) != 1:
        return None
    own = value.shape[-len(columns) :]
    if any(size not in (1, wanted) for size, wanted in zip(reversed(own), reversed(columns), strict=False)):
        return None
    return np.broadcast_to(value.reshape(own), columns).astype(np.float64).ravel()


def mean_axes(flow: Flow, mean: FlowStep) -> list[int]:
    """The axes of a Mean of floats, sorted. Empty if they are not known."""
    axes, rank = flow.baked(mean.inputs[1]), flow.net.rank(mean.inputs[0])
    if axes is None or not rank or not flow.is_float(mean.inputs[0]):
        return []
    return sorted({int(axis) % rank for axis in axes.flat})


def _last_axes(flow: Flow, mean: FlowStep) -> int:
    """How many axes a Mean takes, if they are the last and it keeps them. Otherwise 0."""
    axes, rank = mean_axes(flow, mean), flow.net.rank(mean.inputs[0]) or 0
    return len(axes) if flow.attr(mean, "keep_dims") and axes == list(range(rank - len(axes), rank)) else 0


def _means_before(flow: Flow, tensor: str, depth: int = 2) -> Iterator[FlowStep]:
    for step in map(flow.maker, flow.maker(tensor).inputs):
        if step.op == "Mean":
            yield step
        elif depth > 1 and step.op in _ARITHMETIC:
            yield from _means_before(flow, step.tensor, depth - 1)


def _arithmetic_after(flow: Flow, start: FlowStep) -> list[FlowStep]:
    found, last = dict[int, FlowStep](), [start]
    for _ in range(_DEEPEST - 2):
        readers = {name for step in last for name in flow.readers(step.tensor)} - {OUTSIDE}
        last = [flow.steps[name] for name in sorted(readers) if flow.steps[name].op in _ARITHMETIC]
        found |= {flow.place[step.name]: step for step in last}
    return [found[place] for place in sorted(found)]


def _is(found: Polynomial | None, wanted: Mapping[str, float]) -> bool:
    return (
        found is not None
        and found.keys() == wanted.keys()
        and all(
            found[key].ndim == 0 and math.isclose(found[key], wanted[key], rel_tol=_CLOSE) for key in found
        )
    )


def _expand(flow: Flow, tensor: str, unknowns: Mapping[str, str], depth: int = _DEEPEST) -> Polynomial | None:
    if tensor in unknowns:
        return {unknowns[tensor]: np.ones(())}
    if (value := flow.baked(tensor)) is not None:
        return {"": value.astype(np.float64)} if np.isfinite(value).all() else None
    step = flow.maker(tensor)
    if not depth or step.op not in _ARITHMETIC or flow.attr(step, "data_format") == "NCHW":
        return None
    operands = []
    for operand in step.inputs:
        if (expanded := _expand(flow, operand, unknowns, depth - 1)) is None:
            return None
        operands.append(expanded)
    a, b = operands[0], operands[-1]
    if step.op in ("Sub", "SquaredDifference"):
        a = b = _sum(a, _negated(b))
    if step.op in _ADDS:
        return _sum(a, b)
    if step.op in ("Sub", "Neg"):
        return a if step.op == "Sub" else _negated(a)
    if step.op == "RealDiv":
        if b.keys() not in ({""}, {_ROOT}) or not all(divisor.all() for divisor in b.values()):
            return None
        b = {key.replace(_ROOT, "r"): 1 / divisor for key, divisor in b.items()}
    product: Polynomial = {}
    for first, one in a.items():
        for second, other in b.items():
            product = _sum(product, {"".join(sorted(first + second)): one * other})
    # Neither pattern has a higher degree, and powers of powers would grow without bound.
    return product if max(map(len, product)) <= 2 else None


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return {key: np.asarray(a.get(key, 0) + b.get(key, 0)) for key in a | b}


def _negated(a: Polynomial) -> Polynomial:
    return {key: np.asarray(-value) for key, value in a.items()}
