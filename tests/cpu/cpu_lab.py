"""A library with the ops of every case, and a way to run graphs on it."""

import re
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from cpu_cases import CASES, Drawing, draw
from support import REPO

from opkiln.drivers.slim.cpu import select_with_back_end
from opkiln.drivers.slim.driver import workspace_of
from opkiln.export.packed import write_packed
from opkiln.graphs.support.kernel_index import read_kernel_index
from opkiln.library.linking import kept_products
from opkiln.library.selection import Index
from opkiln.platforms.base import Extension, Launcher
from opkiln.platforms.running import run_demo
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.wheel import Trial, run_trials
from opkiln.workshop import Workshop

#: What the tests use besides the cases' own ops.
_MORE = {
    "Cast": [{"SrcT": narrow, "DstT": "float32"} for narrow in ("float16", "int8")],
    "PadV2": [{"T": "float32", "Tpaddings": "int32"}],
}

_APP = b"""
load("//rules:cc.bzl", "link", "unit")
unit(name = "code", srcs = ["app.c"], language = "c", deps = ["//cpu:headers", "@sources//:c_api"])
link(name = "app", suffix = ".bin", objects = [":code", "//:libtensorflow_inference"],
     linkopts = ["-pie", "-lm", "-Wl,-rpath,$ORIGIN,--allow-shlib-undefined"])
"""


@cache
def case_uses():
    uses = {op: list(variants) for op, variants in _MORE.items()}
    for name in CASES:
        for op, variants in draw(name, 40).kernels().items():
            known = uses.setdefault(op, [])
            known += [attrs for attrs in variants or [{}] if attrs not in known]
    return {op: sorted(uses[op], key=lambda attrs: sorted(attrs.items())) for op in sorted(uses)}


@dataclass(frozen=True)
class Ran:
    outputs: list[dict[str, np.ndarray]]
    lines: list[str]

    @property
    def ops(self):
        """Those of a plan's steps. Empty if TensorFlow's own session ran the graph."""
        return [match[1] for line in self.lines if (match := re.match(r"opkiln: +[\d.]+ us  (\S+)", line))]


@dataclass(frozen=True)
class Lab:
    shop: Workshop
    launcher: Launcher
    folder: Path
    env: dict

    @classmethod
    def build(cls, shop, target, folder, flags=(), linked=None):
        """`linked` is a shared library to link with."""
        build = shop.catalogue.build("classifier", "linux-x86_64")
        workspace = workspace_of(replace(build, target=shop.catalogue.target(target)))
        files = {"app/app.c": (REPO / "tests/cpu/app.c").read_bytes(), "app/BUILD": _APP}
        if linked:
            extension = Extension("cpu", (f"//linked:{linked.name}",))
            workspace = replace(workspace, extensions=(*workspace.extensions, extension))
            files |= {
                f"linked/{linked.name}": linked.read_bytes(),
                "linked/BUILD": b'exports_files(glob(["*"]))',
            }
        index = Index(read_kernel_index(shop.catalogue.find(workspace.release.index)))
        files |= workspace.selecting(select_with_back_end(case_uses(), index, workspace.release).units)
        toolchain = workspace.toolchain
        apps = {"//app": "app/app.bin"} if toolchain.compiling.format == "elf" else {}
        kept = kept_products(workspace, Path())
        with workspace.build(shop, files, [*flags, *workspace.targets, *apps]) as products:
            for product, place in (kept | dict.fromkeys(apps.values(), "app")).items():
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(products.bin / product, folder / place)
        return cls(shop, workspace.toolchain.launcher, folder, {})

    def on(self, cpu):
        """The same library, on another of qemu's CPUs."""
        prefix = list(self.launcher.prefix)
        prefix[prefix.index("-cpu") + 1] = cpu
        return replace(self, launcher=replace(self.launcher, prefix=tuple(prefix)))

    def run_drawn(self, g, runs, hinted=True, panel=None, **options):
        """With a `panel`, the graph is packed first."""
        model = g.bytes(hinted)
        if panel:
            (self.folder / "plain.pb").write_bytes(model)
            write_packed(self.folder / "plain.pb", self.folder / "packed.kiln", panel)
            model = (self.folder / "packed.kiln").read_bytes()
        return self.run(model, runs, g.fetch, flag="--model" if panel else "--graph", **options)

    def run(self, graph, runs, fetch, threads=1, flag="--graph", **env):
        """Run a graph's bytes once for each of `runs`, in one session."""
        (self.folder / "graph.pb").write_bytes(graph)
        words = [flag, "graph.pb", "--save", "outputs.npy", "--threads", str(threads)]
        for number, tensor in enumerate(runs[0]):
            write_arrays(self.folder / f"{number}.npy", [feeds[tensor] for feeds in runs])
            words += ["--input", tensor, f"{number}.npy"]
        words += [word for tensor in fetch for word in ("--output", tensor)]
        outcome = run_demo(
            self.shop, self.launcher, self.folder, words, {"OPKILN_PROFILE": "1"} | self.env | env
        )
        arrays = iter(read_arrays(self.folder / "outputs.npy"))
        return Ran([{tensor: next(arrays) for tensor in fetch} for _ in runs], list(outcome.lines))


def app_model(seed):
    """A network with the names and sizes that app.c expects."""
    g = Drawing(seed)
    y = g.op("Relu", g.input(g.numbers(1, 40), "x", (None, 40)))
    for depth, columns in ((40, 500), (500, 300), (300, 12)):
        y = g.op("Tanh", g.op("BiasAdd", g.op("MatMul", y, g.weights(depth, columns)), g.numbers(columns)))
    g.fetch = [g.op("Identity", y, name="y")]
    return g


def runs_of(g):
    """The drawn inputs, the same with a NaN or an infinity here and there, and others."""
    random, hostile = np.random.default_rng(0), {}
    for name, array in g.feeds.items():
        hostile[name] = array.copy()
        if random.random() < 0.6 and name not in g.finite:
            hostile[name].flat[random.integers(array.size)] = random.choice([np.nan, np.inf, -np.inf])
    return [g.feeds, hostile, {name: np.flip(array).copy() for name, array in g.feeds.items()}]


def answered(shop, graphs):
    """By name, its graph, the runs, and Eigen's answers. The wheel reads the graph with its hints."""
    trials = [Trial(g.bytes(), g.fetch, runs_of(g)) for g in graphs.values()]
    results = run_trials(shop, "tf-2.14.1", trials)
    assert [result.error for result in results if result.error] == []
    return {
        name: (graphs[name], trial.feeds, [run.outputs for run in result.runs])
        for name, trial, result in zip(graphs, trials, results, strict=True)
    }


def faults(got, right, tolerance=3e-5):
    """How outputs differ: in shape, in where they are not finite, or by a share of their largest value."""
    found = []
    for tensor, expected in right.items():
        actual, finite = got[tensor], np.isfinite(expected)
        if actual.shape != expected.shape:
            found.append(f"{tensor} has the shape {actual.shape}, not {expected.shape}")
        elif not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            found.append(f"{tensor} differs where it should not be finite")
        else:
            # Beside extreme values, the others are held to their own size.
            sizes = np.abs(expected[finite])
            allowed = tolerance * np.maximum(sizes, np.clip(sizes.max(initial=0), 1, 30))
            if not (np.abs(actual[finite] - expected[finite]) <= allowed).all():
                found.append(f"{tensor} is off by {np.abs(actual[finite] - expected[finite]).max():.3g}")
    return found
