"""TensorFlow's protobuf messages, made from descriptors that `opkiln release` dumps from a real wheel.

They live in a pool of their own, so a program that also imports TensorFlow meets no clash.
"""

from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

DESCRIPTORS = Path(__file__).with_name("descriptors.binpb")

# The classes exist only at run time; these names say in a signature which message is meant.
Graph: TypeAlias = Any
Node: TypeAlias = Any
Attr: TypeAlias = Any
Op: TypeAlias = Any
Message: TypeAlias = Any

_pool = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
    _pool.AddSerializedFile(_file.SerializeToString())


def message_class(name: str) -> Any:
    """The class of `tensorflow.<name>`."""
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))


AttrValue = message_class("AttrValue")
ConfigProto = message_class("ConfigProto")
GraphDef = message_class("GraphDef")
MetaGraphDef = message_class("MetaGraphDef")
NodeDef = message_class("NodeDef")
OpDef = message_class("OpDef")
SavedModel = message_class("SavedModel")
TensorProto = message_class("TensorProto")
DataType: Any = _pool.FindEnumTypeByName("tensorflow.DataType")


def serialize(message: Message) -> bytes:
    """The same bytes for the same message: maps are sorted."""
    return bytes(message.SerializeToString(deterministic=True))


def copied(message: Message) -> Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
