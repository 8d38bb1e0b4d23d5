"""TensorFlow's protobuf messages, made from descriptors that `opkiln add-release` dumps from a real wheel.

They live in a pool of their own, so a program that also imports TensorFlow meets no clash. mypy knows
them from stubs/, which `./run stubs` generates from the same descriptors.
"""

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

DESCRIPTORS = Path(__file__).with_name("descriptors.binpb")
#: protobuf's own limit on a message.
MOST_BYTES = 2**31 - 1
MAKE_SMALLER = "make the model smaller, or export its parts as separate models"

_pool = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
    _pool.AddSerializedFile(_file.SerializeToString())

DataType = _pool.FindEnumTypeByName("tensorflow.DataType")
_Message = TypeVar("_Message", bound=Message)

if TYPE_CHECKING:
    from tensorflow_pb2 import *  # noqa: F403
else:

    def __getattr__(name: str) -> type[Message]:
        """The class of `tensorflow.<name>`."""
        try:
            return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))
        except KeyError:
            raise AttributeError(name) from None


def serialize(message: Message) -> bytes:
    """The same bytes for the same message: maps are sorted."""
    return message.SerializeToString(deterministic=True)


def copied(message: _Message) -> _Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
