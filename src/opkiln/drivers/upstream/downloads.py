"""Find out what Bazel itself downloads, without giving it a network.

Bazel analyses the build offline and names each file that it lacks. opkiln fetches those into Bazel's
repository cache, and asks again until nothing is lacking. The source's own hashes stay in force throughout:
Bazel takes a file from that cache only by the hash that the source declares.
"""

import ast
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from opkiln.bazel.invocation import Invocation, bazel_job
from opkiln.digests import walk
from opkiln.drivers.sources import read
from opkiln.drivers.upstream.plan import Plan
from opkiln.drivers.upstream.tools import invocation
from opkiln.errors import BuildError
from opkiln.store import blobs
from opkiln.store.sources import Download
from opkiln.workshop import Workshop

_LACKING = re.compile(r"Error downloading \[(http[^\]]+)\] to \S*?/external/([^/\s:]+)")
# A newer Bazel does not even try a plain http address that has no hash.
_UNPINNED = re.compile(r"(?:'@|rule //external:)([\w.-]+).*No URLs left after removing plain http")
_SHA256 = re.compile("[0-9a-fA-F]{64}")


def fill_cache(shop: Workshop, cache: Path, downloads: list[Download]) -> list[Download]:
    """Fill Bazel's repository cache, and return the downloads with their hashes and sizes."""
    pinned = []
    for download, file in zip(downloads, blobs.fetch(shop.store, downloads), strict=True):
        folder = cache / "content_addressable/sha256" / file.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / "file")
        pinned.append(replace(download, sha256=file.name, size=file.stat().st_size))
    return pinned


def discover(plan: Plan, shop: Workshop, workspace: Path) -> list[Download]:
    found: dict[str, Download] = {}
    with shop.store.workdir() as cache, shop.store.workdir() as output:
        for command in plan.commands:
            analysis = invocation(
                plan, shop, workspace, cache, [*command.arguments, "--nobuild", "--keep_going"]
            )
            while lacking := _analyse(shop, analysis, output):
                declared = declared_hashes([workspace, output / "base/external"])
                wanted = []
                for urls, repository in lacking.items():
                    if urls[0] in found:
                        raise _not_taken(repository, found[urls[0]])
                    sha256 = next((declared[key] for key in (*urls, repository) if key in declared), None)
                    wanted.append(Download("archive", urls[0], sha256, mirrors=urls[1:]))
                found |= {download.path: download for download in fill_cache(shop, cache, wanted)}
    return [found[url] for url in sorted(found)]


def lacking_files(lines: Iterable[str]) -> dict[tuple[str, ...], str]:
    """The addresses of each file that Bazel could not download, with the repository that wants it."""
    matches = (match for line in lines for match in _LACKING.finditer(line))
    return {tuple(match[1].split(", ")): match[2] for match in matches}


def declared_hashes(folders: Iterable[Path]) -> dict[str, str]:
    """The sha256 that Starlark files declare, by address and by repository name, where they spell it out.

    Bazel's message leaves it out, and with it a changed file is told from the right one at a mirror.
    """
    candidates: dict[str, set[str]] = {}
    for folder in filter(Path.is_dir, folders):
        for name, entry in walk(folder):
            if name.endswith(".bzl") or entry.name == "WORKSPACE":
                for key, sha256 in _declarations(read(Path(entry.path))):
                    candidates.setdefault(key, set()).add(sha256.lower())
    return {key: hashes.pop() for key, hashes in candidates.items() if len(hashes) == 1}


def _analyse(shop: Workshop, analysis: Invocation, output: Path) -> dict[tuple[str, ...], str]:
    lines: list[str] = []
    shop.reporter.status(f"analysing {next(word for word in analysis.arguments if word.startswith('//'))}")
    outcome = shop.run(bazel_job(shop, analysis, output, 1), check=False, on_line=lines.append)
    lacking = lacking_files(lines) if outcome.status else {}
    if outcome.status and not lacking:
        if unpinned := next(filter(None, map(_UNPINNED.search, lines)), None):
            raise BuildError(
                f"Bazel does not download @{unpinned[1]}: the source declares no hash for it",
                mend="pin a source that gives that repository a sha256",
            )
        errors = [line[:400] for line in lines if line.startswith(("ERROR", "Error in "))]
        raise BuildError(
            "Bazel cannot analyse the source",
            log=errors[:10] or lines[-20:],
            mend="check the release's labels and tools; a repository must be a download with a sha256, "
            "since Bazel has no network for git or Maven",
        )
    return lacking


def _not_taken(repository: str, download: Download) -> BuildError:
    return BuildError(
        f"Bazel does not accept {download.name} for @{repository}: the source declares another hash or none",
        log=[f"{download.path}: got sha256 {download.sha256}"],
        mend="point OPKILN_ARCHIVE_MIRRORS at the original, or pin a source that declares its hash",
    )


def _declarations(text: str) -> Iterator[tuple[str, str]]:
    """Each name or address with its declared hash. Python's parser reads Starlark; nothing is evaluated."""
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text))) if "sha256" in text else []
    constants = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def texts(node: ast.AST | None) -> list[str]:
        node = constants.get(node.id) if isinstance(node, ast.Name) else node
        items = node.elts if isinstance(node, ast.List) else [node]
        return [
            item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)
        ]

    for node in nodes:
        if isinstance(node, ast.Call):
            given = {keyword.arg: texts(keyword.value) for keyword in node.keywords}
            keys = [text for name in ("name", "url", "urls") for text in given.get(name, ())]
            yield from ((key, h) for h in given.get("sha256", ()) if _SHA256.fullmatch(h) for key in keys)
        elif isinstance(node, ast.Dict):  # rules_closure's form: {sha256: [addresses]}.
            for left, right in zip(node.keys, node.values, strict=True):
                yield from ((url, h) for h in texts(left) if _SHA256.fullmatch(h) for url in texts(right))
