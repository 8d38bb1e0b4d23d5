"""The outcome of some builds in the forms that CI systems show."""

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from opkiln import units
from opkiln.catalogue.project import Build
from opkiln.errors import OpkilnError
from opkiln.pipeline.build import Built
from opkiln.pipeline.execute import steps_of
from opkiln.pipeline.publish import files_read
from opkiln.steps.manifest import MANIFEST, library_of
from opkiln.store.destinations import Destination
from opkiln.workshop import Workshop

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    seconds: float
    error: OpkilnError | None


def junit_destination(
    path: Path, builds: Sequence[Build], shop: Workshop, also_read: Sequence[Path] = ()
) -> Destination:
    """The checked place of the JUnit file. A build that will fail has inputs too."""
    inputs = [*also_read]
    for build in builds:
        inputs += files_read(build)
        with suppress(OpkilnError, OSError):
            inputs += files_read(build, steps_of(build, shop))
    checked = Destination(path, inputs)
    checked.check()
    return checked


def write_junit(outcomes: Sequence[Built], to: Destination) -> None:
    """Write the JUnit file, unless a file that was just published lies in its place."""
    published = [built.folder / MANIFEST for built in outcomes]
    published += [
        built.folder / name for built in outcomes if built.manifest for name in built.manifest["outputs"]
    ]
    replace(to, inputs=[*to.inputs, *published]).write(junit(outcomes))


def junit(outcomes: Sequence[Built]) -> bytes:
    cases = []
    for built in outcomes:
        recipe, _, target = built.id.partition("/")
        cases.append(Case(recipe, target, built.seconds, built.error))
    return junit_of(cases)


def junit_of(cases: Sequence[Case]) -> bytes:
    counts = {"tests": str(len(cases)), "failures": str(sum(bool(case.error) for case in cases))}
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="opkiln")
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=case.group, name=case.name, time=f"{case.seconds:.3f}"
        )
        if case.error:
            failure = ElementTree.SubElement(
                element, "failure", message=_NOT_XML.sub("?", case.error.message)
            )
            failure.text = _NOT_XML.sub("?", str(case.error))
    ElementTree.indent(suites)
    document: bytes = ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def markdown(outcomes: Sequence[Built]) -> str:
    lines = ["| build | result | evidence | library | time |", "|---|---|---|---|---|"]
    for built in outcomes:
        library = built.manifest and built.manifest["outputs"].get(library_of(built.manifest))
        row = (
            f"`{built.id}`",
            "failed" if built.error else "published",
            built.manifest["evidence"] if built.manifest else "",
            units.size(library["size"]) if library else "",
            units.duration(built.seconds),
        )
        lines.append(f"| {' | '.join(row)} |")
    for built in outcomes:
        if built.error:
            lines += ["", f"`{built.id}`", "", f"<pre>{html.escape(str(built.error))}</pre>"]
    return "\n".join(lines) + "\n"
