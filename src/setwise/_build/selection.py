"""`Selection`: a table of the schema, laid on an opened source. It says what to read, in the source's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from setwise._build.namesakes import varies_within_sets
from setwise._schema.columns import Column, Roles
from setwise._schema.flags import Names
from setwise._schema.quoting import listed
from setwise._schema.schema import MAIN, TableSchema
from setwise._sources.names import Finder, find_anywhere
from setwise._sources.table import Reading, Table
from setwise.errors import InputError

# The kind of a column whose cells have yet to decide it.
UNDECIDED = ""


@dataclass(eq=False)
class Selection:
    """What to read from one table.

    Attributes:
        known: The table of a stored schema that this one stands for, or None while a schema is being inferred.
        roles: The roles that this table supplies. A target, group, sample weight or cutoff comes from one table.
        features: For each column that is a feature, the schema's column that it becomes.
        lists: The table's share of each flag that lists columns.
        optional: The roles that only the schema suggests. One that some set lacks is left out.
        snapshot: The column that ties each row to one cutoff.
    """

    table: Table
    name: str = MAIN
    known: TableSchema | None = None
    roles: Roles = field(default_factory=Roles)
    features: dict[str, Column] = field(default_factory=dict)
    lists: dict[str, tuple[str, ...]] = field(default_factory=dict)
    optional: set[str] = field(default_factory=set)
    snapshot: str | None = None

    def __post_init__(self) -> None:
        table = self.table
        self.finder = Finder(table.names, table.source, by_position=table.headerless, paths=table.paths)

    @property
    def labels(self) -> list[str]:
        """The columns that describe a set, or are a target, and are no features."""
        roles = self.roles
        return [*dict.fromkeys([*roles.target, *filter(None, [roles.group, roles.sample_weight, roles.cutoff])])]

    @property
    def spare(self) -> list[str]:
        """The columns that are neither ids nor labels."""
        return [name for name in self.table.names if name not in (*self.roles.set, *self.labels, *self.table.optional)]

    def own_names(self, names: Names) -> list[str]:
        """The names as this table has them: ``orders.date`` is the column ``date`` of the table ``orders``."""
        prefix = self.name and f"{self.name}."
        return [name if self.finder.get(name) else name.removeprefix(prefix) for name in self.finder.split(names)]

    def has_feature(self, names: Names) -> bool:
        """Whether the stored schema takes one of these columns of the table as a feature."""
        return self.known is not None and any(column.name in self.own_names(names) for column in self.known.columns)

    def give(self, **roles: Any) -> None:
        self.roles = replace(self.roles, **roles)

    def one(self, found: Sequence[str], flag: str) -> str | None:
        if len(found) > 1:
            raise InputError(f"{flag} takes one column of {self.table.source}, got {listed(found)}.")
        return found[0] if found else None

    def give_weight(self, usual: str | None) -> None:
        names = self.lists["weight"] or self.finder.find_all(usual and [usual], "--weight")
        self.give(weight=self.one(names, "--weight"))


@dataclass
class Selections:
    """The tables of one call, and the steps that find a named column among them."""

    main: Selection
    further: list[Selection]
    targets: Selection | None

    @classmethod
    def of(
        cls, table: Table, tables: Mapping[str, Table], targets: Table | None, known: Mapping[str, TableSchema]
    ) -> "Selections":
        further = [Selection(each, name, known.get(name)) for name, each in tables.items()]
        return cls(Selection(table, MAIN, known.get(MAIN)), further, None if targets is None else Selection(targets))

    @property
    def parts(self) -> list[Selection]:
        """The tables that have features."""
        return [self.main, *self.further]

    @property
    def everywhere(self) -> list[Selection]:
        return [self.targets, *self.parts] if self.targets else self.parts

    @property
    def cutoff(self) -> str | None:
        """The column of cutoffs, in whichever table it is."""
        return next((part.roles.cutoff for part in self.everywhere if part.roles.cutoff), None)

    @property
    def target_home(self) -> Selection:
        """The table in which a target is expected."""
        return self.main if self.targets is None or self.main.roles.per_element else self.targets

    def join_on(self, set_columns: tuple[str, ...], reading: Reading) -> None:
        self.main.give(set=set_columns)
        for part in self.everywhere:
            if part is self.main:
                continue
            if part.table.headerless:
                reading.findings.add("ids_come_first", part.table.source)
                part.give(set=tuple(part.table.names[: len(set_columns)]))
            else:
                purpose = "the set column, which must have the same name in both files"
                part.give(set=part.finder.find_all(set_columns, purpose))

    def share_out(self, flag: str, names: Names) -> None:
        """Give each table its share of a flag that lists columns. Only some flags apply to the table of targets."""
        among = self.everywhere if flag in ("ignore", "categorical", "dates", "keep") else self.parts
        among = [self.main] if flag in ("positions", "cell") else sorted(among, key=lambda part: part is self.targets)
        shares = find_anywhere([(part.name, part.finder) for part in among], names, f"--{flag}")
        for part in self.everywhere:
            share = shares[among.index(part)] if part in among else ()
            part.lists[flag] = tuple(n for n in share if flag == "categorical" or n not in part.table.elsewhere)

    def holder(self, names: Names, *, of_target: bool = False) -> Selection | None:
        """The first table that has one of the columns. One in which it is a stored feature comes last."""
        among = [self.main] if of_target and self.main.roles.per_element else self.everywhere
        holders = [part for part in among if any(map(part.finder.matches, part.own_names(names)))]
        return min(holders, key=lambda part: part.has_feature(names), default=None)

    def find_cutoff(self, name: Any) -> bool:
        """Return whether ``name`` is a column of cutoffs, as opposed to a moment."""
        for part in self.everywhere if isinstance(name, str) else ():
            found = name if name in part.table.names else None if part.table.headerless else part.finder.get(name)
            is_snapshot = part.name and part.known and part.known.roles.cutoff
            if found and found != part.roles.time and not is_snapshot:
                part.give(cutoff=found)
                return True
        return False

    def find_label(self, role: str, names: Names) -> None:
        holder, flag = self.holder(names) or self.main, f"--{role.replace('_', '-')}"
        holder.give(**{role: holder.one(holder.finder.find_all(holder.own_names(names), flag), flag)})

    def find_target(self, names: Names) -> None:
        """A table of targets without a header has its target in its one spare column, whatever that is called."""
        home = self.target_home
        if home is self.targets and home.table.headerless and len(home.spare) == 1:
            home.give(target=tuple(home.spare))
        elif names is not None:
            holder = self.holder(names, of_target=True) or home
            holder.give(target=holder.finder.find_all(holder.own_names(names), "--target", patterns=True))

    def namesakes(self, part: Selection) -> set[str]:
        """The columns of a table that have the name of another table's label."""
        others = [] if part.table.headerless else [other for other in self.everywhere if other is not part]
        found = {part.finder.get(name) for other in others for name in other.labels}
        return {name for name in found if name and name not in (part.roles.time, *part.roles.set, *part.labels)}

    def find_main_snapshot(self, name: str | None, reading: Reading) -> None:
        """A main table without a time may have a row for each cutoff too, and none may see the rows of the others."""
        main = self.main
        found = main.finder.get(name) if name and not (main.roles.time or main.roles.cutoff) else None
        if found is None or found in (*main.features, *main.roles.set):
            return
        if self.cutoff or varies_within_sets(main.table, main.roles.set, found, reading):
            main.snapshot = found
