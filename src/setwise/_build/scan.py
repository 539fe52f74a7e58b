"""The first pass over a table: it finds the table's sets and their labels, and keeps what says how cells are read."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from setwise._build.cells import CellReader
from setwise._build.events import as_events
from setwise._build.grouping import Grouping
from setwise._build.labels import as_numbers, as_target, one_a_set
from setwise._build.selection import UNDECIDED, Selection, Selections
from setwise._schema.columns import Column
from setwise._sources import limits
from setwise._sources.spelling.dates import SHOWS_ORDER, is_date
from setwise._sources.spelling.markers import extremes
from setwise._sources.spelling.numbers import as_text, id_key, is_text
from setwise._sources.spelling.totals import without_totals
from setwise._sources.table import PRESENT, ROW, Place, Reading, Table
from setwise.errors import InputError

# Each column's cells; or, of a streamed table, its distinct cells and their counts.
Cells = dict[str, tuple[pl.Series, pl.Series | None]]


class Scan:
    """A table after the first pass.

    Args:
        keys: The columns by which rows are grouped, if not the set columns.
        classes: A model's classes, as text.

    Attributes:
        cells: Those of every column that has a value for each row.
        ids: The table's own sets, in order of first appearance, as text.
        sizes: Their numbers of rows.
        labels: By role, the columns with one value for each of them.
        outlines: Of a streamed table's typed columns, the cells that show whether one is a marker such as -999.
        runs, rows: Of a table that is not streamed, the set of each run of rows, and those rows.
    """

    def __init__(
        self, selection: Selection, reading: Reading, *, keys: Collection[str] = (), classes: Collection[str] = ()
    ) -> None:
        self.selection, self.table, self.reader = selection, selection.table, CellReader(reading, selection.table)
        roles, features = selection.roles, selection.features
        self.keys, self._classes = list(keys or roles.set), classes
        self.row_targets = roles.target if roles.per_element else ()
        per_set = [name for name in selection.labels if name not in self.row_targets]
        others = filter(None, [roles.weight, selection.snapshot])
        # Features that are all plain numbers of one array a set need no typing, and go straight to their place.
        plain = set(self.table.matrix.names) if self.table.matrix and not (reading.missing or roles.time) else set()
        are_numbers = all(column.kind in (UNDECIDED, "numeric") for column in features.values())
        self.is_stacked = bool(plain) and are_numbers and plain.issuperset(features)
        typed = () if self.is_stacked else features
        self.measured = list(dict.fromkeys([*typed, *self.row_targets, *others, *self.table.coordinates]))
        spelled = [name for name, column in features.items() if column.kind in ("categorical", "date", "text")]
        self.as_written = {*self.keys, *selection.labels, *spelled}
        self.grouping = Grouping(self.keys, per_set, self.table.place, nested=self.table.nested)
        self.outlines: dict[str, pl.Series] = {}
        self.cells = self._stream(per_set) if self.table.streamed else self._load(per_set)
        for name, (series, _) in self.cells.items():
            self.reader.survey(series, features[name].kind if name in features else "numeric")
        self.ids, self.sizes, self.labels = self.grouping.ids, self.grouping.sizes, self._labels()

    @property
    def names_sets(self) -> bool:
        """Whether an id that only this further table has is a set, as it is if the table has one row for each."""
        return self.sizes.max(initial=0) <= 1 or "target" in self.labels

    @property
    def time(self) -> Column | None:
        name = self.selection.roles.time
        return self.selection.features[name] if name else None

    @property
    def first_times(self) -> pl.Series:
        """Some cells of the time column, as the source has them."""
        name = self.selection.roles.time
        return self.cells[name][0].head(1000) if name else pl.Series(dtype=pl.String)

    def _load(self, per_set: list[str]) -> Cells:
        wanted = list(dict.fromkeys([*self.keys, *per_set, *self.measured]))
        frame = next(iter(self.table.load(wanted, self.as_written)), pl.DataFrame(schema=wanted))
        frame = without_totals(frame, self.keys, self.table, self.reader.reading)
        self.runs, self.rows = self.grouping.add(frame, 0), elements_of(frame)
        return {name: (self.rows[name], None) for name in self.measured}

    def _stream(self, per_set: list[str]) -> Cells:
        """Group the rows, and count the distinct cells of the columns whose type depends on them."""
        table, grouping, features = self.table, self.grouping, self.selection.features
        head = elements_of(next(iter(table.load([*dict.fromkeys([*self.keys, *self.measured])], ()))))
        cells: Cells = {name: (head[name].head(1000).rechunk(), None) for name in self.measured}
        kinds = {name: features[name].kind if name in features else UNDECIDED for name in self.measured}
        counted = [
            n for n, kind in kinds.items() if kind == "categorical" or (is_text(head[n].dtype) and kind != "text")
        ]
        tallies = {name: _tally(head[name].clear()) for name in counted}
        # Only a column that may yet be hashed can do without some of its distinct cells.
        listed = [name for name, column in features.items() if column.kind == "categorical" and not column.hashed]
        whole = {*self.row_targets, *(listed if self.selection.known else ())}
        typed = [name for name in self.measured if head[name].dtype.is_numeric() or is_date(head[name].dtype)]
        outlined = [] if self.selection.known else [name for name in typed if name not in counted]
        del head
        # A nested table's lists give the sizes of its sets.
        needed = [*dict.fromkeys([*self.keys, *per_set, *(self.measured if table.nested else counted), *outlined])]
        for first_row, batch in numbered(table.load(needed, ())):
            grouping.add(batch, first_row)
            if grouping.n_disagreements > 2 * len(grouping) + 1000:  # Fail before a varying target fills the memory.
                self._labels()
            rows = elements_of(batch) if counted or outlined else batch
            for name in outlined:
                earlier = self.outlines.get(name, rows[name].clear())
                self.outlines[name] = extremes(pl.concat([earlier, extremes(rows[name])]))
            for name, tally in tallies.items():
                series = rows[name]
                if len(tally) > limits.MAX_CATEGORIES + 1 and name not in whole:
                    if series.dtype != pl.String:
                        continue
                    series = series.filter(series.str.contains(SHOWS_ORDER)).head(10)
                tallies[name] = pl.concat([tally, _tally(series)]).group_by("cell", maintain_order=True).sum()
        return cells | {name: (tally["cell"].alias(name), tally["count"]) for name, tally in tallies.items()}

    def _labels(self) -> dict[str, list[pl.Series]]:
        roles, numbers = self.selection.roles, self.reader.numbers
        cells, ids = self.grouping.labels, self.grouping.ids

        def place(index: int) -> str:
            return self.table.place(cells[ROW][index])

        typed: dict[str, Callable[[pl.Series], pl.Series]] = {
            "target": lambda series: self.as_target(series, place),
            "group": lambda series: id_key(as_text(series)),
            "sample_weight": lambda series: as_numbers(series, numbers, place),
            "cutoff": as_text,
        }
        labels = {}
        for role, read in typed.items():
            names = (() if roles.per_element else roles.target) if role == "target" else [getattr(roles, role)]
            try:
                found = [
                    one_a_set(read(cells[name]), role.replace("_", " "), cells, ids, self.table.place, numbers.reading)
                    for name in filter(None, names)
                ]
            except InputError:
                if role not in self.selection.optional - {"target"}:
                    raise
                continue
            if found:
                labels[role] = found
        return labels

    def as_target(self, series: pl.Series, place: Place) -> pl.Series:
        roles = self.selection.roles
        if series.name == roles.event:
            return as_events(series, roles.event_values)
        declared = (*self.table.categorical, *self.selection.lists.get("categorical", ()))
        nominal = series.name in declared
        return as_target(
            series, self.reader.numbers, place, nominal=nominal, classes=self._classes, typed=self.table.typed
        )


@dataclass(frozen=True)
class Scans:
    """The tables of one call after the first pass."""

    main: Scan
    further: list[Scan]
    targets: Scan | None

    @classmethod
    def of(cls, chosen: Selections, reading: Reading, classes: Collection[str] = ()) -> "Scans":
        main, *further = (Scan(part, reading, classes=classes) for part in chosen.parts)
        targets = None
        if chosen.targets is not None:
            roles = chosen.targets.roles
            keys = dict.fromkeys([*roles.set, *filter(None, [roles.cutoff])])
            targets = Scan(chosen.targets, reading, keys=keys, classes=classes)
        for part in chosen.everywhere:
            part.table.release()
        return cls(main, further, targets)

    @property
    def parts(self) -> list[Scan]:
        return [self.main, *self.further]

    @property
    def everywhere(self) -> list[Scan]:
        return [self.targets, *self.parts] if self.targets else self.parts


def numbered(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each batch with the index of its first row. The next is decoded while this one is worked on."""
    first_row, remaining = 0, iter(batches)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            if len(batch):
                yield first_row, batch
            first_row += len(batch)


def elements_of(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.filter(batch[PRESENT]) if PRESENT in batch else batch


def placer(table: Table, batch: pl.DataFrame, first_row: int) -> Place:
    return lambda row: table.place(batch[ROW][row] if ROW in batch else first_row + row)


def _tally(series: pl.Series) -> pl.DataFrame:
    return series.to_frame("cell").group_by("cell", maintain_order=True).agg(count=pl.len().cast(pl.Int64))
