"""Times one model on several engines, in one job, and checks each engine's output."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers.models import INSIDE
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.slim.packed import HEADER
from opkiln.errors import BuildError
from opkiln.graphs.ir.tensors import dtype_of
from opkiln.platforms.base import LIBRARY
from opkiln.platforms.linux.toolchain import linux_toolchain
from opkiln.proof.samples import Sample, load_samples
from opkiln.workshop import Workshop

TARGET = "linux-x86_64"
_PEERS, _COMPILER, _SOURCES = "peers", "bazel-6-clang-18", "tensorflow-source-2.14.1"


@dataclass(frozen=True)
class Entrant:
    model: Path
    """A .tflite or .onnx file, for the peer that reads it, or a .pb or .kiln for `library`."""
    library: Path | None = None
    threads: int = 1


@dataclass(frozen=True)
class Timing:
    cpu: float
    """Seconds of one run."""
    wall: float
    load: float
    """CPU seconds from opening the file to the end of the first run."""
    peak: int
    """The bytes by which resident memory rose, once the engine itself was loaded."""
    error: float
    """The largest difference from TensorFlow's output, over that output's standard deviation."""


def measure(
    shop: Workshop, entrants: Mapping[str, Entrant], samples: Path, rounds: int, most_error: float
) -> dict[str, Timing]:
    """Raises BuildError if an entrant's output is further than `most_error` from that of `samples`."""
    sample = load_samples(samples)[0]
    (right,) = sample.outputs.values()
    with shop.store.workdir() as work:
        shutil.copyfile(samples, work / "sample.npz")
        programs = {
            name: _stage(shop, entrant, sample, work, str(number))
            for number, (name, entrant) in enumerate(entrants.items())
        }
        threaded = any(entrant.threads > 1 for entrant in entrants.values())
        (work / "job.json").write_text(
            json.dumps({"programs": programs, "rounds": rounds, "threaded": threaded})
        )
        mounts = [Mount(work, "/work", writable=True), Mount(INSIDE, "/inside")]
        mounts += [Mount(entrant.model.parent, f"/model{at}") for at, entrant in enumerate(entrants.values())]
        env = {"OPENBLAS_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}
        shop.run(Job(_PEERS, ["python", "/inside/turns.py"], mounts, env, cwd="/work"), title="the timing")
        timings = {}
        for number, (name, figures) in enumerate(json.loads((work / "timings.json").read_bytes()).items()):
            got = np.fromfile(work / str(number) / "output", right.dtype)
            error = (
                float(np.abs(got - right.ravel()).max() / right.std()) if got.size == right.size else np.inf
            )
            if not error <= most_error:
                raise BuildError(f"{name} is off by {error:.2g} of the deviation of TensorFlow's output")
            timings[name] = Timing(**figures, error=error)
    return timings


def _stage(shop: Workshop, entrant: Entrant, sample: Sample, work: Path, place: str) -> list[str]:
    """Lay out what an entrant needs in the folder `place`, and return its command."""
    folder = work / place
    folder.mkdir()
    opening = [f"/model{place}/{entrant.model.name}", str(entrant.threads)]
    if not entrant.library:
        return ["python", "/inside/peer.py", *opening, "sample.npz", f"{place}/output"]
    shutil.copyfile(entrant.library, folder / LIBRARY)
    _compile_timer(shop, folder)
    argv = [f"{place}/timer", *opening]
    for number, (name, array) in enumerate(sample.inputs.items()):
        array.tofile(folder / f"input{number}")
        argv += ["in", name, *map(str, [dtype_of(array), array.ndim, *array.shape]), f"{place}/input{number}"]
    return [*argv, "out", *sample.outputs, f"{place}/output"]


def _compile_timer(shop: Workshop, folder: Path) -> None:
    """Link timer.c with the library in `folder`."""
    tools = linux_toolchain(shop.catalogue, shop.catalogue.target(TARGET))
    spec = tools.compiling
    argv = [f"{tools.compiler}/{spec.clang}", "-O2", *spec.flags, *spec.c_flags, "-I/source", "-I/api"]
    argv += ["/inside/timer.c", "-otimer", "-fuse-ld=lld", *spec.link_flags]
    argv += ["-L.", f"-l:{LIBRARY}", "-Wl,-rpath,$ORIGIN"]
    (folder / "external").mkdir()
    (folder / "external/compiler").symlink_to(tools.compiler)
    (folder / "external/sysroot").symlink_to(tools.sysroot)
    mounts = [Mount(folder, "/work", writable=True), Mount(INSIDE, "/inside"), Mount(HEADER.parent, "/api")]
    mounts += [shop.mount(*pair) for pair in {_SOURCES: "/source", **tools.mounts}.items()]
    shop.run(Job(_COMPILER, argv, mounts, cwd="/work"), title="compiling the timer")
