"""`opkiln` with a small driver in place of the one that compiles TensorFlow. All else is the real program.

The project's file `build.sh` stands for the compiler: it runs in tests' `shell` container with the container
`source` at /source.

With TINY_PAUSE_AT set, the program says "paused" and stops just before it opens or renames a matching path.
"""

import os
import re
import shutil
import sys
import time
from dataclasses import replace

from opkiln.commands.program import main
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.table import DRIVERS
from opkiln.steps.step import Step


def _steps(build):
    root = build.catalogue.root
    inputs = {"script": root / "build.sh", "target": build.target}
    return [Step("library", _library, inputs, containers=["shell", "source"])]


def _library(work):
    shop = work.shop
    with shop.store.workdir() as out:
        mounts = [Mount(shop.catalogue.root, "/project"), shop.mount("source", "/source")]
        job = Job(
            "shell", ["bash", "-e", "/project/build.sh"], [*mounts, Mount(out, "/out", True)], cwd="/out"
        )
        shop.run(job, title="build.sh", on_line=shop.reporter.say)
        shutil.copytree(out, work.dist, dirs_exist_ok=True)
    return {"evidence": "built"}


def _pause(event, arguments):
    if event in ("open", "os.rename") and re.search(os.environ["TINY_PAUSE_AT"], f"{event} {arguments[0]}"):
        print("paused", file=sys.stderr, flush=True)
        time.sleep(600)


if __name__ == "__main__":
    DRIVERS["slim"] = replace(DRIVERS["slim"], steps=_steps)
    if "TINY_PAUSE_AT" in os.environ:
        sys.addaudithook(_pause)
    main()
