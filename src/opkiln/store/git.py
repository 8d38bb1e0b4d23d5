"""A git commit as a download: a tar of its files, which is then kept, vendored and checked like any other.

This runs the machine's own git, so its proxy settings and credentials apply.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from opkiln.errors import InputError, MachineError, suggest
from opkiln.store.sources import without_secrets

COMMIT = re.compile("[0-9a-f]{40}")
TOP = "source"
"""The one folder at the top of the tar."""

# Neither the repository's attributes nor the user's configuration may change a file on its way out.
_AS_COMMITTED = "* -export-ignore -export-subst -text -filter -ident -working-tree-encoding\n"


def resolve(url: str, ref: str) -> str:
    """The commit that a branch or tag points at now."""
    if COMMIT.fullmatch(ref.lower()):
        return ref.lower()
    listed = _git(url, "ls-remote", "--heads", "--tags", "--", url)
    commits = {name: commit for commit, name in (line.split("\t") for line in listed.splitlines())}
    for name in (f"refs/heads/{ref}", f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}"):
        if name in commits:
            return commits[name]
    known = [name.split("/", 2)[2] for name in commits if not name.endswith("^{}")]
    raise InputError(f'{without_secrets(url)} has no branch or tag "{ref}"', mend=suggest(ref, known))


def export(address: str, to: Path) -> None:
    """Write the tar of `address`, which is URL#COMMIT. Git itself checks the files against the commit."""
    url, _, commit = address.rpartition("#")
    with tempfile.TemporaryDirectory(dir=to.parent) as folder:
        _git(url, "init", "--bare", "--template=", folder)
        Path(folder, "info").mkdir(exist_ok=True)
        Path(folder, "info", "attributes").write_text(_AS_COMMITTED)
        here = ("--git-dir", folder, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "tar.umask=022")
        try:
            _git(url, *here, "fetch", "--depth=1", "--", url, commit)
        except MachineError:
            # Older and plain-file servers give only whole branches.
            _git(url, *here, "fetch", "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        try:
            _git(url, *here, "archive", "--format=tar", f"--prefix={TOP}/", f"--output={to}", "--", commit)
        except MachineError:
            raise MachineError(
                f"{without_secrets(url)} does not hold the commit {commit}",
                mend="use a bundle from `opkiln vendor`, or pin another commit with `opkiln lock --update`",
            ) from None


def _git(url: str, *arguments: str) -> str:
    if not shutil.which("git"):
        raise MachineError(f"git is needed to fetch {without_secrets(url)}", mend="install git")
    # Inside a git hook, these would point at the user's own repository.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    env = {name: value for name, value in os.environ.items() if name not in inherited}
    done = subprocess.run(
        ["git", *arguments],
        env=env | {"GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise MachineError(
            f"cannot fetch {without_secrets(url)}",
            log=[without_secrets(line) for line in done.stderr.splitlines()[-5:]],
            mend="check the address, the network and git's credentials, or use a bundle from `opkiln vendor`",
        )
    return done.stdout
