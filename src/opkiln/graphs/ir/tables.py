"""What each real TensorFlow has: the op and kernel tables that `add-release` dumps from its wheel."""

import gzip
import json
import re
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from opkiln.catalogue.project import Catalogue
from opkiln.errors import InputError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import AttrValue, NodeDef, OpDef
from opkiln.graphs.ir.tensors import base_dtype
from opkiln.resources import DATA

FOLDER = "releases/tables"
SUFFIX = ".json.gz"
CUSTOM_TABLE = f"custom{SUFFIX}"
#: No argument of a real op is a list of more tensors than this.
_LONGEST_LIST = 1_000_000

#: One kernel: the dtypes that it accepts for each type attribute that it constrains.
KernelTypes = Mapping[str, list[int]]


class Op:
    """An op's definition, in a form that is quick to ask."""

    def __init__(self, definition: OpDef) -> None:
        self.name = definition.name
        self.inputs = list(definition.input_arg)
        self.outputs = list(definition.output_arg)
        self.attrs = {attr.name: attr for attr in definition.attr}
        self.defaults = {
            attr.name: attr.default_value for attr in definition.attr if attr.HasField("default_value")
        }
        self.type_attrs = [attr.name for attr in definition.attr if attr.type in ("type", "list(type)")]
        self.single_type_attrs = [attr.name for attr in definition.attr if attr.type == "type"]
        self.stateful = definition.is_stateful
        self.deprecation = definition.deprecation if definition.HasField("deprecation") else None

    def attr(self, node: NodeDef, name: str) -> AttrValue | None:
        """The node's own value, or else the default."""
        return node.attr[name] if name in node.attr else self.defaults.get(name)

    def argument_types(self, node: NodeDef, argument: OpDef.ArgDef) -> list[int]:
        """The dtype of each tensor in one argument. 0 stands for a dtype that the node does not give."""
        name = argument.type_list_attr or argument.type_attr
        attr = self.attr(node, name) if name else None
        if argument.type_list_attr:
            return [base_dtype(dtype) for dtype in attrs.types_in(attr)] if attr else []
        count = self.attr(node, argument.number_attr) if argument.number_attr else None
        dtype = base_dtype(attr.type if attr else argument.type)
        return [dtype] * (min(count.i, _LONGEST_LIST) if count else 1)

    def input_roles(self, node: NodeDef) -> list[str]:
        """For each input tensor, the attribute that gives its dtype, or "" if that is fixed."""
        return [argument.type_attr for argument in self.inputs for _ in self.argument_types(node, argument)]

    def input_types(self, node: NodeDef) -> list[int]:
        return [dtype for argument in self.inputs for dtype in self.argument_types(node, argument)]

    def output_types(self, node: NodeDef) -> list[int]:
        return [dtype for argument in self.outputs for dtype in self.argument_types(node, argument)]


class Table:
    """One release's table. A definition is parsed when first asked for."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.version: str = data["version"]
        self.graph_def_version: int = data["graph_def_version"]
        self.dtypes = frozenset(data["dtypes"])
        self.kernels: Mapping[str, list[KernelTypes]] = data["kernels"]
        #: The probes of `graphs.support.probes` that this release failed.
        self.lacks = frozenset(data.get("lacks", ()))
        self._texts: Mapping[str, str] = data["ops"]
        self._ops: dict[str, Op] = {}
        #: The ops that a recipe brings itself.
        self.custom: frozenset[str] = frozenset()

    @classmethod
    def load(cls, path: Path) -> "Table":
        try:
            return cls(json.loads(gzip.decompress(path.read_bytes())))
        except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, KeyError, TypeError):
            mend = f"dump it again: opkiln add-release --tensorflow {path.name.removesuffix(SUFFIX)}"
            raise InputError("this op table is damaged", where=str(path), mend=mend) from None

    def add(self, custom: "Table") -> None:
        self._texts, self.kernels = {**self._texts, **custom._texts}, {**self.kernels, **custom.kernels}
        self.custom = frozenset(custom._texts)

    def __contains__(self, op: str) -> bool:
        return op in self._texts

    def op(self, name: str) -> Op | None:
        if name not in self._ops and name in self._texts:
            self._ops[name] = Op(text_format.Parse(self._texts[name], OpDef(), allow_unknown_field=True))
        return self._ops.get(name)


def table_bytes(data: Mapping[str, Any]) -> bytes:
    return gzip.compress(json.dumps(data, indent=0, sort_keys=True).encode(), mtime=0)


def version_key(version: str) -> tuple[int, ...]:
    """Orders 1.9 before 1.10."""
    return tuple(int(number) for number in re.findall("[0-9]{1,9}", version)[:3])


class Tables:
    """Every table of a catalogue, oldest first. Together they define the ops that a model may hold."""

    def __init__(self, catalogue: Catalogue) -> None:
        found = {
            path.name.removesuffix(SUFFIX): path
            for root in (DATA, catalogue.root)
            for path in (root / FOLDER).glob(f"[0-9]*{SUFFIX}")
        }
        self.paths = dict(sorted(found.items(), key=lambda item: (version_key(item[0]), item[0])))
        self._custom = catalogue.custom_ops and Table.load(catalogue.custom_ops / CUSTOM_TABLE)
        self._loaded: dict[str, Table] = {}
        self._definitions: dict[str, Op | None] = {}

    def __getitem__(self, name: str) -> Table:
        if name not in self.paths:
            mend = f"dump them: opkiln add-release --tensorflow {name}"
            raise InputError(f"there are no op tables {FOLDER}/{name}{SUFFIX}", mend=mend)
        if name not in self._loaded:
            self._loaded[name] = Table.load(self.paths[name])
            if self._custom and self._custom.version == self._loaded[name].version:
                self._loaded[name].add(self._custom)
        return self._loaded[name]

    @cached_property
    def newest(self) -> Table:
        return self[next(reversed(self.paths))]

    def op(self, name: str) -> Op | None:
        """The newest definition. TensorFlow only ever adds attributes, so it covers the older ones."""
        if name not in self._definitions:
            having = (self[table] for table in reversed(self.paths) if name in self[table])
            table = self._custom if self._custom and name in self._custom else next(having, None)
            self._definitions[name] = table.op(name) if table else None
        return self._definitions[name]

    def having(self, op: str) -> list[Table]:
        return [self[name] for name in self.paths if op in self[name]]
