"""Times and sizes as people read and write them."""

import re
from decimal import Decimal


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"


def size(count: float) -> str:
    """A byte count in decimal units, as the docs give them."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{int(count)} B"


def parse_size(value: object) -> int:
    """The byte count that a text such as 8G or 2.5 MiB gives. pydantic's ByteSize reads "2,5 MB" as 2."""
    text = str(value).lower().replace("_", "")
    match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*(?:([kmgt])(i)?)?b?\s*", text)
    if not match:
        raise ValueError(f'"{str(value)[:100]}" is not a size such as 2.5 MB, 800 KiB or 2500000')
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
