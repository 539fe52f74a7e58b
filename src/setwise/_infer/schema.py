"""The inference of a table of elements, from first to last: shapes, then roles, then kinds."""

from collections.abc import Mapping
from typing import Any

from setwise._build.scan import Scans
from setwise._infer.kinds import infer_kinds
from setwise._infer.roles import infer_roles
from setwise._infer.shape import split_collections, with_lists_decided
from setwise._schema.flags import Scope, given_flags
from setwise._schema.schema import Schema
from setwise._sources.table import Reading, Table


def infer(
    table: Table, tables: Mapping[str, Table], targets: Table | None, flags: Any, reading: Reading
) -> tuple[Schema, Scans]:
    """Return the schema, and the tables that it was inferred from, which need not be read again to build the sets."""
    table = with_lists_decided(table, reading)
    tables = {name: with_lists_decided(each, reading, further=True) for name, each in tables.items()}
    chosen = infer_roles(table, tables, targets, flags, reading)
    if split := split_collections(chosen.main, reading, has_cutoffs=flags.cutoff is not None):
        table, collections = split
        chosen = infer_roles(table, collections | tables, targets, flags, reading)
    scans = Scans.of(chosen, reading)
    for scan in scans.parts:
        infer_kinds(scan)
    decided = {part.name: (tuple(part.features.values()), part.roles) for part in chosen.parts}
    return Schema.of_elements(decided, reading=given_flags(flags, Scope.SPELLING)), scans
