"""The memory that `export` takes, as a multiple of the model's size."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become, become_constant
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.tensors import FLOAT
from opkiln.graphs.ir.wire import write_graph
from opkiln.units import size
from opkiln.workshop import Workshop

#: Megabytes, and the matrices that they are in.
MODELS = ((100, 25), (100, 1), (1000, 25), (1000, 1))


def export_memory(shop: Workshop) -> list[list[str]]:
    """Peak resident memory, and its ratio to the size of the model's file."""
    rows = [["export for 1.1.0", "opkiln", "times", "largest worker", "times"]]
    with shop.store.workdir() as folder:
        idle = peaks(dense_model(folder / "model.pb", 0.01, 1))
        rows.append(["10 kB", size(idle[0]), "", size(idle[1]), ""])
        for megabytes, layers in MODELS:
            path = dense_model(folder / "model.pb", megabytes, layers)
            row = [f"{megabytes} MB, {layers} matrices" if layers > 1 else f"{megabytes} MB, one matrix"]
            for peak in peaks(path):
                row += [size(peak), f"{peak / path.stat().st_size:.1f}"]
            rows.append(row)
    return rows


def dense_model(path: Path, megabytes: float, layers: int) -> Path:
    """Write a frozen chain of square matrix products, laid out as TensorFlow 2's freezer does."""
    width, random = round((megabytes * 1e6 / 4 / layers) ** 0.5), np.random.default_rng(0)
    nodes = [NodeDef(name="x")]
    become(nodes[0], "Placeholder", [], dtype=FLOAT)
    attrs.put(nodes[0], "shape", "shape", (1, width))
    for layer in range(layers):
        weight, read, product = (NodeDef(name=f"{name}{layer}") for name in ("weight", "read", "product"))
        become_constant(weight, (random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5)
        become(read, "Identity", [weight.name], T=FLOAT)
        become(product, "MatMul", [nodes[-1].name, read.name], T=FLOAT)
        nodes += [weight, read, product]
    with path.open("wb") as file:
        write_graph(file, nodes, 1575)
    return path


def peaks(model: Path, tensorflow: str = "1.1.0", precision: str = "fp32") -> tuple[int, int]:
    """Export a model. Returns the peak resident bytes of opkiln's process and of its largest worker.

    They are sampled from /proc, because getrusage charges a child with what its parent held.
    """
    flags = ["--model", str(model), "--tensorflow", tensorflow, "--to", str(model.with_name("exported.pb"))]
    if precision != "fp32":
        flags += ["--precision", precision, "--tolerance", "0.4"]
    own = worker = 0
    with subprocess.Popen(
        [sys.executable, "-m", "opkiln", "export", *flags], stdout=subprocess.DEVNULL
    ) as child:
        while child.poll() is None:
            with suppress(OSError, IndexError):  # A process has just ended.
                own = max(own, _peak(child.pid))
                for pid in _descendants(child.pid):
                    if b"workers." in Path(f"/proc/{pid}/cmdline").read_bytes():
                        worker = max(worker, _peak(pid))
            time.sleep(0.01)
    if child.returncode or not worker:
        raise BuildError(f"the export of {model} failed, or its workers did not run under bubblewrap")
    return own, worker


def _peak(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def _descendants(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, listing.read_text().split()):
            yield child
            yield from _descendants(child)
