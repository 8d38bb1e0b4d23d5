"""Run a .tflite model in a container: in TensorFlow's own interpreter, or in LiteRT with a Flex library."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from opkiln.containers.jobs import Mount
from opkiln.drivers.flex.model import Entry
from opkiln.errors import BuildError
from opkiln.proof.compare import Outputs
from opkiln.proof.samples import Feeds
from opkiln.proof.worker import first_lines, run_worker
from opkiln.workshop import Workshop

Run = tuple[Entry, Feeds]

_ARM = "/opt/aarch64"
#: By ELF machine, the CPUs for which LiteRT has a wheel, each with the words that start its Python.
_PYTHONS = {
    "EM_X86_64": ("x86_64", ("python3.11",)),
    "EM_AARCH64": (
        "aarch64",
        ("qemu-aarch64", "-cpu", "cortex-a53", "-L", _ARM, f"{_ARM}/usr/bin/python3.11"),
    ),
}


class CannotLoad(BuildError):
    """An interpreter refused the model's file."""


@dataclass(frozen=True)
class LiteTrial:
    """Runs in turn, in one new interpreter."""

    runs: Sequence[Run]
    plain: bool = True
    """Without XNNPACK, which an interpreter otherwise gives the builtin ops to."""
    group: str = ""


@dataclass(frozen=True)
class Interpreter:
    name: str
    container: str
    python: Sequence[str] = ("python",)
    mounts: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def litert(cls, version: str, machine: str) -> "Interpreter | None":
        """None where LiteRT has no wheel."""
        if machine not in _PYTHONS:
            return None
        cpu, python = _PYTHONS[machine]
        name = f"LiteRT {version}, run {'natively' if len(python) == 1 else f'under {python[0]}'}"
        env = {"PYTHONPATH": f"/opt/numpy:/litert/{cpu}"}
        return cls(name, f"python-{cpu}", python, {f"litert-{version}": "/litert"}, env)

    @property
    def containers(self) -> list[str]:
        return [self.container, *self.mounts]

    def run(
        self,
        shop: Workshop,
        model: Path,
        trials: Sequence[LiteTrial],
        library: Path | None = None,
        enough: int = 0,
    ) -> list[list[Outputs] | str]:
        """Each trial's answers, or its error.

        With `enough`, NaN is an error too, and a group's trials stop once that many have passed.
        """
        mounts = [Mount(model, "/model/model.tflite"), *(shop.mount(*pair) for pair in self.mounts.items())]
        if library:
            mounts.append(Mount(library.parent, "/library"))
        job = {
            "model": "/model/model.tflite",
            "library": library and f"/library/{library.name}",
            "trials": [
                {**vars(trial), "runs": [_ports(entry) for entry, _ in trial.runs]} for trial in trials
            ],
            "enough": enough or len(trials),
            "finite": bool(enough),
        }
        with shop.store.workdir() as folder:
            for number, trial in enumerate(trials):
                for count, (entry, feeds) in enumerate(trial.runs):
                    arrays = [feeds[name] for name in entry.signature.input_names]
                    np.savez(folder / f"{number}-{count}.in.npz", *arrays)
            failure = run_worker(
                shop, self.container, "lite", folder, job, mounts=mounts, env=self.env, python=self.python
            )
            if failure:
                raise CannotLoad(f"{self.name} cannot load this model", log=first_lines(failure.message, 5))
            errors = json.loads((folder / "errors.json").read_bytes())
            return [error or _answers(folder, number, trials[number]) for number, error in enumerate(errors)]


def _ports(entry: Entry) -> dict[str, object]:
    return {"signature": entry.key, "inputs": entry.inputs, "outputs": entry.outputs}


def _answers(folder: Path, number: int, trial: LiteTrial) -> list[Outputs]:
    answers: list[Outputs] = []
    for count, (entry, _) in enumerate(trial.runs):
        with np.load(folder / f"{number}-{count}.out.npz") as stored:
            answers.append(
                {name: stored[f"arr_{at}"] for at, name in enumerate(entry.signature.output_names)}
            )
    return answers
