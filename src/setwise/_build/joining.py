"""Which sets there are, where each stands in each table, and what describes it."""

from typing import Any
from dataclasses import dataclass

import numpy as np
import polars as pl

from setwise._build.identity import join_keys, near_misses, positions_in
from setwise._build.labels import set_name
from setwise._build.scan import Scan, Scans
from setwise._schema.quoting import listed, shown
from setwise._sources.table import Reading
from setwise.errors import InputError


class KeptTables(dict[str, Any]):
    """Further tables that an estimator kept from training. They add no set, since its history was not passed."""


@dataclass(frozen=True)
class Joined:
    """The sets of one call.

    Attributes:
        rows: For each table, each set's place among the table's own sets, or -1.
        labels: By role, the columns with one value a set.
        holders: By role, the table that those came from.
    """

    ids: pl.DataFrame
    rows: dict[Scan, np.ndarray]
    labels: dict[str, list[pl.Series]]
    holders: dict[str, Scan]


def join(scans: Scans, reading: Reading, *, has_cutoffs: bool, flags: Any) -> Joined:
    main, outer = scans.main, scans.targets
    if main.selection.known is None and not len(main.ids):
        raise _no_rows(main)
    if outer is not None and not len(outer.ids):
        raise _no_rows(outer)
    ids, rows = _candidates(main, scans.further, outer, has_cutoffs, reading)
    if not len(ids):
        raise _no_rows(main)
    holders = {role: part for part in scans.everywhere for role in part.labels}
    labels = {role: [_taken(column, rows[part]) for column in part.labels[role]] for role, part in holders.items()}
    kept = _kept(ids, rows, labels, main, outer, holders, bool(flags.skip_unlabelled), reading)
    if isinstance(flags.tables, KeptTables):
        kept &= np.any([rows[part] >= 0 for part in (main, outer) if part], axis=0)
    ids, rows = ids.filter(kept), {part: found[kept] for part, found in rows.items()}
    labels = {role: [column.filter(kept) for column in columns] for role, columns in labels.items()}
    if "group" in labels:  # A set that its table lacks has no row to name its group, and is one of its own.
        own = ("set " + ids.to_series()).alias(labels["group"][0].name)
        labels["group"] = [own.zip_with(pl.Series(rows[holders["group"]] < 0), labels["group"][0])]
    for role in list(labels):
        if role in holders[role].selection.optional and any(column.null_count() for column in labels[role]):
            del labels[role]
        for column in labels.get(role, ()):
            _require(column, ids, role, holders[role], reading)
    _count_matches(scans.further, rows, main, reading)
    return Joined(ids, rows, labels, holders)


def _no_rows(part: Scan) -> InputError:
    return InputError(f"{part.table.source} has no rows of data. Check that it is the right file, and whole.")


def _candidates(
    main: Scan, further: list[Scan], outer: Scan | None, timed: bool, reading: Reading
) -> tuple[pl.DataFrame, dict[Scan, np.ndarray]]:
    """The ids of all that may be a set, and for each table their places among its own sets, or -1."""
    width = len(main.selection.roles.set)
    own = {part: part.ids[:, :width] for part in (main, *further, *filter(None, [outer]))}
    if len(own) == 1:
        return main.ids, {main: np.arange(len(main.ids))}
    keys = {part: join_keys(ids) for part, ids in own.items()}
    for part in list(keys)[1:]:
        if len(near := near_misses(keys[part], keys[main])):
            reading.findings.add(
                "nearly_joined",
                part.table.source,
                count=len(near),
                example=near["theirs"][0],
                example_ours=near["ours"][0],
                main=main.table.source,
            )
    snapshots = outer is not None and outer.ids.width > width
    # Under cutoffs the targets give the order, which later rows of the log then cannot change.
    sources = [outer, main] if outer and timed else [main, *filter(None, [outer])]
    if snapshots:
        sources = sources[:1]
    elif not main.selection.roles.per_element:
        sources += [part for part in further if part.names_sets]
    ids, known = own[sources[0]], keys[sources[0]]
    for part in sources[1:]:
        new = positions_in(keys[part], known) < 0
        ids = pl.concat([ids, pl.DataFrame(dict(zip(ids.columns, own[part].filter(new), strict=True)))])
        known = pl.concat([known, keys[part].filter(new)])
    rows = {
        part: np.arange(len(ids)) if snapshots and part is outer else positions_in(known, keys[part]) for part in own
    }
    if outer and snapshots and (count := int((positions_in(keys[main], known.unique()) < 0).sum())):
        reading.findings.add("ids_without_cutoff", main.table.source, count=count, targets=outer.table.source)
    return ids, rows


def _taken(column: pl.Series, rows: np.ndarray) -> pl.Series:
    return column.gather(pl.Series(rows).set(pl.Series(rows < 0), None))


def _kept(
    ids: pl.DataFrame,
    rows: dict[Scan, np.ndarray],
    labels: dict[str, list[pl.Series]],
    main: Scan,
    outer: Scan | None,
    holders: dict[str, Scan],
    skip_unlabelled: bool,
    reading: Reading,
) -> np.ndarray:
    """Which candidates are sets: all but those that lack a target or a cutoff, and need not be refused for it."""
    in_main = rows[main] >= 0
    in_outer = np.zeros(len(ids), bool) if outer is None else rows[outer] >= 0
    kept = np.ones(len(ids), bool)
    if main.table.per_file:  # An empty set has an empty file. One without a file was lost on the way.
        if not (in_main & in_outer).any() and outer is not None and main.selection.known is None:
            raise _no_match(outer, main)
        if len(lost := np.flatnonzero(in_outer & ~in_main)) and outer is not None:
            reading.findings.add(
                "ids_without_file",
                outer.table.source,
                count=len(lost),
                example=", ".join(ids.row(int(lost[0]))),
                main=main.table.source,
            )
        kept = in_main.copy()
    elif "cutoff" in holders:
        kept = in_main | (rows[holders["cutoff"]] >= 0)
    if (holder := holders.get("target")) and (skip_unlabelled or "target" not in holder.selection.optional):
        lacking = np.any([column.is_null().to_numpy() for column in labels["target"]], axis=0)
        if count := int((stray := lacking & ~in_main & ~in_outer).sum()):
            reading.findings.add("strays_without_target", count=count)
        kept &= ~stray
        absent = kept & (rows[holder] < 0)
        if skip_unlabelled:
            if not (kept & ~lacking).any():
                raise InputError(f"No set has a target in {holder.table.source}. Check its ids, and --target.")
            if count := int((kept & lacking).sum()):
                reading.findings.add("unlabelled_sets", count=count, total=int(kept.sum()), what="target")
            kept &= ~lacking
        elif absent.any() and holder is not main:
            empty = np.flatnonzero(~in_main & (rows[holder] >= 0))
            unused = f" It has {set_name(ids, int(empty[0]))}, which has no rows." if len(empty) else ""
            raise InputError(
                f"{holder.table.source} has no target for set {set_name(ids, int(absent.argmax()))} "
                f"({absent.sum():,} of {in_main.sum():,} sets lack one).{unused} Ids are compared as text: spell them "
                "alike in both files, and give every set its target, or pass --skip-unlabelled."
            )
    if outer is not None and (count := ids.filter(kept & in_outer & ~in_main).n_unique()) and len(main.ids):
        if not (kept & in_main).any() and main.selection.known is None:
            raise _no_match(outer, main)
        code = "many_empty_sets" if count * 10 > len(main.ids) else "empty_sets"
        reading.findings.add(code, outer.table.source, count=count, main=main.table.source)
    return kept


def _require(values: pl.Series, ids: pl.DataFrame, role: str, holder: Scan, reading: Reading) -> None:
    """Refuse a label that some set lacks."""
    if absent := values.null_count():
        name, role = shown(values.name), role.replace("_", " ")
        more = f" and {absent - 1:,} more" if absent > 1 else ""
        cure = "pass --skip-unlabelled" if role == "target" else "remove those sets"
        blanked = [each for each in reading.findings if (each.code, each.place) == ("label_missing", values.name)]
        if blanked:
            word = blanked[0].figures["word"]
            cure += (
                f". {shown(word)} is read as missing: pass --target {name} --categorical {name} to keep it as a label"
            )
        raise InputError(
            f"The {role} {name} is missing in {holder.table.source} for set "
            f"{set_name(ids, values.is_null().arg_true()[0])}{more}. Give every set its {role}, or {cure}."
        )


def _no_match(part: Scan, main: Scan) -> InputError:
    theirs, ours = (listed([", ".join(row) for row in each.ids.head(3).rows()]) or "none" for each in (part, main))
    return InputError(
        f"No id of {part.table.source} ({theirs}) is one of {main.table.source} ({ours}). "
        "Ids are compared as text: spell them alike in both files."
    )


def _count_matches(further: list[Scan], rows: dict[Scan, np.ndarray], main: Scan, reading: Reading) -> None:
    for part in further:
        if main.selection.known is None and not ((rows[part] >= 0) & (rows[main] >= 0)).any():
            raise _no_match(part, main)
        matched = len(np.unique(rows[part][rows[part] >= 0]))
        reading.findings.add("joined", part.table.source, table=part.selection.name, ids=len(part.ids), matched=matched)
        if count := len(part.ids) - matched:
            is_few = main.selection.known is None and matched * 2 < len(np.unique(rows[main]))
            reading.findings.add(
                "mostly_unmatched_ids" if is_few else "unmatched_ids",
                part.table.source,
                count=count,
                total=len(part.ids),
            )
