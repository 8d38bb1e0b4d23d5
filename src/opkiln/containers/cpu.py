"""Whether jobs have the AVX instructions that TensorFlow's wheels are compiled for.

The question goes to glibc's loader in a container, which asks the CPU itself. Under emulation, /proc/cpuinfo
may describe the host instead.
"""

import re
from collections.abc import Callable

from opkiln.containers.jobs import Job, Outcome
from opkiln.errors import MachineError

CONTAINER = "cpu-probe"

_ASK = ("/lib64/ld-linux-x86-64.so.2", "--list-diagnostics")
# ECX of CPUID's leaf 1, less what the system has not enabled. Before glibc 2.34, `active` was `usable`.
_FEATURES = re.compile(r"x86\.cpu_features\.features\[0x0\]\.(?:active|usable)\[0x2\]=(0x[0-9a-f]+)")
_AVX = 1 << 28
_ILLEGAL_INSTRUCTION = 132


def has_avx(container: str, run: Callable[[Job], Outcome]) -> bool | None:
    """Whether a job in the container has AVX, or None when its glibc is too old to say."""
    features = _FEATURES.search("\n".join(run(Job(container, _ASK)).lines))
    return bool(int(features[1], 16) & _AVX) if features else None


def ended_on_an_instruction(outcome: Outcome) -> bool:
    """Whether a job met an instruction that the CPU lacks, or TensorFlow's own check foresaw that."""
    foreseen = any("was compiled to use" in line and "instructions" in line for line in outcome.lines)
    return outcome.status == _ILLEGAL_INSTRUCTION or foreseen


def no_avx(log: tuple[str, ...] = ()) -> MachineError:
    return MachineError(
        "the CPU that jobs run on has no AVX, which TensorFlow's wheels need from 1.6 on",
        log=log,
        mend="in a virtual machine, pass the host's CPU through (qemu: `-cpu host`, or `-cpu max` when it "
        "emulates); on Apple silicon, try Docker with Rosetta off; or build on another x86-64 machine",
    )
