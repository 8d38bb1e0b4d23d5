"""Try an export on inputs that its samples never showed: edge values, other sizes, and every branch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir.tensors import Array
from opkiln.proof.branches import Branch
from opkiln.proof.compare import TOLERANCE, Comparison, gap, has_nan, magnitude
from opkiln.proof.cost import Cost
from opkiln.proof.edges import Edge
from opkiln.proof.nodewise import NodeFault, find_faults
from opkiln.proof.pair import Pair
from opkiln.proof.samples import Feeds
from opkiln.proof.wheel import Ration, Run, Trial, failing_node, refusal

#: The cost that edge runs may add.
_BUDGET = 10**9
_FEWEST_RUNS, _MOST_RUNS = 4, 128
#: So much work is compared node by node at once, since all of its tensors are then held.
_MOST_HELD = 10**8
_MOST_FORCED = 32
#: An edge run is given up once it has taken so many times as long as an ordinary one.
_SLOWEST = 5
#: Above this, whether a sum overflows may depend on its order, and so on the CPU.
_MODERATE = 1e10
_EXHAUSTED = ("time limit", "OOM when", "bad_alloc", "MemoryError", "SIGKILL")
_ORDINARY = "ordinary values"
MEND = "replace that node in the model, or pin a newer TensorFlow"


@dataclass(frozen=True)
class _Outcome:
    """An input that the producer answered."""

    edge: Edge
    right: Run
    got: Run


class Stress:
    """Compares a pair on edge inputs and in each branch, and raises BuildError at a wrong answer.

    What it cannot show, and the runs that fail aloud, it lists in `unproven`.
    """

    def __init__(
        self,
        pair: Pair,
        ordinary: Sequence[Feeds],
        comparison: Comparison,
        expected_failure: str | None = None,
    ) -> None:
        """A run whose error holds `expected_failure` is no evidence either way."""
        self._pair = pair
        self._excused = (*_EXHAUSTED, expected_failure) if expected_failure else _EXHAUSTED
        self._ordinary = [Edge(_ORDINARY, feeds) for feeds in ordinary]
        self._allowed = {output.name: output.allowed for output in comparison.outputs}
        self._untaken = [
            Branch(kept, branch.gates)
            for branch in pair.flow.branches()
            if (kept := [name for name in branch.nodes if name in pair.lowered.nodes])
        ]
        self._traced = any(pair.flow.gates.values())
        self._cost = Cost.of(pair)
        self._caveats: dict[str, str] = {}
        self.tried = 0
        """How many edge inputs were made."""

    @property
    def unproven(self) -> list[str]:
        untaken = [
            f'no input ran the branch or loop body that holds "{branch.nodes[0]}"' for branch in self._untaken
        ]
        return [*self._caveats.values(), *untaken]

    def run(self, edges: Iterable[Edge]) -> None:
        chosen = self._affordable(edges)
        self.tried = len(chosen)
        inputs = [*(self._ordinary if self._untaken else ()), *chosen]
        (outcomes,) = self._answers([self._pair], inputs)
        if chosen and all(outcome.edge.label == _ORDINARY for outcome in outcomes):
            self._caveats["edges"] = "the model itself answers none of the edge inputs"
        self._judge(self._pair, outcomes)
        for outcome in outcomes:
            self._judge_failure(outcome)
        self._force([*self._ordinary[:3], *(edge for edge in chosen[:6] if not edge.is_empty)])

    def _affordable(self, edges: Iterable[Edge]) -> list[Edge]:
        """The first distinct edges that fit the budget."""
        chosen: list[Edge] = []
        seen, left = {_fingerprint(edge) for edge in self._ordinary}, _BUDGET
        least = min(map(self._cost.of_run, self._ordinary))
        for edge in edges:
            cost = self._cost.of_run(edge)
            fits = cost <= left or len(chosen) < _FEWEST_RUNS
            if fits and (fingerprint := _fingerprint(edge)) not in seen:
                seen.add(fingerprint)
                chosen.append(edge)
                left -= cost
            if len(chosen) >= (_MOST_RUNS if left > least / 4 else _FEWEST_RUNS):
                break
        # Old kernels may write past an empty tensor, which must not spoil later runs.
        return sorted(chosen, key=lambda edge: edge.is_empty)

    def _answers(self, pairs: list[Pair], edges: list[Edge]) -> list[list[_Outcome]]:
        """Run each pair. An input that the producer fails on, or answers with NaN, is no evidence."""
        ration = Ration(1 + _SLOWEST * self._pair.producer.pace, 2**30 + 16 * self._cost.weights)
        feeds = [edge.feeds for edge in edges]
        asked = [replace(pair.original, feeds=feeds, ration=ration) for pair in pairs]
        answered = [
            [
                (edge, run)
                for edge, run in zip(edges, result.runs, strict=True)
                if not run.error and not any(map(has_nan, run.outputs.values()))
            ]
            for result in self._pair.producer.run(asked)
        ]
        ration = replace(ration, seconds=_SLOWEST * ration.seconds)  # A rewrite may be slower than its op.
        like = Trial(b"", asked[0].fetch, ration=ration, fresh=asked[0].fresh, traced=self._traced)
        trials = [
            replace(like, graph=pair.wheel.graph, feeds=[edge.feeds for edge, _ in runs])
            for pair, runs in zip(pairs, answered, strict=True)
        ]
        return [
            [
                _Outcome(edge, right, got)
                for (edge, right), got in zip(runs, result.runs, strict=True)
                if not any(sign in (got.error or "") for sign in self._excused)
            ]
            for runs, result in zip(answered, self._pair.in_wheel(trials), strict=True)
        ]

    def _judge(self, pair: Pair, outcomes: list[_Outcome], circumstance: str = "") -> None:
        """Compare the runs that gave answers, node by node where their outputs differ."""
        doubted: dict[frozenset[str], list[list[_Outcome]]] = {}
        for outcome in outcomes:
            if outcome.got.error:
                continue
            executed = outcome.got.executed
            if self._differing(outcome):
                batches = doubted.setdefault(executed, [[]])
                held = sum(self._cost.of_run(each.edge) for each in [*batches[-1], outcome])
                if batches[-1] and held > _MOST_HELD:
                    batches.append([])
                batches[-1].append(outcome)
            else:
                self._untaken = [branch for branch in self._untaken if executed.isdisjoint(branch.nodes)]
        for executed, batches in doubted.items():
            for batch in batches:
                faults = find_faults(pair, [outcome.edge.feeds for outcome in batch], executed)
                for outcome, fault in zip(batch, faults, strict=True):
                    if fault and fault.is_open:
                        note = (
                            f'"{fault.node}" {fault.detail} than the producer, whose own order is arbitrary'
                        )
                        self._caveats.setdefault(fault.detail, note)
                    elif fault:
                        self._blame(outcome, fault, circumstance)
                    self._note_infinities(outcome)

    def _differing(self, outcome: _Outcome) -> str | None:
        """The first output that differs. A run's large outputs widen the tolerance of that run alone."""
        for name, right in outcome.right.outputs.items():
            got = outcome.got.outputs[name]
            if right.shape != got.shape and not right.size and not got.size:
                shapes = f"has shape {list(got.shape)}, not {list(right.shape)}"
                self._caveats.setdefault(name, f"given {outcome.edge.label}, the empty {name} {shapes}")
            elif gap(right, got) > self._tolerated(name, right):
                return name
        return None

    def _tolerated(self, name: str, right: Array) -> float:
        return max(self._allowed[name], TOLERANCE * magnitude([right])) if right.dtype.kind in "fc" else 0

    def _blame(self, outcome: _Outcome, fault: NodeFault, circumstance: str) -> None:
        release = self._pair.wheel.description
        wrong = f"{self._differing(outcome)} is wrong given {outcome.edge.label}{circumstance}"
        raise BuildError(f"in {release}, {wrong}; {fault}", mend=MEND)

    def _note_infinities(self, outcome: _Outcome) -> None:
        """Tell of rounding that ends in NaN or infinity, as the logarithm of a flushed sigmoid does."""
        if magnitude(list(outcome.edge.feeds.values())) > _MODERATE:
            return
        for name, right in outcome.right.outputs.items():
            got = outcome.got.outputs[name]
            if (
                right.dtype.kind == "f"
                and got.shape == right.shape
                and (np.isfinite(right) > np.isfinite(got)).any()
            ):
                note = f"given {outcome.edge.label}, {name} holds NaN or infinity where the model's does not"
                self._caveats.setdefault(name, note)

    def _judge_failure(self, outcome: _Outcome) -> None:
        """Refuse a rewrite that holds at one size only, or a branch that cannot run. Note other failures."""
        if not (error := outcome.got.error):
            return
        edge, node, release = outcome.edge, failing_node(error), self._pair.wheel.description
        if not edge.is_empty and all(array.size for array in outcome.right.outputs.values()):
            in_new_branch = any(node in branch.nodes for branch in self._untaken)
            if in_new_branch or (edge.resized and node in self._pair.rewritten):
                raise refusal(release, error, f", given {edge.label}")
        place = f' at "{node}"' if node else ""
        self._caveats.setdefault(place, f"given {edge.label}, {release} fails{place}; the model does not")

    def _force(self, edges: list[Edge]) -> None:
        """Run each branch that no input took, by setting its Switches in both graphs."""
        flow = self._pair.flow
        each = sum(map(self._cost.of_run, edges)) + 4 * self._cost.weights
        branches = [branch for branch in self._untaken if flow.forcing(branch)]
        branches = branches[: min(max(_BUDGET // each, 2), _MOST_FORCED)]
        if not branches:
            return
        pairs = list(map(self._pair.taking, branches))
        for branch, pair, outcomes in zip(branches, pairs, self._answers(pairs, edges), strict=True):
            circumstance = f' in the branch that holds "{branch.nodes[0]}"'
            self._judge(pair, outcomes, circumstance)
            errors = [outcome.got.error for outcome in outcomes if outcome.got.error]
            if errors and len(errors) == len(outcomes) and not flow.guards_a_size(branch):
                raise refusal(pair.wheel.description, errors[0], f",{circumstance}")


def _fingerprint(edge: Edge) -> bytes:
    parts = (str(array.shape).encode() + array.tobytes() for array in edge.feeds.values())
    return b"".join(sha256(part).digest() for part in parts)
