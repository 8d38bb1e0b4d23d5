"""Lookup tables, whose handles were references before they were resources."""

from opkiln.graphs.builder import Site
from opkiln.graphs.rules.registry import Results, rule
from opkiln.graphs.tensors import STRING


@rule("HashTableV2", does="renamed to its older twin")
def table(site: Site) -> Results:
    return site.like(op="HashTable")


@rule("LookupTableFindV2", "LookupTableSizeV2", does="renamed to its older twin")
def read(site: Site) -> Results:
    return site.like(op=site.node.op.removesuffix("V2")) if site.inputs[0].dtype == STRING else None


@rule("InitializeTableV2", "LookupTableImportV2", does="replaced by InitializeTable")
def fill(site: Site) -> Results:
    return site.ops("InitializeTable", *site.inputs) if site.inputs[0].dtype == STRING else None
