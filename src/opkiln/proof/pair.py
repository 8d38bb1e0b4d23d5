"""A model and its export, each with the TensorFlow that runs it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Nodes
from opkiln.graphs.read.saved import LoadStep
from opkiln.proof.branches import Branch, ControlFlow, forced
from opkiln.proof.wheel import Trial, TrialResult, WheelRunner, run_trials
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Producer:
    """Runs graphs as the TensorFlow that made a model does."""

    shop: Workshop
    container: str
    folder: Path | None
    """Holds the files that the model's setup reads."""
    lacks: Collection[str]
    """The probes that its release fails."""
    onednn: bool = False
    pace: float = 0.0
    """The seconds that an ordinary run of the model takes."""

    def run(self, trials: Sequence[Trial]) -> list[TrialResult]:
        return run_trials(self.shop, self.container, trials, model=self.folder, onednn=self.onednn)


@dataclass(frozen=True)
class Pair:
    producer: Producer
    original: Trial
    """The model as it was given, with its setup and its outputs, and no feeds yet."""
    plain: bytes
    """The model frozen, and not yet lowered."""
    nodes: Nodes
    """Those of `plain`. Its constants have no values here."""
    flow: ControlFlow
    wheel: WheelRunner
    """The exported graph in the pinned release."""
    lowered: Net
    rewritten: frozenset[str]
    """The nodes that rules replaced. Each keeps its name, and its first output its meaning."""
    rewind: Sequence[LoadStep] = ()
    """The setup of `plain` and of the exported graph, by which each run begins with the state as saved."""

    def in_wheel(self, trials: Sequence[Trial]) -> list[TrialResult]:
        return run_trials(
            self.wheel.shop, self.wheel.container, [replace(t, setup=self.rewind) for t in trials]
        )

    def taking(self, branch: Branch) -> "Pair":
        """The pair of graphs that take a branch on any input. The plain graph stands for the model."""
        values = self.flow.forcing(branch)
        plain = forced(self.plain, values)
        return replace(
            self,
            original=replace(self.original, graph=plain, setup=self.rewind),
            plain=plain,
            wheel=replace(self.wheel, graph=forced(self.wheel.graph, values)),
        )
