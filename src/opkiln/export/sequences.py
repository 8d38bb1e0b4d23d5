"""The producer's answers to sequences of calls, for a model with state or with several signatures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from opkiln.errors import BuildError
from opkiln.export.producers import UnfitProducerError
from opkiln.export.reference import Reference, compare_with_stated, reference
from opkiln.export.source import FrozenModel
from opkiln.graphs.ir.order import needed, op_set
from opkiln.graphs.ir.signature import Signature, State
from opkiln.graphs.ir.tensors import STRING, Array, to_array
from opkiln.graphs.passes.handles import MUTABLE_TABLES
from opkiln.proof import seeds
from opkiln.proof.calls import Call, Sessions, runs_of
from opkiln.proof.compare import compare, has_nan
from opkiln.proof.drift import allowing_drift, nudged_fractions
from opkiln.proof.pair import Producer
from opkiln.proof.samples import Feeds, Sample
from opkiln.proof.wheel import Run, calls_trial
from opkiln.proof.worker import first_lines
from opkiln.workshop import Workshop

#: What the proof gives a signature that takes the name of a file.
_PROOF_FILE = b"opkiln-proof.ckpt"
_WRITING = op_set("MergeV2Checkpoints Save SaveSlices SaveV2 WriteFile")
_READING = op_set("ReadFile Restore RestoreSlice RestoreV2")
#: In a round, each signature is called once. An output that stays still, as while a buffer fills, gets more.
_ROUNDS, _MORE_ROUNDS = 8, 128
#: So many rounds follow the reading of the state, and are made again after a reset and after a restore.
_REPEATED = 2
_GIVE_SAMPLES = 'give real calls as samples, in order: numpy.savez(path, **{"in|x": first, "in2|x": second})'


@dataclass(frozen=True)
class Script:
    sessions: Sessions
    references: Mapping[str, Reference]
    """For each signature that can be the first call, its answers as that."""

    @property
    def first(self) -> Reference:
        return next(iter(self.references.values()))


def script_of(shop: Workshop, source: FrozenModel, random: Sequence[str]) -> Script:
    """Choose calls and run them in the producer: the user's samples first, then each signature in turn."""
    references, inputs = _ordinary_inputs(shop, source, random)
    producer = next(iter(references.values())).producer
    with shop.reporter.step(f"run sequences of calls in TensorFlow {source.producer.version}"):
        writer = _Writer(source, producer, inputs, list(references))
        sessions = writer.sessions(_ROUNDS if source.state else seeds.RUNS)
        wanted = {output for name in references for output in source.parts[name].output_names}
        if source.state and wanted - _moving(sessions):
            longer = writer.sessions(_MORE_ROUNDS)
            sessions = longer if _moving(longer) > _moving(sessions) else sessions
        if random and source.state:  # Neither a reset nor a restore takes back a draw.
            sessions = [writer.answered(calls) for calls in sessions]
    if not random:
        _require_agreement(source, sessions)
    return Script(sessions, references)


def _ordinary_inputs(
    shop: Workshop, source: FrozenModel, random: Sequence[str]
) -> tuple[dict[str, Reference], dict[str, list[Feeds]]]:
    """Each signature's answers as a first call, where it gives any, and the inputs to call it with."""
    references: dict[str, Reference] = {}
    inputs: dict[str, list[Feeds]] = {}
    failures = []
    has_inputs = [name for name, part in source.parts.items() if part.inputs and not _file_ops(source, part)]
    for name, part in source.parts.items():
        # With state, what the samples expect holds only at their place in the sequence.
        given = [Sample(s.inputs) if source.state else s for s in source.samples if _is_of(s, part)]
        if name in has_inputs or not (has_inputs or _file_ops(source, part)):
            setup = [*source.setup, *source.rewind]
            try:
                references[name] = reference(
                    shop, replace(source, signature=part, samples=given, setup=setup), random
                )
                inputs[name] = [sample.inputs for sample in references[name].samples]
                continue
            except BuildError as error:
                # With state, another signature may have to be called before it.
                if not source.state or isinstance(error, UnfitProducerError):
                    raise
                failures.append(error)
        inputs[name] = [sample.inputs for sample in given] or _made_up(source, part)
    if not references:
        cause = "each of its signatures reads or writes a file, so nothing can be proven"
        raise failures[0] if failures else BuildError(cause, mend="also export one that computes something")
    return references, inputs


def _made_up(source: FrozenModel, part: Signature) -> list[Feeds]:
    runs = next(seeds.Seeds(source.net, part, saved=source.saved).sets(), []) if part.inputs else [{}]
    if not runs:
        raise BuildError("the inputs are too large to make up", mend=_GIVE_SAMPLES)
    files = [spec.name for spec in part.inputs if spec.dtype == STRING] if _file_ops(source, part) else []
    return [{**run, **{name: np.full(run[name].shape, _PROOF_FILE) for name in files}} for run in runs]


def _file_ops(source: FrozenModel, part: Signature) -> frozenset[str]:
    return (_WRITING | _READING) & {node.op for node in needed(source.net.nodes, part.output_names).values()}


def _is_of(sample: Sample, part: Signature) -> bool:
    return bool(part.inputs) and sample.inputs.keys() == set(part.input_names)


def _moving(sessions: Sessions) -> set[str]:
    answers = [sample.outputs for sample in runs_of(sessions)]
    return {output.name for output in compare(answers, answers).outputs if not output.constant}


class _Writer:
    """Makes the calls, and has the producer answer them."""

    def __init__(
        self, source: FrozenModel, producer: Producer, inputs: dict[str, list[Feeds]], starters: list[str]
    ) -> None:
        self._source, self._producer, self._inputs = source, producer, inputs
        self._files = {name: _file_ops(source, part) for name, part in source.parts.items()}
        # A signature that takes no input often clears the state, which would hide all that it carries over.
        self._seldom = [
            name for name, part in source.parts.items() if not part.inputs and name not in starters
        ]
        rest = sorted(
            inputs.keys() - set(starters), key=lambda name: (not self._files[name] & _WRITING, name)
        )
        self._order = [*starters, *rest]

    def sessions(self, rounds: int) -> Sessions:
        """The answered calls of each session.

        With several signatures, the first session calls only one. With state, the last is a restart.
        """
        parts, state, main = self._source.parts, self._source.state, self._order[0]
        given = [
            self._call(name, sample.inputs)
            for sample in self._source.samples
            for name, part in parts.items()
            if _is_of(sample, part)
        ]
        alone = [[self._call(main, feeds) for feeds in self._inputs[main]]] if len(parts) > 1 else []
        random = np.random.RandomState(0)
        turns = [self._round(at, random) for at in range(rounds + _REPEATED)]
        if state is None:
            return [self.answered(calls) for calls in (*alone, list(chain(given, *turns[:rounds])))]
        while True:
            early = list(chain(given, *turns[:rounds]))
            calls = [*early, self._read(state), *chain(*turns[rounds : rounds + _REPEATED])]
            *others, runs, nudged = self._runs([*alone, calls, self._nudged(state, calls)])
            failed = next((at for at, run in enumerate(runs) if _flaw(calls[at], run)), None)
            # Made-up inputs may drive a model out of its range in the end, as when its training diverges.
            if failed is None or rounds <= _REPEATED:
                break
            rounds = max(min(rounds // 2, failed // len(parts) - _REPEATED), _REPEATED)
        calls = allowing_drift(self._with_answers(calls, runs), [run.outputs for run in nudged[1:]])
        saved, again = calls[len(early)].outputs, calls[: len(given) + sum(map(len, turns[:_REPEATED]))]
        values = {tensor.restore: saved[tensor.read] for tensor in state.tensors}
        return [
            *(_after_first(self._with_answers(*pair), calls) for pair in zip(alone, others, strict=True)),
            # The second reset shows that the calls after the first left the saved values alone.
            [*calls, *[Call("reset", targets=[state.reset]), *again] * 2],
            [Call("restore", inputs=values, targets=[state.restore]), *calls[len(early) + 1 :]],
        ]

    def answered(self, calls: Sequence[Call]) -> list[Call]:
        return self._with_answers(calls, self._runs([calls])[0])

    def _round(self, at: int, random: np.random.RandomState) -> list[Call]:
        """The calls of one round. A file is written in the first, and read back in the third."""
        calls = []
        for name in self._order:
            if self._files[name] & _WRITING:
                is_due = at == 0
            else:
                is_due = at == 2 or not (self._files[name] or name in self._seldom)
            runs = self._inputs[name]
            if is_due or (at == 0 and name in self._seldom):
                calls.append(self._call(name, runs[at if at < len(runs) else random.randint(len(runs))]))
        return calls

    def _call(self, name: str, feeds: Feeds) -> Call:
        fetch = self._source.parts[name].output_names
        return Call("run", name, feeds, fetch, uses_a_file=bool(self._files[name]))

    def _nudged(self, state: State, calls: Sequence[Call]) -> list[Call]:
        """The same calls, with the inputs and the saved state moved in their last digits."""
        values: dict[str, Array] = {}
        for handle, saved in self._source.saved.items():
            names = [tensor.restore for tensor in state.tensors if tensor.handle == handle]
            values |= {n: a for n, a in zip(names, map(to_array, saved), strict=True) if a is not None}
        start = Call("restore", inputs=nudged_fractions(values), targets=[state.restore])
        return [start, *(replace(call, inputs=nudged_fractions(call.inputs)) for call in calls)]

    def _read(self, state: State) -> Call:
        nodes = self._source.net.nodes
        of_tables = [tensor.read for tensor in state.tensors if nodes[tensor.handle].op in MUTABLE_TABLES]
        return Call("read", fetch=[tensor.read for tensor in state.tensors], uncompared=of_tables)

    def _runs(self, sessions: Sessions) -> list[list[Run]]:
        trials = [calls_trial(self._source.original, calls, self._source.setup) for calls in sessions]
        return [result.runs for result in self._producer.run(trials)]

    def _with_answers(self, calls: Sequence[Call], runs: Sequence[Run]) -> list[Call]:
        for count, (call, run) in enumerate(zip(calls, runs, strict=True), 1):
            if flaw := _flaw(call, run):
                what = (
                    f'the signature "{call.signature}"' if call.signature else f"the {call.does} of its state"
                )
                raise BuildError(
                    f"in TensorFlow {self._source.producer.version}, the model as given {flaw} "
                    f"in call {count}, {what}, so nothing can be proven",
                    log=first_lines(run.error or "", 5),
                    mend=f"{_GIVE_SAMPLES}; or leave that signature out",
                )
        return [replace(call, outputs=run.outputs) for call, run in zip(calls, runs, strict=True)]


def _after_first(calls: list[Call], measured: list[Call]) -> list[Call]:
    """Give all calls but the first the bounds of the last `measured` call of their signature."""
    *_, last = (call for call in measured if call.signature == calls[0].signature)
    later = (replace(call, tolerance=last.tolerance, uncompared=last.uncompared) for call in calls[1:])
    return [calls[0], *later]


def _flaw(call: Call, run: Run) -> str | None:
    if run.error:
        return "fails"
    with_nan = [name for name, array in run.outputs.items() if has_nan(array)]
    return f"gives NaN in {with_nan[0]}" if with_nan and call.does == "run" else None


def _require_agreement(source: FrozenModel, sessions: Sessions) -> None:
    """Hold the producer to the samples, which are the first calls of the session that has every signature."""
    calls = sessions[1] if len(source.parts) > 1 else sessions[0]
    if wrong := compare_with_stated(source.samples, runs_of([calls])).mismatches:
        raise BuildError(
            f"in TensorFlow {source.producer.version}, the model as given does not give the samples' "
            f"outputs: {wrong[0]}",
            mend="record them as calls one after another, from the model as it was saved; "
            "or leave their out| arrays out",
        )
