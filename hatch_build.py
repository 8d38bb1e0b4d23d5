"""Put the catalogue and the Bazel files into the wheel. An editable install reads them in place."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CATALOGUE = ["containers", "recipes", "releases", "targets", "toolchains"]
DATA = [*CATALOGUE, "WORKSPACE.tmpl", "bazel", "ci", "demos", "models", "templates"]


class ShipData(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"].update({name: f"opkiln/data/{name}" for name in DATA})
