"""The second pass over a table: its cells become numbers, and each row goes to its place in its set."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from setwise._build.cells import Conversion
from setwise._build.grouping import Runs, destinations, stable_order
from setwise._build.labels import whole_if_possible
from setwise._build.scan import Scan, elements_of, numbered, placer
from setwise._build.storage import DiskRows, stacked
from setwise._schema.columns import Column
from setwise._schema.quoting import shown
from setwise._sets import Rows, Sets, offsets_from_sizes
from setwise._sources.spelling.numbers import is_text
from setwise._sources.table import Place
from setwise.errors import InputError

# For each array that has an entry a row, how each of its columns is converted.
Blocks = dict[str, dict[str, Conversion]]


def place_rows(scan: Scan, positions: np.ndarray, n_sets: int, time: Column | None) -> tuple[Sets, np.ndarray | None]:
    """Return ``n_sets`` sets, where the table's set ``i`` stands at ``positions[i]``, or nowhere if that is -1.

    The second result is each row's cutoff, typed like ``time``, if the table ties its rows to cutoffs.
    """
    features, roles = scan.selection.features, scan.selection.roles
    # The rows of the sets that are left out go to one more set at the end, which is then cut off.
    positions = np.where(positions < 0, n_sets, positions)
    with_rest = offsets_from_sizes(np.bincount(positions, scan.sizes, n_sets + 1))
    offsets, blocks = with_rest[:-1], _blocks(scan, time)
    if scan.table.streamed:
        arrays = _streamed(scan, blocks, positions, with_rest)
    else:
        runs = replace(scan.runs, sets=positions[scan.runs.sets])
        place = placer(scan.table, scan.rows, 0)
        arrays = list(_converted(scan, blocks, lambda name: scan.cells[name][0], runs, 0, place))
    found = {role: array[: offsets[-1]] for role, array in zip([*blocks, "numbers"], arrays, strict=True)}
    values = stacked(scan.table, list(features), positions, with_rest) if scan.is_stacked else found["values"]
    numbers = found["numbers"][:, 0].view(np.int64)
    if scan.table.per_file:
        numbers = np.arange(len(values)) - np.repeat(offsets[:-1], np.diff(offsets))
    rows = Rows(
        np.asarray(values),
        weights=np.asarray(found["weights"][:, 0]) if roles.weight else None,
        row_target=_decoded(scan, found["row_target"], blocks["row_target"]) if scan.row_targets else None,
        row_numbers=np.asarray(numbers),
        coordinates=found["coordinates"] if scan.table.coordinates else None,
    )
    columns = tuple(features.values()) if scan.is_stacked else tuple(map(_as_read, blocks["values"].values()))
    roles = replace(roles, time=scan.time.name if scan.time else None)
    sets = Sets._over(rows, offsets[:-1], np.diff(offsets), ids=np.empty((n_sets, 0)), columns=columns, roles=roles)
    return sets, found["cutoffs"][:, 0] if "cutoffs" in found else None


def _blocks(scan: Scan, time: Column | None) -> Blocks:
    def of(name: str, column: Column) -> Conversion:
        return scan.reader.conversion(scan.cells[name][0], column)

    selection, weight = scan.selection, scan.selection.roles.weight
    blocks = {
        "values": {} if scan.is_stacked else {name: of(name, each) for name, each in selection.features.items()},
        "row_target": {name: _row_target(scan, name) for name in scan.row_targets},
        "coordinates": {name: Conversion(Column(name)) for name in scan.table.coordinates},
    }
    if weight:
        blocks["weights"] = {weight: of(weight, Column(weight))}
    if selection.snapshot and time:
        blocks["cutoffs"] = {selection.snapshot: of(selection.snapshot, time)}
    return blocks


def _streamed(scan: Scan, blocks: Blocks, positions: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    stores = [DiskRows(int(offsets[-1]), width) for width in (*map(len, blocks.values()), 1)]
    cursor, done = offsets[:-1].copy(), 0
    wanted = list(dict.fromkeys([*scan.keys, *scan.measured]))
    for first_row, batch in numbered(scan.table.load(wanted, scan.as_written)) if offsets[-1] else ():
        runs, rows = scan.grouping.look_up(batch), elements_of(batch)
        runs = replace(runs, sets=positions[runs.sets])
        places = destinations(runs, cursor)
        converted = _converted(scan, blocks, rows.get_column, runs, done, placer(scan.table, rows, first_row))
        for store, block in zip(stores, converted, strict=True):
            store.put(places, block)
        done += len(rows)
    return [store.finish() for store in stores]


def _converted(
    scan: Scan, blocks: Blocks, cells: Callable[[str], pl.Series], runs: Runs, first: int, place: Place
) -> Iterator[np.ndarray]:
    """Yield each block of a batch in the order of the sets, and then the rows' numbers, as the bits of floats."""
    n_rows, order = int(runs.lengths.sum()), stable_order(runs)
    for role, conversions in blocks.items():
        series = [_numbers(scan, cells(name), each, place, role) for name, each in conversions.items()]
        block = pl.DataFrame(series).to_numpy(order="c", writable=True) if series else np.empty((n_rows, 0))
        yield block if order is None else block.take(order, axis=0)
    yield (np.arange(first, first + n_rows) if order is None else first + order).view(np.float64)[:, None]


def _as_read(conversion: Conversion) -> Column:
    """The strings of a text column are known only once all its cells have been converted."""
    column = conversion.column
    return replace(column, categories=tuple(conversion.seen)) if column.kind == "text" else column


def _row_target(scan: Scan, name: str) -> Conversion:
    series, counts = scan.cells[name]
    if not is_text(series.dtype) and series.dtype != pl.Boolean:
        return scan.reader.conversion(series, Column(name))
    if series.dtype == pl.Boolean:
        series = pl.Series(name, [False, True])
    place = placer(scan.table, scan.rows, 0) if counts is None and is_text(series.dtype) else lambda _: "a row"
    typed = scan.as_target(series, place)
    classes = () if typed.dtype.is_numeric() else tuple(typed.drop_nulls().unique().sort())
    codes = typed.rank("dense") - 1 if classes else typed
    cells = series.cast(pl.String) if is_text(series.dtype) else series
    pairs = pl.DataFrame({"cell": cells, "code": codes.cast(pl.Float64)}).drop_nulls().unique("cell")
    return Conversion(Column(name, "categorical", classes), codes=(pairs["cell"], pairs["code"]))


def _decoded(scan: Scan, codes: np.ndarray, block: dict[str, Conversion]) -> np.ndarray:
    """Row targets as numbers, or as text with None where they are unknown."""
    conversions = list(block.values())
    if any(conversion.column.categories for conversion in conversions):
        words = codes.astype(object)
        for index, conversion in enumerate(conversions):
            if classes := conversion.column.categories:
                words[:, index] = np.array([*classes, None])[np.nan_to_num(codes[:, index], nan=-1).astype(int)]
        codes = words
    elif not scan.table.streamed:
        codes = whole_if_possible(codes)
    return codes[:, 0] if len(conversions) == 1 else codes


def _numbers(scan: Scan, series: pl.Series, conversion: Conversion, place: Place, role: str) -> pl.Series:
    roles = scan.selection.roles
    has_role = series.name in (roles.time, *roles.geometry)
    free = role == "values" and scan.selection.known is None and not has_role
    cure = f", or --categorical {shown(series.name)} if the column holds categories" if free else ""
    cells = scan.reader.convert(series, conversion, place, cure=cure)
    if role == "weights" and len(bad := (cells.fill_nan(None) < 0).fill_null(True).arg_true()):
        cell = "missing" if series[bad[0]] is None else shown(series[bad[0]])
        raise InputError(
            f"Column {shown(series.name)}, {place(bad[0])}: the weight is {cell}. "
            "A weight is a multiplicity: give a number that is 0 or more. For a weight of each set, which may be "
            "negative, pass --sample-weight."
        )
    return cells
