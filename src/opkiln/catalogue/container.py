"""containers/*.yaml: a pinned tree of files, used as a job's root filesystem or mounted into one."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from opkiln.catalogue.base import Document, InnerPath, Name, Section, Sha256, Url, matching

DebianName = Annotated[str, matching(r"[a-z0-9][\w.+:~=-]*", "a Debian package name")]
Requirement = Annotated[str, matching(r"\w[^\n@]*", "a requirement such as numpy==1.26.4")]
Sha1 = Annotated[str, AfterValidator(str.lower), matching("[0-9a-f]{40}", "a sha1 of 40 hex digits")]


class Debian(Section):
    packages: tuple[DebianName, ...]
    """Package names. They are unpacked; no maintainer script runs."""
    suite: Name = "bookworm"
    """The Debian suite."""
    arch: Name = "amd64"
    """The Debian architecture."""
    depends: bool = True
    """Whether to add what the packages depend on."""
    exclude: tuple[str, ...] = ()
    """Patterns of dependencies to leave out."""
    into: InnerPath = ""
    """The folder to unpack into."""


class Conda(Section):
    packages: tuple[Requirement, ...]
    """conda-forge match specs, such as `bazel ==6.5.0`."""
    prefix: InnerPath = "opt/env"
    """Where the environment lies in the container."""
    exclude: tuple[str, ...] = ()
    """Patterns of dependencies to leave out."""


class PyPI(Section):
    packages: tuple[Requirement, ...]
    """Requirements. Only wheels are used, so no package's code runs on the host."""
    python: Annotated[str, matching(r"3\.\d+", "a Python version such as 3.11")]
    """The Python version to resolve for."""
    exclude: tuple[Name, ...] = ()
    """Dependencies to leave out, with what only they need."""
    into: InnerPath | None = None
    """The site-packages folder. By default, that of the conda environment at /opt/env."""


class Unpack(Section):
    to: InnerPath = ""
    """The folder to unpack into."""
    strip: str = ""
    """The leading folders to take from and drop, such as `*/src`; `*` is any one folder."""
    only: tuple[str, ...] = ("*",)
    """Patterns of the files to keep, after `strip`."""
    exclude: tuple[str, ...] = ()
    """Patterns of files to leave out, after `strip`."""
    rename: dict[str, str] = Field(default_factory=dict)
    """File name endings to replace, such as {.c: .cc}."""


class Archive(Section):
    name: Name
    """The component's name, for the SBOM."""
    version: str = ""
    """Its version."""
    license: str = ""
    """Its SPDX licence expression."""
    debian: InnerPath | None = None
    """A path in Debian's archive, starting with pool/."""
    pypi: Annotated[str, matching(r"[\w.-]+/[\w.+!-]+", "project/file")] | None = None
    """A file on PyPI, as project/file."""
    url: Url | None = None
    """A plain address."""
    mirrors: tuple[Url, ...] = ()
    """Further addresses of the same file."""
    sha256: Sha256 | None = None
    """The file's hash. When left out, `lock` downloads the file and records it."""
    sha1: Sha1 | None = None
    """The publisher's sha1, checked when `lock` first downloads the file."""
    size: int | None = None
    """Its size in bytes."""
    unpack: tuple[Unpack, ...] = (Unpack(),)
    """What goes where."""
    file: InnerPath | None = None
    """Keep the download as one executable file at this path, instead of unpacking it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.debian, self.pypi, self.url].count(None) != 2:
            raise ValueError("give exactly one of `debian`, `pypi` and `url`")
        return self


class Terms(Section):
    name: Name
    """The word that accepts them in OPKILN_ACCEPT_LICENSES, such as android-sdk."""
    url: Url
    """Where to read them."""
    instead: str = ""
    """What a user can do instead of accepting them."""


class Shipped(Section):
    texts: tuple[InnerPath, ...] = ()
    """The paths in the container of the licence texts and notices that must go with its code."""
    license: str = ""
    """Its SPDX licence expression, where the lock has none."""


class Container(Document):
    """Debian, conda-forge and PyPI packages and plain archives, laid down in that order."""

    debian: tuple[Debian, ...] = ()
    """Sets of Debian packages."""
    conda: tuple[Conda, ...] = ()
    """conda-forge environments."""
    pypi: tuple[PyPI, ...] = ()
    """Sets of Python wheels."""
    archives: tuple[Archive, ...] = ()
    """Single files: source archives and toolchains."""
    terms: Terms | None = None
    """A licence that the user must accept before any of its files is downloaded."""
    remove: tuple[str, ...] = ()
    """Patterns of paths to delete afterwards; `*` also crosses folders."""
    links: dict[InnerPath, str] = Field(default_factory=dict)
    """Symbolic links to add, as path: target."""
    post_date: tuple[str, ...] = ()
    """Patterns of files to date 2100, which Bazel demands of its install base."""
    env: dict[str, str] = Field(default_factory=dict)
    """Environment variables of every job that runs in it."""
    ships: dict[str, Shipped] = Field(default_factory=dict)
    """The packages whose code ends up in a build's outputs, by name. All others are tools."""
