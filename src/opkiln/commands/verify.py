"""The `verify` command."""

import math
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln import units
from opkiln.commands.support import command, open_shop, print_json, print_table, required
from opkiln.errors import InputError

if TYPE_CHECKING:
    from opkiln.pipeline.verify import Check, Verified


@command(
    examples=[
        "--recipe classifier --target linux-armv7 --device ssh://pi@board",
        "--recipe classifier --target android-arm64-v8a --device adb",
    ],
    recipe="A recipe's name. Default: the project's only one.",
    target="A target's name. Default: the recipe's only one.",
    device="adb, adb:SERIAL, or ssh://[USER@]HOST[:PORT][/FOLDER]. Required.",
    timeout="The seconds that one copy or one run may take. Default: 600.",
    junit="Also write the outcome to this file as JUnit XML.",
)
def verify(
    _: Context,
    recipe: str | None = None,
    target: str | None = None,
    device: str | None = None,
    timeout: str = "600",
    engine: str | None = None,
    offline: bool = False,
    json: bool = False,
    junit: str | None = None,
) -> None:
    """Prove a published build on your own phone or board, and time it there."""
    from opkiln.devices.address import device_at
    from opkiln.pipeline import summary
    from opkiln.pipeline import verify as pipeline
    from opkiln.store.destinations import file_path

    reached = device_at(required(device, "--device"), _seconds(timeout))
    with open_shop(engine, offline) as shop:
        build = pipeline.only_build(shop.catalogue, recipe, target)
        report = None
        if junit:
            published = shop.catalogue.dist / build.id
            report = summary.junit_destination(file_path(junit), [build], shop, [published])
        verified = pipeline.verify(build, shop, reached)
    if json:
        print_json(_as_data(verified))
    else:
        _print(verified)
    if report:
        cases = [summary.Case(verified.id, each.name, each.seconds, each.failure) for each in verified.checks]
        report.write(summary.junit_of(cases))
    for failure in verified.failures:
        print(f"error: {failure}", file=sys.stderr)
    if verified.failures:
        raise Exit(code=min(failure.exit_code for failure in verified.failures))


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise InputError(f'--timeout cannot be "{text}"', mend="give seconds, from above 0 to 86400")
    return seconds


def _as_data(verified: "Verified") -> dict[str, object]:
    return {
        "id": verified.id,
        "device": verified.device,
        "system": verified.system,
        "passed": verified.passed,
        "checks": [_check_as_data(check) for check in verified.checks],
    }


def _check_as_data(check: "Check") -> dict[str, object]:
    failure = str(check.failure) if check.failure else None
    data: dict[str, object] = {"name": check.name, "passed": not check.failure, "failure": failure}
    if check.model:
        data.update(model=check.model, max_abs_error=check.max_abs_error)
    if check.timing:
        data.update(asdict(check.timing))
    if check.gpu_mode:
        data.update(gpu_mode=check.gpu_mode, gpu=asdict(check.gpu) if check.gpu else None)
    return data


def _print(verified: "Verified") -> None:
    system = f" ({verified.system})" if verified.system else ""
    print(f"{verified.id} on {verified.device}{system}: {'proven' if verified.passed else 'failed'}")
    if rows := [_row(check) for check in verified.checks if check.model]:
        print_table([("model", "error", "load", "first run", "run", "peak memory", ""), *rows], indent="  ")


def _row(check: "Check") -> tuple[str, ...]:
    timing, gpu, remark = check.timing, check.gpu, ""
    if not timing:
        return (check.name, "failed", *[""] * 5)
    if gpu and gpu.has_device:
        remark = f"{gpu.on_device} ops on {gpu.status}"
        remark += f"; {gpu.errors} errors, after which the CPU ran them" if gpu.errors else ""
    elif gpu and gpu.has_device is False:
        remark = f"all on the CPU: {gpu.status}"
    return (
        check.name,
        f"{check.max_abs_error:.2g}",
        *(f"{ms:.3f} ms" for ms in (timing.load_ms, timing.first_run_ms, timing.run_ms)),
        units.size(timing.peak_memory_bytes) if timing.peak_memory_bytes else "",
        remark,
    )
