"""Deciding which columns of which table play which part, from the user's flags, a model, or the format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from setwise._build.cells import Feature
from setwise._infer.namesakes import same_cells, varies_within_sets
from setwise._schema.quoting import listed, shown
from setwise._sets import Column, Roles
from setwise._sources.names import USUAL_SETS, Finder, Names, find_anywhere, is_default, is_unnamed
from setwise._sources.table import Reading, Table
from setwise.errors import InputError

_USUAL_TARGETS = ("target", "label")
_USUAL_LABELS = ("target_*",)  # Passed as this very object, they are a default and need not be there.
_LISTS = ("ignore", "features", "categorical", "dates", "text", "time", "weight", "momentum")
_KINDS = {
    "positions": "numeric",
    "momentum": "numeric",
    "categorical": "categorical",
    "dates": "date",
    "text": "text",
    "time": "time",
}


class Like(Protocol):
    """A `Sets` or a fitted model. It may also have ``tables``, which maps names to objects like itself."""

    @property
    def columns(self) -> tuple[Column, ...]: ...
    @property
    def roles(self) -> Roles: ...


@dataclass(frozen=True)
class Asked:
    """The role arguments of `read_sets`."""

    set: Names = None
    target: Names = None
    weight: Names = None
    group: Names = None
    positions: Names = None
    categorical: Names = None
    ignore: Names = None
    like: Like | None = None
    dates: Names = None
    text: Names = None
    time: Names = None
    features: Names = None
    momentum: Names = None
    sample_weight: Names = None
    cutoff: Any = None
    per_element: bool | None = None
    skip_unlabelled: bool | None = None


@dataclass(eq=False)
class Selection:
    """What to read from one table, in the table's own names.

    Attributes:
        name: A further table's name.
        like: The model's table that this one stands for.
        roles: The roles that this table supplies. A target, group, sample weight or cutoff comes from one table.
        lists: The table's share of each flag that lists columns.
        optional: The roles that only the model suggests. One that some set lacks is left out.
        snapshot: The column that ties each row to one cutoff.
    """

    table: Table
    name: str = ""
    like: Like | None = None
    roles: Roles = field(default_factory=Roles)
    lists: dict[str, tuple[str, ...]] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    optional: set[str] = field(default_factory=set)
    snapshot: str | None = None

    def __post_init__(self) -> None:
        self.finder = Finder(
            self.table.names, self.table.source, by_position=self.table.headerless, paths=self.table.paths
        )

    @property
    def labels(self) -> list[str]:
        """The columns that describe a set, or are a target, and are no features."""
        roles = self.roles
        return [*dict.fromkeys([*roles.target, *filter(None, [roles.group, roles.sample_weight, roles.cutoff])])]

    def own_names(self, names: Names) -> list[str]:
        """The names as this table has them: ``orders.date`` is the column ``date`` of the table ``orders``."""
        prefix = self.name and f"{self.name}."
        return [name if self.finder.get(name) else name.removeprefix(prefix) for name in self.finder.split(names)]

    def has_feature(self, names: Names) -> bool:
        """Whether the model takes one of these columns of the table as a feature."""
        return self.like is not None and not {each.name for each in self.like.columns}.isdisjoint(self.own_names(names))

    def give(self, **roles: Any) -> None:
        self.roles = replace(self.roles, **roles)


def with_usual_targets(reading: Mapping[str, Any], task: str | None) -> Mapping[str, Any]:
    """Return the keywords of `read_sets`, under which a multilabel task's targets are ``target_*`` by default."""
    return {"target": _USUAL_LABELS, **reading} if task == "multilabel" else reading


def select_columns(
    table: Table, tables: Mapping[str, Table], targets: Table | None, asked: Asked, reading: Reading
) -> tuple[Selection, list[Selection], Selection | None]:
    """Return what to read from the main table, from each further one, and from the table of targets."""
    like = asked.like
    main, outer = Selection(table, like=like), None if targets is None else Selection(targets)
    further = [Selection(each, name, getattr(like, "tables", {}).get(name)) for name, each in tables.items()]
    parts, everywhere = [main, *further], [*filter(None, [outer]), main, *further]
    per_element = like.roles.per_element if like is not None and not asked.per_element else bool(asked.per_element)
    main.give(set=_set_columns(main, asked, reading), per_element=per_element)
    for other in everywhere:
        if other is not main:
            other.give(set=_join_columns(other, main, reading))
    for flag in _LISTS:
        among = [*parts, outer] if outer and flag in ("ignore", "categorical", "dates") else parts
        found = find_anywhere([(part.name, part.finder) for part in among], getattr(asked, flag), f"--{flag}")
        for part, names in zip(among, found, strict=True):
            part.lists[flag] = tuple(n for n in names if flag == "categorical" or n not in part.table.elsewhere)
    for part in parts:
        part.lists["positions"] = main.finder.find_all(
            asked.positions if part is main else None, "--positions", patterns=True
        )
        _select_row_roles(part)
    _select_cutoff(main, everywhere, asked)
    _select_label("group", main, everywhere, asked)
    _select_label("sample_weight", main, everywhere, asked)
    _select_target(main, outer, everywhere, asked, reading)
    cutoff = next((part.roles.cutoff for part in everywhere if part.roles.cutoff), None)
    for part in parts:
        _select_features(part, _repeated_labels(part, everywhere, cutoff, reading), asked, reading)
    for part in further:
        if part.like is not None and part.like.roles.cutoff:
            part.snapshot = part.finder.find(part.like.roles.cutoff, "which ties its rows to cutoffs")
        elif part.like is None and cutoff and not (part.roles.cutoff or part.roles.time):
            part.snapshot = part.finder.get(cutoff)
    _select_main_snapshot(main, cutoff, reading)
    if outer is not None and like is None:
        _doubt_unused(outer, parts, asked, reading)
    return main, further, outer


def _one(found: Sequence[str], role: str, source: str) -> str | None:
    if len(found) > 1:
        raise InputError(f"--{role.replace('_', '-')} takes one column of {source}, got {listed(found)}.")
    return found[0] if found else None


def _set_columns(main: Selection, asked: Asked, reading: Reading) -> tuple[str, ...]:
    table, finder = main.table, main.finder
    if names := finder.find_all(asked.set, "--set"):
        return names
    known = () if asked.like is None else asked.like.roles.set
    if known and (not table.defaults.set or all(map(finder.get, known))):
        return finder.find_all(known, "the model's set column; --set names another")
    names = table.defaults.set or tuple(filter(None, map(finder.get, USUAL_SETS)))[:1]
    if not names:
        raise InputError(
            f"Which column of {table.source} says what set a row belongs to? Pass --set. "
            f"Its columns are {listed(table.names, 12)}."
        )
    note = f"Sets are named by {listed(names)} (--set overrules this)."
    if table.numbered:
        note = "Sets are numbered from 0, for want of a column of ids (--set names one)."
    if known and known != names:
        reading.doubt(f"{table.source} has no column {listed(known)}. {note}")
    else:
        reading.guess(note)
    return names


def _join_columns(other: Selection, main: Selection, reading: Reading) -> tuple[str, ...]:
    if other.table.headerless:
        reading.guess(f"{other.table.source} has no header, and is taken to start with the set's id.")
        return tuple(other.table.names[: len(main.roles.set)])
    return other.finder.find_all(main.roles.set, "the set column, which must have the same name in both files")


def _select_row_roles(part: Selection) -> None:
    known, source = part.table.defaults if part.like is None else part.like.roles, part.table.source
    weights = part.lists["weight"] or part.finder.find_all(known.weight and [known.weight], "--weight")
    # A model's time column is among its features, and is found with them.
    time = _one(part.lists["time"], "time", source) if part.like is None else known.time and part.finder.get(known.time)
    if len(momentum := part.lists["momentum"]) not in (0, 4):
        raise InputError(
            f"--momentum takes four columns of a table, in the order E, px, py, pz; got {listed(momentum)}."
        )
    part.give(momentum=momentum, weight=_one(weights, "weight", source), time=time)


def _holder(parts: Sequence[Selection], names: Names) -> Selection | None:
    """The first of these tables that has one of the columns. One where it is a model's feature comes last."""
    holders = [part for part in parts if any(map(part.finder.matches, part.own_names(names)))]
    return min(holders, key=lambda part: part.has_feature(names), default=None)


def _select_cutoff(main: Selection, everywhere: list[Selection], asked: Asked) -> None:
    name = asked.cutoff if asked.cutoff is not None or main.like is None else main.like.roles.cutoff
    for part in everywhere:
        if not isinstance(name, str):
            break
        found = name if name in part.table.names else None if part.table.headerless else part.finder.get(name)
        if found and found != part.roles.time and not (part.name and part.like and part.like.roles.cutoff):
            part.give(cutoff=found)
            return
    if asked.cutoff is None and name:
        raise InputError(
            "The model was fitted with cutoffs, and needs to know the moment to predict from. "
            f"Pass --cutoff with that moment, or --targets with the ids and a column {shown(name)}."
        )


def _select_main_snapshot(main: Selection, cutoff: str | None, reading: Reading) -> None:
    """A main table without a time may have a row for each cutoff too, and none may see the rows of the others."""
    name = cutoff or (main.like and main.like.roles.cutoff)
    if not name or main.roles.time or main.roles.cutoff or not (found := main.finder.get(name)):
        return
    if found not in (*main.features, *main.roles.set) and (
        cutoff or varies_within_sets(main.table, main.roles.set, found, reading)
    ):
        main.snapshot = found


def _select_label(role: str, main: Selection, everywhere: list[Selection], asked: Asked) -> None:
    given = getattr(asked, role)
    known = getattr(main.table.defaults if main.like is None else main.like.roles, role)
    if given is None and main.like is not None:
        if known and (holder := _holder(everywhere, [known])) and not holder.has_feature([known]):
            holder.give(**{role: holder.finder.get(str(known))})
            holder.optional.add(role)
    elif names := given or (known and [known]):
        holder = _holder(everywhere, names) or main
        found = holder.finder.find_all(holder.own_names(names), f"--{role.replace('_', '-')}")
        holder.give(**{role: _one(found, role, holder.table.source)})


def _select_target(
    main: Selection, outer: Selection | None, everywhere: list[Selection], asked: Asked, reading: Reading
) -> None:
    like, home = main.like, main if outer is None or main.roles.per_element else outer
    among = [main] if main.roles.per_element else everywhere
    if asked.target is _USUAL_LABELS and not _holder(among, asked.target):
        asked = replace(asked, target=None)
    rest = [name for name in home.table.names if name not in (*home.roles.set, *home.labels, *home.table.optional)]
    if asked.target is None and like is not None:
        if home is outer:
            home.give(target=tuple(filter(None, map(home.finder.get, like.roles.target))))
            home.optional.add("target")
    elif home is outer and home.table.headerless and len(rest) == 1:
        home.give(target=(rest[0],))
    elif asked.target is not None:
        holder, names = _holder(among, asked.target) or home, home.finder.split(asked.target)
        default = holder.table.defaults.target
        # An array's or an ARFF file's target has no name of the user's choosing.
        if like and tuple(names) == like.roles.target and default and not all(map(holder.finder.get, names)):
            reading.doubt(f"{holder.table.source} has no column {listed(names)}, so {listed(default)} is the target.")
            holder.give(target=default)
        else:
            holder.give(target=holder.finder.find_all(holder.own_names(asked.target), "--target", patterns=True))
    else:
        _guess_target([home] if home is outer else among, rest if home is outer else None, reading)
    if main.roles.per_element and like is None and not main.roles.target:
        raise InputError(f"--per-element needs a target in each row of {main.table.source}. Name it with --target.")


def _guess_target(among: list[Selection], rest: list[str] | None, reading: Reading) -> None:
    """Take the usual name. A table of targets, which has the columns ``rest`` to spare, must give a target."""
    for part in among:
        usual = part.table.defaults.target or tuple(filter(None, map(part.finder.get, _USUAL_TARGETS)))[:1]
        flags = ("ignore", "positions", "time", "dates", "text") if rest is None else ()
        claimed = {*part.roles.set, *part.labels, part.roles.weight, *(n for flag in flags for n in part.lists[flag])}
        if rest is None:  # A "label" that is declared categorical is a feature.
            claimed.update(name for name in part.lists["categorical"] if name != "target" or reading.version_1)
        if rest is not None and (not usual or claimed.intersection(usual)):
            if len(rest) != 1:
                raise InputError(
                    f"Which column of {part.table.source} is the target? Pass --target. "
                    f"Its columns are {listed(part.table.names)}."
                )
            usual = (rest[0],)
        if usual and not claimed.intersection(usual):
            reading.guess(f"The target is {listed(usual)} (--target overrules this).")
            part.give(target=usual)
            return


def _repeated_labels(part: Selection, everywhere: list[Selection], cutoff: str | None, reading: Reading) -> set[str]:
    """What is a label in one table is no feature in another: the same file may serve as targets and as a table."""
    others = [] if part.table.headerless else [other for other in everywhere if other is not part]
    labels = [name for other in others for name in (other.roles.target if reading.version_1 else other.labels)]
    found = set(filter(None, map(part.finder.get, labels))) - {part.roles.time, *part.roles.set, *part.labels}
    # Labels of rows, or of cutoffs, do differ within an id.
    own_cutoff = cutoff and part.finder.get(cutoff)
    several = any(other.roles.per_element for other in others) or (own_cutoff and (part.name or own_cutoff in found))
    if reading.version_1 or part.like is not None:
        return found
    for name in sorted(found - {*part.lists["ignore"], *part.table.elsewhere}):
        snapshots = own_cutoff and (not part.roles.time or any(_is_copy(part, other, name) for other in others))
        varies = not snapshots and varies_within_sets(part.table, part.roles.set, name, reading)
        if varies and not several:
            found.remove(name)
        else:
            cure = " If it ties rows to cutoffs, add it to --set." if varies and name == own_cutoff else ""
            (reading.doubt if varies else reading.guess)(
                f"Column {shown(name)} of {part.table.source} is taken to repeat another table's, and is no feature."
                f"{cure} If it is something else, rename it."
            )
    return found


def _is_copy(part: Selection, other: Selection, name: str) -> bool:
    return name in other.labels and same_cells(part.table, other.table, name)


def _select_features(part: Selection, repeated: set[str], asked: Asked, reading: Reading) -> None:
    table, roles, lists = part.table, part.roles, part.lists
    _refuse_overlap(lists | {"set": roles.set, "target": roles.target}, "set", "target", "weight", "positions", "time")
    _refuse_overlap(lists, "ignore", "positions", "time", "momentum")
    _refuse_overlap(lists, "categorical", "positions", "dates", "text", "momentum")
    _refuse_overlap(lists | {"target": roles.target}, "target", "weight", "momentum")
    _refuse_overlap(lists, "time", "categorical", "text")
    taken = {*roles.set, *part.labels, roles.weight, *lists["ignore"], *repeated, *table.elsewhere}
    named = {name for flag in ("features", *_KINDS) for name in lists[flag]}
    free = [name for name in table.names if name not in taken and (name not in table.optional or name in named)]
    if part.like is not None:
        _select_like(part, part.like, free, reading)
        return
    needed = [*lists["positions"], *lists["time"], *lists["momentum"]]
    if asked.features is not None:
        chosen = {*lists["features"], *needed}
        free = [name for name in free if name in chosen]
    elif left_out := [
        name for name in table.optional[table.numbered :] if name not in {*taken, *named, *table.coordinates}
    ]:
        reading.guess(f"Not used as features: {listed(left_out)}.")
    if asked.positions is None and set(table.defaults.positions) <= set(free) - set(lists["categorical"]):
        lists["positions"] = () if part.name else table.defaults.positions
    part.give(positions=lists["positions"])
    kinds = dict.fromkeys(table.categorical, "categorical") | dict.fromkeys(table.dates, "date")
    for flag in ("time", "positions", "momentum", "categorical", "dates", "text"):
        kinds |= dict.fromkeys(lists[flag], _KINDS[flag])
    for name in dict.fromkeys([*free, *needed]):
        part.features[name] = Feature(kinds.get(name))
    if suspects := [name for name in table.suspects[0] if name in part.features and name not in lists["features"]]:
        reading.doubt(
            f"In {table.source}, {listed(suspects)} are used as features, though {table.suspects[1]}. "
            f"--ignore {','.join(suspects[:8])} leaves them out, and --features says that they are wanted."
        )


def _select_like(part: Selection, like: Like, free: list[str], reading: Reading) -> None:
    table, wanted = part.table, [column.name for column in like.columns]
    unread = {*table.defaults.target, *map(part.finder.get, like.roles.target or _USUAL_TARGETS)}
    free = [name for name in free if name not in unread]
    by_name = Finder(table.names, table.source, paths=table.paths)
    nameless = is_default(wanted) or (bool(free) and is_default(free))
    if table.matrix and is_default(wanted) and len(table.matrix.names) > len(wanted):
        reading.doubt(
            f"{table.source} has {len(table.matrix.names):,} features, and the model takes the first {len(wanted):,}."
        )
    if (nameless or (table.headerless and not any(map(by_name.get, wanted)))) and not all(map(by_name.get, wanted)):
        if len(free) != len(wanted):
            raise InputError(
                f"The model needs {len(wanted)} feature columns ({listed(wanted)}), and {table.source} has {len(free)} "
                f"({listed(free)}). Without names they are matched in order: give the same columns, or use --ignore."
            )
        note = f"Columns are matched in order: {listed(free)} stand for {listed(wanted)}."
        (reading.guess if nameless else reading.doubt)(note)
        found = free
    else:
        found = [by_name.find(name, "which the model needs") for name in wanted]
    for name, column in zip(found, like.columns, strict=True):
        if name in part.features:
            raise InputError(
                f"Column {shown(name)} of {table.source} matches two of the model's columns, one of them "
                f"{shown(column.name)}. Give both, spelled as the model has them."
            )
        part.features[name] = Feature(column.kind, column)
        if column.name == like.roles.time:
            part.give(time=name)


def _doubt_unused(outer: Selection, parts: list[Selection], asked: Asked, reading: Reading) -> None:
    used = {*outer.roles.set, *outer.labels, *outer.table.optional, *outer.lists["ignore"]}
    times = {part.roles.time for part in parts} - used
    used.update(name for part in parts for name in part.table.names)
    if asked.cutoff is None and (dated := [n for n in outer.table.names if n in times]):
        reading.doubt(
            f"Not used from {outer.table.source}: the time {shown(dated[0])}. If a target should see only the rows "
            f"before it, pass --cutoff {shown(dated[0])}."
        )
    if unused := [name for name in outer.table.names if name not in used and not is_unnamed(name)]:
        reading.doubt(
            f"Not used from {outer.table.source}: {listed(unused)}. To learn from such columns, pass the file to "
            "--table as well; --ignore says that they are not wanted."
        )


def _refuse_overlap(lists: Mapping[str, tuple[str, ...]], *roles: str) -> None:
    seen: dict[str, str] = {}
    for role in roles:
        for name in lists[role]:
            if seen.setdefault(name, role) != role:
                raise InputError(f"Column {shown(name)} is given to both --{seen[name]} and --{role}. Choose one.")
