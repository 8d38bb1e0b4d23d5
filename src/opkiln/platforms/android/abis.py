"""Android's ABIs."""

from dataclasses import dataclass

from opkiln.catalogue.target import Target
from opkiln.errors import InputError, suggest


@dataclass(frozen=True)
class Abi:
    name: str
    machine: str
    """ELF's e_machine."""
    bits: int
    triple: str
    """What clang's --target takes, before the API level."""
    folder: str
    """Its folder in the NDK's sysroot."""
    flags: tuple[str, ...] = ()


_NEON = ("-mfpu=neon", "-mfloat-abi=softfp", "-mthumb")
ABIS = {
    abi.name: abi
    for abi in (
        Abi("armeabi-v7a", "EM_ARM", 32, "armv7a-linux-androideabi", "arm-linux-androideabi", _NEON),
        Abi("arm64-v8a", "EM_AARCH64", 64, "aarch64-linux-android", "aarch64-linux-android"),
        Abi("x86_64", "EM_X86_64", 64, "x86_64-linux-android", "x86_64-linux-android"),
    )
}


def abi_of(target: Target) -> Abi:
    if target.abi not in ABIS:
        raise InputError(
            f'opkiln knows no Android ABI "{target.abi}"',
            where=target.where("abi"),
            mend=suggest(target.abi, ABIS),
        )
    return ABIS[target.abi]
