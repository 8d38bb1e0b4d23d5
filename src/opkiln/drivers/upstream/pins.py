"""releases/<name>.lock: the commit of a release's branch, and what Bazel downloads for each build."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from opkiln.catalogue.base import SCHEMA, Section, Sha256, Url, matching
from opkiln.containers.locks import read_lock
from opkiln.digests import data_digest, json_text
from opkiln.drivers.sources import archive_of, unpack_source
from opkiln.drivers.upstream import downloads, tools
from opkiln.drivers.upstream.edits import edit_source
from opkiln.drivers.upstream.plan import Plan
from opkiln.errors import InputError, MachineError
from opkiln.store import git
from opkiln.store.destinations import Destination
from opkiln.store.sources import Download
from opkiln.workshop import Workshop


class Commit(Section):
    request: str
    """The digest of the release's `source`."""
    commit: Annotated[str, matching(git.COMMIT, "a commit hash")]
    sha256: Sha256
    """Of the commit's files as a tar."""


class File(Section):
    urls: Annotated[tuple[Url, ...], Field(min_length=1)]
    sha256: Sha256
    size: int


class Analysis(Section):
    request: str
    """The digest of the source, tools and commands that Bazel was asked about."""
    files: tuple[File, ...]


class Pins(Section):
    format: Annotated[int, Field(alias="schema", ge=1, le=SCHEMA)] = SCHEMA
    source: Commit | None = None
    builds: dict[str, Analysis] = Field(default_factory=dict)


def pinned_downloads(plan: Plan) -> list[Download]:
    """The source, then Bazel's downloads. Refuses a missing or stale lock."""
    pins = _read(plan)
    source = _source(plan, pins)
    analysis = pins.builds.get(plan.build.id)
    if source is None or analysis is None or analysis.request != _request(plan, source):
        if source is None:
            cause = f"{plan.source.ref} is not pinned to a commit"
        else:
            cause = f"Bazel's downloads for {plan.build.id} " + ("are stale" if analysis else "have no lock")
        raise InputError(
            cause,
            where=plan.build.release.where("source"),
            mend=f"run `opkiln lock --recipe {plan.build.recipe.name}`; `build` never resolves versions",
        )
    return [
        source,
        *(Download("archive", f.urls[0], f.sha256, f.size, mirrors=f.urls[1:]) for f in analysis.files),
    ]


def write_pins(plan: Plan, shop: Workshop, *, update: bool) -> list[str]:
    """Pin the source and Bazel's downloads, and return the files written."""
    path = shop.catalogue.root / _name(plan)
    try:
        old = _read(plan)
    except InputError:
        if not update:
            raise
        old = Pins()
    pins = old
    if plan.source.git and (update or _source(plan, pins) is None):
        pins = pins.model_copy(update={"source": _resolve(plan, shop, pins)})
    source = _source(plan, pins)
    assert source is not None
    request, analysis = _request(plan, source), pins.builds.get(plan.build.id)
    # The same request gives the same files, so there is nothing for `update` to do here.
    if analysis is None or analysis.request != request:
        analysis = Analysis(request=request, files=_analyse(plan, shop, source))
        pins = pins.model_copy(update={"builds": {**pins.builds, plan.build.id: analysis}})
    if pins == old:
        return []
    Destination(path).write(
        json_text(pins.model_dump(mode="json", by_alias=True, exclude_none=True)).encode()
    )
    return [shop.catalogue.label(path)]


def commit_of(source: Download) -> str | None:
    return source.path.rpartition("#")[2] if source.ecosystem == "git" else None


def _name(plan: Plan) -> str:
    return f"releases/{plan.build.release.name}.lock"


def _read(plan: Plan) -> Pins:
    path: Path | None = plan.build.catalogue.find(_name(plan))
    return read_lock(Pins, path, plan.build.catalogue.label(path)) if path else Pins()


def _source(plan: Plan, pins: Pins) -> Download | None:
    if pins.source and pins.source.request == data_digest(plan.source.model_dump()):
        return Download("git", f"{plan.source.git}#{pins.source.commit}", pins.source.sha256)
    return archive_of(plan.source)


def _request(plan: Plan, source: Download) -> str:
    commands = [command.line for command in plan.commands]
    return data_digest([source.sha256, plan.tools.bazel, commands, plan.tools.flags, plan.build.target.flags])


def _resolve(plan: Plan, shop: Workshop, pins: Pins) -> Commit:
    url, ref = plan.source.git or "", plan.source.ref or ""
    if shop.settings.offline:
        raise MachineError(f"pinning {ref} needs the network", mend="unset OPKILN_OFFLINE")
    with shop.reporter.step(f"pin {ref}"):
        try:
            commit = git.resolve(url, ref)
        except InputError as error:
            error.where = plan.build.release.where("source", "ref")
            raise
        download = Download("git", f"{url}#{commit}")
        if pins.source and pins.source.commit == commit:
            download = replace(download, sha256=pins.source.sha256)
        sha256 = shop.fetch(download).name
    return Commit(request=data_digest(plan.source.model_dump()), commit=commit, sha256=sha256)


def _analyse(plan: Plan, shop: Workshop, source: Download) -> tuple[File, ...]:
    tools.check_tools(plan, shop)
    with shop.reporter.step(f"find Bazel's downloads for {plan.build.id}"), shop.store.workdir() as tree:
        unpack_source(shop, source, tree)
        edit_source(plan, tree)
        return tuple(
            File(urls=(found.path, *found.mirrors), sha256=found.sha256 or "", size=found.size or 0)
            for found in downloads.discover(plan, shop, tree)
        )
