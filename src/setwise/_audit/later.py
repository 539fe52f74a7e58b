"""Columns of a log or its further tables that were written after a cutoff, and so tell what followed it."""

from collections.abc import Iterator, Mapping

import numpy as np

from setwise._audit import snapshots
from setwise._columns.preprocessing import chunks, tables_of
from setwise._schema.findings import Finding, Refusal
from setwise._schema.schema import MAIN
from setwise._sets import Sets, id_numbers

_MOST_IDS = 20_000
_MOST_SUMMED = 12
_MOST_LEVELS = 5  # The categories of a column are tested one by one, if it has no more.


def find_later(sets: Sets, histories: Mapping[str, Sets], keep: tuple[str, ...]) -> Iterator[Finding]:
    """``histories`` holds, for each table with a time, all the rows of each set's id: also those after its cutoff."""
    assert sets.cutoffs is not None
    # Each id once, at its first cutoff, which has the most rows ahead of it.
    by_cutoff = np.argsort(sets.cutoffs, kind="stable")
    chosen = by_cutoff[np.unique(id_numbers(sets)[by_cutoff], return_index=True)[1]]
    chosen = chosen[:: len(chosen) // _MOST_IDS + 1]
    tables = tables_of(sets)
    logs = [_Log(name, tables[name][chosen], history[chosen]) for name, history in histories.items()]
    for name, table in tables.items():
        for column in _dates_past_cutoffs(table):
            yield Finding("date_past_cutoff", column, {"table": name})
        if name != MAIN and table.roles.cutoff:  # Each row of such a table was written for its own cutoff.
            continue
        some = table[chosen]
        for column, versions in _single_values(some):
            for log in logs:
                if total := log.total_in(versions, is_number=len(versions) == 1):
                    yield Finding("total_at_the_end", column, {"table": name, "total": total, "log": log.name})
        if name not in histories and some.sizes.max() > 1 and name not in keep:
            sizes = some.sizes.astype(np.float64)
            if any(log.total_in([sizes], is_number=True) for log in logs):
                raise Refusal(Finding("table_counts_the_future", name or "DATA"))


def _dates_past_cutoffs(table: Sets) -> list[str]:
    places = [k for k, column in enumerate(table.columns) if column.kind == "date" and column.name != table.roles.time]
    if not places or table.cutoffs is None:
        return []
    is_late = np.zeros(len(places), bool)
    for part in (table[chunk] for chunk in chunks(table)):
        cutoffs = np.repeat(np.asarray(part.cutoffs), part.sizes)[:, None]
        cells = part._stored.values[np.ix_(part._places, places)]
        # A row that is tied to its cutoff may repeat it.
        is_late |= (cells > cutoffs if table.roles.cutoff and not table.roles.time else cells >= cutoffs).any(0)
    return [table.columns[k].name for k, late in zip(places, is_late, strict=True) if late]


def _single_values(table: Sets) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each column that has one value a set, as that number or as indicators. A set without rows gives NaN."""
    filled = table.sizes > 0
    if not filled.any():
        return
    firsts, lasts = (table._stored.values[rows[filled]] for rows in (table._starts, table._starts + table.sizes - 1))
    is_single = ((firsts == lasts) | np.isnan(firsts)).all(0)
    for k in np.flatnonzero(is_single).tolist():
        column, cells = table.columns[k], np.full(len(table), np.nan)
        cells[filled] = firsts[:, k]
        if column.kind == "numeric" and column.name != table.roles.time:
            yield column.name, [cells]
        elif column.kind == "categorical" and 1 < len(column.categories) <= _MOST_LEVELS:
            yield column.name, [np.where(filled, cells == code, np.nan) for code in range(len(column.categories))]


class _Log:
    """A dated table's usual totals for some ids: of the rows that are seen from their cutoffs, and of all."""

    def __init__(self, name: str, seen: Sets, whole: Sets) -> None:
        self.name, self._seen, self._whole = name, seen.sizes, whole.sizes
        self._totals = {"count": [seen.sizes.astype(np.float64), whole.sizes.astype(np.float64)]}
        names = [column.name for column in whole.columns]
        numeric = [
            k for k, each in enumerate(whole.columns) if each.kind == "numeric" and each.name != whole.roles.time
        ]
        for k in numeric[:_MOST_SUMMED]:
            for part in (seen, whole):
                for what, cells in _totals(part, k).items():
                    self._totals.setdefault(f"{what} of '{names[k]}'", []).append(cells)
        time = names.index(str(whole.roles.time))
        self._both = seen.sizes > 0
        self._last_times = [_totals(part, time)["greatest"][self._both] for part in (whole, seen)]

    def total_in(self, versions: list[np.ndarray], *, is_number: bool) -> str | None:
        """Return which total up to the end of the data a column is, or follows."""
        if is_number:
            for what, (before, ever) in self._totals.items():
                if snapshots.equals_total(versions[0], before, ever):
                    return what
            if snapshots.is_running_total(versions[0], self._seen, self._whole - self._seen, None):
                return "count"
        if any(snapshots.knows_the_end(cells[self._both], *self._last_times) for cells in versions):
            return "last time"
        return None


def _totals(table: Sets, column: int) -> dict[str, np.ndarray]:
    cells, owners = table._stored.values[table._places, column], table.set_index
    given = ~np.isnan(cells)
    sums, counts = (np.bincount(owners[given], weights, len(table)) for weights in (cells[given], None))
    greatest = np.full(len(table), np.nan)
    np.fmax.at(greatest, owners, cells)
    return {"sum": sums, "mean": sums / np.where(counts > 0, counts, np.nan), "greatest": greatest}
