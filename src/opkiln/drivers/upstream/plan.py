"""A build by the source's own rules: its tools, its commands, and what opkiln adds to its files."""

import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath

from opkiln.bazel.templates import Repository, render, render_workspace
from opkiln.catalogue.project import Build
from opkiln.catalogue.upstream import Source, UpstreamRelease
from opkiln.drivers.extra_ops import check_extra_ops
from opkiln.drivers.upstream import compatibility
from opkiln.errors import InputError
from opkiln.platforms.android.abis import Abi, abi_of
from opkiln.platforms.android.ndk import NdkChoice

SDK, NDK = "/android-sdk", "/android-ndk"
_FIRST_64_BIT_API = 21
_DEFAULT_APK_ABI = "armeabi-v7a"


@dataclass(frozen=True)
class BazelCommand:
    arguments: tuple[str, ...]
    """What follows `bazel build`."""
    output: PurePosixPath
    """The file that it makes, under bazel-bin."""

    @property
    def line(self) -> str:
        return shlex.join(["bazel", "build", *self.arguments])


@dataclass(frozen=True)
class Plan:
    build: Build
    source: Source
    tools: UpstreamRelease
    """The release's, with the recipe's choices on top."""
    abi: Abi

    def where(self, key: str) -> str:
        """The line that chose a tool."""
        chooser = self.build.recipe if getattr(self.build.recipe.upstream, key) else self.build.release
        return chooser.where("upstream", key)

    @property
    def container(self) -> str:
        return self.tools.container or f"bazel-{self.tools.bazel}"

    @property
    def ndk(self) -> NdkChoice:
        tensorflow, bazel = self.build.release.version, self.tools.bazel
        purpose = f"TensorFlow {tensorflow} with Bazel {bazel}"
        return NdkChoice(
            f"android-ndk-{self.tools.ndk}", *compatibility.ndk_range(tensorflow, bazel), purpose
        )

    @property
    def sdk_container(self) -> str:
        return f"android-sdk-{self.tools.sdk_api_level}-{self.tools.build_tools}"

    @property
    def ndk_api_level(self) -> int:
        return max(self.tools.ndk_api_level, _FIRST_64_BIT_API if self.abi.bits == 64 else 0)

    @property
    def cache_path(self) -> str:
        """Where RenderScript may write: only the app's own data folder."""
        return f"/data/data/{self.build.recipe.app_id}/cache"

    @property
    def library(self) -> BazelCommand:
        crosstool = (
            "--crosstool_top=//external:android/crosstool",
            "--host_crosstool_top=@bazel_tools//tools/cpp:toolchain",
            f"--cpu={self.abi.name}",
        )
        return BazelCommand(("-c", "opt", self.tools.library, *crosstool), _output(self.tools.library, "{}"))

    @property
    def jar(self) -> BazelCommand:
        return BazelCommand((self.tools.jar,), _output(self.tools.jar, "lib{}.jar"))

    @property
    def demo(self) -> BazelCommand:
        abi = [] if self.abi.name == _DEFAULT_APK_ABI else [f"--fat_apk_cpu={self.abi.name}"]
        return BazelCommand(("-c", "opt", self.tools.demo, *abi), _output(self.tools.demo, "{}.apk"))

    @property
    def has_demo(self) -> bool:
        return "demo" in self.build.recipe.artifacts

    @property
    def commands(self) -> list[BazelCommand]:
        return [self.library, self.jar, *([self.demo] if self.has_demo else [])]

    def workspace(self, base: str) -> str:
        """The source's own WORKSPACE, `base`, with the SDK and NDK added."""
        sdk = {"api_level": self.tools.sdk_api_level, "build_tools_version": self.tools.build_tools}
        repositories = [
            Repository("android_sdk_repository", "androidsdk", {"path": SDK, **sdk}),
            Repository(
                "android_ndk_repository", "androidndk", {"path": NDK, "api_level": self.ndk_api_level}
            ),
        ]
        return render_workspace(repositories, base)

    def bazelrc(self, base: str) -> str:
        flags = [*(f"--copt={flag}" for flag in self.build.target.flags), *self.tools.flags]
        return render(
            "bazel/upstream.bazelrc.tmpl",
            base=base.rstrip("\n"),
            is_64_bit=self.abi.bits == 64,
            flags=[shlex.quote(flag) for flag in flags],
        )


def plan_of(build: Build) -> Plan:
    """Plan a build, and refuse what is known to fail before anything is fetched."""
    release, target = build.release, build.target
    if release.upstream is None or release.source is None:
        raise InputError(
            f"the upstream driver needs the keys `source` and `upstream` in the release {release.name}",
            where=release.where("drivers"),
            mend="add them, as in the built-in release 1.1.0",
        )
    chosen = build.recipe.upstream.model_dump(exclude_none=True)
    chosen["flags"] = (*release.upstream.flags, *chosen["flags"])
    plan = Plan(build, release.source, release.upstream.model_copy(update=chosen), abi_of(target))

    if plan.tools.abis and target.abi not in plan.tools.abis:
        raise InputError(
            f"{release.name} builds only for {', '.join(plan.tools.abis)}, not for {target.abi}",
            where=build.where,
            mend="choose a target with that ABI, or another release",
        )
    if conflict := next(compatibility.conflicts(release.version, plan.tools, demo=plan.has_demo), None):
        key, cause, mend = conflict
        raise InputError(cause, where=plan.where(key), mend=mend)
    if target.api_level and plan.ndk_api_level > target.api_level:
        raise InputError(
            f"code compiled for API level {plan.ndk_api_level} may not load on {target.name}, "
            f"which starts at {target.api_level}",
            where=plan.where("ndk_api_level"),
            mend="lower ndk_api_level, or raise the target's api_level",
        )
    check_extra_ops(build)
    return plan


def _output(label: str, pattern: str) -> PurePosixPath:
    package, name = label.removeprefix("//").split(":")
    return PurePosixPath(package, pattern.format(name))
