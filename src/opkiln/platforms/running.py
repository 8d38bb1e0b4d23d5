"""Run a built library on a model, through the command-line demo."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.containers.jobs import Job, Mount, Outcome
from opkiln.errors import BuildError
from opkiln.platforms.base import DEMO, Launcher
from opkiln.proof.calls import Call, Sessions
from opkiln.proof.compare import Outputs
from opkiln.proof.narrowed import NarrowProof
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.samples import Feeds
from opkiln.steps.exported import Exported
from opkiln.steps.manifest import Record
from opkiln.steps.step import Result
from opkiln.workshop import Workshop

RUN_SECONDS = 3600
"""A large network takes minutes a run under qemu."""
ANSWERS = "outputs.npy"
_STATE_FLAGS = {"reset": ["--reset"], "read": ["--save-state", "state"], "restore": ["--load-state", "state"]}


class DemoRunner(ABC):
    """Lays out a model's runs as the demo's files and arguments, and reads its answers."""

    shop: Workshop
    exported: Exported
    packed: Path | None
    """The model as a .kiln, to run in place of its graph."""
    lines: Sequence[str]
    """What the demo printed in the last run."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def start(self, folder: Path, arguments: Sequence[str]) -> Sequence[str]:
        """Run the demo on the files in `folder`, where any ANSWERS then lie. Returns its lines."""

    @property
    def model_file(self) -> Path:
        """The one that gives the samples' answers."""
        return self.packed or self.exported.proof_graph

    def run(self, feeds: Sequence[Feeds], fetch: Sequence[str]) -> list[Outputs]:
        with self.shop.store.workdir() as folder:
            arguments = [*self.stage(folder, feeds, fetch), "--save", ANSWERS]
            shutil.copyfile(self.model_file, folder / self.exported.graph.name)
            self.lines = self.start(folder, arguments)
            arrays = list(read_arrays(folder / ANSWERS))
        if len(arrays) != len(feeds) * len(fetch):
            raise BuildError(f"{self.description}, gave {len(arrays)} outputs for {len(feeds)} runs")
        return [dict(zip(fetch, arrays[start:], strict=False)) for start in range(0, len(arrays), len(fetch))]

    def play(self, sessions: Sessions) -> list[list[Outputs]]:
        """Each session is a process. With a .kiln, the state passes between them in opkiln.h's own form."""
        answers: list[list[Outputs]] = []
        with self.shop.store.workdir() as folder:
            lines: list[str] = []
            for calls in sessions:
                arguments = [*self.stage_calls(folder, calls, named=bool(self.packed)), "--save", ANSWERS]
                shutil.copyfile(self.model_file, folder / self.exported.graph.name)
                lines += self.start(folder, arguments)
                arrays = list(read_arrays(folder / ANSWERS))
                fetches = [() if self.packed and call.does == "read" else call.fetch for call in calls]
                if len(arrays) != sum(map(len, fetches)):
                    raise BuildError(f"{self.description}, gave {len(arrays)} outputs for {len(calls)} calls")
                answers.append([{tensor: arrays.pop(0) for tensor in fetch} for fetch in fetches])
        self.lines = lines
        return answers

    def stage_calls(self, folder: Path, calls: Sequence[Call], *, named: bool) -> list[str]:
        """Lay out what the demo needs to make these calls in turn, and return its arguments.

        It runs a signature that is `named` through opkiln.h, and otherwise its tensors through a session.
        """
        arguments = self._stage_model(folder)
        for count, call in enumerate(calls):
            if count:
                arguments.append("--then")
            if self.packed and call.does != "run":
                arguments += _STATE_FLAGS[call.does]
                continue
            if named:
                arguments += ["--signature", call.signature]
            arguments += _tensor_arguments(folder, f"input{count}-", [call.inputs], call.fetch)
            arguments += [word for target in call.targets for word in ("--target", target)]
        return arguments

    def stage(self, folder: Path, feeds: Sequence[Feeds], fetch: Sequence[str]) -> list[str]:
        """Lay out what the demo needs for these runs, and return its arguments."""
        return [*self._stage_model(folder), *_tensor_arguments(folder, "input", feeds, fetch)]

    def stage_samples(self, folder: Path) -> list[str]:
        """Lay out the first sample of each signature, and return the demo's arguments."""
        if len(self.exported.facts["signatures"]) > 1:
            return self.stage_calls(folder, _first_calls(self.exported.calls()[1]), named=True)
        sample = self.exported.samples()[0]
        return self.stage(folder, [sample.inputs], list(sample.outputs))

    def _stage_model(self, folder: Path) -> list[str]:
        shutil.copyfile(self.exported.graph, folder / self.exported.graph.name)
        return ["--model" if self.packed else "--graph", self.exported.graph.name]


@dataclass
class LibraryRunner(DemoRunner):
    """Runs the demo in a container."""

    shop: Workshop
    launcher: Launcher
    library: Result
    exported: Exported
    env: Mapping[str, str] = field(default_factory=dict)
    packed: Path | None = None
    lines: Sequence[str] = ()

    @property
    def description(self) -> str:
        model = self.packed.name if self.packed else self.exported.model
        return f"{Path(self.launcher.library).name} on {model}, run {self.launcher.description}"

    def start(self, folder: Path, arguments: Sequence[str]) -> Sequence[str]:
        return run_demo(self.shop, self.launcher, folder, arguments, self.env).lines

    def _stage_model(self, folder: Path) -> list[str]:
        (folder / self.launcher.library).parent.mkdir(exist_ok=True)
        shutil.copy(self.library.dist / self.launcher.library, folder / self.launcher.library)
        for program in (DEMO, *self.launcher.helpers):
            shutil.copy(self.library.path / program, folder)
        return super()._stage_model(folder)

    def parity(self) -> Record:
        """Prove that the library gives what TensorFlow's own wheel gave for the exported graph."""
        mend = "nothing was published. If small errors add up in this model, fetch an earlier tensor"
        if "backend" in self.exported.facts:
            mend += ", or set `library: {backend: eigen}`, which adds in TensorFlow's own order"
        proof = self.exported.prove(self, mend)
        if isinstance(proof, NarrowProof):
            self.shop.reporter.say(f"in {self.description}, {proof.summary()}")
        where = f"{'.kiln on the ' if self.packed else ''}library, run {self.launcher.description}"
        return {"models": {self.exported.model: {"parity": {where: proof.figures()}}}}


def _first_calls(calls: Sequence[Call]) -> list[Call]:
    """One for each signature, but for those that would write or read the proof's own file."""
    firsts: dict[str, Call] = {}
    for call in calls:
        if call.signature and not call.uses_a_file:
            firsts.setdefault(call.signature, call)
    return list(firsts.values())


def _tensor_arguments(folder: Path, stem: str, feeds: Sequence[Feeds], fetch: Sequence[str]) -> list[str]:
    arguments = []
    for number, tensor in enumerate(feeds[0]):
        write_arrays(folder / f"{stem}{number}.npy", [run[tensor] for run in feeds])
        arguments += ["--input", tensor, f"{stem}{number}.npy"]
    return arguments + [word for tensor in fetch for word in ("--output", tensor)]


def run_demo(
    shop: Workshop,
    launcher: Launcher,
    folder: Path,
    arguments: Sequence[str],
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """Run the demo in `folder`, which also holds the library and the files that `arguments` name."""
    mounts = [Mount(folder, "/app", writable=True), *(shop.mount(*pair) for pair in launcher.mounts.items())]
    argv = [*launcher.prefix, f"/app/{DEMO}", *arguments]
    job = Job(launcher.container, argv, mounts, env or {}, cwd="/app", timeout=RUN_SECONDS)
    return shop.run(job, title=f"{Path(launcher.library).name}, run {launcher.description},")
