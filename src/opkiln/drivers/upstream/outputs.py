"""What Bazel made is inspected before it is published. Nothing here runs it: that takes a phone."""

import shutil
import zipfile
from pathlib import Path

from opkiln.digests import walk
from opkiln.drivers.upstream.plan import Plan
from opkiln.errors import BuildError
from opkiln.platforms.android.apk import SYSTEM_LIBRARIES, check_library, check_package
from opkiln.platforms.android.jni import check_jni
from opkiln.platforms.elf import read_facts


def add_companions(library: Path, tree: Path) -> None:
    """Put the prebuilt libraries that it links, such as RenderScript's, beside it."""
    prebuilt = {
        entry.name: entry.path
        for name, entry in walk(tree)
        if name.endswith(".so") and entry.is_file(follow_symlinks=False)
    }
    pending = [library]
    while pending:
        for name in read_facts(pending.pop()).needed:
            if name in prebuilt and name not in SYSTEM_LIBRARIES and not library.with_name(name).exists():
                pending.append(shutil.copyfile(prebuilt[name], library.with_name(name)))


def check_libraries(plan: Plan, folder: Path) -> list[str]:
    library, jar = folder / plan.library.output.name, folder / plan.jar.output.name
    files = {path.name: path.read_bytes() for path in sorted(folder.glob("*.so"))}
    checks = [check for name, data in files.items() for check in check_library(name, data, plan.abi, files)]
    return [*checks, check_jni(jar, library), *check_cache_path(plan, library.name, files[library.name])]


def check_demo(plan: Plan, apk: Path, jar: Path, scratch: Path) -> list[str]:
    """Check the APK and its library, which is compiled apart from the published one."""
    name = plan.library.output.name
    checks = check_package(apk, [plan.abi.name], [name, "libtensorflow_demo.so"])
    with zipfile.ZipFile(apk) as archive:
        data = archive.read(f"lib/{plan.abi.name}/{name}")
    (scratch / name).write_bytes(data)
    check_jni(jar, scratch / name)
    return [*checks, *check_cache_path(plan, f"the library in {apk.name}", data)]


def check_cache_path(plan: Plan, name: str, data: bytes) -> list[str]:
    """Require RenderScript's cache folder, which in a stripped library is the only sign of the offload."""
    if not plan.tools.renderscript:
        return []
    if plan.cache_path.encode() + b"\0" not in data:
        raise BuildError(
            f"{name} does not hold {plan.cache_path}, so RenderScript is left out or would crash this app",
            where=plan.build.release.where("source"),
            mend=f"pin a branch whose kernels offload {' and '.join(plan.tools.renderscript)}",
        )
    return [f"{name} holds RenderScript's cache folder, {plan.cache_path}"]
