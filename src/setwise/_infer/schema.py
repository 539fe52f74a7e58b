"""The inference of a table of elements, from first to last: shapes, then roles, then kinds."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from setwise._build.identity import numpy_type
from setwise._build.scan import Scans
from setwise._build.selection import Selection
from setwise._infer.kinds import infer_kinds
from setwise._infer.roles import infer_roles
from setwise._infer.shape import split_collections, with_lists_decided
from setwise._infer.times import infer_times
from setwise._schema.flags import Scope, given_flags
from setwise._schema.horizon import Horizon
from setwise._schema.schema import Schema, full_name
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
    if flags.cutoff is not None:
        infer_times(scans.parts, reading)
    decided = {part.name: (tuple(part.features.values()), part.roles) for part in chosen.parts}
    schema = Schema.of_elements(
        decided,
        horizon=None if flags.horizon is None else str(Horizon.parse(flags.horizon)),
        label_type=_label_type(scans),
        reading=_spelling(flags, table, reading),
        keep=tuple(full_name(part.name, name) for part in chosen.parts for name in part.lists["keep"]),
        left_out={full_name(part.name, name): why for part in chosen.parts for name, why in _unused(part).items()},
    )
    return schema, scans


def _unused(part: Selection) -> dict[str, str]:
    """The reason for each column that has no part and is no feature."""
    used = {*part.features, *part.table.elsewhere, part.roles.weight, part.snapshot}
    reasons = {name: "is not among the features" for name in part.spare if name not in used}
    return reasons | {name: "is named by --ignore" for name in part.lists["ignore"] if name in reasons}


def _label_type(scans: Scans) -> str:
    for scan in scans.everywhere:
        if len(names := scan.selection.roles.target) == 1:
            cells = scan.cells[names[0]][0] if scan.row_targets else scan.grouping.labels[names[0]]
            if cells.dtype == pl.String and cells.head(1000).str.contains(r"^-?[0-9]+\.0$").all():
                return "float64"
            return numpy_type(cells.dtype) if cells.dtype.is_numeric() or cells.dtype == pl.Boolean else ""
    return ""


def _spelling(flags: Any, table: Table, reading: Reading) -> dict[str, Any]:
    """The flags on how DATA is written, with what a short file may not show: its encoding, and its lists."""
    given = {name: getattr(reading, name) for name in given_flags(flags, Scope.SPELLING)}
    for finding in reading.findings:
        if (finding.code, finding.place) == ("legacy_encoding", table.source):
            given["encoding"] = finding.figures["name"]
        if finding.code == "written_lists":
            given["lists"] = (*given.get("lists", ()), *finding.figures["names"])
    return given
