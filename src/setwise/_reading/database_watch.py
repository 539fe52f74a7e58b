"""A database's tables in training, as profiles, and how a later database differs from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from setwise._audit.changes import compare, expected_rows
from setwise._audit.profiles import FEWEST_ROWS, PERIODS, Observed, profile_of
from setwise._build.nested.database import DAY, Database, numbers
from setwise._build.nested.summaries import labels_of
from setwise._questions.cutoffs import known_times, moment_text, stopped_at
from setwise._schema.findings import Findings
from setwise._schema.nesting import UP, Step
from setwise._schema.paths import has_time, identifiers
from setwise._schema.profile import Pace, TableProfile

_MOST_ROWS = 20_000  # In a period, or of a table without times.
_MOST_COUNTS = 800
# With fewer entities than this, a database is an extract, which need not look like the whole.
_FEWEST_ENTITIES = 20


@dataclass(frozen=True)
class Inflow:
    """A dated table's ``rows`` in the horizon before the cutoff, the range that training allows, and its newest row."""

    table: str
    rows: int
    least: int
    most: int
    newest: str | None


def profiles_of(database: Database, used: Mapping[str, set[str]]) -> dict[str, TableProfile]:
    """Describe the tables in use, each with the columns in use."""
    times = _times(database, sorted(used))
    profiles = {}
    for table in sorted(used):
        pace = _pace(database, table, times) if table in times else None
        period = 0 if pace is None else int(np.clip(np.mean(pace.counts[:PERIODS]), 2 * FEWEST_ROWS, _MOST_ROWS))
        links = _links(database, table)
        rows = _observed(database, table, sorted(used[table]), links, period * PERIODS, np.inf)
        if len(rows):
            dangling = {name: _dangling(database, step) for name, step in links.items()}
            profiles[table] = replace(profile_of(rows, period), dangling=dangling, pace=pace)
    return profiles


def watch(database: Database, cutoff: float | None, findings: Findings, *, with_outcomes: bool = False) -> list[Inflow]:
    """Add how the database differs from that of training, as of the latest cutoff. Return each table's inflow.

    Sets ``with_outcomes`` also depend on the rows after their cutoffs.
    """
    nesting, profiles = database.nesting, database.schema.profiles
    for table in sorted({step.end for block in nesting.blocks for step in block.path}):
        if not database.frames[table].height:
            findings.add("table_is_empty", table)
    for table in nesting.live:
        if cutoff is not None and (last := stopped_at(database, table, cutoff, nesting.unit)) is not None:
            _stopped(database, table, last, cutoff, findings)
    if database.frames[database.schema.entity].height < _FEWEST_ENTITIES:
        return []
    times, inflows = _times(database, list(profiles)), []
    for table, profile in profiles.items():
        links = _links(database, table)
        for name, usual in profile.dangling.items():
            share = _dangling(database, links[name])
            if share > 2 * usual + 0.02 and share * database.frames[table].height >= FEWEST_ROWS:
                findings.add("join_broken", name, table=table, share=share, usual=usual)
        # The rows before an early cutoff are not what the profile is about.
        until = np.inf if with_outcomes or cutoff is None or profile.pace is None else max(cutoff, profile.pace.end)
        compare(
            profile, _observed(database, table, list(profile.columns), links, profile.period, until), table, findings
        )
        if profile.pace is not None and cutoff is not None and table in times:
            inflows.append(_inflow(database, table, profile.pace, times, cutoff, findings))
    return inflows


def _times(database: Database, tables: list[str]) -> dict[str, np.ndarray]:
    """Return the sorted times of each table that has some."""
    found = {table: known_times(database, [table]) for table in tables if has_time(database.schema, table)}
    return {table: times for table, times in found.items() if len(times)}


def _links(database: Database, table: str) -> dict[str, Step]:
    """Return the table's links that the model follows, by their columns."""
    blocks = [block for _, block in database.nesting.every_block(database.schema.entity)]
    steps = [step for block in blocks for step in block.path]
    steps += [
        each.measure.lookup for block in blocks for each in block.summaries if each.measure and each.measure.lookup
    ]
    if owner := database.schema.tables[table].dated_by:
        steps.append(Step(UP, table, owner.columns, owner.parent))
    return {",".join(step.columns): step for step in steps if step.table == table}


def _dangling(database: Database, step: Step) -> float:
    is_lost = database.is_linked(step) & (database.parents(step) < 0)
    return float(is_lost.sum() / max(len(is_lost), 1))


def _observed(
    database: Database, table: str, names: list[str], links: Mapping[str, Step], count: int, until: float
) -> Observed:
    """Return about the latest ``count`` rows before ``until``, or with 0 rows from all over the table."""
    frame, about = database.frames[table], database.schema.tables[table]
    if count:
        every = database.times(table)
        rows = np.flatnonzero(np.isfinite(every) & (every < until))
        if len(rows) > count:
            rows = rows[every[rows] >= np.partition(every[rows], -count)[-count]]
        rows = rows[np.argsort(every[rows], kind="stable")]
    else:
        rows = np.arange(0, frame.height, frame.height // _MOST_ROWS + 1)
    ids, cells = identifiers(database.schema, table), []
    for column in about.columns:
        if column.name in names and column.name not in (*ids, about.roles.time):
            own = frame[column.name].gather(rows)
            if column.kind == "numeric":
                cells.append(pl.Series(column.name, numbers(own), nan_to_null=True))
            elif column.kind == "categorical":
                cells.append(labels_of(own))
    parents = {name: database.parents(step)[rows] for name, step in links.items()}
    times = database.times(table)[rows]
    marks = [frame[name].gather(rows) for step in links.values() for name in step.columns]
    prints = pl.DataFrame({str(k): each for k, each in enumerate([pl.Series(times), *marks, *cells])}).hash_rows()
    unlinked = {name: found < 0 for name, found in parents.items()}
    return Observed(pl.DataFrame(cells), prints.to_numpy(), times if count else None, unlinked)


def _in_a_year(database: Database) -> int:
    return int(np.ceil(366 * DAY / database.nesting.unit)) if database.nesting.dated else 0


def _moments_of_others(table: str, times: Mapping[str, np.ndarray], start: float, stop: float) -> np.ndarray:
    """Return the distinct times, after ``start`` and before ``stop``, at which other tables had rows."""
    parts = [
        own[np.searchsorted(own, start, "right") : np.searchsorted(own, stop)]
        for name, own in times.items()
        if name != table
    ]
    return np.unique(np.concatenate([np.empty(0), *parts]))


def _pace(database: Database, table: str, times: Mapping[str, np.ndarray]) -> Pace:
    own, unit = times[table], database.nesting.unit
    end = float(np.nextafter(max(each[-1] for each in times.values()), np.inf))
    count = int(np.clip((end - own[0]) // unit, 1, min(2 * max(_in_a_year(database), PERIODS), _MOST_COUNTS)))
    edges = end - unit * np.arange(count + 1)
    counts = -np.diff(np.searchsorted(own, edges))
    others = _moments_of_others(table, times, max(edges[-1], own[0]), end)
    silence = np.bincount(np.searchsorted(own, others)).max(initial=0)
    return Pace(tuple(counts.tolist()), end, int(silence), float(end - own[-1]))


def _inflow(
    database: Database, table: str, pace: Pace, times: Mapping[str, np.ndarray], cutoff: float, findings: Findings
) -> Inflow:
    nesting, own = database.nesting, times[table][: np.searchsorted(times[table], cutoff)]
    count = len(own) - int(np.searchsorted(own, cutoff - nesting.unit))
    least, most = map(round, expected_rows(pace, cutoff, nesting.unit, _in_a_year(database)))
    if cutoff >= pace.end and not least <= count <= most:
        findings.add("rows_per_period", table=table, count=count, least=least, most=most)
    # Where seasons make long pauses usual, a feed has still stopped if the other tables go on without it.
    is_late = len(own) and cutoff >= pace.end and cutoff - own[-1] > max(3 * pace.lag, nesting.unit / 10)
    is_live = pace.lag < nesting.unit * PERIODS and table != database.schema.entity
    if is_late and is_live and len(_moments_of_others(table, times, own[-1], cutoff)) > 3 * pace.silence + 2:
        _stopped(database, table, own[-1], cutoff, findings)
    return Inflow(table, count, least, most, moment_text(own[-1], nesting.dated) if len(own) else None)


def _stopped(database: Database, table: str, last: float, cutoff: float, findings: Findings) -> None:
    dated = database.nesting.dated
    findings.add("table_has_stopped", table, last=moment_text(last, dated), cutoff=moment_text(cutoff, dated))
