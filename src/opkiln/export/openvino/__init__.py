"""Export models to OpenVINO's format. docs/openvino.md describes the method."""

from opkiln.export.openvino.command import export_command

__all__ = ["export_command"]
