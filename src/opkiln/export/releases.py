"""Add a published TensorFlow to a project: its container and lock, its tables, and its release file."""

import json
import re
from pathlib import Path

from opkiln.containers.locks import lock_path
from opkiln.containers.resolve import lock_container
from opkiln.errors import BuildError, InputError
from opkiln.graphs.ir import tables
from opkiln.graphs.ir.messages import DESCRIPTORS, serialize
from opkiln.graphs.support import probes
from opkiln.proof.wheel import Trial, run_trials
from opkiln.proof.worker import run_worker
from opkiln.resources import DATA
from opkiln.store.destinations import Destination
from opkiln.workshop import Workshop

_CONTAINER, _RELEASE = (DATA / f"templates/{kind}.yaml.tmpl" for kind in ("container", "release"))
_UNUSED = ("libclang", "tensorboard", "tensorflow-io-gcs-filesystem", "tensorflow-tensorboard")


def add_release(shop: Workshop, name: str, *, descriptors: bool = False) -> list[Path]:
    """Dump a release's tables, write the files that it still lacks, and return what was written."""
    if not re.fullmatch(r"[1-9][0-9]?\.[0-9]{1,3}(\.[0-9]{1,3})?", name):
        mend = "give one from 1.0.0 on, such as 1.12.0; 1.12 means its last patch release"
        raise InputError(f'"{name[:40]}" is not a version of TensorFlow', mend=mend)
    catalogue, worker = shop.catalogue, f"tf-{name}"
    table_file = Destination(catalogue.root / tables.FOLDER / f"{name}{tables.SUFFIX}")
    table_file.check()
    written: list[Path] = []
    lock = lock_path(catalogue, worker)
    was_locked = lock.exists()

    def write(relative: str, data: bytes) -> None:
        Destination(catalogue.root / relative).write(data)
        written.append(catalogue.root / relative)

    try:
        if worker not in catalogue.files("containers"):
            write(f"containers/{worker}.yaml", container_text(name).encode())
        if lock_container(catalogue, shop.store, worker):
            written.append(lock)
        with (
            shop.reporter.step(f"dump the tables of TensorFlow {name}"),
            shop.store.workdir() as folder,
        ):
            run_worker(shop, worker, "dump", folder)
            table = json.loads((folder / "table.json").read_text())
            table["lacks"] = _failed_probes(shop, worker)
            if descriptors:
                Destination(DESCRIPTORS).write((folder / DESCRIPTORS.name).read_bytes())
    except BaseException:
        for path in written:
            if path != lock or not was_locked:
                Destination(path).delete()
        raise
    table_file.write(tables.table_bytes(table))
    written.append(table_file.path)
    if name not in catalogue.files("releases"):
        write(
            f"releases/{name}.yaml", _RELEASE.read_text().format(name=name, version=table["version"]).encode()
        )
    return written + ([DESCRIPTORS] if descriptors else [])


def container_text(name: str) -> str:
    """A release's container file, with the bounds on dependencies that old wheels need and do not state."""
    series = tables.version_key(name)[:2]
    python = "3.6" if series < (2, 7) else "3.9" if series < (2, 12) else "3.11"
    wheel = "tensorflow" if series < (2, 1) else "tensorflow-cpu"
    wheels = [f"{wheel}=={name}" + ("" if name.count(".") == 2 else ".*")]
    conda, unused = [f"python {python}.*"], list(_UNUSED)
    if series < (2, 7):
        # These have no wheel for Python 3.6.
        conda += ["gast", "termcolor", "wrapt"]
        unused += ["clang", "gast", "termcolor", "wrapt"]
    if series >= (2, 1):
        wheels.append("requests")  # Imported, but required only by way of TensorBoard.
    if series < (2, 5):
        wheels.append("h5py<3")
    if (2, 7) <= series < (2, 12):
        wheels += ["numpy<1.24", "protobuf<3.21"]
    elif (2, 12) <= series < (2, 18):
        wheels.append("numpy<2")
    return _CONTAINER.read_text().format(
        version=name,
        python=python,
        conda=", ".join(conda),
        wheels=", ".join(wheels),
        unused=", ".join(sorted(unused)),
    )


def _failed_probes(shop: Workshop, worker: str) -> list[str]:
    every = list(probes.probes())
    trials = [Trial(serialize(probe.graph), [probes.OUTPUT], [probe.feeds]) for probe in every]
    results = run_trials(shop, worker, trials)
    failed = [
        probe.name
        for probe, result in zip(every, results, strict=True)
        if not probe.is_passed_by(result.runs[0].outputs.get(probes.OUTPUT))
    ]
    if len(failed) == len(every):
        raise BuildError(
            f"no graph runs in {worker}", log=[str(results[-1].error)], mend="choose another version"
        )
    return sorted(failed)
