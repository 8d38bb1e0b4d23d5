"""The step that makes a wheel of a Linux library, its models and their licences."""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from packaging.version import Version

from opkiln.catalogue.project import Build
from opkiln.digests import walk
from opkiln.drivers.slim.packed import pack_name
from opkiln.errors import InputError
from opkiln.pipeline.describe.components import components_of
from opkiln.pipeline.describe.licences import FOLDER, write_licences
from opkiln.platforms.base import LIBRARY
from opkiln.platforms.elf import ElfFacts, facts_of
from opkiln.platforms.linux.glibc import glibc_floor
from opkiln.resources import DATA
from opkiln.steps.exported import Exported, export_names
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work, containers_of

_MODULES = [DATA / "templates/wheel" / name for name in ("__init__.py", "_native.py")]
_MANYLINUX_CPUS = {
    ("EM_X86_64", False): "x86_64",
    ("EM_AARCH64", False): "aarch64",
    ("EM_ARM", True): "armv7l",
}
"""By ELF machine and whether floats are passed in VFP registers."""
_FIRST_ON_ALL_CPUS = Version("2.17")
"""pip before 20.3 knows it only as manylinux2014."""


def wheel_steps(build: Build, steps: Sequence[Step]) -> list[Step]:
    """The wheel's step, if one is wanted. It carries the licences of what the driver's `steps` ship."""
    if "wheel" not in build.recipe.artifacts:
        return []
    if build.target.os != "linux" or build.driver != "slim":
        return [Step("wheel", _note_none)]
    name, containers = _import_name(build), containers_of(steps)
    inputs = {
        "modules": _MODULES,
        "names": [name, build.recipe.version, build.release.version, build.target.abi],
        "shipped packages": [build.catalogue.container(each).ships for each in containers],
    }
    needs = ["library", *export_names(build)]
    if "packed" in build.recipe.artifacts:
        needs += [pack_name(model) for model in build.recipe.models]
    downloads = [download for step in steps for download in step.downloads]
    return [
        Step("wheel", partial(_write, name, steps), inputs, needs, containers=containers, downloads=downloads)
    ]


def platform_tags(facts: ElfFacts, abi: str) -> list[str]:
    """manylinux, from the oldest glibc that loads the library, if pip has that for its CPU."""
    cpu, floor = _MANYLINUX_CPUS.get((facts.machine, facts.hard_float)), glibc_floor([facts])
    if not cpu or not floor:
        return [f"linux_{cpu or re.sub(r'[^A-Za-z0-9]', '_', abi)}"]
    if floor <= _FIRST_ON_ALL_CPUS:
        return [f"manylinux2014_{cpu}", f"manylinux_2_17_{cpu}"]
    return [f"manylinux_2_{floor.minor}_{cpu}"]


def _import_name(build: Build) -> str:
    """The package's name. Its prefix keeps a recipe called `numpy` or `test` from hiding that package."""
    name = re.sub(r"[-_.+]+", "_", f"opkiln_{build.recipe.name}").lower().rstrip("_")
    if not name.isascii():
        where = build.recipe.where("artifacts", build.recipe.artifacts.index("wheel"))
        raise InputError(
            "a wheel's name is ASCII, and the recipe's is not", where=where, mend="rename the recipe"
        )
    return name


def _note_none(work: Work) -> Record:
    return {"notes": ["there is no wheel, which only a Linux library has"]}


def _write(name: str, steps: Sequence[Step], work: Work) -> Record:
    build, library = work.build, (work.results["library"].dist / LIBRARY).read_bytes()
    files = {f"{name}/{module.name}": module.read_bytes() for module in _MODULES}
    files[f"{name}/{LIBRARY}"] = library
    for model in build.recipe.models:
        packed = work.results.get(pack_name(model))
        file = packed.dist / f"{model}.kiln" if packed else Exported.of(work.results, model).graph
        files[f"{name}/models/{file.name}"] = file.read_bytes()
    stem, tags = f"{name}-{build.recipe.version}", platform_tags(facts_of(LIBRARY, library), build.target.abi)
    write_licences(components_of(steps, work.shop), work.shop, work.scratch)
    for path, entry in walk(work.scratch / FOLDER):
        if entry.is_file():
            files[f"{stem}.dist-info/licenses/{path}"] = Path(entry.path).read_bytes()
    metadata = [
        *("Metadata-Version: 2.1", f"Name: {name}", f"Version: {build.recipe.version}"),
        f"Summary: An app's models, with the part of TensorFlow {build.release.version} that they need",
        *("Requires-Python: >=3.6", "Requires-Dist: numpy"),
    ]
    wheel = ["Wheel-Version: 1.0", "Generator: opkiln", "Root-Is-Purelib: false"]
    wheel += [f"Tag: py3-none-{tag}" for tag in tags]
    for leaf, lines in {"METADATA": metadata, "WHEEL": wheel}.items():
        files[f"{stem}.dist-info/{leaf}"] = "".join(f"{line}\n" for line in lines).encode()
    file_name = f"{stem}-py3-none-{'.'.join(tags)}.whl"
    (work.dist / file_name).write_bytes(_archive(files, f"{stem}.dist-info/RECORD"))
    return {"notes": [f"{file_name} holds this library and these models; it is imported as {name}"]}


def _archive(files: Mapping[str, bytes], record: str) -> bytes:
    """Zip the files and their RECORD, uncompressed, or the bytes would depend on this machine's zlib."""
    rows = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in files.items()]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in {**files, record: "".join([*rows, f"{record},,\n"]).encode()}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data)
    return packed.getvalue()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
