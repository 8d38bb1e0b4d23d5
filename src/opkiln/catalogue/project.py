"""A project's catalogue: its own files over the built-in ones, and the builds that they describe."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from opkiln.catalogue.base import NAME, Document
from opkiln.catalogue.container import Container
from opkiln.catalogue.reader import decode, require_plain
from opkiln.catalogue.recipe import FILE_KEYS, Recipe
from opkiln.catalogue.release import Release
from opkiln.catalogue.target import DriverName, Target
from opkiln.catalogue.toolchain import LinuxToolchain
from opkiln.errors import InputError, suggest
from opkiln.resources import DATA

KINDS: dict[str, type[Document]] = {
    "recipes": Recipe,
    "targets": Target,
    "releases": Release,
    "containers": Container,
    "toolchains": LinuxToolchain,
}
YAML_ENDINGS = (".yaml", ".yml")
MAX_DEMO_BYTES = 32 * 2**20
"""Of a model's labels or picture."""
_NEED_THE_BACK_END = {"packed": "reads a packed model", "wheel": "has the calls that a wheel makes"}
_D = TypeVar("_D", bound=Document)


@dataclass(frozen=True)
class Build:
    """One recipe on one target, with every name resolved."""

    recipe: Recipe
    target: Target
    release: Release
    driver: DriverName
    catalogue: "Catalogue" = field(repr=False, compare=False)

    @property
    def id(self) -> str:
        """The same in selections, logs, CI and dist/."""
        return f"{self.recipe.name}/{self.target.name}"

    @property
    def where(self) -> str:
        """The line of the recipe that lists this target."""
        if self.target.name not in self.recipe.targets:  # A universal target has taken it in.
            return self.recipe.where("targets")
        return self.recipe.where("targets", self.recipe.targets.index(self.target.name))

    @property
    def siblings(self) -> list[Target]:
        """The recipe's targets with a library of their own for this operating system, and those it holds."""
        targets = map(self.catalogue.target, self.recipe.targets)
        own = [target for target in targets if target.os == self.target.os and target.driver != "universal"]
        held = [self.catalogue.target(name, self.target.where("holds")) for name in self.target.holds]
        return own + [target for target in held if all(target.kind != other.kind for other in own)]

    @property
    def xnnpack(self) -> str | None:
        """The container of XNNPACK's source, if the recipe's libraries have the CPU back end."""
        slim = self.release.slim
        wanted = self.recipe.library.backend == "xnnpack" and self.driver != "flex"
        return slim.xnnpack if slim and wanted else None

    @property
    def named_files(self) -> list[Path]:
        """Every model's samples, labels and picture, whether or not they exist or this build shows them."""
        names = [name for m in self.recipe.models.values() for name in (m.samples, m.labels, m.picture)]
        return [self.recipe.root / name for name in names if name]

    def model_file(self, model: str, key: str = "path") -> Path | None:
        """The existing file that one of a model's `FILE_KEYS` names, or None if it names none."""
        name: str | None = getattr(self.recipe.models[model], key)
        if name is None:
            return None
        path = self.recipe.root / name
        self._check_file(model, key)
        # A checkpoint may be named by the prefix of its files.
        if not path.exists() and not (key == "path" and Path(f"{path}.index").exists()):
            beside = path.parent.iterdir() if path.parent.is_dir() else ()
            names = [str(Path(name).with_name(other.name)) for other in beside]
            near = suggest(name, names)
            raise InputError(
                f'there is no file "{name}"',
                where=self.recipe.where("models", model, key),
                mend=near if near.endswith("?") else f"give a path relative to {self.recipe.root}",
            )
        return path

    def check_files(self) -> None:
        """Refuse any file of the recipe that may not be read, whether or not this build would read it."""
        for model in self.recipe.models:
            for key in FILE_KEYS:
                self._check_file(model, key)

    def _check_file(self, model: str, key: str) -> None:
        if name := getattr(self.recipe.models[model], key):
            path = self.recipe.root / name
            self.require_inside(path, "models", model, key)
            if key in ("labels", "picture") and path.exists():
                require_plain(path, self.catalogue.label(path), MAX_DEMO_BYTES)

    def require_inside(self, path: Path, *keys: str) -> None:
        """Refuse a file outside the recipe's project, if the catalogue is confined. `keys` give the line."""
        if self.catalogue.confined:
            _require_inside(path, self.recipe.root, self.recipe.where(*keys))

    def labels(self, model: str, copy: Path | None = None) -> list[str]:
        """A model's class names, from its file or a `copy` of it. A blank line among them is a class too."""
        path = self.model_file(model, "labels")
        if path is None:
            return []
        text = decode((copy or path).read_bytes(), self.catalogue.label(path)).rstrip()
        if not text:
            mend = "write one class name a line, or leave `labels` out"
            raise InputError("the file is empty", where=self.catalogue.label(path), mend=mend)
        return [line.strip() for line in text.split("\n")]


class Catalogue:
    """A project's files by name, read when first asked for, so one recipe's mistake stops no other."""

    def __init__(self, root: Path, *, confined: bool = False) -> None:
        self.root = root.resolve()
        self.confined = confined
        self.custom_ops: Path | None = None
        """A folder with a recipe's own ops, compiled for the pinned wheel, and their table."""
        self._loaded: dict[Path, Document] = {}

    @property
    def dist(self) -> Path:
        """Where builds are published, each under its id."""
        return self.root / "dist"

    def files(self, kind: str, *, own: bool = False) -> dict[str, Path]:
        """The files of one kind by name; with `own`, only the project's."""
        found: dict[str, Path] = {}
        for root in (self.root,) if own else (DATA, self.root):
            here: dict[str, Path] = {}
            for path in sorted((root / kind).glob("[!.]*")):
                if path.suffix.lower() not in YAML_ENDINGS or not path.is_file():
                    continue
                if other := here.get(path.stem):
                    raise InputError(
                        f"{other.name} has the same name", where=self.label(path), mend="keep one"
                    )
                here[path.stem] = path
            found.update(here)
        return dict(sorted(found.items()))

    def own_files(self) -> list[Path]:
        """The project's YAML files, locks and tables."""
        endings = (*YAML_ENDINGS, ".lock", ".json", ".json.gz", ".txt")
        patterns = [
            *(f"{kind}/*" for kind in KINDS),
            "releases/tables/*",
            "releases/slim/*",
            "toolchains/apple/*",
        ]
        found = [path for pattern in patterns for path in self.root.glob(pattern)]
        return sorted(path for path in found if path.name.lower().endswith(endings))

    def find(self, relative: str) -> Path | None:
        """A data file such as `releases/tables/x`: the project's, or else the built-in one."""
        return next((root / relative for root in (self.root, DATA) if (root / relative).exists()), None)

    def layers(self, relative: str) -> list[Path]:
        """The built-in data file or folder of that name, then the project's, as far as they exist."""
        return [root / relative for root in dict.fromkeys((DATA, self.root)) if (root / relative).exists()]

    def label(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def recipe(self, name: str, where: str | None = None) -> Recipe:
        return self._get(Recipe, "recipes", name, where)

    def target(self, name: str, where: str | None = None) -> Target:
        return self._get(Target, "targets", name, where)

    def container(self, name: str, where: str | None = None) -> Container:
        return self._get(Container, "containers", name, where)

    def toolchain(self, name: str, where: str | None = None) -> LinuxToolchain:
        return self._get(LinuxToolchain, "toolchains", name, where)

    def release(self, name: str, where: str | None = None) -> Release:
        """The release of that name. 1.1 also finds 1.1.0, and never 1.10."""
        known = self.files("releases")
        name = f"{name}.0" if name not in known and f"{name}.0" in known else name
        return self._get(Release, "releases", name, where)

    def build(self, recipe_name: str, target_name: str) -> Build:
        return self.builds(recipe_name, [target_name])[0]

    def builds(self, recipe_name: str | None = None, targets: Sequence[str] = ()) -> list[Build]:
        """The chosen builds. Without a recipe's name, those of all the project's own recipes."""
        if self.confined:
            for path in self.own_files():
                _require_inside(path, self.root, self.label(path))
        names = [recipe_name] if recipe_name else list(self.files("recipes", own=True))
        if not names:
            raise InputError(
                f"there are no recipes in {self.root / 'recipes'}",
                mend="start one with `opkiln init --model FILE`, or name a built-in one with --recipe: "
                + ", ".join(self.files("recipes")),
            )
        recipes = [self.recipe(name) for name in names]
        builds = [self._listed(recipe, index) for recipe in recipes for index in range(len(recipe.targets))]
        for name in targets:
            self.target(name)
            if all(build.target.name != name for build in builds):
                raise InputError(
                    f'"{name}" is not among the targets of {" or ".join(names)}',
                    where=recipes[0].where("targets"),
                    mend="add it to `targets`, or " + suggest("", [build.target.name for build in builds]),
                )
        return [build for build in builds if not targets or build.target.name in targets]

    def _listed(self, recipe: Recipe, index: int) -> Build:
        where = recipe.where("targets", index)
        if recipe.targets[index] in recipe.targets[:index]:
            raise InputError(
                f'the target "{recipe.targets[index]}" is listed twice', where=where, mend="keep one"
            )
        return self.resolve(recipe, self.target(recipe.targets[index], where), where)

    def resolve(self, recipe: Recipe, target: Target, where: str) -> Build:
        """The build of a target that the recipe need not list. `where` is the line that asks for it."""
        release = self.release(recipe.tensorflow, recipe.where("tensorflow"))
        for name, model in recipe.models.items():
            if model.producer:
                self.release(model.producer, recipe.where("models", name, "producer"))
        if recipe.litert_version:
            return Build(recipe, target, release, "flex", self)
        self._require_features(target, release, where)
        driver = self._driver(recipe, target, release, where)
        if target.os == "ios" and recipe.ios.deployment_target and release.slim_for(target):
            target = target.model_copy(update={"os_version": recipe.ios.deployment_target})
        build = Build(recipe, target, release, driver, self)
        _require_possible(build)
        return build

    def _require_features(self, target: Target, release: Release, where: str) -> None:
        if lacking := [feature for feature in target.requires if feature not in release.provides]:
            able = [
                n for n in self.files("releases") if set(target.requires) <= set(self.release(n).provides)
            ]
            raise InputError(
                f"{target.name} requires {' and '.join(lacking)}, which TensorFlow {release.name} lacks",
                where=where,
                mend="choose another target" + (f", or pin one of: {', '.join(able)}" if able else ""),
            )

    def _driver(self, recipe: Recipe, target: Target, release: Release, where: str) -> DriverName:
        if target.driver:
            return target.driver
        if set(recipe.artifacts) == {"graphs"}:
            return "exports"
        if target.os in release.drivers:
            return release.drivers[target.os]
        able = [name for name in self.files("releases") if target.os in self.release(name).drivers]
        raise InputError(
            f"opkiln cannot build TensorFlow {release.name}'s library for {target.os}",
            where=where,
            mend=f"set `artifacts: [graphs]`, or pin one of: {', '.join(able)}",
        )

    def _get(self, model: type[_D], kind: str, name: str, where: str | None) -> _D:
        known = self.files(kind)
        if name not in known:
            mend = _for_unknown_release(name, known) if model is Release else suggest(name, known)
            raise InputError(f'there is no {kind.removesuffix("s")} "{name}"', where=where, mend=mend)
        path = known[name]
        if not NAME.fullmatch(name):
            raise InputError(
                "the file's name may hold only letters, digits and . _ + -",
                where=self.label(path),
                mend="rename it",
            )
        document = self._loaded.get(path)
        if not isinstance(document, model):
            document = self._loaded[path] = model.load(path, self.label(path))
        return document


def _require_possible(build: Build) -> None:
    """Refuse artifacts and custom ops that this release and driver cannot make."""
    recipe, release = build.recipe, build.release
    for artifact, purpose in _NEED_THE_BACK_END.items():
        if artifact in recipe.artifacts and not build.xnnpack:
            raise InputError(
                f"only a library with the xnnpack back end {purpose}",
                where=recipe.where("artifacts", recipe.artifacts.index(artifact)),
                mend=f"remove `{artifact}`, or pin TensorFlow 2.14.1 and leave out `backend: eigen`",
            )
    takes_ops = (
        release.slim and release.slim.wheel_headers and build.driver in ("slim", "universal", "exports")
    )
    if recipe.custom_ops and not takes_ops:
        raise InputError(
            f"custom ops cannot be built for TensorFlow {release.name} on {build.target.name}",
            where=recipe.where("custom_ops"),
            mend="pin TensorFlow 2.14.1, with only targets that run its library or its graphs",
        )


def _for_unknown_release(name: str, known: Collection[str]) -> str:
    """The mend. A version that only looks alike is never offered: 1.12.0 is no misspelling of 1.1.0."""
    found = re.fullmatch(r"[vr]?(([1-9][0-9]?\.[0-9]{1,3})(?:\.[0-9]{1,3})?)", name.strip(), re.IGNORECASE)
    if not found:
        return f"{suggest(name, known)} (`opkiln add-release --tensorflow VERSION` adds a published version)"
    version, series = found.groups()
    if version in known:
        return f'did you mean "{version}"?'
    add = f"add it to the project with `opkiln add-release --tensorflow {version}`"
    if same := [other for other in known if f"{other}.".startswith(f"{series}.")]:
        return f'did you mean "{same[-1]}"? If not, {add}'
    return f"{add}, or {suggest('', known)}"


def _require_inside(path: Path, project: Path, where: str) -> None:
    """Refuse a path that leads out of the project, or a folder with a link that does."""
    top, pending, seen = Path(os.path.realpath(project)), [path], set()
    while pending:
        path = pending.pop()
        real = Path(os.path.realpath(path))
        # A CI runner keeps its token in .git/config.
        if not real.is_relative_to(top) or ".git" in real.relative_to(top).parts:
            raise InputError(
                f"{os.path.relpath(path, project)} leads outside the project's files, "
                "which OPKILN_PROJECT_FILES_ONLY forbids",
                where=where,
                mend="put the file itself into the project, or give the model a `url`",
            )
        if real.is_dir() and real not in seen:
            seen.add(real)
            pending += [child for child in path.iterdir() if child.name != ".git" or child.is_symlink()]
