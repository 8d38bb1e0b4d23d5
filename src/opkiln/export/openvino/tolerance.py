"""Bound OpenVINO's error in absolute terms, beside the proof's bound against the answers' spread."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opkiln.errors import BuildError, InputError
from opkiln.export.openvino.result import Parity
from opkiln.export.request import ModelRequest
from opkiln.proof.compare import Outputs, magnitude


class Tolerance(NamedTuple):
    """The largest error allowed. For answers above 1, `columns` and `tensors` are shares of the largest."""

    columns: float
    tensors: float
    """Rounding alone moves the logits of a net as deep as Inception by more than 1e-5."""
    share_of_spread: float
    mend: str | None


TOLERANCES = {
    "fp32": Tolerance(1e-5, 1e-4, 1e-3, None),
    "fp16": Tolerance(2e-2, 2e-2, 5e-2, "use the precision fp32"),
}


def tolerance_of(request: ModelRequest) -> Tolerance:
    """The bounds of the request's precision. The user's own tolerance replaces the share of the spread."""
    if request.precision not in TOLERANCES:
        mend = "use fp16, or export for OpenVINO from a recipe of its own"
        raise InputError(
            f"OpenVINO exports have no precision {request.precision}", where=str(request.path), mend=mend
        )
    bounds = TOLERANCES[request.precision]
    if request.tolerance is None:
        return bounds
    return bounds._replace(share_of_spread=request.tolerance)


class ErrorBound:
    """Checks answers a batch at a time, so that a million rows need not be in memory together."""

    def __init__(self, tolerance: float, mend: str | None = None) -> None:
        self.tolerance, self.mend = tolerance, mend
        self.error = 0.0

    def check(self, expected: Outputs, actual: Outputs, places: Sequence[str] = ()) -> None:
        """Raise if an answer is too far off. `places` says where each row came from."""
        for name, right in expected.items():
            got = actual[name]
            if got.shape != right.shape:
                raise self._failure(f"{name} has the shape {list(got.shape)}, not {list(right.shape)}")
            with np.errstate(invalid="ignore"):
                gaps = np.where(got == right, 0, np.abs(got.astype(np.float64) - right))
            gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
            allowed = self.tolerance * max(magnitude([right]), 1) if right.dtype.kind == "f" else 0
            error = float(gaps.max(initial=0))
            if error > allowed:
                row = np.unravel_index(gaps.argmax(), gaps.shape)[:1]
                place = f", on {places[int(row[0])]}" if places and gaps.shape[:1] == (len(places),) else ""
                raise self._failure(f"{name} is off by {error:.2g} where {allowed:.2g} is allowed{place}")
            self.error = max(self.error, error)

    def figures(self) -> Parity:
        units = "the largest answer, if that is above 1"
        return Parity(max_abs_error=self.tolerance, in_units_of=units, tolerance=self.tolerance)

    def _failure(self, cause: str) -> BuildError:
        return BuildError(f"OpenVINO disagrees with TensorFlow: {cause}", mend=self.mend)
