"""What an OpenVINO export says of itself, in a manifest and on stdout."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from opkiln.graphs.ir.signature import TensorEntry


class Parity(TypedDict):
    """The figures of the proof, which counts either runs or rows. None of them varies with the machine."""

    max_abs_error: float
    """The bound that was held."""
    in_units_of: str
    tolerance: float
    edge_runs: NotRequired[int]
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
    warnings: list[str]
    measured_error: float
    """It varies with the machine, so no file may hold it."""
    columns: list[str] = field(default_factory=list)
    """What preprocess.py reads. A model of plain tensors has none."""

    def summary(self) -> str:
        parity = self.parity
        counts = {"sample_rows": "sample rows", "generated_rows": "generated rows", "runs": "runs"}
        cases = " and ".join(f"{parity.get(key)} {words}" for key, words in counts.items() if parity.get(key))
        edges = f", and on {parity['edge_runs']} edge inputs" if parity.get("edge_runs") else ""
        agrees = f"OpenVINO {self.versions['openvino']} agrees with TensorFlow"
        return f"{agrees} to {parity['tolerance']:g} on {cases}{edges}"
