"""Build the jar, the AAR and the unsigned demo around finished libraries, with Bazel, and check them."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opkiln.bazel.invocation import Invocation, run_bazel
from opkiln.bazel.templates import Repository, render, render_workspace
from opkiln.platforms.android.apk import check_package
from opkiln.platforms.android.jni import check_jni
from opkiln.resources import DATA
from opkiln.store.files import write_whole
from opkiln.workshop import Workshop

TOOLS, TOOLS_PATH = "android-tools", "/sdk"
LIBRARY = "libtensorflow_inference.so"
JAR = "libandroid_tensorflow_inference_java.jar"
AAR = "tensorflow_inference.aar"
UNSIGNED = "demo_unsigned.apk"

_LABELS = {JAR: "//:android_tensorflow_inference_java", AAR: "//:tensorflow_inference", UNSIGNED: "//:demo"}
_SOURCES = "/sources"
OVERLAY = {
    ".": DATA / "bazel/android",
    "stubs": DATA / "bazel/stubs",
    "gpu": DATA / "bazel/gpu/java",
    "demo": DATA / "demos/android",
}
"""The folders that make up the workspace, by their place in it."""


@dataclass(frozen=True)
class App:
    bazel: str
    """The container that holds Bazel and a JDK."""
    sources: str
    """The container that holds TensorFlow's source: the same that the libraries were built from."""
    app_id: str
    label: str
    api_level: int
    native_libraries: tuple[str, ...] = ()
    """The vendor's libraries that a GPU build opens at run time."""

    @property
    def containers(self) -> list[str]:
        return [self.bazel, self.sources, TOOLS]

    def rendered(self, products: Sequence[str] = tuple(_LABELS)) -> dict[str, str]:
        trees = [
            Repository("new_local_repository", name, {"path": path, "build_file": f"//:{name}.BUILD"})
            for name, path in {"sources": _SOURCES, "sdk": TOOLS_PATH}.items()
        ]
        stubs = [
            Repository("local_repository", name, {"path": f"stubs/{name}"})
            for name in ("local_jdk", "rules_cc", "rules_java")
        ]
        return {
            "WORKSPACE": render_workspace(trees + stubs),
            ".bazelrc": render("bazel/android/bazelrc"),
            "commands.txt": "".join(shlex.join(["bazel", "build", _LABELS[p]]) + "\n" for p in products),
            "AndroidManifest.xml": render("bazel/android/AndroidManifest.xml.tmpl", **vars(self)),
            "demo/AndroidManifest.xml": render("demos/android/AndroidManifest.xml.tmpl", **vars(self)),
        }

    def build(
        self, shop: Workshop, libraries: Mapping[str, Path], assets: Mapping[str, bytes], to: Path
    ) -> list[str]:
        """Leaves JAR and AAR in `to`, and UNSIGNED if there are assets. Returns the checks passed."""
        products = [JAR, AAR, UNSIGNED] if assets else [JAR, AAR]
        with shop.store.workdir() as workspace:
            self._write(workspace, libraries, assets)
            mounts = [shop.mount(self.sources, _SOURCES), shop.mount(TOOLS, TOOLS_PATH)]
            labels = [_LABELS[product] for product in products]
            # The JDK is not an input that Bazel can see, so only opkiln's own step cache may keep these.
            with run_bazel(shop, Invocation(self.bazel, workspace, labels, mounts, cached=False)) as built:
                for product in products:
                    shutil.copyfile(built.bin / product, to / product)
        optional = () if self.native_libraries else ("org/opkiln/gpu/",)
        checks = {check_jni(to / JAR, library, optional=optional) for library in libraries.values()}
        return [*sorted(checks), *check_package(to / AAR, list(libraries), [LIBRARY])]

    def _write(self, workspace: Path, libraries: Mapping[str, Path], assets: Mapping[str, bytes]) -> None:
        for place, folder in OVERLAY.items():
            shutil.copytree(folder, workspace / place, dirs_exist_ok=True)
        files = {name: text.encode() for name, text in self.rendered().items()}
        files |= {f"jni/{abi}/{LIBRARY}": path.read_bytes() for abi, path in libraries.items()}
        files |= {f"assets/{name}": data for name, data in assets.items()}
        for name, data in files.items():
            write_whole(workspace / name, data)
