"""One command's access to the catalogue, the store and an engine."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from opkiln.catalogue.project import Catalogue
from opkiln.containers import cpu
from opkiln.containers.jobs import (
    ENVIRONMENT,
    HOST,
    KILLED,
    Engine,
    Job,
    JobError,
    Mount,
    Outcome,
    Unavailable,
)
from opkiln.containers.locks import Lock, require_lock
from opkiln.containers.tree import Tree, materialise, tree_digest
from opkiln.errors import FREE_SPACE, MachineError
from opkiln.progress import Reporter
from opkiln.settings import Settings
from opkiln.store import blobs
from opkiln.store.cache import Store
from opkiln.store.sources import Download

KEPT_LINES = 2000

Start = Callable[[Job, Callable[[str], None]], Outcome]


class Workshop:
    """Runs jobs in the catalogue's containers. Nothing is fetched or probed until a job needs it."""

    def __init__(self, catalogue: Catalogue, store: Store) -> None:
        self.catalogue = catalogue
        self.store = store
        self.settings = store.settings
        self.reporter = store.reporter
        self._locks: dict[str, Lock] = {}
        self._trees: dict[str, Tree] = {}
        self._engine: Engine | None = None

    @classmethod
    @contextmanager
    def open(
        cls, project: Path | None = None, settings: Settings | None = None, reporter: Reporter | None = None
    ) -> Iterator["Workshop"]:
        with Store(settings or Settings.load(), reporter or Reporter()) as store:
            yield cls(Catalogue(project or Path.cwd(), confined=store.settings.project_files_only), store)

    def with_custom_ops(self, folder: Path) -> "Workshop":
        """The same workshop, but that its op tables and wheels also have the ops in `folder`."""
        shop = copy(self)
        shop.catalogue = copy(self.catalogue)
        shop.catalogue.custom_ops = folder
        return shop

    def lock(self, container: str) -> Lock:
        if container not in self._locks:
            self._locks[container] = require_lock(self.catalogue, container)
        return self._locks[container]

    def digest(self, container: str) -> str:
        return tree_digest(self.catalogue.container(container), self.lock(container))

    def tree(self, container: str) -> Tree:
        if container not in self._trees:
            self._trees[container] = materialise(
                self.catalogue.container(container), self.lock(container), self.store
            )
        return self._trees[container]

    def mount(self, container: str, target: str) -> Mount:
        """A container's files, read-only, inside another's job."""
        return Mount(self.tree(container).path, target)

    def fetch(self, download: Download) -> Path:
        return blobs.fetch(self.store, [download])[0]

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            self._engine = self._first_working_engine()
        return self._engine

    def make_engine(self, name: str) -> Engine:
        if name == "docker":
            from opkiln.containers.engines.docker import Docker

            return Docker(self.store)
        from opkiln.containers.engines.bubblewrap import Bubblewrap

        return Bubblewrap(self.tree, self.store)

    def run(
        self, job: Job, *, title: str = "", check: bool = True, on_line: Callable[[str], None] | None = None
    ) -> Outcome:
        """Run a job. With `check`, a failure raises JobError, and the whole log is kept in the store."""
        job, start = self._on_host(job) if job.container == HOST else self._in_container(job)
        last: deque[str] = deque(maxlen=KEPT_LINES)
        with self.store.workdir() as work:
            with (work / "log").open("w", encoding="utf-8") as log:

                def take(line: str) -> None:
                    last.append(line)
                    log.write(line + "\n")
                    if on_line:
                        on_line(line)

                outcome = replace(start(job, take), lines=tuple(last))
            if not (check and outcome.status):
                return outcome
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.log"
            kept = (work / "log").rename(self.store.folder("logs") / name)
        if self._lacked_avx(job, outcome):
            raise cpu.no_avx(outcome.lines[-5:])
        raise _failure(title or Path(job.argv[0]).name, job, outcome, kept)

    def _lacked_avx(self, job: Job, outcome: Outcome) -> bool:
        if job.container == HOST or not cpu.ended_on_an_instruction(outcome):
            return False
        if not any(package.name.startswith("tensorflow") for package in self.lock(job.container).packages):
            return False
        return cpu.has_avx(job.container, partial(self.run, check=False)) is False

    def _in_container(self, job: Job) -> tuple[Job, Start]:
        engine, root = self.engine, self.tree(job.container)
        container = self.catalogue.container(job.container)
        one_core = self.settings.one_core if job.one_core is None else job.one_core
        job = replace(job, env=ENVIRONMENT | container.env | dict(job.env), one_core=one_core)
        if any(not entry.python.endswith((".6", ".7")) for entry in container.pypi):
            # Wheels ship no bytecode and the root is read-only, so every import would compile again.
            bytecode = Mount(self.store.shared(f"bytecode-{root.digest[:24]}"), "/bytecode", writable=True)
            job = replace(
                job, mounts=[*job.mounts, bytecode], env={"PYTHONPYCACHEPREFIX": "/bytecode", **job.env}
            )
        # Engines start a job through dash, which drops variables with other names, such as bash's functions.
        if odd := [f"{name}={value}" for name, value in job.env.items() if not name.isidentifier()]:
            job = replace(job, argv=["env", *odd, *job.argv])
        return job, partial(engine.run, root)

    def _on_host(self, job: Job) -> tuple[Job, Start]:
        from opkiln.containers.engines.host import Host

        if self.settings.engine != Host.name:
            raise MachineError(
                f"{job.argv[0]} runs outside any container", mend="allow that with --engine host"
            )
        Host().probe()
        return job, Host().run

    def _first_working_engine(self) -> Engine:
        """The engine for jobs in containers, which even `host` never runs on the bare machine."""
        chosen = self.settings.engine
        names = ("bubblewrap", "docker") if chosen in ("auto", "host") else (chosen,)
        failures: list[MachineError] = []
        for name in names:
            try:
                engine = self.make_engine(name)
                engine.probe()
            except Unavailable as failure:
                failures.append(failure)
            else:
                if failures:
                    self.reporter.say(f"using {name}: {failures[0].message}")
                return engine
        first = failures[0]
        others = [f"also tried: {failure.message}" for failure in failures[1:]]
        raise MachineError(first.message, log=[*first.log, *others], mend=first.mend)


def _failure(title: str, job: Job, outcome: Outcome, log: Path) -> Exception:
    if any("No space left on device" in line for line in outcome.lines):
        return MachineError(f"{title} filled the disk", log=outcome.lines[-20:], mend=FREE_SPACE)
    if outcome.timed_out:
        return JobError(f"{title} did not finish in {job.timeout:g} s", outcome, f"see the whole log: {log}")
    if outcome.status == KILLED:
        mend = "close other programs, give the machine more memory, or lower OPKILN_JOBS"
        return MachineError(
            f"{title} was killed, most likely for lack of memory", log=outcome.lines[-20:], mend=mend
        )
    return JobError(f"{title} failed with exit status {outcome.status}", outcome, f"see the whole log: {log}")
