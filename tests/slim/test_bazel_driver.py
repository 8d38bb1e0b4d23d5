"""Rendering, job sizing and Bazel's failures."""

import ast

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opkiln.bazel.capacity import Capacity
from opkiln.bazel.invocation import Invocation, run_bazel
from opkiln.bazel.templates import Repository, render, render_workspace, starlark
from opkiln.errors import BuildError, MachineError

GB = 10**9
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_a_starlark_literal_reads_back_as_the_value(value):
    assert ast.literal_eval(starlark(value)) == value


def test_a_path_with_quotes_stays_one_string_in_the_workspace():
    path = 'x"), load("//evil:a.bzl", "b\n'
    text = render_workspace([Repository("local_repository", "r", {"path": path})])
    _, rule = ast.parse(text).body
    assert [ast.literal_eval(keyword.value) for keyword in rule.value.keywords] == ["r", path]


def test_a_source_trees_own_workspace_comes_first_and_unchanged():
    own = 'workspace(name = "org_tensorflow")\n# {{ not jinja }}\n'
    text = render_workspace([Repository("android_ndk_repository", "androidndk", {"api_level": 14})], own)
    assert text.startswith(own)
    assert text.count("workspace(") == 1
    assert "    api_level = 14,\n" in text


def test_an_undefined_name_is_an_error():
    with pytest.raises(jinja2.UndefinedError, match="cpu"):
        render("bazel/bazelrc.tmpl")


def machine(root, files):
    for name, text in {"proc/meminfo": "MemAvailable: 62500000 kB\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return Capacity.measure(root)


@pytest.mark.report(13)
def test_a_parent_cgroups_limits_count(tmp_path):
    capacity = machine(
        tmp_path,
        {
            "proc/self/cgroup": "0::/ci/job\n",
            "sys/fs/cgroup/ci/job/memory.max": "max\n",
            "sys/fs/cgroup/ci/job/cpu.max": "max 100000\n",
            "sys/fs/cgroup/ci/memory.max": f"{4 * GB}\n",
            "sys/fs/cgroup/ci/cpu.max": "50000 100000\n",
        },
    )
    assert capacity == Capacity(cores=1, memory=4 * GB)


@pytest.mark.report(13)
def test_version_1_cgroups_count(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{3 * GB}\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    }
    assert machine(tmp_path, files) == Capacity(machine(tmp_path / "free", {}).cores, 3 * GB)


@pytest.mark.report(13)
@pytest.mark.parametrize(
    ("cores", "memory", "asked", "jobs"),
    [(2, 64, None, 2), (64, 8, None, 4), (2, 4, None, 2), (8, 1, None, 1), (2, 64, 8, 8), (2, 4, 32, 2)],
)
def test_jobs_fit_in_memory(cores, memory, asked, jobs):
    assert Capacity(cores, memory * GB).jobs(asked) == jobs


def stand_in(shop, tmp_path, script):
    """A shell script in Bazel's place, since no test should exhaust this machine's memory."""
    return run_bazel(shop, Invocation("shell", tmp_path, [], program=["sh", "-c", script, "bazel"]))


@pytest.mark.report(13)
@pytest.mark.parametrize(
    "line",
    [
        "gcc: internal compiler error: Killed (program cc1plus)",
        "ERROR: BUILD:4:1: Compiling a.cc failed: (Killed): clang-18 failed: error executing command",
        "LLVM ERROR: out of memory",
    ],
)
def test_a_killed_compiler_is_reported_as_memory(shop, tmp_path, line):
    with pytest.raises(MachineError, match="ran out of memory") as failure:
        stand_in(shop, tmp_path, f"echo '{line}'; exit 1").__enter__()
    assert line in failure.value.log
    assert "more memory" in failure.value.mend


def test_a_compile_error_is_shown_rather_than_the_progress_after_it(shop, tmp_path):
    script = "echo 'ERROR: a.cc failed'; echo 'a.cc:1: error: oops'; "
    script += 'for i in $(seq 4000); do echo "[$i / 5000] x"; done'
    with pytest.raises(BuildError) as failure:
        stand_in(shop, tmp_path, script + "; exit 1").__enter__()
    assert failure.value.log == ("ERROR: a.cc failed", "a.cc:1: error: oops")


def test_bazels_action_count_is_the_progress(shop, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(shop.reporter, "status", lambda *status: seen.append(status))
    script = "echo '[1,200 / 1,350] Compiling a.cc'; echo 'INFO: 9 processes: 7 disk cache hit, 2 local.'"
    with stand_in(shop, tmp_path, script) as built:
        assert built.actions == {"disk cache hit": 7, "local": 2}
    assert ("[1200 / 1350] Compiling a.cc", 1200, 1350) in seen
