"""Run graphs in a release's real C++ session. A batch shares one process: loading is the cost."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from opkiln.containers.jobs import Mount
from opkiln.errors import BuildError
from opkiln.graphs.ir.messages import ConfigProto, RunMetadata, serialize
from opkiln.graphs.ir.tensors import Array, Shape
from opkiln.graphs.read.saved import LoadStep
from opkiln.proof.calls import Call, Sessions
from opkiln.proof.compare import Outputs
from opkiln.proof.mounts import MODEL, model_mounts
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.samples import Feeds
from opkiln.proof.weights import MOUNTED_AT, weights_folder
from opkiln.proof.worker import first_lines, read_failure, run_worker
from opkiln.workshop import Workshop

#: Seconds that one run of one graph may take. A loop that never ends is stopped by this.
RUN_SECONDS = 300
CUSTOM_LIBRARY = "ops.so"


@dataclass(frozen=True)
class Ration:
    """What one run on a made-up input may take, since that input may ask for a vast tensor or loop."""

    seconds: float
    """Of processor time."""
    memory: int
    """Bytes, beyond those of the loaded graph."""


@dataclass(frozen=True)
class Trial:
    """A graph to run once for each of `feeds`. With no feeds, TensorFlow only infers its shapes."""

    graph: bytes
    fetch: Sequence[str] = ()
    feeds: Sequence[Feeds] = ()
    setup: Sequence[LoadStep] = ()
    seconds: int = RUN_SECONDS
    ration: Ration | None = None
    """With one, a crash costs only the run that caused it."""
    fresh: bool = False
    """Whether each run has a session of its own, in which random ops start again from their seeds."""
    traced: bool = False
    calls: Sequence[Call] = ()
    """If there are any, what each run fetches and targets, in place of `fetch`."""

    def asked(self, run: int) -> Call:
        return self.calls[run] if self.calls else Call("run", fetch=self.fetch)


def calls_trial(graph: bytes, calls: Sequence[Call], setup: Sequence[LoadStep] = ()) -> Trial:
    """The trial that makes these calls in one session."""
    return Trial(graph, feeds=[call.inputs for call in calls], setup=setup, calls=calls)


@dataclass(frozen=True)
class Run:
    outputs: dict[str, Array]
    error: str | None = None
    """TensorFlow's own message, when it refused to load or run the graph."""
    executed: frozenset[str] = frozenset()
    """The nodes that a traced run computed."""
    seconds: float = 0.0


@dataclass(frozen=True)
class TrialResult:
    runs: list[Run]
    shapes: dict[str, list[Shape]]

    @property
    def error(self) -> str | None:
        return next((run.error for run in self.runs if run.error), None)


@dataclass(frozen=True)
class WheelRunner:
    """Runs a graph in the TensorFlow of `container`."""

    shop: Workshop
    container: str
    description: str
    graph: bytes

    def run(self, feeds: Sequence[Feeds], fetch: Sequence[str]) -> list[Outputs]:
        (result,) = run_trials(self.shop, self.container, [Trial(self.graph, fetch, feeds)])
        if result.error:
            raise refusal(self.description, result.error)
        return [run.outputs for run in result.runs]

    def play(self, sessions: Sessions) -> list[list[Outputs]]:
        results = run_trials(self.shop, self.container, [calls_trial(self.graph, each) for each in sessions])
        if error := next((result.error for result in results if result.error), None):
            raise refusal(self.description, error)
        return [[run.outputs for run in result.runs] for result in results]


def failing_node(error: str) -> str | None:
    """The node that TensorFlow's message names. One that a rule made stands for the node it replaced."""
    named = re.search(r"(?:Node: |NodeDef: |\{\{node )([^\s}]+)", error)
    return named[1].split("/opkiln/")[0] if named else None


def refusal(release: str, error: str, circumstance: str = "") -> BuildError:
    """The error for an exported graph that does not run."""
    place = f' at "{node}"' if (node := failing_node(error)) else ""
    return BuildError(
        f"{release} refuses the exported graph{place}{circumstance}",
        log=first_lines(error, 3),
        mend="replace that op in the model, declare the inputs' shapes, or pin a newer TensorFlow",
    )


def run_trials(
    shop: Workshop,
    container: str,
    trials: Sequence[Trial],
    *,
    model: Path | None = None,
    onednn: bool = False,
    worker: str = "session",
) -> list[TrialResult]:
    """Run the trials in one process. `model` is the folder that the paths of their setup steps are in.

    Grappler is off, and so is oneDNN unless asked for: both run graphs that a device cannot.
    """
    with shop.store.workdir() as folder:
        jobs = [_write(folder / str(index), trial) for index, trial in enumerate(trials)]
        # With one thread and Eigen's own matrix product, the numbers do not depend on this machine's cores.
        env = {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn)), "TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL": "0"}
        mounts = [Mount(weights_folder(shop), MOUNTED_AT)]
        if model:
            steps = [step for trial in trials for step in trial.setup]
            mounts += model_mounts(model, {path for step in steps for path in step.paths.values()})
        config = serialize(ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1))
        job = {"config": config.hex(), "no_grappler": _no_grappler().hex(), "trials": jobs}
        if shop.catalogue.custom_ops:
            mounts.append(Mount(shop.catalogue.custom_ops, "/custom"))
            job["library"] = f"/custom/{CUSTOM_LIBRARY}"
        run_worker(shop, container, worker, folder, job, mounts=mounts, env=env)
        return [_read(folder / str(index), trial) for index, trial in enumerate(trials)]


def _no_grappler() -> bytes:
    config = ConfigProto()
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


def _write(folder: Path, trial: Trial) -> dict[str, object]:
    folder.mkdir()
    (folder / "graph.pb").write_bytes(trial.graph)
    calls = []
    for run, feeds in enumerate(trial.feeds):
        (folder / str(run)).mkdir()
        write_arrays(folder / f"{run}/in.npy", feeds.values())
        asked = trial.asked(run)
        calls.append({"feed": list(feeds), "fetch": list(asked.fetch), "targets": list(asked.targets)})
    setup = [
        asdict(step) | {"paths": {name: f"{MODEL}/{path}" for name, path in step.paths.items()}}
        for step in trial.setup
    ]
    runs = {"fetch": list(trial.fetch), "calls": calls}
    limits = {"seconds": trial.seconds, "ration": asdict(trial.ration) if trial.ration else None}
    return {**runs, **limits, "setup": setup, "fresh": trial.fresh, "traced": trial.traced}


def _read(folder: Path, trial: Trial) -> TrialResult:
    if failure := read_failure(folder):
        return TrialResult([Run({}, failure.message)] * len(trial.feeds), {})
    runs = [_read_run(folder / str(run), trial.asked(run).fetch) for run in range(len(trial.feeds))]
    found = {} if trial.feeds else json.loads((folder / "shapes.json").read_text())
    return TrialResult(runs, {name: list(map(_shape, outputs)) for name, outputs in found.items()})


def _read_run(folder: Path, fetch: Sequence[str]) -> Run:
    if failure := read_failure(folder):
        return Run({}, failure.message)
    seconds, trace, *arrays = read_arrays(folder / "out.npy")
    devices = RunMetadata.FromString(trace.tobytes()).step_stats.dev_stats
    executed = frozenset(node.node_name for device in devices for node in device.node_stats)
    return Run(dict(zip(fetch, arrays, strict=True)), None, executed, float(seconds))


def _shape(dims: list[int] | None) -> Shape:
    return None if dims is None else tuple(None if size < 0 else size for size in dims)
