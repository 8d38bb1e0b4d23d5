"""The containers of a build: checked against what the release claims of them, and put together for Bazel."""

import re
from collections.abc import Sequence
from pathlib import Path

from opkiln.bazel.invocation import OUTPUT, Invocation
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.upstream.plan import NDK, SDK, Plan
from opkiln.errors import InputError
from opkiln.graphs.ir.tables import version_key
from opkiln.workshop import Workshop

_DOWNLOADS = "/downloads"
_ASK_VERSIONS = 'echo "python: $(python -V 2>&1)"; echo "jdk: $(javac -version 2>&1)"'


def containers(plan: Plan) -> list[str]:
    pinned_ndk = dict.fromkeys(plan.ndk.containers, "ndk")
    keys = {plan.container: "container", plan.sdk_container: "build_tools", **pinned_ndk}
    for name, key in keys.items():
        if name not in plan.build.catalogue.files("containers"):
            raise InputError(
                f'there is no container "{name}"',
                where=plan.where("bazel" if key == "container" and not plan.tools.container else key),
                mend=f"write containers/{name}.yaml, starting from the built-in one of another version",
            )
    return list(keys)


def check_tools(plan: Plan, shop: Workshop) -> dict[str, str]:
    """Check the versions that are really there, since a mismatch would show only an hour into compiling."""
    ndk = plan.ndk.chosen(shop)
    if not (ndk.home / f"platforms/android-{plan.ndk_api_level}").is_dir():
        levels = sorted((path.name for path in ndk.home.glob("platforms/android-*")), key=version_key)
        raise InputError(
            f"NDK {ndk.name} has no API level {plan.ndk_api_level}",
            where=plan.where("ndk_api_level"),
            mend=f"use one that it has: {', '.join(levels) or 'none'}",
        )
    said = "\n".join(shop.run(Job(plan.container, ["sh", "-c", _ASK_VERSIONS]), check=False).lines)
    locked = {package.name: package.version for package in shop.lock(plan.container).packages}
    found = {
        "bazel": locked.get("bazel"),
        "jdk": _first(r"javac (?:1\.)?(\d+)", said),
        "python": _first(r"python: Python (\d+\.\d+)", said),
    }
    for key, title in (("python", "`python`"), ("jdk", "JDK"), ("bazel", "Bazel")):
        wanted = getattr(plan.tools, key)
        if wanted and found[key] != str(wanted):
            has = f"{title} {found[key]}" if found[key] else f"no {title}"
            raise InputError(
                f"the container {plan.container} has {has}, and this build needs {title} {wanted}",
                where=plan.build.catalogue.container(plan.container).where(),
                mend=f"put that version in the container, or change `{key}` at {plan.where(key)}",
            )
    versions = {key: version for key, version in found.items() if version}
    return versions | {"ndk": ndk.revision, "build_tools": plan.tools.build_tools}


def invocation(
    plan: Plan, shop: Workshop, workspace: Path, downloads: Path, arguments: Sequence[str]
) -> Invocation:
    """A `bazel build`. Bazel looks in `downloads`, by sha256, before it tries the network."""
    from_conda = any(p.name == "bazel" and p.ecosystem == "conda" for p in shop.lock(plan.container).packages)
    return Invocation(
        plan.container,
        workspace,
        # The flag's first name, which Bazel has known since 0.4.1.
        [*arguments, f"--experimental_repository_cache={_DOWNLOADS}"],
        mounts=[
            shop.mount(plan.sdk_container, SDK),
            Mount(plan.ndk.chosen(shop).home, NDK),
            Mount(downloads, _DOWNLOADS, writable=True),
        ],
        program=None if from_conda else ["bazel", "--batch", f"--output_user_root={OUTPUT}/user"],
        # Bazel's caches do not see the container's own compiler, which these rules use for their tools.
        cached=False,
    )


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None
