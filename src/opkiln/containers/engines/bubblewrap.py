"""The default engine: unprivileged namespaces, through a bwrap that opkiln fetches by hash."""

import os
import platform
import subprocess
from collections.abc import Callable
from dataclasses import replace

from opkiln.containers.engines.process import run_process
from opkiln.containers.jobs import Job, Outcome, Unavailable, user_database
from opkiln.containers.tree import HOSTNAME, UID, Tree
from opkiln.store.cache import Store

CONTAINER = "bubblewrap"

# With the shell as process 1, bwrap waits for the whole job, so its CPU time is counted.
_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--as-pid-1", "--hostname", HOSTNAME)
_SYSTEM_MOUNTS = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
_START = ("/bin/sh", "-c", 'umask 022; "$@"; exit $?', "job")


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, tree: Callable[[str], Tree], store: Store) -> None:
        self._tree = tree
        self._store = store

    def probe(self) -> None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            raise Unavailable(
                f"bubblewrap needs Linux on x86_64, and this is {platform.system()} on {platform.machine()}",
                mend="start Docker and use --engine docker",
            )
        argv = [self._program(), *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
        try:
            tried = subprocess.run(argv, env={}, capture_output=True, text=True, check=False)
        except OSError as error:
            raise Unavailable(
                "this machine cannot start bubblewrap",
                log=[f"{argv[0]}: {error.strerror}"],
                mend="it needs glibc, and an OPKILN_CACHE that is not mounted noexec; or use --engine docker",
            ) from None
        if tried.returncode:
            raise Unavailable(
                "this machine blocks the user namespaces that bubblewrap needs",
                log=tried.stderr.splitlines(),
                mend="on Ubuntu 24.04, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; "
                "elsewhere, `sudo sysctl user.max_user_namespaces=15000`; in a Docker container, start it "
                "with --privileged; or use --engine docker",
            )

    def machine(self) -> tuple[int, int] | None:
        return None

    def run(self, root: Tree, job: Job, on_line: Callable[[str], None]) -> Outcome:
        uid = self._store.settings.uid or UID
        if uid == UID or not (root.path / "etc/passwd").exists():
            return self._run(root, job, on_line, uid)
        with self._store.workdir() as work:
            job = replace(job, mounts=[*user_database(work, uid, uid), *job.mounts])
            return self._run(root, job, on_line, uid)

    def _run(self, root: Tree, job: Job, on_line: Callable[[str], None], uid: int) -> Outcome:
        argv = [self._program(), *_ISOLATION, "--uid", str(uid), "--gid", str(uid)]
        if not job.interactive:
            argv.append("--new-session")
        # The root's entries are bound one by one onto an empty root, where mount points can be made.
        for path in sorted(root.path.iterdir()):
            if path.is_symlink():
                argv += ["--symlink", os.readlink(path), f"/{path.name}"]
            elif path.name not in ("proc", "dev", "tmp"):
                argv += ["--ro-bind", str(path), f"/{path.name}"]
        argv += _SYSTEM_MOUNTS
        for mount in job.mounts:
            argv += ["--bind" if mount.writable else "--ro-bind", str(mount.source.absolute()), mount.target]
        argv += ["--remount-ro", "/", "--chdir", job.cwd, "--clearenv"]
        for name, value in job.env.items():
            argv += ["--setenv", name, value]
        return run_process([*argv, *_START, *job.argv], job, on_line, env={})

    def _program(self) -> str:
        return str(self._tree(CONTAINER).path / "opt/env/bin/bwrap")
