"""Run Bazel in a container: jobs sized to the machine, actions as progress, failures explained."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from opkiln.bazel import remote
from opkiln.bazel.capacity import BYTES_PER_COMPILE, Capacity
from opkiln.containers.jobs import Job, JobError, Mount, Outcome
from opkiln.errors import MachineError
from opkiln.progress import Reporter
from opkiln.units import size
from opkiln.workshop import Workshop

WORKSPACE, OUTPUT, DISK_CACHE = "/workspace", "/output", "/disk-cache"

# One short run repays neither a concurrent collector nor the JVM's optimising compiler, but for SHA-256: only
# that compiler uses the CPU's own instructions for it, and each run hashes half a gigabyte of inputs.
_DIRECTIVES = [
    {"match": "sun/security/provider/*.*", "c2": {"Exclude": False}},
    {"match": "*.*", "c2": {"Exclude": True}},
]
_JVM = (
    *("-XX:+UseSerialGC", "-Xmn256m", "-XX:+UnlockDiagnosticVMOptions", "-XX:-DisplayVMOutput"),
    f"-XX:CompilerDirectivesFile={OUTPUT}/directives.json",
    # So the quick compiler need gather no profile, and only the very busiest methods need be looked at again.
    *(
        f"-XX:-C1Profile{what}"
        for what in ("Branches", "Calls", "Checkcasts", "InlinedCalls", "VirtualCalls")
    ),
    "-XX:TypeProfileLevel=0",
    *(f"-XX:Tier4{count}Threshold=300000" for count in ("Compile", "Invocation", "MinInvocation")),
    "-XX:Tier4BackEdgeThreshold=3000000",
)
# What Bazel records for a later build in the same output base.
_ONE_RUN = ("--notrack_incremental_state", "--nouse_action_cache", "--nogenerate_json_trace_profile")

_PROGRESS = re.compile(r"(?:____)?\[([\d,]+) / ([\d,]+)\] ([^;]*)")
_KILLED = re.compile(
    r"internal compiler error: Killed|Killed signal terminated program|unable to execute command: Killed"
    r"|failed: \((?:Killed|Exit 137)\)|virtual memory exhausted|LLVM ERROR: out of memory"
    r"|cc1plus: out of memory|java\.lang\.OutOfMemoryError",
    re.IGNORECASE,
)
_COUNTS = re.compile(r"INFO: \d+ process(?:es)?: (.*)\.")


@dataclass(frozen=True)
class Invocation:
    """One `bazel build`."""

    container: str
    workspace: Path
    arguments: Sequence[str]
    """What follows `build`."""
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    program: Sequence[str] | None = None
    """Bazel and its startup flags. By default, conda-forge's Bazel in `container`."""
    cached: bool = True
    """Off for a build that must compile everything, and for a Bazel too old to have a disk cache."""


@dataclass(frozen=True)
class Products:
    bin: Path
    """bazel-bin, on the host."""
    outcome: Outcome

    @property
    def actions(self) -> dict[str, int]:
        """How many actions ran in each way, such as {"local": 3, "disk cache hit": 40}."""
        summaries = [match[1] for line in self.outcome.lines if (match := _COUNTS.match(line))]
        return {way: int(count) for text in summaries for count, way in re.findall(r"(\d+) ([^,]+)", text)}


@contextmanager
def run_bazel(shop: Workshop, invocation: Invocation) -> Iterator[Products]:
    """Build in an empty output base, which lasts until the block ends. Only caches outlive it."""
    capacity = Capacity.under(shop.engine)
    jobs = capacity.jobs(shop.settings.jobs)
    if jobs < (shop.settings.jobs or 0):
        shop.reporter.warn(f"OPKILN_JOBS is {shop.settings.jobs}, but {size(capacity.memory)} holds {jobs}")
    connection = remote.connect(shop) if invocation.cached else nullcontext(remote.Link())
    with shop.store.workdir() as output, connection as link:
        linked = replace(
            invocation,
            arguments=[*(() if invocation.program else _ONE_RUN), *link.flags, *invocation.arguments],
            mounts=[*invocation.mounts, *link.mounts],
        )
        job = bazel_job(shop, linked, output, jobs)
        watch = _Watch(shop.reporter)
        try:
            outcome = shop.run(job, title="Bazel", on_line=watch.take)
        except JobError as failure:
            if watch.killed:
                raise _out_of_memory(watch.killed, capacity, jobs, invocation) from None
            failure.log = tuple(watch.first_error) or failure.log
            raise
        built = Products(_bin(output), outcome)
        for warning in link.warnings(outcome.lines, built.actions.get("local", 0)):
            shop.reporter.warn(warning)
        ways = [f"{count} {way}" for way, count in built.actions.items() if way != "internal"]
        shop.reporter.say(f"Bazel's actions, {jobs} at a time: {', '.join(ways) or 'none'}")
        yield built


def bazel_job(shop: Workshop, invocation: Invocation, output: Path, jobs: int) -> Job:
    (output / "directives.json").write_text(json.dumps(_DIRECTIVES))
    argv = [
        *(invocation.program or conda_bazel(shop, invocation.container)),
        f"--output_base={OUTPUT}/base",
        "build",
        *("--curses=no", "--color=no", "--progress_report_interval=5", f"--symlink_prefix={OUTPUT}/"),
        f"--jobs={jobs}",
        # Another `program` may be as old as Bazel 0.4.2, which must know every flag above.
        *([] if invocation.program else [f"--local_cpu_resources={jobs}"]),
        *([f"--disk_cache={DISK_CACHE}"] if invocation.cached else []),
        *invocation.arguments,
    ]
    mounts = [Mount(invocation.workspace, WORKSPACE, writable=True), Mount(output, OUTPUT, writable=True)]
    if invocation.cached:
        mounts.append(Mount(shop.store.shared("bazel"), DISK_CACHE, writable=True))
    return Job(
        invocation.container,
        argv,
        [*mounts, *invocation.mounts],
        invocation.env,
        cwd=WORKSPACE,
        one_core=False,
    )


def shell_job(shop: Workshop, invocation: Invocation, output: Path) -> Job:
    """A job in whose bash `bazel` has the flags of `invocation`, which names no targets."""
    job = bazel_job(shop, invocation, output, Capacity.under(shop.engine).jobs(shop.settings.jobs))
    argv = list(job.argv)
    startup, flags = shlex.join(argv[: argv.index("build")]), shlex.join(argv[argv.index("build") + 1 :])
    body = f'if [ "$1" = build ]; then {startup} build {flags} "${{@:2}}"; else {startup} "$@"; fi'
    return replace(job, env={**job.env, "BASH_FUNC_bazel%%": f"() {{ {body}; }}"})


def conda_bazel(shop: Workshop, container: str) -> list[str]:
    """The words that start conda-forge's Bazel, which runs only from the install base that it ships with."""
    root = shop.tree(container).path
    (base,) = root.glob("opt/env/share/bazel/install/*/")
    return [
        "/opt/env/bin/bazel-real",
        *("--batch", "--nohome_rc", "--nosystem_rc"),
        *(f"--host_jvm_args={flag}" for flag in _JVM),
        f"--install_base=/{base.relative_to(root)}",
        f"--output_user_root={OUTPUT}/user",
    ]


def _bin(output: Path) -> Path:
    """bazel-bin on the host. Bazel's link to it holds a path within the container."""
    link = output / "bin"
    return output / os.readlink(link).removeprefix(f"{OUTPUT}/") if link.is_symlink() else link


@dataclass
class _Watch:
    """Reads Bazel's output as it comes, since an error may be thousands of lines from the end."""

    reporter: Reporter
    first_error: list[str] = field(default_factory=list)
    killed: list[str] = field(default_factory=list)

    def take(self, line: str) -> None:
        if match := _PROGRESS.match(line):
            done, total = (int(number.replace(",", "")) for number in match.group(1, 2))
            self.reporter.status(f"[{done} / {total}] {match[3]}", done, total)
            return
        if _KILLED.search(line):
            self.killed.append(line[:300])
        has_begun = self.first_error or line.startswith("ERROR: ")
        if has_begun and len(self.first_error) < 20 and not line.startswith("In file included"):
            self.first_error.append(line[:300])


def _out_of_memory(log: Sequence[str], capacity: Capacity, jobs: int, invocation: Invocation) -> MachineError:
    fewer = f"set OPKILN_JOBS={jobs // 2}, or " if jobs > 1 else ""
    kept = ". What was compiled so far is kept" if invocation.cached else ""
    return MachineError(
        f"a compiler ran out of memory ({jobs} at a time in {size(capacity.memory)}); it is no compiler bug",
        log=log[:5],
        mend=f"{fewer}give the machine or container more memory: up to {size(BYTES_PER_COMPILE)} a job{kept}",
    )
