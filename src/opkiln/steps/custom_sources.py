"""The files of a recipe's `custom_ops`, how a compiler is given them, and its errors in the user's terms."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from opkiln.catalogue.project import Build
from opkiln.catalogue.reader import require_plain
from opkiln.errors import BuildError, InputError, suggest
from opkiln.steps.inputs import UserFiles, files_under

MOST_FILES, MOST_BYTES = 500, 16 * 2**20
_LANGUAGES = {".cc": "cc", ".cpp": "cc", ".cxx": "cc", ".c": "c"}
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc")
_NOT_FOR_A_DEVICE = re.compile(r"(_test|\.cu)\.\w+$")
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*"([^"\n\0]{1,255})"')


@dataclass(frozen=True)
class CustomSources:
    languages: Mapping[str, str | None]
    """By path from the top of the project: `c`, `cc`, or None for a file that is only included."""

    @property
    def top(self) -> PurePosixPath:
        """Where the project lies in the staged tree: deep enough for the files that are above it."""
        above = max(PurePosixPath(name).parts.count("..") for name in self.languages)
        return PurePosixPath("src", *["_"] * above)

    def place(self, name: str) -> str:
        """A file's path in the staged tree, in characters that Bazel takes."""
        path = os.path.normpath(self.top / name)
        return re.sub(r"[^A-Za-z0-9_./+-]", lambda odd: f"+{ord(odd[0]):x}+", path)

    @property
    def compiled(self) -> dict[str, str]:
        """By place, the language of each translation unit."""
        return {self.place(name): language for name, language in self.languages.items() if language}

    def files(self, root: Path) -> list[UserFiles]:
        paths = {name: Path(os.path.normpath(root / name)) for name in self.languages}
        return [UserFiles(name, path, (path,)) for name, path in paths.items()]

    def blame(self, log: Sequence[str], purpose: str, mend: str) -> BuildError | None:
        """The first error in a compiler's log, if that names one of these files."""
        names = {self.place(name): name for name in self.languages}
        places = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        staged = re.compile(rf"[^\s'\"(]*?\b({places})(?![\w.])")
        own = re.compile(rf"\b({places}):(\d+)")
        first = next((at for at, line in enumerate(log) if re.search("(^|: )(fatal )?error: ", line)), None)
        if first is None:
            return None
        # An error in TensorFlow's headers leads to the user's line by notes after it, or includes before.
        near = [*log[first : first + 60], *reversed(log[max(first - 30, 0) : first])]
        if not (found := next(filter(None, map(own.search, near)), None)):
            return None
        return BuildError(
            f"it does not compile {purpose}: {log[first].partition('error: ')[2]}",
            where=f"{names[found[1]]}:{found[2]}",
            log=[staged.sub(lambda match: names[match[1]], line)[:300] for line in log[first : first + 12]],
            mend=mend,
        )


def custom_sources(build: Build) -> CustomSources:
    """What the recipe lists, and the project's files that those include in quotes."""
    root, found = build.recipe.root, dict[str, str | None]()
    waiting = list(_listed(build))
    for path, language in waiting:
        name = Path(os.path.relpath(path, root)).as_posix()
        if name in found:
            continue
        if len(found) == MOST_FILES:
            cause = f"the custom ops are made of more than {MOST_FILES} files"
            raise InputError(cause, where=build.recipe.where("custom_ops"), mend="list only the ops' sources")
        build.require_inside(path, "custom_ops")
        require_plain(path, name, MOST_BYTES)
        found[name] = language
        for included in map(os.fsdecode, _INCLUDE.findall(path.read_bytes())):
            paths = [Path(os.path.normpath(folder / included)) for folder in (path.parent, root)]
            waiting += [(header, None) for header in paths if header.is_file()][:1]
    if not any(found.values()):
        cause = "`custom_ops` holds no source file"
        raise InputError(cause, where=build.recipe.where("custom_ops"), mend="list each op's .cc file")
    return CustomSources({name: found[name] for name in sorted(found)})


def _listed(build: Build) -> Iterator[tuple[Path, str | None]]:
    for number, name in enumerate(build.recipe.custom_ops):
        path = Path(os.path.normpath(build.recipe.root / name))
        where = build.recipe.where("custom_ops", number)
        if path.is_dir():
            for file in files_under(path).values():
                if file.suffix.lower() in _LANGUAGES and not _NOT_FOR_A_DEVICE.search(file.name.lower()):
                    yield file, _LANGUAGES[file.suffix.lower()]
        elif not path.exists():
            beside = path.parent.iterdir() if path.parent.is_dir() else ()
            near = suggest(name, [str(Path(name).with_name(other.name)) for other in beside])
            mend = near if near.endswith("?") else f"give a path relative to {build.recipe.root}"
            raise InputError(f'there is no file "{name}"', where=where, mend=mend)
        elif path.suffix.lower() in (*_LANGUAGES, *_HEADERS):
            yield path, _LANGUAGES.get(path.suffix.lower())
        else:
            mend = "list the op's .cc, .cpp, .cxx or .c files: it is compiled anew for each target"
            raise InputError(f'"{name}" is not C or C++ source', where=where, mend=mend)
