"""Joining the tables of one call into `Sets`: which sets there are, and what describes each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from setwise._sets import Column, Roles, Sets
from setwise._build.cutoffs import before_cutoffs, doubt_zones, read_cutoffs, time_column
from setwise._build.elements import Elements
from setwise._build.identity import join_keys, near_misses, positions_in
from setwise._build.labels import set_name, target_array, text_array
from setwise._infer.roles import Asked, Selection
from setwise._schema.quoting import listed, shown
from setwise._sources.table import Reading
from setwise.errors import InputError


def assemble(
    selection: Selection, others: Sequence[Selection], targets: Selection | None, asked: Asked, reading: Reading
) -> Sets:
    classes = _classes(asked.like)
    main, *further = parts = [Elements(each, reading, classes=classes) for each in (selection, *others)]
    outer = None
    if targets is not None:
        keys = dict.fromkeys([*targets.roles.set, *filter(None, [targets.roles.cutoff])])
        outer = Elements(targets, reading, keys=keys, classes=classes)
    everywhere = [*filter(None, [outer]), *parts]
    for part in everywhere:
        part.table.release()
    for part in (*([main] if asked.like is None else []), *filter(None, [outer])):
        if not len(part.ids):
            raise _no_rows(part)
    holders = {role: part for part in everywhere for role in part.labels}
    timed = asked.cutoff is not None or "cutoff" in holders
    ids, rows = _candidates(main, further, outer, timed, reading)
    if not len(ids):
        raise _no_rows(main)
    labels = {role: [_taken(column, rows[part]) for column in part.labels[role]] for role, part in holders.items()}
    kept = _kept(ids, rows, labels, main, outer, holders, asked, reading)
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
    _count_matches(further, rows, main, asked, reading)

    time = time_column(parts) if timed else None
    given = labels["cutoff"][0] if "cutoff" in labels else asked.cutoff
    cutoffs = read_cutoffs(given, len(ids), time, holders.get("cutoff", main)) if time else None
    if time and time.kind == "date":
        doubt_zones(given, parts, reading)
    names = {role: columns[0].name for role, columns in labels.items()}
    if timed:
        names.setdefault("cutoff", (asked.like and asked.like.roles.cutoff) or "cutoff")
        if "cutoff" not in labels and names["cutoff"] in selection.roles.set:
            raise InputError(
                f"The set column {shown(names['cutoff'])} stands for each set's cutoff, so one moment cannot apply to "
                f"all. Pass --cutoff {shown(names['cutoff'])}."
            )
    shared: dict[str, Any] = {"ids": text_array(ids.get_columns()), "cutoffs": cutoffs}
    placed = [_placed(part, rows[part], time, cutoffs, reading)._with(**shared) for part in parts]
    tables = {}
    for part, table in zip(further, placed[1:], strict=True):
        own_roles = Roles(
            selection.roles.set, weight=table.roles.weight, time=table.roles.time, momentum=table.roles.momentum
        )
        tables[part.selection.name] = table._with(roles=replace(own_roles, cutoff=part.selection.snapshot))
    target = tuple(column.name for column in labels["target"]) if "target" in labels else ()
    roles = replace(
        placed[0].roles,
        target=selection.roles.target if selection.roles.per_element else target,
        **{role: names.get(role) for role in ("group", "sample_weight", "cutoff")},  # type: ignore[arg-type]
    )
    sets = placed[0]._with(
        target=target_array(labels["target"]) if target else None,
        groups=text_array(labels["group"]) if "group" in labels else None,
        sample_weights=labels["sample_weight"][0].to_numpy(writable=True) if "sample_weight" in labels else None,
        roles=roles,
        tables=tables,
    )
    return _with_labelled_rows(sets, reading) if asked.skip_unlabelled and sets.row_target is not None else sets


def _classes(like: Any) -> set[str]:
    known = (getattr(like, name, None) for name in ("classes_", "target"))
    labels = next((np.asarray(each) for each in known if each is not None), np.empty(0))
    return set(map(str, labels.ravel().tolist())) if labels.dtype.kind in "UO" else set()


def _no_rows(part: Elements) -> InputError:
    return InputError(f"{part.table.source} has no rows of data. Check that it is the right file, and whole.")


def _candidates(
    main: Elements, further: list[Elements], outer: Elements | None, timed: bool, reading: Reading
) -> tuple[pl.DataFrame, dict[Elements, np.ndarray]]:
    """The ids of all that may be a set, and for each table their places among its own sets, or -1."""
    width = len(main.selection.roles.set)
    own = {part: part.ids[:, :width] for part in (main, *further, *filter(None, [outer]))}
    if len(own) == 1:
        return main.ids, {main: np.arange(len(main.ids))}
    keys = {part: join_keys(ids) for part, ids in own.items()}
    for part in list(keys)[1:]:
        if len(near := near_misses(keys[part], keys[main])):
            reading.doubt(
                f"{len(near):,} ids of {part.table.source}, such as {shown(near['theirs'][0])}, are not joined to ids "
                f"such as {shown(near['ours'][0])} of {main.table.source}. Ids are compared as text: if they are the "
                "same, spell them alike in both files."
            )
    snapshots = outer is not None and outer.ids.width > width
    # Under cutoffs the targets give the order, which later rows of the log then cannot change.
    sources = [outer, main] if outer and timed else [main, *filter(None, [outer])]
    if snapshots:
        sources = sources[:1]
    elif not main.selection.roles.per_element:
        sources += [part for part in further if part.sizes.max(initial=0) <= 1 or "target" in part.labels]
    ids, known = own[sources[0]], keys[sources[0]]
    for part in sources[1:]:
        new = positions_in(keys[part], known) < 0
        ids = pl.concat([ids, pl.DataFrame(dict(zip(ids.columns, own[part].filter(new), strict=True)))])
        known = pl.concat([known, keys[part].filter(new)])
    rows = {
        part: np.arange(len(ids)) if snapshots and part is outer else positions_in(known, keys[part]) for part in own
    }
    if outer and snapshots and (count := int((positions_in(keys[main], known.unique()) < 0).sum())):
        reading.guess(f"{count:,} ids of {main.table.source} have no cutoff in {outer.table.source}, and are left out.")
    return ids, rows


def _taken(column: pl.Series, rows: np.ndarray) -> pl.Series:
    return column.gather(pl.Series(rows).set(pl.Series(rows < 0), None))


def _kept(
    ids: pl.DataFrame,
    rows: dict[Elements, np.ndarray],
    labels: dict[str, list[pl.Series]],
    main: Elements,
    outer: Elements | None,
    holders: dict[str, Elements],
    asked: Asked,
    reading: Reading,
) -> np.ndarray:
    """Which candidates are sets: all but those that lack a target or a cutoff, and need not be refused for it."""
    in_main = rows[main] >= 0
    in_outer = np.zeros(len(ids), bool) if outer is None else rows[outer] >= 0
    kept = np.ones(len(ids), bool)
    if main.table.per_file:  # An empty set has an empty file. One without a file was lost on the way.
        if not (in_main & in_outer).any() and outer is not None and asked.like is None:
            raise _no_match(outer, main)
        if len(lost := np.flatnonzero(in_outer & ~in_main)) and outer is not None:
            reading.doubt(
                f"{len(lost):,} ids of {outer.table.source}, such as {set_name(ids, int(lost[0]))}, have no file in "
                f"{main.table.source}, and are left out."
            )
        kept = in_main.copy()
    elif "cutoff" in holders:
        kept = in_main | (rows[holders["cutoff"]] >= 0)
    if (holder := holders.get("target")) and (asked.skip_unlabelled or "target" not in holder.selection.optional):
        lacking = np.any([column.is_null().to_numpy() for column in labels["target"]], axis=0)
        if count := int((stray := lacking & ~in_main & ~in_outer).sum()):
            reading.guess(f"{count:,} ids that only a further table names have no target, and are left out.")
        kept &= ~stray
        absent = kept & (rows[holder] < 0)
        if asked.skip_unlabelled:
            if not (kept & ~lacking).any():
                raise InputError(f"No set has a target in {holder.table.source}. Check its ids, and --target.")
            if count := int((kept & lacking).sum()):
                reading.doubt(f"{count:,} of {kept.sum():,} sets have no target, and are left out.")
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
        if not (kept & in_main).any() and asked.like is None:
            raise _no_match(outer, main)
        note = f"{count:,} ids of {outer.table.source} have no rows in {main.table.source}, and are empty sets."
        (reading.doubt if count * 10 > len(main.ids) else reading.guess)(note)
    return kept


def _require(values: pl.Series, ids: pl.DataFrame, role: str, holder: Elements, reading: Reading) -> None:
    """Refuse a label that some set lacks."""
    if absent := values.null_count():
        name, role = shown(values.name), role.replace("_", " ")
        more = f" and {absent - 1:,} more" if absent > 1 else ""
        cure = "pass --skip-unlabelled" if role == "target" else "remove those sets"
        if word := reading.blanked.get(values.name):
            cure += (
                f". {shown(word)} is read as missing: pass --target {name} --categorical {name} to keep it as a label"
            )
        raise InputError(
            f"The {role} {name} is missing in {holder.table.source} for set "
            f"{set_name(ids, values.is_null().arg_true()[0])}{more}. Give every set its {role}, or {cure}."
        )


def _no_match(part: Elements, main: Elements) -> InputError:
    theirs, ours = (listed([", ".join(row) for row in each.ids.head(3).rows()]) or "none" for each in (part, main))
    return InputError(
        f"No id of {part.table.source} ({theirs}) is one of {main.table.source} ({ours}). "
        "Ids are compared as text: spell them alike in both files."
    )


def _count_matches(
    further: list[Elements], rows: dict[Elements, np.ndarray], main: Elements, asked: Asked, reading: Reading
) -> None:
    for part in further:
        if asked.like is None and not ((rows[part] >= 0) & (rows[main] >= 0)).any():
            raise _no_match(part, main)
        matched = len(np.unique(rows[part][rows[part] >= 0]))
        reading.matches[part.selection.name] = (len(part.ids), matched)
        if count := len(part.ids) - matched:
            note = f"{count:,} of the {len(part.ids):,} ids of {part.table.source} name no set, and are left out."
            (reading.doubt if asked.like is None and matched * 2 < len(np.unique(rows[main])) else reading.guess)(note)


def _placed(
    part: Elements, rows: np.ndarray, time: Column | None, cutoffs: np.ndarray | None, reading: Reading
) -> Sets:
    """One table's rows, as the sets that ``rows`` picks from its own."""
    if cutoffs is None:
        positions = np.full(len(part.ids), -1)
        positions[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return part.place(positions, len(rows), None)[0]
    # Each id's rows are stored once, whatever its number of cutoffs. One more, empty, stands for the absent ids.
    used = np.zeros(len(part.ids) + 1, bool)
    used[rows] = used[-1] = True
    positions = np.where(used, np.cumsum(used) - 1, -1)
    stored, snapshots = part.place(positions[:-1], int(used.sum()), time)
    return before_cutoffs(stored, positions[rows], cutoffs, snapshots, part, reading)


def _with_labelled_rows(sets: Sets, reading: Reading) -> Sets:
    stored = sets._stored
    assert stored.row_target is not None
    target = stored.row_target.reshape(len(stored.values), -1)
    known = np.concatenate([[0], np.cumsum(((target == target) & (target != None)).any(axis=1))])  # noqa: E711
    labelled = known[sets._starts + sets.sizes] > known[sets._starts]
    if labelled.all():
        return sets
    reading.doubt(f"{(~labelled).sum():,} of {len(sets):,} sets have no row with a target, and are left out.")
    return sets[labelled]
