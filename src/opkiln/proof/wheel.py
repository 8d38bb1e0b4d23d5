"""Run graphs in a release's real C++ session. A batch shares one process: loading is the cost."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opkiln.containers.jobs import Job, Mount, Outcome
from opkiln.graphs.ir.messages import ConfigProto, serialize
from opkiln.graphs.ir.tensors import Array, Shape
from opkiln.graphs.read.saved import LoadStep
from opkiln.resources import PACKAGE
from opkiln.workshop import Workshop

#: Seconds that one run of one graph may take. A loop that never ends is stopped by this.
RUN_SECONDS = 300


@dataclass(frozen=True)
class Trial:
    """A graph to run once for each of `feeds`. With no feeds, TensorFlow only infers its shapes."""

    graph: bytes
    fetch: Sequence[str] = ()
    feeds: Sequence[Mapping[str, Array]] = ()
    setup: Sequence[LoadStep] = ()
    seconds: int = RUN_SECONDS


@dataclass(frozen=True)
class Run:
    outputs: dict[str, Array]
    error: str | None = None
    """TensorFlow's own message, when it refused to load or run the graph."""


@dataclass(frozen=True)
class Result:
    runs: list[Run]
    shapes: dict[str, list[Shape]]

    @property
    def error(self) -> str | None:
        return next((run.error for run in self.runs if run.error), None)


def run_trials(
    shop: Workshop,
    container: str,
    trials: Sequence[Trial],
    *,
    model: Path | None = None,
    onednn: bool = False,
) -> list[Result]:
    """Grappler is off, and so is oneDNN unless asked for: both run graphs that a device cannot.

    `model` is the folder that the paths of the trials' setup steps are in.
    """
    with shop.store.workdir() as folder:
        config = _config().hex()
        jobs = [_write(folder, index, trial) | {"config": config} for index, trial in enumerate(trials)]
        (folder / "jobs.json").write_text(json.dumps(jobs))
        # With one thread and Eigen's own matrix product, the numbers do not depend on this machine.
        env = {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn)), "TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL": "0"}
        mounts = [Mount(model.resolve(), "/model")] if model else []
        run_worker(shop, container, "session.py", folder, mounts=mounts, env=env)
        return [_read(folder, index, trial) for index, trial in enumerate(trials)]


def run_worker(
    shop: Workshop,
    container: str,
    script: str,
    folder: Path,
    *,
    mounts: Sequence[Mount] = (),
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """Run one of `opkiln/workers` with `folder`, where it reads and writes, as its argument."""
    shared = [Mount(PACKAGE / "workers", "/workers"), Mount(folder, "/io", writable=True), *mounts]
    job = Job(container, ["python", f"/workers/{script}", "/io"], shared, env or {})
    return shop.run(job, title=f"{script} in {container}")


def _config() -> bytes:
    config = ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    grappler = config.graph_options.rewrite_options
    grappler.disable_meta_optimizer = True
    # Before 1.11 there is no main switch.
    grappler.disable_model_pruning = True
    grappler.memory_optimization = grappler.NO_MEM_OPT
    for name in ("layout_optimizer", "constant_folding", "shape_optimization", "remapping"):
        setattr(grappler, name, grappler.OFF)
    for name in ("arithmetic", "dependency", "loop", "function"):
        setattr(grappler, f"{name}_optimization", grappler.OFF)
    return serialize(config)


def _write(folder: Path, index: int, trial: Trial) -> dict[str, object]:
    (folder / f"{index}.pb").write_bytes(trial.graph)
    names = list(trial.feeds[0]) if trial.feeds else []
    for run, feeds in enumerate(trial.feeds):
        np.savez(folder / f"{index}.{run}.in.npz", *(feeds[name] for name in names))
    setup = [
        {"targets": step.targets, "paths": {name: f"/model/{path}" for name, path in step.paths.items()}}
        for step in trial.setup
    ]
    runs = {"feed": names, "fetch": list(trial.fetch), "runs": len(trial.feeds)}
    return {**runs, "setup": setup, "seconds": trial.seconds}


def _read(folder: Path, index: int, trial: Trial) -> Result:
    report = json.loads((folder / f"{index}.json").read_text())
    runs = []
    for run, error in enumerate(report["runs"] or [report["error"]] * len(trial.feeds)):
        if error is not None:
            runs.append(Run({}, error))
            continue
        with np.load(folder / f"{index}.{run}.out.npz") as arrays:
            runs.append(Run({name: arrays[f"arr_{i}"] for i, name in enumerate(trial.fetch)}))
    shapes = {name: [_shape(dims) for dims in outputs] for name, outputs in report["shapes"].items()}
    return Result(runs, shapes)


def _shape(dims: list[int] | None) -> Shape:
    return None if dims is None else tuple(None if size < 0 else size for size in dims)
