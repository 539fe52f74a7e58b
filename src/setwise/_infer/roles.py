"""Deciding which columns of which table play which part, from the user's flags, the usual names, or the format."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

from setwise._build.events import named_event, with_event
from setwise._build.namesakes import same_cells, varies_within_sets
from setwise._build.selection import UNDECIDED, Selection, Selections
from setwise._infer.kinds import FLAGGED_KINDS, declared_columns
from setwise._schema.columns import Column
from setwise._schema.flags import Names
from setwise._schema.quoting import listed, shown
from setwise._sources.names import USUAL_TARGETS, is_unnamed
from setwise._sources.table import Reading, Table
from setwise.errors import InputError

# Passed as this very object, these targets are a default and need not be there.
_USUAL_LABELS = ("target_*",)
# No column may have two of the parts in one of these groups.
_EXCLUSIVE = (
    ("set", "target", "weight", "positions", "time"),
    ("ignore", "positions", "time", "momentum", "cell"),
    ("categorical", "positions", "dates", "text", "momentum", "cell"),
    ("target", "weight", "momentum", "cell"),
    ("time", "categorical", "text"),
    ("numeric", "categorical", "dates", "text"),
)


def with_usual_targets(flags: Mapping[str, Any], task: str | None) -> Mapping[str, Any]:
    """Return the keywords of `read_sets`, under which a multilabel task's targets are ``target_*`` by default."""
    return {"target": _USUAL_LABELS, **flags} if task == "multilabel" else flags


def infer_roles(
    table: Table, tables: Mapping[str, Table], targets: Table | None, flags: Any, reading: Reading
) -> Selections:
    """Return what to read from each source. The kinds of the features that no flag names are left `UNDECIDED`."""
    chosen = Selections.of(table, tables, targets, known={})
    chosen.main.give(per_element=bool(flags.per_element))
    chosen.join_on(_set_columns(chosen.main, flags.set, reading), reading)
    for flag in ("ignore", "features", "keep", "weight", *FLAGGED_KINDS):
        chosen.share_out(flag, getattr(flags, flag))
    for part in chosen.parts:
        _give_row_roles(part)
    chosen.find_cutoff(flags.cutoff)
    for role in ("group", "sample_weight"):
        usual = getattr(table.defaults, role)
        if names := getattr(flags, role) or (usual and [usual]):
            chosen.find_label(role, names)
    _choose_target(chosen, flags.target, flags.event, reading)
    for part in chosen.parts:
        _refuse_overlap(part)
        _choose_features(part, _repeated_labels(part, chosen, reading), flags, reading)
    for part in chosen.further:
        if chosen.cutoff and not (part.roles.cutoff or part.roles.time):
            part.snapshot = part.finder.get(chosen.cutoff)
    chosen.find_main_snapshot(chosen.cutoff, reading)
    if chosen.targets is not None:
        _note_unused(chosen.targets, chosen.parts, flags, reading)
    return chosen


def _set_columns(main: Selection, given: Names, reading: Reading) -> tuple[str, ...]:
    if names := main.finder.find_all(given, "--set"):
        return names
    names = main.table.usual_set()
    reading.findings.add("numbered_sets" if main.table.numbered else "usual_set", names=names)
    return names


def _give_row_roles(part: Selection) -> None:
    momentum = part.lists["momentum"]
    if len(momentum) not in (0, 4):
        raise InputError(
            f"--momentum takes four columns of a table, in the order E, px, py, pz; got {listed(momentum)}."
        )
    part.give_weight(part.table.defaults.weight)
    part.give(momentum=momentum, time=part.one(part.lists["time"], "--time"))


def _choose_target(chosen: Selections, given: Names, event: str | None, reading: Reading) -> None:
    main, home = chosen.main, chosen.target_home
    if given is _USUAL_LABELS and not chosen.holder(given, of_target=True):
        given = None
    chosen.find_target(given)
    if given is None and not home.roles.target:
        for part in [home] if home is chosen.targets or main.roles.per_element else chosen.parts:
            if target := _usual_target(part, must_have_one=part is chosen.targets):
                reading.findings.add("usual_target", names=target)
                part.give(target=target)
                break
    if event is not None:
        holder = next((part for part in chosen.everywhere if part.roles.target), home)
        holder.roles = with_event(holder.roles, holder.finder, *named_event(event, holder.finder))
    if main.roles.per_element and not main.roles.target:
        raise InputError(f"--per-element needs a target in each row of {main.table.source}. Name it with --target.")


def _usual_target(part: Selection, *, must_have_one: bool) -> tuple[str, ...]:
    """The column with the usual name, unless it has another part. A table of targets may have just one to spare."""
    usual = part.table.defaults.target or tuple(filter(None, map(part.finder.get, USUAL_TARGETS)))[:1]
    claimed = {*part.roles.set, *part.labels, part.roles.weight}
    if not must_have_one:
        claimed.update(name for flag in ("ignore", "positions", "time", "dates", "text") for name in part.lists[flag])
        # A "label" that is declared categorical is a feature.
        claimed.update(name for name in part.lists["categorical"] if name != "target")
    if usual and claimed.isdisjoint(usual):
        return usual
    if must_have_one and len(part.spare) != 1:
        raise InputError(
            f"Which column of {part.table.source} is the target? Pass --target. "
            f"Its columns are {listed(part.table.names)}."
        )
    return tuple(part.spare) if must_have_one else ()


def _repeated_labels(part: Selection, chosen: Selections, reading: Reading) -> set[str]:
    """What is a label in one table is no feature in another: the same file may serve as targets and as a table.

    A namesake that varies within sets is another quantity, unless the labels are of rows or of cutoffs, which vary too.
    """
    found, others = chosen.namesakes(part), [other for other in chosen.everywhere if other is not part]
    own_cutoff = chosen.cutoff and part.finder.get(chosen.cutoff)
    labels_vary = any(other.roles.per_element for other in others) or (
        own_cutoff and (part.name or own_cutoff in found)
    )
    for name in sorted(found - {*part.lists["ignore"], *part.table.elsewhere}):
        copies = (name in other.labels and same_cells(part.table, other.table, name) for other in others)
        is_by_cutoff = own_cutoff and (not part.roles.time or any(copies))
        if is_by_cutoff or not varies_within_sets(part.table, part.roles.set, name, reading):
            reading.findings.add("repeated_label", part.table.source, name=name)
        elif labels_vary:
            cutoffs = "cutoffs" if name == own_cutoff else ""
            reading.findings.add("repeated_label_varies", part.table.source, name=name, cutoffs=cutoffs)
        else:
            found.remove(name)
    return found


def _choose_features(part: Selection, repeated: set[str], flags: Any, reading: Reading) -> None:
    table, roles, lists = part.table, part.roles, part.lists
    taken = {*roles.set, *part.labels, roles.weight, *lists["ignore"], *repeated, *table.elsewhere}
    named = {name for flag in ("features", *FLAGGED_KINDS) for name in lists[flag]}
    free = [name for name in table.names if name not in taken and (name not in table.optional or name in named)]
    needed = [*lists["positions"], *lists["time"], *lists["momentum"]]
    if flags.features is not None:
        wanted = {*lists["features"], *needed}
        free = [name for name in free if name in wanted]
    else:
        used = {*taken, *named, *table.coordinates, *table.defaults.cell, table.defaults.formula}
        if unused := [name for name in table.optional[table.numbered :] if name not in used]:
            reading.findings.add("not_features", names=unused)
    has_own_positions = set(table.defaults.positions) <= set(free) - set(lists["categorical"])
    if flags.positions is None and not part.name and has_own_positions:
        lists["positions"] = table.defaults.positions
    part.give(positions=lists["positions"])
    needed += _give_cell(part)
    declared = declared_columns(part)
    part.features = {name: declared.get(name, Column(name, UNDECIDED)) for name in (*free, *needed)}
    for name, code in table.suspects.items():
        if name in part.features and name not in lists["features"]:
            reading.findings.add(code, name, table=part.name, flag=",".join(list(table.suspects)[:8]))


def _give_cell(part: Selection) -> tuple[str, ...]:
    """Return the columns of the cell. That of a structure file goes with its positions, unless it is ignored."""
    lists, own = part.lists, part.table.defaults
    if not lists["cell"] and lists["positions"] == own.positions and not set(own.cell) & set(lists["ignore"]):
        lists["cell"] = own.cell
    if lists["cell"] and (len(lists["cell"]), len(lists["positions"])) != (9, 3):
        raise InputError(
            f"--cell takes nine columns, the three vectors row by row, and needs three in --positions. Got "
            f"{len(lists['cell'])} and {len(lists['positions'])}. Give zeros for a direction that does not repeat."
        )
    part.give(cell=lists["cell"], formula=own.formula)
    return lists["cell"]


def _note_unused(targets: Selection, parts: list[Selection], flags: Any, reading: Reading) -> None:
    spare = [name for name in targets.spare if name not in targets.lists["ignore"] and not is_unnamed(name)]
    dated = [name for name in spare if any(name == part.roles.time for part in parts)]
    if dated and flags.cutoff is None:
        reading.findings.add("dated_targets", targets.table.source, name=dated[0])
    if unused := [name for name in spare if not any(name in part.table.names for part in parts)]:
        reading.findings.add("unused_from_targets", targets.table.source, names=unused)


def _refuse_overlap(part: Selection) -> None:
    lists = part.lists | {"set": part.roles.set, "target": part.roles.target}
    for group in _EXCLUSIVE:
        for first, second in combinations(group, 2):
            if both := [name for name in lists[second] if name in lists[first]]:
                raise InputError(f"Column {shown(both[0])} is given to both --{first} and --{second}. Choose one.")
