"""The keys of a build by TensorFlow's own rules: where a release's source is, and which tools compile it."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from opkiln.catalogue.base import Name, Section, Sha256, Url, matching

GitUrl = Annotated[
    str, matching(r"((https?|ssh|file)://|\w[\w.-]*@\w[\w.-]*:)[^\s#]+", "an https, ssh or file:// address")
]
GitRef = Annotated[str, matching(r"\w[\w./+-]{0,199}", "a branch, a tag or a whole commit hash")]
Version = Annotated[str, matching(r"[0-9]{1,4}(\.[0-9]{1,4}){2}", "a version such as 0.4.3")]
PythonVersion = Annotated[str, matching(r"[23]\.[0-9]{1,2}", "a Python version such as 2.7")]
NdkName = Annotated[
    str, AfterValidator(str.lower), matching("r[0-9]{1,2}[a-z]?", "an NDK revision such as r12b")
]
ApiLevel = Annotated[int, Field(ge=9, le=99)]
Label = Annotated[str, matching(r"//\w[\w-]*(/\w[\w.-]*)*:\w[\w.+-]*", "a Bazel label such as //a/b:c")]
Flag = Annotated[str, matching(r"--\w[^\r\n\0]*", "one Bazel flag such as --copt=-Os")]


class Source(Section):
    git: GitUrl | None = None
    """A git repository. Needs `ref`."""
    ref: GitRef | None = None
    """A branch, tag or commit. `lock` pins it to a commit."""
    url: Url | None = None
    """An archive with one top folder, instead of `git`. Needs `sha256`."""
    sha256: Sha256 | None = None
    """The hash of the file at `url`."""
    mirrors: tuple[Url, ...] = ()
    """Further addresses of that file."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.model_dump(exclude_defaults=True).keys() not in (
            {"git", "ref"},
            {"url", "sha256"},
            {"url", "sha256", "mirrors"},
        ):
            raise ValueError("give either `git` and `ref`, or `url` and `sha256`")
        return self


class UpstreamRelease(Section):
    bazel: Version
    """The version of Bazel."""
    bad_bazel: tuple[Version, ...] = ()
    """Versions of Bazel that this source is known to fail with, besides those that its base does."""
    container: Name | None = None
    """The container with Bazel, the JDK, Python and a host compiler. By default `bazel-<bazel>`."""
    jdk: int
    """The major version of that container's JDK."""
    python: PythonVersion | None = None
    """The version of that container's `python`, if the build runs one."""
    ndk: NdkName
    """The NDK, which is the container `android-ndk-<ndk>` unless ANDROID_NDK_HOME is set."""
    ndk_api_level: ApiLevel
    """The API level that native code is compiled for. 64-bit ABIs get at least 21."""
    sdk_api_level: ApiLevel
    """The API level that Java is compiled against."""
    build_tools: Version
    """The SDK's build-tools. The SDK is the container `android-sdk-<sdk_api_level>-<build_tools>`."""
    abis: tuple[Name, ...] = ()
    """The only ABIs that this source builds for, if it is limited."""
    flags: tuple[Flag, ...] = ()
    """Further flags of `bazel build`."""
    library: Label = "//tensorflow/contrib/android:libtensorflow_inference.so"
    """The native library's label."""
    jar: Label = "//tensorflow/contrib/android:android_tensorflow_inference_java"
    """The Java library's label."""
    demo: Label = "//tensorflow/examples/android:tensorflow_demo"
    """The demo app's label."""
    renderscript: tuple[Literal["MatMul", "Conv2D"], ...] = ()
    """The ops that this branch of RSTensorFlow hands to RenderScript."""


class UpstreamChoices(Section):
    bazel: Version | None = None
    """Another Bazel than the release's, in the container `bazel-<bazel>`."""
    container: Name | None = None
    """Another container with Bazel, the JDK, Python and a host compiler."""
    jdk: int | None = None
    """The major version of that container's JDK."""
    python: PythonVersion | None = None
    """The version of that container's `python`."""
    ndk: NdkName | None = None
    """Another NDK than the release's, in the container `android-ndk-<ndk>`."""
    ndk_api_level: ApiLevel | None = None
    """Another API level for native code."""
    sdk_api_level: ApiLevel | None = None
    """Another API level for Java."""
    build_tools: Version | None = None
    """Other SDK build-tools."""
    flags: tuple[Flag, ...] = ()
    """Flags of `bazel build`, added to the release's."""
