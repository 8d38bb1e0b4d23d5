"""Runs rattler: a JSON request on stdin, a JSON answer on stdout.

It is a process of its own because py-rattler sometimes crashes while the interpreter shuts down.
Ending with os._exit avoids that.
"""

import asyncio
import ctypes
import json
import os
import signal
import sys
from pathlib import Path

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError

PR_SET_PDEATHSIG = 1
VIRTUAL_PACKAGES = {"__glibc": "2.36", "__linux": "5.10", "__unix": "0"}
"""The container's system (Debian 12), whatever the host's."""


async def solve(channel: str, specs: list[str], cache: str) -> dict[str, object]:
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in VIRTUAL_PACKAGES.items()
    ]
    try:
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(cache)),
            platforms=["linux-64", "noarch"],
            virtual_packages=virtual,
        )
    except (SolverError, InvalidMatchSpecError) as error:
        return {"unsolvable": str(error)}
    return {
        "records": [
            {
                "name": record.name.normalized,
                "version": str(record.version),
                "path": f"conda-forge/{record.subdir}/{record.file_name}",
                "size": record.size,
                "sha256": (record.sha256 or b"").hex(),
                "license": record.license or "",
            }
            for record in records
        ]
    }


async def install(files: list[str], to: str, prefix: str, cache: str) -> dict[str, object]:
    await rattler.install(
        [await rattler.RepoDataRecord.from_package_archive(file) for file in files],
        target_prefix=to,
        alternative_target_prefix=prefix,
        cache_dir=Path(cache),
        platform=rattler.Subdir("linux-64"),
        execute_link_scripts=False,
        show_progress=False,
    )
    return {}


if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    request = json.load(sys.stdin)
    try:
        answer = asyncio.run(solve(**request) if sys.argv[1] == "solve" else install(**request))
    except Exception as error:  # rattler's failures have no common class.
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    print(json.dumps(answer), flush=True)
    os._exit(0)
