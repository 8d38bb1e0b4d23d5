"""The files by which CMake and pkg-config find an ELF library. Their paths are relative, so it may move."""

from opkiln.bazel.templates import render
from opkiln.catalogue.project import Build
from opkiln.platforms.base import LIBRARY
from opkiln.platforms.elf import read_facts
from opkiln.resources import DATA
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work
from opkiln.store.files import write_whole

_TEMPLATES = "templates/native"
_FILES = {
    "TensorFlowInferenceConfig.cmake": "cmake",
    "TensorFlowInferenceConfigVersion.cmake": "cmake",
    "tensorflow_inference.pc": "pkgconfig",
}


def build_systems_step(build: Build) -> Step:
    inputs = {
        "templates": DATA / _TEMPLATES,
        "names": [build.release.version, build.target.os, build.target.abi],
    }
    return Step("cmake", _write, inputs, needs=["library"], publish=build.recipe.ships_library)


def _write(work: Work) -> Record:
    facts = read_facts(work.results["library"].dist / LIBRARY)
    # A 64-bit ARM kernel may run a 32-bit system, which the size of a pointer tells.
    is_arm = facts.machine in ("EM_ARM", "EM_AARCH64")
    values = {
        "version": work.build.release.version,
        "abi": work.build.target.abi,
        "system": work.build.target.os.capitalize(),
        "bits": facts.bits,
        "other_cpus": "^(x86_64|AMD64|i.86)" if is_arm else "^(arm|aarch)",
    }
    for name, folder in _FILES.items():
        write_whole(work.dist / folder / name, render(f"{_TEMPLATES}/{name}", **values).encode())
    return {}
