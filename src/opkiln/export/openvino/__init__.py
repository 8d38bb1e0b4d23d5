"""Export models to OpenVINO's format. docs/openvino.md describes the method."""
