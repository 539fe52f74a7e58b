"""Reading one table in two passes: the first finds its sets and types its columns, the second places its rows."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl

from setwise._sets import Column, Rows, Sets, offsets_from_sizes
from setwise._sources import limits
from setwise._build.cells import ColumnReader, Conversion, Feature
from setwise._sources.spelling.dates import SHOWS_ORDER
from setwise._build.grouping import Grouping, Runs, destinations, stable_order
from setwise._build.labels import as_numbers, as_target, one_a_set, whole_if_possible
from setwise._sources.names import is_unnamed
from setwise._sources.spelling.numbers import as_text, is_text, looks_numeric
from setwise._infer.roles import Selection
from setwise._build.storage import DiskRows, stacked
from setwise._schema.quoting import shown
from setwise._sources.table import PRESENT, ROW, Place, Reading, Table
from setwise.errors import InputError

# Each column's cells; or, of a streamed table, its distinct cells and their counts.
Cells = dict[str, tuple[pl.Series, pl.Series | None]]


class Elements:
    """A table after the first pass.

    Args:
        keys: The columns by which rows are grouped, if not the set columns.
        classes: A model's classes, as text.

    Attributes:
        ids: The table's own sets, in order of first appearance, as text.
        sizes: Their numbers of rows.
        labels: By role, the columns with one value for each of them.
    """

    def __init__(
        self, selection: Selection, reading: Reading, *, keys: Collection[str] = (), classes: Collection[str] = ()
    ) -> None:
        self.selection, self.table, self.reader = selection, selection.table, ColumnReader(reading, selection.table)
        roles, features = selection.roles, selection.features
        self._keys, self._classes = list(keys or roles.set), classes
        self._row_targets = roles.target if roles.per_element else ()
        per_set = [name for name in selection.labels if name not in self._row_targets]
        others = filter(None, [roles.weight, selection.snapshot])
        # Features that are all plain numbers of one array a set need no typing, and go straight to their place.
        plain = set(self.table.matrix.names) if self.table.matrix and not (reading.missing or roles.time) else set()
        self._stacked = bool(plain) and all(
            n in plain and each.kind in (None, "numeric") for n, each in features.items()
        )
        typed = () if self._stacked else features
        self._measured = list(dict.fromkeys([*typed, *self._row_targets, *others, *self.table.coordinates]))
        spelled = [name for name, feature in features.items() if feature.kind in ("categorical", "date", "text")]
        self._text = {*self._keys, *selection.labels, *spelled}
        self._grouping = Grouping(self._keys, per_set, self.table.place, nested=self.table.nested)
        self._cells = self._stream(per_set) if self.table.streamed else self._load(per_set)
        for name, (series, _) in self._cells.items():
            self.reader.survey(series, features.get(name, Feature("numeric")))
        self.ids, self.sizes, self.labels = self._grouping.ids, self._grouping.sizes, self._labels()
        self._conversions = {name: Conversion(Column(name)) for name in features if self._stacked}
        for name in typed:
            if features[name].known or not _is_debris(self._cells[name][0], self.table, reading):
                self._conversions[name] = self.reader.decide(self._cells[name][0], features[name], self._cells[name][1])

    @property
    def time(self) -> Column | None:
        return self._conversions[name].column if (name := self.selection.roles.time) else None

    @property
    def first_times(self) -> pl.Series:
        """Some cells of the time column, as the source has them."""
        return self._cells[name][0].head(1000) if (name := self.selection.roles.time) else pl.Series(dtype=pl.String)

    def place(self, positions: np.ndarray, n_sets: int, time: Column | None) -> tuple[Sets, np.ndarray | None]:
        """Return ``n_sets`` sets, where this table's set ``i`` stands at ``positions[i]``, or nowhere if that is -1.

        The second result is each row's cutoff, typed like ``time``, if the table ties its rows to cutoffs.
        """
        selection, reader, roles = self.selection, self.reader, self.selection.roles
        # The rows of the sets that are left out go to one more set at the end, which is then cut off.
        positions = np.where(positions < 0, n_sets, positions)
        offsets = offsets_from_sizes(np.bincount(positions, self.sizes, n_sets + 1))
        targets = {name: self._row_target(name) for name in self._row_targets}
        blocks = {"values": {} if self._stacked else self._conversions, "row_target": targets}
        blocks["coordinates"] = {name: Conversion(Column(name)) for name in self.table.coordinates}
        if roles.weight:
            blocks["weights"] = {roles.weight: reader.decide(self._cells[roles.weight][0], Feature("numeric"))}
        if selection.snapshot and time:
            cells = self._cells[selection.snapshot][0]
            blocks["cutoffs"] = {selection.snapshot: reader.decide(cells, Feature(time.kind, time))}

        def convert(columns: Callable[[str], pl.Series], runs: Runs, first: int, place: Place) -> Iterator[np.ndarray]:
            n_rows, order = int(runs.lengths.sum()), stable_order(runs)
            for role, conversions in blocks.items():
                series = [self._convert(columns(name), each, place, role) for name, each in conversions.items()]
                block = pl.DataFrame(series).to_numpy(order="c", writable=True) if series else np.empty((n_rows, 0))
                yield block if order is None else block.take(order, axis=0)
            # Row numbers travel with the other blocks as the bits of a float.
            yield (np.arange(first, first + n_rows) if order is None else first + order).view(np.float64)[:, None]

        if self.table.streamed:
            stores = [DiskRows(int(offsets[-1]), width) for width in (*map(len, blocks.values()), 1)]
            cursor, done = offsets[:-1].copy(), 0
            wanted = list(dict.fromkeys([*self._keys, *self._measured]))
            for first_row, batch in _numbered(self.table.load(wanted, self._text)) if offsets[-1] else ():
                runs, part = self._grouping.look_up(batch), _elements(batch)
                runs = replace(runs, sets=positions[runs.sets])
                places = destinations(runs, cursor)
                for store, block in zip(
                    stores, convert(part.get_column, runs, done, _placer(self.table, part, first_row)), strict=True
                ):
                    store.put(places, block)
                done += len(part)
            arrays = [store.finish() for store in stores]
        else:
            runs = replace(self._runs, sets=positions[self._runs.sets])
            arrays = list(convert(lambda name: self._cells[name][0], runs, 0, _placer(self.table, self._rows, 0)))
        found = {role: array[: offsets[-2]] for role, array in zip([*blocks, "numbers"], arrays, strict=True)}
        columns = {name: self._column(name, conversion) for name, conversion in self._conversions.items()}
        momentum = roles.momentum if selection.like is None else selection.like.roles.momentum
        values = stacked(self.table, list(columns), positions, offsets) if self._stacked else found["values"]
        numbers = found["numbers"][:, 0].view(np.int64)
        if self.table.per_file:
            numbers = np.arange(len(values)) - np.repeat(offsets[:-2], np.diff(offsets[:-1]))
        rows = Rows(
            np.asarray(values),
            weights=found["weights"][:, 0] if roles.weight else None,
            row_target=self._decoded(found["row_target"], list(targets.values())) if targets else None,
            row_numbers=numbers,
            coordinates=found["coordinates"] if self.table.coordinates else None,
        )
        sets = Sets._over(
            rows,
            offsets[:-2],
            np.diff(offsets[:-1]),
            ids=np.empty((n_sets, 0)),
            columns=tuple(columns.values()),
            roles=replace(roles, time=roles.time and columns[roles.time].name, momentum=momentum),
        )
        return sets, found["cutoffs"][:, 0] if "cutoffs" in found else None

    def _load(self, per_set: list[str]) -> Cells:
        wanted = list(dict.fromkeys([*self._keys, *per_set, *self._measured]))
        frame = next(iter(self.table.load(wanted, self._text)), pl.DataFrame(schema=wanted))
        self._runs, self._rows = self._grouping.add(frame, 0), _elements(frame)
        return {name: (self._rows[name], None) for name in self._measured}

    def _stream(self, per_set: list[str]) -> Cells:
        """Group the rows, and count the distinct cells of the columns whose type depends on them."""
        table, grouping, features = self.table, self._grouping, self.selection.features
        head = _elements(next(iter(table.load([*dict.fromkeys([*self._keys, *self._measured])], ()))))
        cells: Cells = {name: (head[name].head(1000).rechunk(), None) for name in self._measured}
        kinds = {name: features.get(name, Feature()).kind for name in self._measured}
        counted = [
            n for n, kind in kinds.items() if kind == "categorical" or (is_text(head[n].dtype) and kind != "text")
        ]
        tallies = {name: _tally(head[name].clear()) for name in counted}
        listed = {name for name, each in features.items() if each.kind == "categorical" and each.known}
        whole = {*self._row_targets, *(name for name in listed if not getattr(features[name].known, "hashed", False))}
        del head
        # A nested table's lists give the sizes of its sets.
        needed = [*dict.fromkeys([*self._keys, *per_set, *(self._measured if table.nested else counted)])]
        for first_row, batch in _numbered(table.load(needed, ())):
            grouping.add(batch, first_row)
            if grouping.n_disagreements > 2 * len(grouping) + 1000:  # Fail before a varying target fills the memory.
                self._labels()
            rows = _elements(batch) if counted else batch
            for name, tally in tallies.items():
                series = rows[name]
                if len(tally) > limits.MAX_CATEGORIES + 1 and name not in whole:
                    if series.dtype != pl.String:
                        continue
                    series = series.filter(series.str.contains(SHOWS_ORDER)).head(10)
                tallies[name] = pl.concat([tally, _tally(series)]).group_by("cell", maintain_order=True).sum()
        return cells | {name: (tally["cell"].alias(name), tally["count"]) for name, tally in tallies.items()}

    def _labels(self) -> dict[str, list[pl.Series]]:
        roles, cells, ids, numbers = (
            self.selection.roles,
            self._grouping.labels,
            self._grouping.ids,
            self.reader.numbers,
        )

        def place(index: int) -> str:
            return self.table.place(cells[ROW][index])

        typed: dict[str, Callable[[pl.Series], pl.Series]] = {
            "target": lambda series: self._target(series, place),
            "group": as_text,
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

    def _target(self, series: pl.Series, place: Place) -> pl.Series:
        declared = (*self.table.categorical, *self.selection.lists.get("categorical", ()))
        nominal = series.name in declared and not self.reader.reading.version_1
        return as_target(series, self.reader.numbers, place, nominal=nominal, classes=self._classes)

    def _row_target(self, name: str) -> Conversion:
        series, counts = self._cells[name]
        if not is_text(series.dtype) and series.dtype != pl.Boolean:
            return self.reader.decide(series, Feature("numeric"))
        if series.dtype == pl.Boolean:
            series = pl.Series(name, [False, True])
        place = _placer(self.table, self._rows, 0) if counts is None and is_text(series.dtype) else lambda _: "a row"
        typed = self._target(series, place)
        classes = () if typed.dtype.is_numeric() else tuple(typed.drop_nulls().unique().sort())
        codes = typed.rank("dense") - 1 if classes else typed
        cells = series.cast(pl.String) if is_text(series.dtype) else series
        pairs = pl.DataFrame({"cell": cells, "code": codes.cast(pl.Float64)}).drop_nulls().unique("cell")
        return Conversion(Column(name, "categorical", classes), codes=(pairs["cell"], pairs["code"]))

    def _decoded(self, codes: np.ndarray, conversions: list[Conversion]) -> np.ndarray:
        """Row targets as numbers, or as text with None where they are unknown."""
        if any(conversion.column.categories for conversion in conversions):
            words = codes.astype(object)
            for index, conversion in enumerate(conversions):
                if classes := conversion.column.categories:
                    words[:, index] = np.array([*classes, None])[np.nan_to_num(codes[:, index], nan=-1).astype(int)]
            codes = words
        elif not self.table.streamed:
            codes = whole_if_possible(codes)
        return codes[:, 0] if len(conversions) == 1 else codes

    def _convert(self, series: pl.Series, conversion: Conversion, place: Place, role: str) -> pl.Series:
        free = role == "values" and self.selection.features[series.name].kind is None
        cure = f", or --categorical {shown(series.name)} if the column holds categories" if free else ""
        cells = self.reader.convert(series, conversion, place, cure=cure)
        if role == "weights" and len(bad := (cells.fill_nan(None) < 0).fill_null(True).arg_true()):
            cell = "missing" if series[bad[0]] is None else shown(series[bad[0]])
            raise InputError(
                f"Column {shown(series.name)}, {place(bad[0])}: the weight is {cell}. "
                "A weight is a multiplicity: give a number that is 0 or more. For a weight of each set, which may be "
                "negative, pass --sample-weight."
            )
        return cells

    def _column(self, name: str, conversion: Conversion) -> Column:
        column, known = conversion.column, self.selection.features[name].known
        if column.kind == "text":
            return Column(known.name if known else name, "text", tuple(conversion.seen))
        if known is None:
            return column
        return replace(column, name=known.name) if column.kind == "categorical" else known


def _numbered(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each batch with the index of its first row. The next is decoded while this one is worked on."""
    first_row, remaining = 0, iter(batches)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            if len(batch):
                yield first_row, batch
            first_row += len(batch)


def _elements(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.filter(batch[PRESENT]) if PRESENT in batch else batch


def _placer(table: Table, batch: pl.DataFrame, first_row: int) -> Place:
    return lambda row: table.place(batch[ROW][row] if ROW in batch else first_row + row)


def _tally(series: pl.Series) -> pl.DataFrame:
    return series.to_frame("cell").group_by("cell", maintain_order=True).agg(count=pl.len().cast(pl.Int64))


def _is_debris(series: pl.Series, table: Table, reading: Reading) -> bool:
    """Whether a column without a name is empty or numbers the rows, as trailing separators and pandas leave them."""
    if not is_unnamed(series.name):
        return False
    if series.null_count() == len(series) or (series.dtype == pl.String and not series.str.strip_chars().ne("").any()):
        return True
    text = as_text(series).str.strip_suffix(".0")
    if series.name == table.names[0] or (series.dtype.is_integer() and series.name == table.names[-1]):
        named_rows = text.n_unique() == len(text) and not looks_numeric(text[0] or "")
        if named_rows or not text.cast(pl.Int64, strict=False).null_count():
            reading.guess(f"The column without a name ({shown(series.name)}) is a row index, and is left out.")
            return True
    reading.doubt(f"A column has no name, and is used as the feature {shown(series.name)}. --ignore leaves it out.")
    return False
