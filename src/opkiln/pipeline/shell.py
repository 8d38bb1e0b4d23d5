"""A shell in a container, for looking into a build by hand."""

from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.table import driver_for
from opkiln.errors import InputError
from opkiln.pipeline.execute import execute, steps_of
from opkiln.workshop import Workshop


def enter_container(name: str, shop: Workshop, command: str | None = None) -> int:
    return _enter(Job(name, [], [Mount(shop.catalogue.root, "/project")], cwd="/project"), shop, command)


def enter_build(build: Build, shop: Workshop, command: str | None = None) -> int:
    steps, prepare = steps_of(build, shop), driver_for(build).shell
    if prepare is None:
        names = ", ".join(steps[-1].containers)
        raise InputError(f"{build.id} has no Bazel workspace", mend=f"give --container one of: {names}")
    with prepare(build, shop, partial(execute, build, shop)) as job:
        return _enter(job, shop, command)


def _enter(job: Job, shop: Workshop, command: str | None) -> int:
    env = {**job.env, "TERM": "xterm", "PS1": rf"({job.container}) \w\$ "}
    argv = ["bash", "-c", command] if command else ["bash", "--norc"]
    return shop.run(replace(job, argv=argv, env=env, timeout=None, interactive=True), check=False).status
