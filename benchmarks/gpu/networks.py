"""Times whole networks on OpenCL, beside the CPU back end and the first release's offload."""

import json
import re
import shutil
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.first_release import FIRST_RELEASE, first_release
from benchmarks.gpu.device import Device
from benchmarks.peers import models
from opkiln.api import Project
from opkiln.digests import data_digest
from opkiln.errors import BuildError
from opkiln.platforms.base import DEMO
from opkiln.platforms.gpu_use import copies_per_run
from opkiln.proof.npy import read_arrays
from opkiln.proof.samples import load_samples
from opkiln.workshop import Workshop

TARGET = "linux-x86_64-gpu"
NETWORKS = ("mobilenetv2", "resnet50", "efficientnetb0", "unet", "transformer")
#: The one that is also built by the first release.
BASELINE = "resnet50"
ROUNDS, REPEATS = 7, 5
#: How far an output may be from TensorFlow's, in its standard deviations.
_MOST_ERROR = 0.01


def stage(shop: Workshop, folder: Path) -> None:
    """Put today's build in `folder`/now, the first release's in `folder`/then, and the inputs beside them."""
    with shop.store.workdir() as project:
        _write_project(shop, project, NETWORKS)
        Project(project).build("gpu")
        shutil.copytree(project / "dist/gpu" / TARGET, folder / "now")
    key = data_digest([FIRST_RELEASE, models.saved(shop, BASELINE).name])[:32]
    shutil.copytree(
        shop.store.entry("steps", f"bench-{key}", lambda to: _build_then(shop, to)), folder / "then"
    )
    for network in NETWORKS:
        for number, array in enumerate(load_samples(_samples(shop, network))[0].inputs.values()):
            np.save(folder / f"{network}{number}.npy", array)


def command(shop: Workshop, network: str, release: str = "now") -> list[str]:
    sample = load_samples(_samples(shop, network))[0]
    argv = [f"{release}/{DEMO}", "--graph", f"{release}/{network}.pb", "--save", "outputs.npy"]
    for number, name in enumerate(sample.inputs):
        argv += ["--input", name, f"{network}{number}.npy"]
    return [*argv, "--output", *sample.outputs]


def rows(device: Device, folder: Path) -> list[list[str]]:
    table = [["wall ms", "CPU back end", "forced", "ratio", "copies", f"{FIRST_RELEASE}, forced", "ratio"]]
    for network in NETWORKS:
        ways = [("now", "off"), ("now", "force"), *([("then", "force")] if network == BASELINE else [])]
        rounds = [[_run(device, folder, network, *way) for way in ways] for _ in range(ROUNDS)]
        cpu, forced, *then = (
            statistics.median(map(_milliseconds, runs)) for runs in zip(*rounds, strict=True)
        )
        row = [
            network,
            f"{cpu:.1f}",
            f"{forced:.1f}",
            f"{forced / cpu:.2f}",
            str(copies_per_run(rounds[0][1])),
        ]
        table.append(row + ([f"{then[0]:.1f}", f"{forced / then[0]:.2f}"] if then else ["", ""]))
    return table


def _run(device: Device, folder: Path, network: str, release: str, mode: str) -> Sequence[str]:
    argv = [*command(device.shop, network, release), "--repeat", str(REPEATS)]
    lines = device.run(folder, argv, {"OPKILN_GPU": mode})
    (right,) = load_samples(_samples(device.shop, network))[0].outputs.values()
    (got,) = read_arrays(folder / "outputs.npy")
    if not np.abs(got - right).max() <= _MOST_ERROR * right.std():
        raise BuildError(f"{network} gives other numbers than TensorFlow in the mode {mode}")
    if mode == "force" and not any(line.endswith(", errors: 0") for line in lines):
        raise BuildError(f"{network} fell back to the CPU", log=lines[-20:])
    return lines


def _milliseconds(lines: Sequence[str]) -> float:
    return float(re.findall(r"([\d.]+) ms a run", "\n".join(lines))[0])


def _samples(shop: Workshop, network: str) -> Path:
    return models.saved(shop, network) / "sample.npz"


def _write_project(shop: Workshop, project: Path, networks: Sequence[str]) -> None:
    for network in networks:
        shutil.copytree(models.saved(shop, network), project / network)
    entries = {name: {"path": f"{name}/saved_model", "samples": f"{name}/sample.npz"} for name in networks}
    recipe = {"schema": 1, "tensorflow": "2.14.1", "targets": [TARGET], "models": entries}
    (project / "recipes").mkdir()
    (project / "recipes/gpu.yaml").write_text(
        json.dumps(recipe | {"artifacts": ["library", "graphs", "demo"]})
    )


def _build_then(shop: Workshop, to: Path) -> None:
    with first_release(shop) as tree, shop.store.workdir() as project:
        _write_project(shop, project, [BASELINE])
        subprocess.run([tree / ".venv/bin/opkiln", "build", "--recipe", "gpu"], cwd=project, check=True)
        shutil.copytree(project / "dist/gpu" / TARGET, to, dirs_exist_ok=True)
