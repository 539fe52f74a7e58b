"""The columns and links of a database that were written after their rows, and so know what followed a cutoff."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from setwise._audit import snapshots
from setwise._build.nested.database import DAY, NEVER, Database, at, numbers
from setwise._build.nested.ranges import Ranges
from setwise._build.nested.summaries import labels_of
from setwise._jit import map_threads
from setwise._schema.nesting import Step, Window
from setwise._schema.paths import features, has_time, is_usable, place, steps_down, steps_up

_MOST_ROWS = 50_000
_MOST_CHAINS = 24
_MOST_SUMMED = 12
_COMMON = 4  # So many of a column's categories are tested.
_STRAYS = 0.002  # This share of a column's dates may lie after their rows by mistake.
_ALL, _LATEST = Window(), Window("rows", 1)


def find_future(database: Database, cutoffs: np.ndarray, keep: Collection[str], threads: int = 1) -> dict[str, str]:
    """Return the reason for each ``TABLE.COL`` that knows the future, but for those to ``keep``."""

    def run(test: Callable[..., Iterator[tuple[str, str]]], known: dict[str, str], table: str) -> dict[str, str]:
        own = dict(known)
        for column, reason in test(database, table, np.unique(cutoffs), own):
            if place(table, column) not in keep:
                own.setdefault(place(table, column), reason)
        return own

    found: dict[str, str] = {}
    for test in (_written_later, _totals):
        for own in map_threads(partial(run, test, found), database.frames, threads):
            found = found | own
    return found


def _features(database: Database, table: str, *kinds: str) -> list[str]:
    return [column.name for column in features(database.schema, table) if column.kind in kinds]


def _written_later(database: Database, table: str, *_: object) -> Iterator[tuple[str, str]]:
    """Yield dates after their rows' time, links to later rows, and what is filled in just where those are."""
    frame, born = database.frames[table], database.first_seen(table)
    finite = born[np.isfinite(born)]
    known_by = born + (DAY if len(finite) and not (finite % DAY).any() else 0)  # A day lasts until its end.
    late = []
    for name in _features(database, table, "date"):
        cells = numbers(frame[name])
        if (cells > known_by).sum() > _STRAYS * frame[name].count():
            late.append(name)
            yield name, "holds dates that lie after their rows' time"
    for step in steps_up(database.schema, table):
        if _is_filled_later(database, step, born, known_by):
            late.append(step.columns[-1])
            yield step.columns[-1], f"links to rows of {step.parent} that were made later"
    owner = database.schema.tables[table].dated_by
    links = [link.columns[-1] for link in database.schema.tables[table].links if link != owner]
    for cause in late:
        filled = frame[cause].is_not_null().to_numpy()
        for name in (*_features(database, table, "numeric", "categorical", "text", "date"), *links):
            patterns = [frame[name].is_not_null().to_numpy()]
            patterns += [] if name in links else [flags == 1 for flags in _indicators(database, table, name)]
            if name not in late and any(snapshots.written_together(flags, filled) for flags in patterns):
                yield name, f"is written together with {cause}, which is written later"


def _is_filled_later(database: Database, step: Step, born: np.ndarray, known_by: np.ndarray) -> bool:
    """A link to later rows that every row has, as a booking has its flight, is honest unless they link back."""
    theirs = at(database.times(step.parent), database.parents(step), np.nan)
    compared = np.isfinite(theirs) & np.isfinite(born)
    links_back = any(back.parent == step.table for back in steps_up(database.schema, step.parent))
    if not compared.any() or (database.is_linked(step).all() and not links_back):
        return False
    if links_back and step.parent != step.table and not has_time(database.schema, step.table):
        return bool((theirs[compared] >= born[compared]).mean() > 0.5)  # Such as a customer's first order.
    is_later = theirs[compared] >= known_by[compared] if (known_by > born).any() else theirs[compared] > born[compared]
    return bool(is_later.mean() > 0.5)


def _indicators(database: Database, table: str, name: str) -> list[np.ndarray]:
    """Return whether each row has each of a column's commonest values, if those are most of it."""
    labels = labels_of(database.frames[table][name]).alias("label")
    if labels.n_unique() > 50:
        return []
    common = labels.drop_nulls().value_counts().sort("count", "label", descending=True)["label"].head(_COMMON)
    return [(labels == label).fill_null(False).to_numpy().astype(np.float64) for label in common]


@dataclass(frozen=True, eq=False)
class _History:
    """Some rows' children through one chain: before each row's first cutoff, before a middle one, and ever."""

    name: str
    table: str
    earlier: Ranges
    halfway: Ranges
    overall: Ranges


def _totals(database: Database, table: str, cutoffs: np.ndarray, found: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the columns that sum up, or go with, their rows' later children."""
    numeric = _features(database, table, "numeric")
    born = database.first_seen(table)
    rows = np.flatnonzero(born < cutoffs[-1])
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    chains = _chains(database, table, found)
    if not chains or not len(rows):
        return
    cells = {name: [numbers(database.frames[table][name])[rows]] for name in numeric}
    for name in _features(database, table, "categorical"):
        cells[name] = [flags[rows] for flags in _indicators(database, table, name)]
    ages = -born[rows] if has_time(database.schema, table) else None
    firsts = cutoffs[np.searchsorted(cutoffs, born[rows], side="right")]
    for chain in chains if cells else ():
        history = _history(database, chain, rows, firsts)
        earlier, overall = (ranges.stops - ranges.starts for ranges in (history.earlier, history.overall))
        totals = _statistics(database, history) if numeric else {}
        both = history.halfway.filled
        lasts = [ranges.time_at(ranges.stops - 1)[both] for ranges in (history.overall, history.halfway)]
        for name, versions in cells.items():
            if place(table, name) in found:
                continue
            if name in numeric:
                for what, (before, ever) in totals.items():
                    if snapshots.equals_total(versions[0], before, ever):
                        yield name, f"is the {what} of {history.name} up to the end of the data"
                if snapshots.is_running_total(versions[0], earlier, overall - earlier, ages):
                    yield name, f"is a running total that rises with later rows of {history.name}"
            if any(snapshots.knows_the_end(values[both], *lasts) for values in versions):
                yield name, f"tells how recent the last row of {history.name} is at the end of the data"


def _chains(database: Database, table: str, found: Collection[str]) -> list[tuple[Step, ...]]:
    schema = database.schema

    def down(parent: str) -> list[Step]:
        steps = [step for step in steps_down(schema, parent) if is_usable(schema, step)]
        return [step for step in steps if place(step.table, step.columns[-1]) not in found]

    chains = [(step,) for step in down(table)]
    deeper = [(first, step) for (first,) in chains for step in down(first.table) if step.table != table]
    return [chain for chain in (*chains, *deeper) if has_time(schema, chain[-1].table)][:_MOST_CHAINS]


def _history(database: Database, chain: tuple[Step, ...], rows: np.ndarray, firsts: np.ndarray) -> _History:
    reach = database.reach(chain)
    times = reach.times[np.isfinite(reach.times) & (reach.owners >= 0)]
    middle = np.median(times) if len(times) else 0.0
    moments = firsts, np.full(len(rows), middle), np.full(len(rows), NEVER)
    name = " of ".join(step.table for step in reversed(chain))
    return _History(name, chain[-1].table, *(Ranges(reach, rows, each, 1.0) for each in moments))


def _statistics(database: Database, history: _History) -> dict[str, list[np.ndarray]]:
    """Return the usual totals by name, each of the earlier rows and of all."""
    found: dict[str, list[np.ndarray]] = {}
    names = _features(database, history.table, "numeric")[:_MOST_SUMMED]
    for ranges in (history.earlier, history.overall):
        found.setdefault("count", []).append((ranges.stops - ranges.starts).astype(np.float64))
        for name in names:
            values = numbers(database.frames[history.table][name])[ranges.rows]
            sums = ranges.sums(values, [_ALL, _LATEST])
            counts = ranges.sums((~np.isnan(values)).astype(np.float64), [_ALL, _LATEST])
            made = {"sum of": sums[_ALL], "greatest": ranges.greatest(values)}
            for what, window in (("mean of", _ALL), ("last", _LATEST)):
                made[what] = sums[window] / np.where(counts[window] > 0, counts[window], np.nan)
            for what, cells in made.items():
                found.setdefault(f"{what} {name}", []).append(cells)
    return found
