"""Real Bazel and clang, with opkiln's own rules, against real servers."""

import base64
import json
import os
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from remote_servers import (
    PASSWORD,
    Transcript,
    buildgrid,
    classifier_workspace,
    empty_store,
    free_port,
    nginx,
)

from opkiln.bazel import remote
from opkiln.bazel.invocation import run_bazel
from opkiln.digests import file_digest, folder_digests, walk
from opkiln.errors import InputError
from opkiln.pipeline.build import run_builds
from opkiln.pipeline.differences import differences
from opkiln.pipeline.reproduce import elsewhere
from opkiln.settings import Settings
from opkiln.workshop import Workshop

SECRETS = [PASSWORD.encode(), base64.b64encode(f"ann:{PASSWORD}".encode())]
TINY = {
    "BUILD": """load("//rules:cc.bzl", "link", "precompiled_header", "unit")
precompiled_header(name = "pch", header = "tiny.h")
unit(name = "code", srcs = ["tiny.cc"], pch = ":pch")
link(name = "tiny", suffix = ".so", objects = [":code"], linkopts = ["-shared"])
""",
    "tiny.h": "#include <stdint.h>\ninline int32_t twice(int32_t x) { return 2 * x; }\n",
    "tiny.cc": 'extern "C" __attribute__((visibility("default"))) int f(int32_t x) { return twice(x); }\n',
}


@contextmanager
def compiled(shop, *arguments):
    """Build in the classifier's workspace, which also holds the package //tiny."""
    workspace = classifier_workspace(shop)
    with shop.store.workdir() as folder:
        workspace.write(folder, workspace.selecting([]))
        (folder / "tiny").mkdir()
        for name, text in TINY.items():
            (folder / "tiny" / name).write_text(text)
        with run_bazel(shop, workspace.invocation(shop, folder, arguments)) as built:
            yield built


def ways_of(built):
    return {way: count for way, count in built.actions.items() if way != "internal"}


def objects_of(built):
    return {
        name: digest for name, digest in folder_digests(built.bin).items() if name.endswith((".o", ".so"))
    }


def holds_a_secret(path):
    data = Path(path).read_bytes()
    return any(secret in data for secret in SECRETS)


def tiny_library(shop):
    with compiled(shop, "//tiny") as built:
        return file_digest(built.bin / "tiny/tiny.so"), ways_of(built)


@pytest.fixture
def setenv(monkeypatch):
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


@pytest.fixture
def cache(shop, tmp_path, setenv):
    with nginx(shop, tmp_path / "nginx") as server:
        setenv(server.env())
        yield server


@pytest.mark.full
def test_an_empty_store_takes_everything_from_the_cache_and_no_log_holds_the_password(shop, cache, tmp_path):
    with empty_store(shop, tmp_path / "first") as first, compiled(first, "//tiny", "--announce_rc") as built:
        library = file_digest(built.bin / "tiny/tiny.so")
        assert built.actions["local"] == 3
        files = {entry.path for _, entry in walk(first.store.root) if entry.is_file(follow_symlinks=False)}
        assert any("java.log" in path for path in files)
        holders = [path for path in files if holds_a_secret(path)]
        assert [os.path.basename(path) for path in holders] == ["credentials"]
        assert not any(secret in "\n".join(built.outcome.lines).encode() for secret in SECRETS)
    assert not os.path.exists(holders[0])
    with empty_store(shop, tmp_path / "second") as second:
        assert tiny_library(second) == (library, {"remote cache hit": 3})


@pytest.mark.full
def test_a_refused_password_warns_and_builds_locally(shop, cache, tmp_path, setenv):
    setenv(cache.env("mistyped-secret"))
    with empty_store(shop, tmp_path / "store") as bench:
        assert tiny_library(bench)[1] == {"local": 3}
    said = "\n".join(bench.reporter.lines)
    assert re.search(r"warning: .*401", said)
    assert "mistyped-secret" not in said


@pytest.mark.full
def test_a_read_only_cache_is_read_and_not_written(shop, cache, tmp_path, setenv):
    setenv({"OPKILN_REMOTE_READ_ONLY": "1"})
    with empty_store(shop, tmp_path / "store") as bench:
        tiny_library(bench)
    assert (cache.requests("GET"), cache.requests("PUT")) == (3, 0)


@pytest.mark.full
def test_a_damaged_compile_cache_costs_time_and_not_bytes(shop, tmp_path):
    with empty_store(shop, tmp_path / "store") as bench:
        library, _ = tiny_library(bench)
        for kind, harm in (("cas", lambda data: data[::-1]), ("ac", lambda data: b"")):
            files = list(bench.store.shared("bazel").glob(f"{kind}/*/*"))
            assert files
            for path in files:
                path.write_bytes(harm(path.read_bytes()))
            assert tiny_library(bench) == (library, {"local": 3})


@pytest.mark.parametrize("setting", ["CACHE", "EXECUTOR"])
def test_an_unreachable_server_warns_and_leaves_the_build_local(shop, setenv, setting):
    port = free_port()
    setenv({f"OPKILN_REMOTE_{setting}": f"grpc://ann:{PASSWORD}@127.0.0.1:{port}"})
    with Workshop.open(None, Settings.load(), Transcript()) as bench, remote.connect(bench) as link:
        assert link == remote.Link()
    assert bench.reporter.lines == [
        f"warning: cannot reach the remote {setting.lower()} grpc://127.0.0.1:{port} "
        "(Connection refused); building locally"
    ]


def test_remote_settings_change_no_key_and_no_output(good):
    env = {
        "OPKILN_REMOTE_CACHE": f"http://ann:{PASSWORD}@127.0.0.1:{free_port()}",
        "OPKILN_REMOTE_HEADERS": "a=b",
    }
    assert good.run("plan", env=env).stdout.count(" cached ") == 2


def test_credentials_become_headers_and_are_in_no_repr(setenv):
    headers = "X-Api-Key: t0ken=\r\n\n x-other = a b "
    setenv({"OPKILN_REMOTE_CACHE": "HTTPS://a%40b:p%2Fw@cache.example/x/", "OPKILN_REMOTE_HEADERS": headers})
    settings = Settings.load()
    assert settings.remote.url == "https://cache.example/x"
    basic = base64.b64encode(b"a@b:p/w").decode()
    assert settings.remote.headers == {
        "authorization": f"Basic {basic}",
        "x-api-key": "t0ken=",
        "x-other": "a b",
    }
    assert not re.search(f"t0ken|p/w|p%2Fw|{basic}", repr(settings))


@pytest.mark.parametrize(
    "variables",
    [
        {"CACHE": "s3cret.example:9092"},
        {"CACHE": "https://cache.example/?token=s3cret"},
        {"CACHE": "https://ann:s3cret/x@cache.example"},
        {"CACHE": "https://ann:12/s3cret@cache.example"},
        {"CACHE": "grpc://cache.example/s3cret"},
        {"CACHE": "http://[s3cret"},
        {"EXECUTOR": "https://ann:s3cret@cache.example"},
        {"EXECUTOR": "grpc://a.example", "CACHE": "grpc://ann:s3cret@b.example"},
        {"CACHE": "grpc://a.example", "HEADERS": "Bearer s3cret"},
        {"CACHE": "grpc://a.example", "CA": "-----BEGIN s3cret"},
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(setenv, variables):
    setenv({f"OPKILN_REMOTE_{name}": value for name, value in variables.items()})
    with pytest.raises(InputError, match=f"OPKILN_REMOTE_{list(variables)[-1]}") as refusal:
        Settings.load()
    assert "s3cret" not in str(refusal.value)


@pytest.mark.full
def test_tensorflow_and_its_precompiled_header_compile_on_buildgrid(shop, tmp_path, setenv):
    """The worker has no compiler, so this also shows that each action declares all that it runs."""
    labels = ["//runtime:jni", "//tiny"]

    def outputs(bench):
        with compiled(bench, *labels, "--noremote_local_fallback") as built:
            assert (built.bin / "runtime/pch.pch").exists()
            return objects_of(built), ways_of(built)

    with compiled(shop, *labels) as built:
        local = objects_of(built)
    assert len(local) == 3
    with buildgrid(shop) as address:
        setenv({"OPKILN_REMOTE_EXECUTOR": address})
        with empty_store(shop, tmp_path / "first") as first:
            assert outputs(first) == (local, {"remote": 6})
        with empty_store(shop, tmp_path / "second") as second:
            assert outputs(second) == (local, {"remote cache hit": 6})


@pytest.mark.full
def test_the_classifier_is_the_same_from_bubblewrap_from_docker_and_from_a_cache(
    shop, dockerd, tmp_path, setenv
):
    """One cold build serves three ends: it is on Docker, has reproduce's variations, and fills a cache."""

    def build(bench, name):
        (built,) = run_builds(bench.catalogue.builds("classifier", ["linux-armv7"]), bench, tmp_path / name)
        assert built.error is None, built.error
        return built.folder

    first = build(shop, "bubblewrap")
    assert shop.engine.name == "bubblewrap"
    with nginx(shop, tmp_path / "nginx") as cache:
        setenv(cache.env() | {"DOCKER_HOST": dockerd})
        with (
            Workshop.open(shop.catalogue.root, None, Transcript()) as here,
            elsewhere(here, replace(here.settings, engine="docker")) as other,
        ):
            assert differences(first, build(other, "docker")) == []
        assert not any("cache hit" in line for line in here.reporter.lines)
        containers = json.loads((first / "manifest.json").read_text())["inputs"]["containers"]
        with empty_store(shop, tmp_path / "store", containers) as bench:
            assert differences(first, build(bench, "cache")) == []
    (summary,) = [line for line in bench.reporter.lines if line.startswith("Bazel's actions")]
    counts = {way: int(count) for count, way in re.findall(r"(\d+) ([^,]+)", summary.partition(": ")[2])}
    assert counts["remote cache hit"] >= 0.95 * sum(counts.values())
    for _, entry in walk(tmp_path / "cache"):
        assert entry.is_dir() or not holds_a_secret(entry.path)
