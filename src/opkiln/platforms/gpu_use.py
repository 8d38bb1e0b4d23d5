"""Read what the demo prints of a library's use of the GPU."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class GpuUse:
    """What a library with the offload says of a run, through demos/cli/gpu.c."""

    on_device: int
    on_cpu: int
    errors: int | None
    has_device: bool | None
    """These two are None if the run never asked for OpenCL."""
    status: str
    """The device's name, or why there is none."""


def gpu_use(lines: Sequence[str]) -> GpuUse | None:
    text = "\n".join(lines)
    counts = re.findall(r"^(?:MatMul|Conv2D): (\d+) on the device, (\d+) on the CPU$", text, re.MULTILINE)
    device = re.search(r"^(Device|No device): (.*)", text, re.MULTILINE)
    errors = re.findall(r"^Weight uploads: \d+, errors: (\d+)$", text, re.MULTILINE)
    others = re.findall(r"^Other ops: (\d+) on the device$", text, re.MULTILINE)
    if not counts:
        return None
    return GpuUse(
        sum(int(count) for count, _ in counts) + sum(map(int, others)),
        sum(int(count) for _, count in counts),
        sum(map(int, errors)) if errors else None,
        device[1] == "Device" if device else None,
        device[2] if device else "",
    )


def copies_per_run(lines: Sequence[str]) -> int:
    """The most tensors that went to or from the GPU in any one of the demo's runs."""
    found = re.findall(r"^Copies: \d+, at most (\d+) in a run$", "\n".join(lines), re.MULTILINE)
    return max(map(int, found), default=0)
