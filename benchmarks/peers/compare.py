"""Builds one library for the chosen models, times it beside the peers, and sets each ratio by its target."""

import json
import shutil
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.peers import models
from benchmarks.peers.timing import TARGET, Entrant, Timing, measure
from opkiln.catalogue.project import Catalogue
from opkiln.drivers.slim.packed import pack_name
from opkiln.errors import InputError, suggest
from opkiln.pipeline.execute import execute, steps_of
from opkiln.platforms.base import LIBRARY
from opkiln.steps.exported import Exported
from opkiln.workshop import Workshop

OPKILN, PACKED, LITERT, ONNX = "opkiln", "opkiln, .kiln", "LiteRT", "ONNX Runtime"
#: A network's name, or that and a precision.
MODELS = (*models.NETWORKS, "minilm-int8")
ROUNDS = 20
_THREADED, _TWO_THREADS = "resnet50", ", two threads"
#: How far an output may be from TensorFlow's float32 one, in its standard deviations. LiteRT's converter
#: gives a whole matrix one int8 scale, which puts MiniLM off by 1.3; an unrelated answer is off by 4.
_MOST_ERROR = {"fp32": 0.01, "fp16": 0.5, "int8": 2.0}
#: In units of the output's spread, twice its deviation. The library also quantises activations.
_INT8_TOLERANCE = 0.45

Timings = Mapping[str, Timing]


def beside_peers(shop: Workshop, chosen: Sequence[str] = ()) -> list[list[str]]:
    """The figures of each model and engine, then the ratios."""
    for model in chosen:
        if model not in MODELS:
            raise InputError(f'there is no model "{model}"', mend=suggest(model, MODELS))
    names = list(dict.fromkeys(chosen or MODELS))
    found = {}
    for model, own in _built(shop, names).items():
        entrants = own | peers(shop, model)
        if model == _THREADED:
            entrants |= {
                name + _TWO_THREADS: Entrant(entrant.model, entrant.library, 2)
                for name, entrant in entrants.items()
                if name != PACKED
            }
        found[model] = timed(shop, model, entrants)
    ratios = [["ratio", "", "measured", "target"], *_ratios(found)]
    table = figures(found)
    return table + [row + [""] * (len(table[0]) - len(row)) for row in [[], *ratios]]


def peers(shop: Workshop, model: str, threads: int = 1) -> dict[str, Entrant]:
    network, precision = _parts(model)
    folder = models.converted(shop, network, precision)
    entrants = {LITERT: Entrant(folder / "model.tflite", threads=threads)}
    if precision == "fp32":
        entrants[ONNX] = Entrant(folder / "model.onnx", threads=threads)
    return entrants


def timed(shop: Workshop, model: str, entrants: Mapping[str, Entrant], rounds: int = ROUNDS) -> Timings:
    network, precision = _parts(model)
    samples = models.saved(shop, network) / "sample.npz"
    with shop.reporter.step(f"time {model}"):
        return measure(shop, entrants, samples, rounds, _MOST_ERROR[precision])


def figures(found: Mapping[str, Timings]) -> list[list[str]]:
    rows = [["model", "engine", "CPU ms", "wall ms", "load ms", "peak MB", "error"]]
    for model, timings in found.items():
        for engine, timing in timings.items():
            times = [f"{seconds * 1e3:.4g}" for seconds in (timing.cpu, timing.wall, timing.load)]
            rows.append([model, engine, *times, f"{timing.peak / 1e6:.1f}", f"{timing.error:.0e}"])
    return rows


def _parts(model: str) -> tuple[str, str]:
    network, _, precision = model.partition("-")
    return network, precision or "fp32"


def _built(shop: Workshop, names: Sequence[str]) -> dict[str, dict[str, Entrant]]:
    """Build one recipe of all the models, so that each is exported and proven as a user's is."""
    with shop.store.workdir() as project:
        entries: dict[str, dict[str, object]] = {}
        for model in names:
            network, precision = _parts(model)
            shutil.copytree(models.saved(shop, network), project / model)
            entries[model] = {"path": f"{model}/saved_model", "samples": f"{model}/sample.npz"}
            if precision != "fp32":
                entries[model] |= {"precision": precision, "tolerance": _INT8_TOLERANCE}
        recipe = {"schema": 1, "tensorflow": "2.14.1", "targets": [TARGET], "models": entries}
        (project / "recipes").mkdir()
        artifacts = ["library", "graphs", "packed"]
        (project / "recipes/peers.yaml").write_text(json.dumps(recipe | {"artifacts": artifacts}))
        build = Catalogue(project).build("peers", TARGET)
        results = execute(build, shop, steps_of(build, shop))
    library: Path = results["library"].dist / LIBRARY
    return {
        model: {
            OPKILN: Entrant(Exported.of(results, model).graph, library),
            PACKED: Entrant(results[pack_name(model)].dist / f"{model}.kiln", library),
        }
        for model in names
    }


def _ratios(found: Mapping[str, Timings]) -> Iterator[list[str]]:
    floats = {model: timings for model, timings in found.items() if ONNX in timings}
    speeds = {model: t[OPKILN].cpu / min(t[LITERT].cpu, t[ONNX].cpu) for model, t in floats.items()}
    title = "time over the faster peer's"
    for model, ratio in speeds.items():
        yield [title, model, f"{ratio:.2f}", "0.95" if model == _THREADED else ""]
    for which, group in (("the first five", models.CORE), ("all", models.NETWORKS)):
        if set(group) <= speeds.keys():
            mean = statistics.geometric_mean(speeds[model] for model in group)
            yield [title, f"geometric mean of {which}", f"{mean:.2f}", "1.1, then 0.9"]
    if _THREADED in found:
        gain = found[_THREADED][OPKILN].wall / found[_THREADED][OPKILN + _TWO_THREADS].wall
        yield ["speed on two threads over one", _THREADED, f"{gain:.2f}", "1.6 or more"]
    for model, timings in found.items():
        if model not in floats:
            yield ["time over LiteRT's", model, f"{timings[OPKILN].cpu / timings[LITERT].cpu:.2f}", "1.3"]
    for model, timings in found.items():
        ratio = timings[PACKED].load / timings[LITERT].load
        yield ["load time of the .kiln over LiteRT's", model, f"{ratio:.2f}", "1.0"]
    for model, timings in found.items():
        ratio = timings[PACKED].peak / timings[LITERT].peak
        yield ["peak memory of the .kiln over LiteRT's", model, f"{ratio:.2f}", "1.0"]
