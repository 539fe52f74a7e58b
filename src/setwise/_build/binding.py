"""Laying a stored schema on new sources: each of its tables and columns is found by name, and nothing is guessed."""

from collections.abc import Mapping
from typing import Any

from setwise._build.events import with_event
from setwise._build.selection import Selection, Selections
from setwise._schema.columns import Roles
from setwise._schema.flags import Names
from setwise._schema.quoting import listed, shown
from setwise._schema.schema import MAIN, Schema, TableSchema
from setwise._sources.formats.xyz import OCCUPANCY
from setwise._sources.lists import has_collection, vectors_like
from setwise._sources.names import USUAL_TARGETS, Finder, is_default
from setwise._sources.table import Reading, Table
from setwise.errors import InputError


def bind(
    schema: Schema, table: Table, tables: Mapping[str, Table], targets: Table | None, flags: Any, reading: Reading
) -> Selections:
    """Return what to read from each source. ``flags`` say only which sets are wanted, and where their labels are."""
    roles, main = schema.tables[MAIN].roles, vectors_like(table, schema.tables[MAIN], reading)
    chosen = Selections.of(main, _further_tables(schema, tables, main, reading), targets, schema.tables)
    chosen.main.give(per_element=roles.per_element or bool(flags.per_element))
    chosen.join_on(_set_columns(chosen.main, roles.set, flags.set, reading), reading)
    for flag in ("ignore", "categorical", "weight"):
        chosen.share_out(flag, getattr(flags, flag))
    for part in chosen.parts:
        known = schema.tables[part.name].roles
        is_structure = bool(part.table.defaults.positions and (known.cell or known.weight == OCCUPANCY))
        part.give_weight(part.table.defaults.weight if is_structure else known.weight)
        part.give(time=known.time and part.finder.get(known.time), momentum=known.momentum)
    _find_cutoff(chosen, flags.cutoff, roles.cutoff)
    for role in ("group", "sample_weight"):
        _find_label(chosen, role, getattr(flags, role), getattr(roles, role))
    _find_target(chosen, flags.target, roles.target, reading)
    _find_event(chosen, roles)
    for part in chosen.parts:
        _find_features(part, schema.tables[part.name], chosen.namesakes(part) | set(schema.left_out), reading)
    for part in chosen.further:
        if snapshot := schema.tables[part.name].roles.cutoff:
            part.snapshot = part.finder.find(snapshot, "which ties its rows to cutoffs")
    chosen.find_main_snapshot(chosen.cutoff or roles.cutoff, reading)
    return chosen


def _further_tables(schema: Schema, given: Mapping[str, Table], main: Table, reading: Reading) -> dict[str, Table]:
    """The schema's further tables, in its order. One that came from the main source is taken from there again."""
    known = {name: table for name, table in schema.tables.items() if name != MAIN}
    if absent := [name for name in known if name not in given and not has_collection(main, name)]:
        got = f" (got {listed(list(given))})" if given else ""
        raise InputError(f"The model needs the table {listed(absent)}{got}. Pass --table {absent[0]}=FILE.")
    if extra := [name for name in given if name not in known]:
        raise InputError(f"The model was fitted without the table {listed(extra)}. Leave it out, or fit again with it.")
    return {name: vectors_like(given[name], known[name], reading) if name in given else main for name in known}


def _set_columns(main: Selection, known: tuple[str, ...], given: Names, reading: Reading) -> tuple[str, ...]:
    """Those that are given; or else the schema's; or else those by which the format itself names sets."""
    own = main.table.defaults.set
    if given is not None:
        return main.finder.find_all(given, "--set")
    if known and (not own or all(map(main.finder.get, known))):
        return main.finder.find_all(known, "the model's set column; --set names another")
    if known:
        named = {"numbered": "numbered"} if main.table.numbered else {"names": own}
        reading.findings.add("other_set_column", main.table.source, known=known, **named)
    return main.table.usual_set()


def _find_cutoff(chosen: Selections, given: Any, known: str | None) -> None:
    if not chosen.find_cutoff(known if given is None else given) and given is None and known:
        raise InputError(
            "The model was fitted with cutoffs, and needs to know the moment to predict from. "
            f"Pass --cutoff with that moment, or --targets with the ids and a column {shown(known)}."
        )


def _find_label(chosen: Selections, role: str, given: Names, known: str | None) -> None:
    """A group or a sample weight is read if it is there, since predicting needs neither."""
    if given is not None:
        chosen.find_label(role, given)
    elif known and (holder := chosen.holder([known])) and not holder.has_feature([known]):
        holder.give(**{role: holder.finder.get(known)})
        holder.optional.add(role)


def _find_target(chosen: Selections, given: Names, known: tuple[str, ...], reading: Reading) -> None:
    home = chosen.target_home
    if given is None:
        if home is chosen.targets:
            home.give(target=tuple(filter(None, map(home.finder.get, known))))
            home.optional.add("target")
        return
    holder = chosen.holder(given, of_target=True) or home
    own = holder.table.defaults.target
    # An array's or an ARFF file's target has no name of the user's choosing.
    if own and tuple(home.finder.split(given)) == known and not all(map(holder.finder.get, known)):
        reading.findings.add("other_target_column", holder.table.source, known=known, names=own)
        holder.give(target=own)
    else:
        chosen.find_target(given)


def _find_event(chosen: Selections, known: Roles) -> None:
    """Durations are read with their events. Where targets are optional, one without the other is not read."""
    if known.event is None:
        return
    for part in chosen.everywhere:
        if "target" in part.optional and len(part.roles.target) < 2:
            part.give(target=())
        elif part.roles.target:
            part.roles = with_event(part.roles, part.finder, known.event, known.event_values)


def _find_features(part: Selection, known: TableSchema, left_out: set[str], reading: Reading) -> None:
    for name, column in zip(_standing_for(part, known, left_out, reading), known.columns, strict=True):
        if name in part.features:
            raise InputError(
                f"Column {shown(name)} of {part.table.source} matches two of the model's columns, one of them "
                f"{shown(column.name)}. Give both, spelled as the model has them."
            )
        part.features[name] = column
        if column.name == known.roles.time:
            part.give(time=name)


def _standing_for(part: Selection, known: TableSchema, left_out: set[str], reading: Reading) -> list[str]:
    """The source's column for each of the schema's: by name, or in order where one side has no names."""
    table, wanted = part.table, [column.name for column in known.columns]
    if known.roles.cell and table.defaults.positions:  # A structure file has its own names for its geometry.
        if not table.defaults.cell and not all(map(part.finder.get, known.roles.cell)):
            reading.findings.add("finite_structure", table.source)
        own = dict(zip(known.roles.geometry, table.defaults.geometry, strict=False))
        own |= {column.name: "element" for column in known.columns if column.meaning == "element"}
        wanted = [name if part.finder.get(name) else own.get(name, name) for name in wanted]
    targets = {*table.defaults.target, *map(part.finder.get, known.roles.target or USUAL_TARGETS)}
    taken = {part.roles.weight, *part.lists["ignore"], *left_out, *table.elsewhere, *targets}
    free = [name for name in part.spare if name not in taken]
    n_left_out = len(left_out.intersection(table.matrix.names)) if table.matrix else 0
    if table.matrix and is_default(wanted) and len(table.matrix.names) > len(wanted) + n_left_out:
        reading.findings.add("wider_matrix", table.source, given=len(table.matrix.names), wanted=len(wanted))
    by_name = Finder(table.names, table.source, paths=table.paths)
    nameless = is_default(wanted) or (bool(free) and is_default(free))
    by_position = table.headerless and not any(map(by_name.get, wanted))
    if all(map(by_name.get, wanted)) or not (nameless or by_position):
        return [by_name.find(name, "which the model needs") for name in wanted]
    if len(free) != len(wanted):
        raise InputError(
            f"The model needs {len(wanted)} feature columns ({listed(wanted)}), and {table.source} has {len(free)} "
            f"({listed(free)}). Without names they are matched in order: give the same columns, or use --ignore."
        )
    reading.findings.add("matched_in_order" if nameless else "named_columns_in_order", given=free, wanted=wanted)
    return free
