"""What an OpenVINO export says of itself, in a manifest and on stdout."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from opkiln.graphs.ir.signature import TensorEntry


class Parity(TypedDict):
    """The figures of the proof, which counts either runs or rows."""

    max_abs_error: float
    largest_answer: float
    tolerance: float
    runs: NotRequired[int]
    generated_rows: NotRequired[int]
    sample_rows: NotRequired[int]
    sample_rows_without_answer: NotRequired[int]
    rows_sha256: NotRequired[str]


@dataclass(frozen=True)
class OpenVinoExport:
    inputs: list[TensorEntry]
    outputs: list[TensorEntry]
    precision: str
    parity: Parity
    versions: dict[str, str]
    columns: list[str] = field(default_factory=list)
    """What preprocess.py reads. A model of plain tensors has none."""

    def summary(self) -> str:
        parity = self.parity
        counts = {"sample_rows": "sample rows", "generated_rows": "generated rows", "runs": "runs"}
        cases = " and ".join(f"{parity.get(key)} {words}" for key, words in counts.items() if parity.get(key))
        scale = f", in answers up to {parity['largest_answer']:.3g}" if parity["largest_answer"] > 1 else ""
        return (
            f"OpenVINO {self.versions['openvino']} agrees with TensorFlow on {cases}: "
            f"the largest error is {parity['max_abs_error']:.2g}{scale}"
        )
