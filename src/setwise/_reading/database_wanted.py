"""Which sets of a database are wanted, and their targets: by a question, a table, or the entity's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from setwise._build.cells import CellReader
from setwise._build.events import as_events, named_event, with_event
from setwise._build.identity import numpy_type
from setwise._build.nested.database import Database, numbers
from setwise._build.nested.loading import Cells
from setwise._build.nested.summaries import labels_of
from setwise._build.selection import UNDECIDED
from setwise._infer.database.words import names_table
from setwise._infer.kinds import infer_column
from setwise._schema.columns import Column, Roles
from setwise._schema.findings import Findings
from setwise._schema.quoting import listed, shown
from setwise._sources.databases.catalogue import MAX_CUTOFFS, Listed, check_count
from setwise._sources.formats.frames import frame_table
from setwise._sources.names import USUAL_SETS, Finder
from setwise._sources.opening import open_table
from setwise._sources.table import Reading
from setwise.errors import InputError

CUTOFF, TARGET, EVENT = "cutoff", "target", "event"


@dataclass(frozen=True, eq=False)
class WantedSets:
    """Rows of the entity, or -1 where it lacks an id. ``cells`` holds the columns that ``roles`` names."""

    rows: np.ndarray
    cutoffs: np.ndarray | None
    roles: Roles
    ids: pl.DataFrame
    cells: dict[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def of_rows(cls, database: Database, rows: np.ndarray, cutoffs: np.ndarray | None, roles: Roles) -> Self:
        """Take the ids, and the columns that ``roles`` names, from the entity's table."""
        frame = database.frames[database.schema.entity]
        cells = {name: frame[name].gather(rows) for name in _per_set(roles) if name in frame}
        ids = pl.DataFrame([frame[name].gather(rows) for name in roles.set])
        return cls(rows, cutoffs, replace(roles, cutoff=None if cutoffs is None else CUTOFF), ids, cells)

    def with_outcomes(self, outcomes: pl.Series) -> Self:
        if outcomes.dtype == pl.Struct:  # A survival time.
            roles = replace(self.roles, target=(TARGET, EVENT), event=EVENT)
            cells = {TARGET: outcomes.struct[0], EVENT: outcomes.struct[1]}
            return replace(self, roles=roles, cells=self.cells | cells)
        return replace(self, roles=replace(self.roles, target=(TARGET,)), cells=self.cells | {TARGET: outcomes})

    def only(self, chosen: np.ndarray) -> Self:
        cutoffs = None if self.cutoffs is None else self.cutoffs[chosen]
        cells = {name: column.filter(chosen) for name, column in self.cells.items()}
        return replace(self, rows=self.rows[chosen], cutoffs=cutoffs, ids=self.ids.filter(chosen), cells=cells)

    def labelled(self, findings: Findings) -> Self:
        """Leave out the sets that lack a target."""
        known = np.all([self.cells[name].is_not_null().to_numpy() for name in self.roles.target], axis=0)
        if not known.any():
            raise InputError(f"No set has a value of {listed(self.roles.target)}. Check --target.")
        if not known.all():
            findings.add("entities_unlabelled", count=int((~known).sum()), total=len(known))
        return self.only(known)

    @property
    def target(self) -> np.ndarray | None:
        cells = dict(self.cells)
        if event := self.roles.event:
            cells[event] = as_events(cells[event], self.roles.event_values)
        columns = [cells[name].to_numpy() for name in self.roles.target]
        columns = [column.astype(str) if column.dtype == object else column for column in columns]
        return None if not columns else columns[0] if len(columns) == 1 else np.column_stack(columns)

    def fields(self) -> dict[str, Any]:
        """Return the attributes of `Sets` that have an entry a set."""
        ids = [labels_of(column).fill_null("").to_numpy().astype(str) for column in self.ids]
        found = {"ids": ids[0] if len(ids) == 1 else np.column_stack(ids), "target": self.target}
        if self.target is not None and self.target.dtype == bool and self.target.ndim == 1:
            found["target"] = np.where(self.target, "true", "false")  # As the reader of tables gives labels.
        if self.roles.group:
            found["groups"] = labels_of(self.cells[self.roles.group]).to_numpy().astype(str)
        if self.roles.sample_weight:
            found["sample_weights"] = numbers(self.cells[self.roles.sample_weight])
        return found | {"cutoffs": self.cutoffs, "id_types": tuple(numpy_type(column.dtype) for column in self.ids)}


def roles_in(finder: Finder, key: tuple[str, ...], flags: Any, target: Any) -> Roles:
    """Return the columns of a table that the flags name as target, group and sample weight."""
    group = flags.group and finder.find(flags.group, "--group")
    weight = flags.sample_weight and finder.find(flags.sample_weight, "--sample-weight")
    roles = Roles(set=key, target=finder.find_all(target, "the target"), group=group, sample_weight=weight)
    return with_event(roles, finder, *named_event(flags.event, finder)) if flags.event and roles.target else roles


def from_targets(database: Database, flags: Any, dated: bool, reading: Reading, *, needs_target: bool) -> WantedSets:
    """Read the sets of ``--targets``. Their target is read if it is needed, or named and there."""
    entity = database.schema.entity
    key = database.schema.tables[entity].key
    table = open_table(flags.targets, replace(reading, format=None, sheet=None))
    finder = Finder(table.names, "The table of targets")
    id_names = _id_columns(finder, entity, key, flags.set)
    target = flags.target or next(filter(finder.get, (TARGET, "label")), TARGET)
    has_target = needs_target or (flags.target and all(map(finder.get, finder.split(target))))
    roles = roles_in(finder, key, flags, target if has_target else None)
    column = finder.get(CUTOFF if flags.cutoff is None else str(flags.cutoff))
    wanted = list(dict.fromkeys([*id_names, *_per_set(roles), *filter(None, [column])]))
    cells = Cells.load("of targets", Listed(table.names, lambda _: table), wanted, id_names, reading)
    ids = [cells.ids(name).alias(ours) for name, ours in zip(id_names, key, strict=True)]
    rows = database.locate(entity, key, ids)
    if len(rows) and (rows < 0).any():
        example = ", ".join(str(each[int(np.argmin(rows))]) for each in ids)
        code = "targets_mostly_unknown" if (rows < 0).mean() > 0.5 and len(rows) >= 20 else "targets_unknown"
        reading.findings.add(code, entity, count=int((rows < 0).sum()), total=len(rows), example=example)
    cutoffs = None
    if column:
        cutoffs = numbers(_typed(cells, column, "date" if dated else "numeric"))
        if np.isnan(cutoffs).any():
            raise InputError(f"Row {np.isnan(cutoffs).argmax() + 1} of the targets has no {shown(column)}. Fill it in.")
    elif flags.cutoff is not None:
        cutoffs = np.full(len(rows), moments_of(flags.cutoff, "--cutoff", dated, reading)[0])
    roles = replace(roles, cutoff=None if cutoffs is None else column or CUTOFF)
    return WantedSets(rows, cutoffs, roles, pl.DataFrame(ids), {name: _typed(cells, name) for name in _per_set(roles)})


def moments_of(given: Any, flag: str, dated: bool, reading: Reading) -> np.ndarray:
    """Return a moment, several with commas between them, or a sequence, in the units of the times."""
    several = given.split(",") if isinstance(given, str) else given if hasattr(given, "__len__") else [given]
    check_count(several, MAX_CUTOFFS, "cutoffs", "Give fewer, or none for the default.")
    text = pl.DataFrame([pl.Series(flag, [str(each).strip() for each in several], dtype=pl.String)])
    table = frame_table(text, flag)
    try:
        moments = numbers(
            _typed(Cells(flag, table, text, CellReader(reading, table)), flag, "date" if dated else "numeric")
        )
    except InputError:
        moments = np.array([np.nan])
    if not len(moments) or not np.isfinite(moments).all():
        like = "dates such as 2024-03-31" if dated else "numbers, as the times are"
        raise InputError(f"{flag} takes {like}, got {shown(given)}.")
    return moments


def _per_set(roles: Roles) -> list[str]:
    return [*roles.target, *filter(None, (roles.group, roles.sample_weight))]


def _typed(cells: Cells, name: str, kind: str = UNDECIDED) -> pl.Series:
    column = Column(name, kind)
    cells.survey([column])
    return cells.converted(infer_column(cells.frame[name], cells.reader, column))


def _id_columns(finder: Finder, entity: str, key: Sequence[str], given: Any) -> tuple[str, ...]:
    if given is None and len(key) == 1 and not finder.get(key[0]):
        others = [name for name in finder.names if names_table(name, entity)]
        given = next(filter(finder.get, (*others, "id", *USUAL_SETS)), None)
    names = finder.find_all(given or key, f"the key of {shown(entity)}; --set names another")
    if len(names) != len(key):
        raise InputError(f"--set needs a column for each of {listed(key)}, the key of {shown(entity)}.")
    return names
