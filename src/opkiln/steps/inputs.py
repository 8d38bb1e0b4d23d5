"""Step keys: a digest for each named input, and one over them all."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.base import Document, Section
from opkiln.digests import data_digest, path_digest
from opkiln.steps.step import Results, Step
from opkiln.store.sources import Download
from opkiln.workshop import Workshop

KEY_FORMAT = 1


@dataclass(frozen=True)
class Key:
    step: str
    parts: Mapping[str, str]

    @property
    def name(self) -> str:
        return f"{self.step}-{data_digest([KEY_FORMAT, self.parts])[:32]}"

    def changed_since(self, parts: Mapping[str, str]) -> list[str]:
        return sorted(name for name in {*parts, *self.parts} if parts.get(name) != self.parts.get(name))


def key_of(step: Step, results: Results, shop: Workshop) -> Key:
    parts = {name: data_digest(_plain(value)) for name, value in step.inputs(results).items()}
    parts |= {f"step {name}": results[name].digest for name in step.needs}
    parts |= {f"container {name}": shop.digest(name) for name in step.containers}
    parts |= {"downloads": data_digest(_plain(step.downloads))} if step.downloads else {}
    return Key(step.name, parts)


def _plain(value: object) -> object:
    if isinstance(value, Path):
        return path_digest(value)
    if isinstance(value, Download):
        return value.sha256
    if isinstance(value, Document):
        return value.content()
    if isinstance(value, Section):
        return value.model_dump(mode="json", exclude_defaults=True)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(data_digest(_plain(item)) for item in value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
