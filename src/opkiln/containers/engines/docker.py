"""The Docker engine, for machines where bubblewrap cannot run.

A container outlives the client that started it, so each one here hangs on a lifeline: its first process
only reads standard input, which is a socket that opkiln holds. However opkiln ends, the socket closes, that
process exits, and the daemon removes the container. The job itself is a second process, started by `exec`.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig
from docker.types import Mount as DockerMount
from docker.utils.socket import frames_iter
from requests import RequestException

from opkiln.containers.engines import streams
from opkiln.containers.image import LABEL, image_name, write_image
from opkiln.containers.jobs import KILLED, Job, Outcome, Unavailable, user_database
from opkiln.containers.tree import HOSTNAME, Tree
from opkiln.errors import MachineError
from opkiln.store.cache import Store

PROBE_SECONDS = 10
API_SECONDS = 900
NEVER_STARTED_SECONDS = 600

# `wait` also reaps the job's orphans, as process 1 must.
_LIFELINE = ("/bin/sh", "-c", "exec 3<&0; read -r _ <&3 & wait $!")
# A job waits for one line, because the SDK loses output that arrives together with the HTTP headers.
_READY = "read -r _; umask 022; unset HOSTNAME"
# Its own stderr is joined to stdout, which leaves the real one for the CPU times.
_COLLECTED = f'{_READY}; exec 3>&2 2>&1 </dev/null; "$@" 3>&-; status=$?; times >&3; exit $status'
_INTERACTIVE = f'{_READY}; exec "$@"'


class Docker:
    name = "docker"

    def __init__(self, store: Store) -> None:
        self._store = store

    def probe(self) -> None:
        try:
            system = self._info.get("OSType")
            self._remove_never_started()
        except (DockerException, RequestException) as error:
            denied = "Permission denied" in str(error)
            raise Unavailable(
                "this user may not use the Docker daemon" if denied else "no Docker daemon answers",
                log=[str(error)],
                mend="join the `docker` group, or use rootless Docker"
                if denied
                else "start Docker, or set DOCKER_HOST to its socket",
            ) from None
        if system != "linux":
            raise Unavailable(f"the Docker daemon runs {system} containers", mend="switch it to Linux ones")
        self._api.timeout = API_SECONDS

    def machine(self) -> tuple[int, int] | None:
        """The daemon's cores and memory. Docker Desktop and its like give it only a part of the host."""
        cores, memory = self._info.get("NCPU"), self._info.get("MemTotal")
        return (cores, memory) if cores and memory else None

    def run(self, root: Tree, job: Job, on_line: Callable[[str], None]) -> Outcome:
        try:
            with self._container(self._image(root), job) as container:
                return self._execute(container, job, on_line)
        except (DockerException, RequestException) as error:
            raise _explained(error) from None

    @cached_property
    def _api(self) -> Any:
        return docker.from_env(timeout=PROBE_SECONDS).api

    @cached_property
    def _info(self) -> dict[str, Any]:
        return dict(self._api.info())

    @cached_property
    def _one_core(self) -> str | None:
        """The cpuset of one core. A daemon with no cpusets, as most rootless ones, would ignore it unsaid."""
        if self._info.get("CPUSet"):
            return "0"
        self._store.reporter.warn(
            "this Docker daemon cannot keep a job to one core, so the number of cores is not varied"
        )
        return None

    @cached_property
    def _user(self) -> tuple[int, int]:
        """Who owns the job's files. A rootless daemon maps the container's root to the caller."""
        rootless = any("name=rootless" in option for option in self._info.get("SecurityOptions") or ())
        return (0, 0) if rootless else (os.getuid(), os.getgid())

    def _remove_never_started(self) -> None:
        """Remove containers that a kill left created but not started, and so with no lifeline."""
        for container in self._api.containers(all=True, filters={"label": LABEL, "status": "created"}):
            if container["Created"] < time.time() - NEVER_STARTED_SECONDS:
                with suppress(APIError):
                    self._api.remove_container(container["Id"])

    def _image(self, root: Tree) -> str:
        name = image_name(root, {})
        if self._api.images(name=name, quiet=True):
            return name
        with self._store.locked(f"image-{root.digest[:24]}"), self._store.workdir() as work:
            if not self._api.images(name=name, quiet=True):
                with self._store.reporter.step(f"load {root.name} into Docker"):
                    with (work / "image.tar").open("w+b") as file:
                        write_image(root, {}, file)
                        file.seek(0)
                        failures = [line["error"] for line in self._api.load_image(file) if "error" in line]
                    if failures:
                        raise DockerException(failures[0])
        return name

    @contextmanager
    def _container(self, image: str, job: Job) -> Iterator[str]:
        with ExitStack() as held:
            users = user_database(held.enter_context(self._store.workdir()), *self._user)
            mounts = {mount.target: mount for mount in (*users, *job.mounts)}
            limits = self._api.create_host_config(
                auto_remove=True,
                read_only=True,
                network_mode="none",
                cpuset_cpus=self._one_core if job.one_core else None,
                extra_hosts={HOSTNAME: "127.0.0.1"},
                cap_drop=["ALL"],
                # SELinux's labels and remapped users would keep the job from the caller's files.
                security_opt=["no-new-privileges", "label=disable"],
                userns_mode="host",
                tmpfs={"/tmp": "exec,mode=1777"},
                mounts=[
                    DockerMount(target, str(mount.source.resolve()), "bind", read_only=not mount.writable)
                    for target, mount in mounts.items()
                ],
                log_config=LogConfig(type="none"),
            )
            container = self._api.create_container(
                image,
                _LIFELINE,
                hostname=HOSTNAME,
                user="{}:{}".format(*self._user),
                stdin_open=True,
                host_config=limits,
                platform="linux/amd64",
                use_config_proxy=False,  # The SDK would hand the user's proxies and passwords to the job.
            )["Id"]
            held.callback(self._remove, container)
            held.enter_context(streams.closing(self._api.attach_socket(container, {"stdin": 1, "stream": 1})))
            self._api.start(container)
            yield container

    def _remove(self, container: str) -> None:
        """Remove a container and wait until it is gone, so that nothing writes to a mount afterwards."""
        with suppress(NotFound, RequestException):
            try:
                self._api.remove_container(container, force=True)
            except APIError as error:
                if error.status_code == 409:  # The daemon is already removing it.
                    self._api.wait(container, timeout=60, condition="removed")

    def _execute(self, container: str, job: Job, on_line: Callable[[str], None]) -> Outcome:
        terminal = job.interactive and sys.stdin.isatty() and sys.stdout.isatty()
        argv = ["/bin/sh", "-c", _INTERACTIVE if job.interactive else _COLLECTED, "job", *job.argv]
        process = self._api.exec_create(
            container, argv, stdin=True, tty=terminal, environment=dict(job.env), workdir=job.cwd
        )["Id"]
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._remove(container)

        with ExitStack() as held:
            stream = held.enter_context(
                streams.closing(self._api.exec_start(process, tty=terminal, socket=True))
            )
            with suppress(BrokenPipeError):  # It could not start; its output says why.
                stream.sendall(b"\n")
            if job.timeout:
                timer = threading.Timer(job.timeout, expire)
                held.callback(timer.cancel)
                timer.start()
            frames = frames_iter(stream, terminal)  # type: ignore[no-untyped-call]
            cpu_seconds = None
            if job.interactive:
                held.enter_context(streams.forwarding_input(stream, raw=terminal))
                if terminal:
                    columns, lines = os.get_terminal_size()
                    with suppress(APIError):
                        self._api.exec_resize(process, height=lines, width=columns)
                streams.show(frames)
            else:
                cpu_seconds = streams.collect(frames, on_line)
        if expired.is_set():
            return Outcome(status=KILLED, timed_out=True)
        return Outcome(status=self._status(process), cpu_seconds=cpu_seconds)

    def _status(self, process: str) -> int:
        with suppress(NotFound):
            while (state := self._api.exec_inspect(process))["Running"]:
                time.sleep(0.02)
            if state["ExitCode"] is not None:
                return int(state["ExitCode"])
        return KILLED  # With its container.


def _explained(error: Exception) -> MachineError:
    cause = str(getattr(error, "explanation", None) or error)
    if re.search("bind source path does not exist|mounts denied", cause, re.IGNORECASE):
        return MachineError(
            "the Docker daemon cannot see this machine's files",
            log=[cause],
            mend="use a daemon on this machine, and share the project and OPKILN_CACHE with it",
        )
    if "no space left" in cause.lower():
        mend = f"free some space there: `docker image prune --all --filter label={LABEL}`"
        return MachineError("Docker's disk is full", log=[cause], mend=mend)
    return MachineError(
        "Docker could not run the job", log=[cause], mend="check `docker info`, and try again"
    )
