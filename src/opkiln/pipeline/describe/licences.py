"""The licence texts that must go with a build's outputs, copied from the pinned sources."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from opkiln.digests import folder_digests
from opkiln.errors import InputError
from opkiln.pipeline.describe.components import Component
from opkiln.workshop import Workshop

FOLDER = "licenses"
INDEX = f"{FOLDER}/README.txt"


def write_licences(components: Sequence[Component], shop: Workshop, dist: Path) -> None:
    """Copy the licence texts, with an index that says where each source is published, as the MPL asks."""
    paragraphs = []
    # A step that downloads a source publishes its texts itself, under the download's name.
    published = folder_digests(dist / FOLDER) if (dist / FOLDER).is_dir() else {}
    for component in components:
        if component.shipped:
            copies = [_copy(component, text, shop, dist / FOLDER) for text in component.texts]
            copies = copies or [name for name in published if name.startswith(f"{component.name}/")]
            facts = {
                "licence": component.license,
                "texts": ", ".join(copies),
                "source": component.origin,
                "sha256": component.sha256,
            }
            lines = [f"  {label}: {value}" for label, value in facts.items() if value]
            paragraphs.append("\n".join([f"{component.name} {component.version}".strip(), *lines]))
    if paragraphs:
        (dist / FOLDER).mkdir(exist_ok=True)
        head = "This build holds work from the sources below. Ship this folder with it."
        (dist / INDEX).write_text("\n\n".join([head, *paragraphs]) + "\n", encoding="utf-8")


def _copy(component: Component, text: str, shop: Workshop, folder: Path) -> str:
    tree = shop.tree(component.container).path.resolve()
    source = (tree / text).resolve()
    if not source.is_file() or not source.is_relative_to(tree):
        raise InputError(
            f'the container has no file "{text}", so {component.name} would ship without its licence',
            where=shop.catalogue.container(component.container).where("ships", component.name, "texts"),
            mend="correct the path, or keep that file when unpacking",
        )
    leaves = [Path(other).name for other in component.texts]
    leaf = Path(text).name if len(set(leaves)) == len(leaves) else text.replace("/", "-")
    copy = folder / component.name / leaf
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, copy)
    return f"{component.name}/{leaf}"
