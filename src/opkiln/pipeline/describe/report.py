"""report.html: one self-contained page that shows a build's manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2
import squarify

from opkiln import units
from opkiln.containers.locks import Lock
from opkiln.steps.manifest import Manifest, library_of

REPORT = "report.html"
WIDTH, HEIGHT = 1000, 440
"""The proportions for which the treemap's boxes are made squarish."""

EVIDENCE_MEANS = {
    "ran": "built, then executed with the right numbers",
    "built": "built and inspected, but not executed",
    "rendered": "commands generated and checked, never run on the real source",
}


@dataclass(frozen=True)
class Box:
    """A rectangle of the treemap, in percent of the whole."""

    name: str
    size: int
    left: float
    top: float
    width: float
    height: float


def treemap(sizes: Mapping[str, int]) -> list[Box]:
    items = sorted(
        ((name, size) for name, size in sizes.items() if size > 0), key=lambda item: (-item[1], item[0])
    )
    areas = squarify.normalize_sizes([size for _, size in items], WIDTH, HEIGHT) if items else []
    across, down = 100 / WIDTH, 100 / HEIGHT
    return [
        Box(name, size, place["x"] * across, place["y"] * down, place["dx"] * across, place["dy"] * down)
        for (name, size), place in zip(items, squarify.squarify(areas, 0, 0, WIDTH, HEIGHT), strict=True)
    ]


def report_page(manifest: Manifest, locks: Mapping[str, Lock]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"size": units.size, "plain": _plain, "treemap": treemap}
    template = environment.from_string(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"))
    meaning = EVIDENCE_MEANS[manifest["evidence"]]
    return (
        template.render(build=manifest, library_name=library_of(manifest), locks=locks, meaning=meaning)
        + "\n"
    )


def _plain(value: object) -> str:
    """Any part of a manifest as a short phrase."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key.replace('_', ' ')}: {_plain(item)}" for key, item in sorted(value.items()))
    if isinstance(value, list | tuple):
        inner = ", ".join(map(_plain, value))
        return inner if value and isinstance(value[0], str | Mapping) else f"[{inner}]"
    if isinstance(value, float):
        return f"{value:.2g}"
    return "?" if value is None else str(value)
