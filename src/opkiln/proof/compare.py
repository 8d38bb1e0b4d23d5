"""A comparison of outputs that a wrong graph cannot pass by luck.

A fixed tolerance proves little: an untrained network gives nearly the same answer for every input, and
so does a broken copy of it. So the error is judged against how far the right answer moves from one input
to the next, and an answer that does not move is not proof.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opkiln.graphs.ir.tensors import Array

#: The largest error, as a share of the output's spread across inputs.
TOLERANCE = 1e-3
#: Errors of this many units in the last place always pass.
_ROUNDING_STEPS = 4
#: An output must move this many times further than rounding does to count as moving.
_LEAST_MOVEMENT = 20

Outputs = Mapping[str, Array]


@dataclass(frozen=True)
class OutputComparison:
    name: str
    error: float
    spread: float
    constant: bool
    mismatch: str | None
    allowed: float = 0.0
    """The largest error that passes."""


@dataclass(frozen=True)
class Comparison:
    outputs: tuple[OutputComparison, ...]

    @property
    def mismatches(self) -> list[str]:
        return [f"{output.name} {output.mismatch}" for output in self.outputs if output.mismatch]

    @property
    def problems(self) -> list[str]:
        """Why this is not proof; empty when it is."""
        found = self.mismatches
        if not found and all(output.constant for output in self.outputs):
            names = ", ".join(output.name for output in self.outputs) or "the output"
            found.append(f"{names} is the same for every input, so agreeing on it proves nothing")
        return found

    @property
    def passed(self) -> bool:
        return not self.problems

    @property
    def error(self) -> float:
        return max((output.error for output in self.outputs), default=0.0)

    def summary(self) -> str:
        return "; ".join(
            f"{output.name}: error {output.error:.2g}, spread {output.spread:.2g}" for output in self.outputs
        )


def compare(
    expected: Sequence[Outputs], actual: Sequence[Outputs], *, tolerance: float = TOLERANCE
) -> Comparison:
    """Compare run with run. Floats must agree to `tolerance` of their spread, and all else exactly."""
    results = []
    for name in dict.fromkeys(name for run in expected for name in run):
        pairs = [
            (np.asarray(right[name]), got.get(name))
            for right, got in zip(expected, actual, strict=True)
            if name in right
        ]
        results.append(_compare_output(name, pairs, tolerance))
    return Comparison(tuple(results))


def spread(runs: Sequence[Array]) -> float:
    """How far an output moves across runs. With one run, its rows stand for the runs."""
    if runs[0].dtype.kind in "OSU":
        return float(len({_text(value) for run in runs for value in run.ravel()}) > 1)
    if len(runs) == 1:
        rows = np.squeeze(runs[0])
        stacked = _as_real(rows if rows.ndim else rows[None])
    elif len({run.shape for run in runs}) == 1:
        stacked = _as_real(np.stack(runs))
    else:
        stacked = _as_real(np.concatenate([run.ravel() for run in runs]))
    if not stacked.size:
        return 0.0
    finite = np.isfinite(stacked)
    highest = np.where(finite, stacked, -np.inf).max(axis=0)
    lowest = np.where(finite, stacked, np.inf).min(axis=0)
    return float(np.max(highest - lowest, initial=0.0))


def magnitude(runs: Sequence[Array]) -> float:
    """The largest finite value, regardless of sign."""
    sizes = [np.abs(_as_real(run)) for run in runs if run.dtype.kind not in "OSU"]
    return max((float(size[np.isfinite(size)].max(initial=0.0)) for size in sizes), default=0.0)


def gap(right: Array, got: Array) -> float:
    """The largest difference where `right` is finite. It is infinite for a NaN there, or another shape."""
    if got.shape != right.shape:
        return np.inf
    if right.dtype.kind in "fc":
        finite = np.isfinite(right)
        right, got = right[finite], got[finite]
    return np.inf if has_nan(got) else _distance(right, got)


def has_nan(array: Array) -> bool:
    return array.dtype.kind in "fc" and bool(np.isnan(array).any())


def _compare_output(name: str, pairs: list[tuple[Array, Array | None]], tolerance: float) -> OutputComparison:
    runs = [right for right, _ in pairs]
    moved = spread(runs)
    inexact = runs[0].dtype.kind in "fc"
    rounding = _ROUNDING_STEPS * float(np.finfo(runs[0].dtype).eps) * magnitude(runs) if inexact else 0.0
    constant = moved <= _LEAST_MOVEMENT * rounding
    error = 0.0
    for right, got in pairs:
        if got is None:
            return OutputComparison(name, np.inf, moved, constant, "is missing")
        if unlike := _unlike(right, np.asarray(got)):
            return OutputComparison(name, np.inf, moved, constant, unlike)
        error = max(error, _distance(right, np.asarray(got)))
    allowed = max(tolerance * moved, rounding * (_LEAST_MOVEMENT if constant else 1)) if inexact else 0.0
    mismatch = None
    if error > allowed:
        mismatch = (
            f"is off by {error:.3g}, where {allowed:.3g} is allowed (it spreads {moved:.3g} across inputs)"
        )
    return OutputComparison(name, error, moved, constant, mismatch, allowed)


def _unlike(right: Array, got: Array) -> str | None:
    if got.shape != right.shape:
        return f"has shape {list(got.shape)}, not {list(right.shape)}"
    if got.dtype != right.dtype and not (got.dtype.kind in "OSU" and right.dtype.kind in "OSU"):
        return f"has dtype {got.dtype}, not {right.dtype}"
    if has_nan(right):
        return "holds NaN in the reference, which nothing can be compared with"
    return "holds NaN" if has_nan(got) else None


def _distance(right: Array, got: Array) -> float:
    if right.dtype.kind in "OSU":
        return float([_text(value) for value in right.ravel()] != [_text(value) for value in got.ravel()])
    differ = right != got  # Equal infinities drop out here.
    if not differ.any():
        return 0.0
    wide = np.complex128 if right.dtype.kind == "c" else np.float64
    with np.errstate(over="ignore"):
        most = float(np.abs(right[differ].astype(wide) - got[differ].astype(wide)).max())
    return most if right.dtype.kind in "fc" else max(most, 1.0)  # Large integers round to the same float.


def _as_real(array: Array) -> Array:
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1).astype(np.float64)
    return array.astype(np.float64)


def _text(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes) else str(value).encode()
