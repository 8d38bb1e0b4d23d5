"""The producer's answers, on inputs that move them enough to prove something."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opkiln.errors import BuildError
from opkiln.export.producers import UnfitProducerError, is_beyond_the_release
from opkiln.export.source import FrozenModel
from opkiln.graphs.ir.order import needed
from opkiln.graphs.ir.tensors import Shape
from opkiln.graphs.passes.cut import known_as
from opkiln.proof import seeds
from opkiln.proof.compare import Comparison, compare, has_nan, magnitude, spread
from opkiln.proof.draws import is_random
from opkiln.proof.edges import Edge, thresholds
from opkiln.proof.pair import Producer
from opkiln.proof.samples import Feeds, Sample
from opkiln.proof.wheel import Ration, Trial, TrialResult
from opkiln.proof.worker import first_lines
from opkiln.workshop import Workshop

#: Inputs that move every output by this share of its size need no better ones.
_LIVELY = 0.02
_NEEDS_ONEDNN = ("NHWC", "NDHWC", "dilat")


@dataclass(frozen=True)
class Reference:
    samples: list[Sample]
    shapes: dict[str, list[Shape]]
    """What the producer's shape inference knows of the nodes of the source's graph."""
    producer: Producer
    edges: list[Edge]
    """Edge inputs that cannot be made by changing numbers: other files for a decoder."""


@dataclass(frozen=True)
class _Attempt:
    samples: list[Sample]
    flaw: str | None = None

    @property
    def liveliness(self) -> tuple[int, float]:
        """How many outputs move, and how far the stillest of those does."""
        runs = [[sample.outputs[name] for sample in self.samples] for name in self.samples[0].outputs]
        shares = [spread(arrays) / (magnitude(arrays) or 1.0) for arrays in runs]
        moving = [share for share in shares if share > 1e-5]
        return len(moving), min(moving, default=0.0)

    @property
    def is_lively(self) -> bool:
        return not self.flaw and self.liveliness >= (len(self.samples[0].outputs), _LIVELY)


def reference(shop: Workshop, source: FrozenModel, random: Sequence[str] = ()) -> Reference:
    """Run the user's samples, or seeded ones, through the model as it was given.

    `random` names its random nodes, if they were given seeds. Its answers are then those of one session.
    """
    given = [sample.inputs for sample in source.samples]
    seeder = seeds.Seeds(source.net, source.signature, given[0] if given else None, source.saved)
    others = seeder.sets()
    if not given:
        first = next(others, [])
    elif len(given) < seeds.RUNS:
        first = [*given, *seeds.shuffled(given[0])]
    else:
        first = given
    if not first:
        raise BuildError("the inputs are too large to make up", mend=_give_samples(source))
    with shop.reporter.step(f"run the model in TensorFlow {source.producer.version}"):
        folder = source.model.path if any(step.paths for step in source.setup) else None
        producer = Producer(
            shop, source.producer.worker, folder, source.net.tables[source.producer.tables].lacks
        )
        result, shapes = _run(producer, source, [first], Trial(source.plain))
        if any(word in (result.error or "") for word in _NEEDS_ONEDNN):  # Some layouts run on a CPU only so.
            producer = replace(producer, onednn=True)
            (result,) = _run(producer, source, [first])
        producer = replace(producer, pace=max(run.seconds for run in result.runs))
        best = _attempt(source, first, result, len(given) or len(first), random)
        if given:
            _require_agreement(shop, source, best, random)
        elif result.error and (legal := _first_that_runs(producer, source, seeder)):
            others = itertools.chain(
                itertools.islice(others, 4),
                seeds.Seeds(source.net, source.signature, legal, source.saved).sets(),
                others,
            )
        if not best.is_lively and (rest := list(itertools.islice(others, 15))):
            best = _liveliest(best, _attempts(producer, source, rest, random), keep=bool(given))
        if best.flaw and not result.error and not given:
            best = _of_other_sizes(producer, source, seeder, random) or best
        if not best.flaw and not best.liveliness[0]:
            best = _past_thresholds(producer, source, best, random)
        if random and not best.flaw:  # Each run's draws depend on the runs before it.
            (best,) = _attempts(producer, source, [[sample.inputs for sample in best.samples]], random)
        if best.flaw:
            cause = f"on seeded inputs in TensorFlow {source.producer.version}, the model as given"
            raise _flawed(cause, best.flaw, _give_samples(source))
    return Reference(best.samples, shapes.shapes, producer, list(seeder.edges(best.samples[0].inputs)))


def _liveliest(best: _Attempt, others: Sequence[_Attempt], *, keep: bool) -> _Attempt:
    """The first lively attempt, or else the one that moves most.

    To `keep` the runs of `best`, which are then the user's samples, the others are added to them.
    """
    kept = best.samples if keep else []
    usable = [] if best.flaw else [best]
    usable += [_Attempt([*kept, *other.samples]) for other in others if not other.flaw]
    lively = next((attempt for attempt in usable if attempt.is_lively), None)
    return lively or max(usable, key=lambda attempt: attempt.liveliness, default=best)


def _give_samples(source: FrozenModel) -> str:
    names = [known_as(source.net, name) for name in source.signature.input_names]
    arrays = ", ".join(
        f'"in|{name}": array{at if len(names) > 1 else ""}' for at, name in enumerate(names, 1)
    )
    return (
        f'give real inputs as samples: numpy.savez("samples.npz", **{{{arrays}}}), then --samples samples.npz'
    )


def _first_that_runs(producer: Producer, source: FrozenModel, seeder: seeds.Seeds) -> Feeds | None:
    """Find legal shapes by trying them, where reading the graph found none."""
    return next((sample.inputs for sample in _guesses_that_run(producer, source, seeder)), None)


def _guesses_that_run(producer: Producer, source: FrozenModel, seeder: seeds.Seeds) -> list[Sample]:
    guesses = list(seeder.guesses())
    if not guesses:
        return []
    (result,) = _run(producer, source, [guesses], ration=Ration(30, 2**31))
    return [
        Sample(feeds, run.outputs) for feeds, run in zip(guesses, result.runs, strict=False) if not run.error
    ]


def _of_other_sizes(
    producer: Producer, source: FrozenModel, seeder: seeds.Seeds, random: Sequence[str]
) -> _Attempt | None:
    """Runs of a size that gives no NaN. A sound that is shorter than one frame has no mean, for one."""
    tried = _guesses_that_run(producer, source, seeder)
    like = next((each.inputs for each in tried if not any(map(has_nan, each.outputs.values()))), None)
    if like is None:
        return None
    sets = list(itertools.islice(seeds.Seeds(source.net, source.signature, like, source.saved).sets(), 4))
    attempts = _attempts(producer, source, sets, random)
    return max((each for each in attempts if not each.flaw), key=lambda each: each.liveliness, default=None)


def _past_thresholds(
    producer: Producer, source: FrozenModel, still: _Attempt, random: Sequence[str]
) -> _Attempt:
    """Add runs that reach past the graph's constants, if no others move it, as for `seconds // 3600`."""
    feeds = seeds.reaching(still.samples[0].inputs, thresholds(source.net))
    # A large input may also be the count of a loop, or a size.
    (added,) = _attempts(producer, source, [feeds], random, Ration(1 + 5 * producer.pace, 2**30))
    return _Attempt([*still.samples, *added.samples])


def _run(
    producer: Producer,
    source: FrozenModel,
    sets: Sequence[list[Feeds]],
    *more: Trial,
    ration: Ration | None = None,
) -> list[TrialResult]:
    """Run each set of feeds, and its first run again at the end, to show whether the model is random."""
    trials = [
        Trial(source.original, source.signature.output_names, [*feeds, feeds[0]], source.setup, ration=ration)
        for feeds in sets
    ]
    return producer.run([*trials, *more])


def _attempts(
    producer: Producer,
    source: FrozenModel,
    sets: Sequence[list[Feeds]],
    random: Sequence[str],
    ration: Ration | None = None,
) -> list[_Attempt]:
    """Run and judge sets in which every run must work."""
    results = zip(sets, _run(producer, source, sets, ration=ration), strict=True)
    return [_attempt(source, feeds, result, len(feeds), random) for feeds, result in results]


def _attempt(
    source: FrozenModel, feeds: list[Feeds], result: TrialResult, required: int, random: Sequence[str]
) -> _Attempt:
    """Judge a set's runs. The first `required` must work, and those after them are kept if they do."""
    samples = []
    for at, (inputs, run) in enumerate(zip(feeds, result.runs, strict=False)):
        with_nan = [name for name, array in run.outputs.items() if has_nan(array)]
        if at < required and (run.error or with_nan):
            return _Attempt([], f"fails\n{run.error}" if run.error else f"gives NaN in {with_nan[0]}")
        if not run.error and not with_nan:
            samples.append(Sample(inputs, run.outputs))
    first, again = result.runs[0].outputs, result.runs[-1].outputs
    if not random and not all(np.array_equal(first[name], again.get(name, ())) for name in first):
        drawing = [name for name, node in source.net.nodes.items() if is_random(node, source.net.tables)]
        cause = f', by way of "{drawing[0]}"' if drawing else ""
        return _Attempt([], f"gives different answers to the same input{cause}")
    return _Attempt(samples)


def _require_agreement(shop: Workshop, source: FrozenModel, attempt: _Attempt, random: Sequence[str]) -> None:
    cause = f"on the samples in TensorFlow {source.producer.version}, the model as given"
    if attempt.flaw:
        mend = "check the samples, or save the model in inference mode"
        raise _flawed(cause, attempt.flaw, mend)
    for output in compare_with_stated(source.samples, attempt.samples).outputs:
        if not output.mismatch:
            continue
        if needed(source.net.nodes, [output.name]).keys().isdisjoint(random):
            raise BuildError(
                f"{cause} does not give the samples' outputs: {output.name} {output.mismatch}",
                mend="record the samples again with this model and TF_ENABLE_ONEDNN_OPTS=0, "
                "or leave their out| arrays out",
            )
        shop.reporter.warn(f"out|{output.name} in the samples depends on random draws, so it is not compared")


def compare_with_stated(given: Sequence[Sample], runs: Sequence[Sample]) -> Comparison:
    """Compare the first of the producer's `runs` with the outputs that the user's samples state.

    The later runs stand on both sides, so that they count towards each output's spread.
    """
    got = [run.outputs for run in runs]
    stated = [{**outputs, **sample.outputs} for outputs, sample in zip(got, given, strict=False)]
    return compare([*stated, *got[len(stated) :]], got)


def _flawed(cause: str, flaw: str, mend: str) -> BuildError:
    first, _, log = flaw.partition("\n")
    kind = UnfitProducerError if is_beyond_the_release(log) else BuildError
    return kind(f"{cause} {first}, so nothing can be proven", log=first_lines(log, 5), mend=mend)
