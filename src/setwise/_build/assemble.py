"""Putting the scanned tables of one call together as `Sets`."""

from dataclasses import replace
from typing import Any

import numpy as np

from setwise._build.cutoffs import before_cutoffs, read_cutoffs, time_column
from setwise._build.identity import numpy_type
from setwise._build.joining import Joined, join
from setwise._build.labels import target_array, text_array
from setwise._build.placing import place_rows
from setwise._build.scan import Scan, Scans
from setwise._schema.columns import Column, Roles
from setwise._schema.quoting import shown
from setwise._schema.schema import MAIN, Schema
from setwise._sets import Sets
from setwise._sources.table import Reading
from setwise.errors import InputError


def assemble(schema: Schema, scans: Scans, flags: Any, reading: Reading, *, every_id: bool) -> tuple[Sets, dict[str, Sets]]:
    """Return the sets and, for each table that cutoffs cut, all the rows of each set's id.

    Of the ``flags``, only those that say which sets are wanted are looked at.
    """
    has_cutoffs = flags.cutoff is not None or any("cutoff" in scan.labels for scan in scans.everywhere)
    joined = join(scans, reading, has_cutoffs=has_cutoffs, flags=flags)
    labels, time, cutoffs = joined.labels, None, None
    given = labels["cutoff"][0] if "cutoff" in labels else flags.cutoff
    if has_cutoffs:
        time = time_column(scans.parts)
        cutoffs = read_cutoffs(given, len(joined.ids), time, joined.holders.get("cutoff", scans.main))
    roles = _roles(schema, scans.main, joined, has_cutoffs, renamed=flags.set is not None)
    shared: dict[str, Any] = {"ids": text_array(joined.ids.get_columns()), "cutoffs": cutoffs}
    placed = {scan: _placed(scan, joined.rows[scan], time, cutoffs, given) for scan in scans.parts}
    main, *further = (seen._with(**shared) for seen, _ in placed.values())
    histories = {scan.selection.name: whole for scan, (_, whole) in placed.items() if has_cutoffs and scan.time}
    tables = {}
    for scan, table in zip(scans.further, further, strict=True):
        own = Roles(roles.set, weight=table.roles.weight, time=table.roles.time, momentum=table.roles.momentum)
        tables[scan.selection.name] = table._with(roles=replace(own, cutoff=scan.selection.snapshot))
    sets = main._with(
        target=target_array(labels["target"]) if "target" in labels else None,
        groups=text_array(labels["group"]) if "group" in labels else None,
        sample_weights=labels["sample_weight"][0].to_numpy(writable=True) if "sample_weight" in labels else None,
        roles=replace(roles, time=main.roles.time),
        tables=tables,
        id_types=tuple(map(numpy_type, scans.main.grouping.id_types)),
    )
    if flags.skip_unlabelled and sets._stored.row_target is not None:
        return _with_labelled_rows(sets, reading), {}
    if has_cutoffs and not every_id and not (exists := _exist(sets, scans, joined)).all():
        reading.findings.add("ids_yet_to_come", count=int((~exists).sum()))
        return sets[exists], {name: whole[exists] for name, whole in histories.items()}
    return sets, histories


def _exist(sets: Sets, scans: Scans, joined: Joined) -> np.ndarray:
    """Which sets were asked for by name, or have a row that their cutoff sees. Of the others nothing may show."""
    naming = [sets.tables[scan.selection.name] for scan in scans.further if scan.names_sets]
    exists = np.any([table.sizes > 0 for table in (sets, *naming)], axis=0)
    for asker in filter(None, (scans.targets, joined.holders.get("cutoff"))):
        exists |= joined.rows[asker] >= 0
    if not exists.any():
        raise InputError("No id has a row before the cutoff. Check it, or name the ids in --targets.")
    return exists


def _roles(schema: Schema, main: Scan, joined: Joined, has_cutoffs: bool, *, renamed: bool) -> Roles:
    """The roles of the sets. Their ids keep the schema's names, unless the call has ``renamed`` them."""
    own, known = main.selection.roles, schema.tables[MAIN].roles
    names = {role: columns[0].name for role, columns in joined.labels.items()}
    if has_cutoffs and "cutoff" not in names:
        names["cutoff"] = known.cutoff or "cutoff"
        if names["cutoff"] in own.set:
            raise InputError(
                f"The set column {shown(names['cutoff'])} stands for each set's cutoff, so one moment cannot apply to "
                f"all. Pass --cutoff {shown(names['cutoff'])}."
            )
    of_targets = joined.holders.get("target", main).selection.roles
    return replace(
        own,
        event=of_targets.event,
        event_values=of_targets.event_values,
        set=own.set if renamed or len(known.set) != len(own.set) else known.set,
        target=own.target if own.per_element else tuple(column.name for column in joined.labels.get("target", ())),
        group=names.get("group"),
        sample_weight=names.get("sample_weight"),
        cutoff=names.get("cutoff"),
        positions=known.positions,
        cell=known.cell,
        formula=known.formula,
    )


def _placed(
    part: Scan, rows: np.ndarray, time: Column | None, cutoffs: np.ndarray | None, given: Any
) -> tuple[Sets, Sets]:
    """One table's rows, as the sets that ``rows`` picks from its own: as their cutoffs see them, and whole."""
    if cutoffs is None:
        positions = np.full(len(part.ids), -1)
        positions[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        whole = place_rows(part, positions, len(rows), None)[0]
        return whole, whole
    # Each id's rows are stored once, whatever its number of cutoffs. One more, empty, stands for the absent ids.
    used = np.zeros(len(part.ids) + 1, bool)
    used[rows] = used[-1] = True
    positions = np.where(used, np.cumsum(used) - 1, -1)
    stored, snapshots = place_rows(part, positions[:-1], int(used.sum()), time)
    return before_cutoffs(stored, positions[rows], cutoffs, snapshots, part, given), stored[positions[rows]]


def _with_labelled_rows(sets: Sets, reading: Reading) -> Sets:
    stored = sets._stored
    assert stored.row_target is not None
    target = stored.row_target.reshape(len(stored.values), -1)
    known = np.concatenate([[0], np.cumsum(((target == target) & (target != None)).any(axis=1))])  # noqa: E711
    labelled = known[sets._starts + sets.sizes] > known[sets._starts]
    if labelled.all():
        return sets
    reading.findings.add("unlabelled_sets", count=int((~labelled).sum()), total=len(sets), what="row with a target")
    return sets[labelled]
