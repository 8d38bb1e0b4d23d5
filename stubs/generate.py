"""Write tensorflow_pb2.pyi: mypy's view of the messages that opkiln reads, from their descriptors."""

import subprocess
import sys
from pathlib import Path

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet

from opkiln.graphs.ir.messages import DESCRIPTORS

STUB = Path(__file__).with_name("tensorflow_pb2.pyi")
#: A field that holds any other message is left out. To read one, add its message here.
IN_USE = (
    *("AssetFileDef", "AttrValue", "CollectionDef", "FunctionDef", "FunctionDefLibrary", "GraphDef"),
    *("MetaGraphDef", "NameAttrList", "NodeDef", "OpDef", "OpDeprecation", "SavedModel", "SaverDef"),
    *("SignatureDef", "TensorInfo", "TensorProto", "TensorShapeProto", "VersionDef"),
    *("ConfigProto", "GraphOptions", "OptimizerOptions", "RewriterConfig", "SavedObjectGraph"),
    *("DeviceStepStats", "NodeExecStats", "RunMetadata", "StepStats", "SaveSliceInfoDef", "VariableDef"),
)


def stub_text() -> str:
    files = {file.name: file for file in FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file}
    packed = files["google/protobuf/any.proto"]
    merged = FileDescriptorProto(name="tensorflow.proto", package="tensorflow", syntax="proto3")
    for file in files.values():
        merged.message_type.extend(_trimmed(kind) for kind in file.message_type if kind.name in IN_USE)
    request = CodeGeneratorRequest(file_to_generate=[merged.name], proto_file=[packed, merged])
    request.parameter = "quiet"
    plugin = Path(sys.executable).with_name("protoc-gen-mypy")
    answer = subprocess.check_output([plugin], input=request.SerializeToString())
    return CodeGeneratorResponse.FromString(answer).file[0].content


def _trimmed(message: DescriptorProto) -> DescriptorProto:
    """Drop the fields that are not in use, and type enums as plain integers, as dtypes are in opkiln."""
    nested = {f"{message.name}.{inner.name}": _trimmed(inner) for inner in message.nested_type}
    # A map's entry that has lost its value takes the map with it.
    lost = tuple(name for name, inner in nested.items() if inner.options.map_entry and len(inner.field) < 2)
    trimmed = DescriptorProto(name=message.name, oneof_decl=message.oneof_decl, options=message.options)
    trimmed.enum_type.extend(message.enum_type)
    trimmed.nested_type.extend(inner for name, inner in nested.items() if name not in lost)
    for field in message.field:
        if field.type == field.TYPE_ENUM:
            field.type, field.type_name = field.TYPE_INT32, ""
        held = field.type_name
        if held in ("", ".google.protobuf.Any") or (held.split(".")[2] in IN_USE and not held.endswith(lost)):
            trimmed.field.append(field)
    return trimmed


if __name__ == "__main__":
    STUB.write_text(stub_text())
