"""Run each step of a real build again, and report whatever it opens, mounts or executes beyond its key."""

import os
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from opkiln.catalogue.base import Document
from opkiln.pipeline.execute import execute, run_step, steps_of
from opkiln.resources import PACKAGE
from opkiln.steps.inputs import Account, Data, UserFiles, within
from opkiln.workshop import Workshop

_SYSTEM = [sys.prefix, sys.base_prefix, "/dev", "/proc", "/sys", "/usr"]
_watching = []


def _audit(event, arguments):
    # Names relative to a folder's descriptor come only from removing scratch space.
    if event == "open" and _watching and not isinstance(arguments[0], int):
        path = Path(os.fsdecode(arguments[0]))
        if path.is_file():
            _watching[-1].add(path.absolute())


sys.addaudithook(_audit)


@contextmanager
def _watch(paths, containers):
    run, tree, code = Workshop.run, Workshop.tree, set()

    def watched_run(shop, job, **options):
        paths.update(mount.source for mount in job.mounts)
        return run(shop, job, **options)

    def watched_tree(shop, name):
        containers.add(name)
        return tree(shop, name)

    with mock.patch.multiple(Workshop, run=watched_run, tree=watched_tree):
        _watching.append(paths)
        sys.setprofile(lambda frame, *_: code.add(frame.f_code.co_filename))
        try:
            yield
        finally:
            sys.setprofile(None)
            _watching.pop()
    paths.update(Path(name) for name in code if name.startswith(str(PACKAGE)))


def _keyed(step, catalogue):
    for item in within(step.known_inputs):
        if isinstance(item, Path):
            yield item
        elif isinstance(item, Data):
            yield from catalogue.layers(item.name)
        elif isinstance(item, UserFiles):
            yield from item.parts
        elif isinstance(item, Document):
            yield item.file


def unkeyed_inputs(build, shop, steps=None, keyed_otherwise=()):
    """Lines of the form "step: what it read"."""
    steps = steps or steps_of(build, shop)
    results, found = execute(build, shop, steps), []
    shop.engine.probe()  # Which engine runs the jobs is no input.
    for step in steps:
        paths, containers = set(), set()

        def run(work, step=step, paths=paths, containers=containers):
            with _watch(paths, containers):
                return step.run(work)

        with shop.store.workdir() as out:
            run_step(replace(step, run=run), build, shop, Account(build.catalogue), results, out)
        allowed = [*_keyed(step, build.catalogue), *_SYSTEM, shop.store.root, *keyed_otherwise]
        strays = [
            str(path)
            for path in sorted(paths)
            if path.exists()
            and "__pycache__" not in path.parts
            and not any(map(path.is_relative_to, allowed))
        ]
        strays += [f"container {name}" for name in sorted(containers - {*step.containers, "bubblewrap"})]
        found += [f"{step.name}: {stray}" for stray in strays]
    return found
