"""A query's value for many entities and windows, from one pass of DuckDB."""

from dataclasses import dataclass

import duckdb
import numpy as np
import polars as pl

from setwise._build.nested.database import ALWAYS, DAY, NEVER, Database, at
from setwise._questions.chains import chain_to
from setwise._questions.query import Query, mistake
from setwise._schema.findings import Finding, Refusal
from setwise._schema.paths import has_time
from setwise._sources.databases.duck import fetch, identifier, workspace
from setwise._sources.spelling import dates
from setwise._sources.table import ROW

_INSTANT = 1e-3  # Seconds. A row that is dated by day alone is known this long before midnight.


@dataclass(frozen=True, eq=False)
class Windows:
    """Rows of the entity, each with the value of ``cutoff`` and the span [start, stop) of the rows that it sees."""

    rows: np.ndarray
    cutoffs: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


def answers(database: Database, query: Query, windows: Windows, *, dated: bool, hindsight: bool = False) -> pl.Series:
    """Return the query's value in each window. Each table that leads to the entity holds only that entity's rows.

    The entity's own table holds its one row, however old. Without ``hindsight``, nothing dated from a window's stop on
    is used: not a row of another table, nor one through which a row belongs to the entity.
    """
    cutoffs = dates.moments(windows.cutoffs) if dated else windows.cutoffs
    asked = {" entity": windows.rows, " start": windows.starts, " stop": windows.stops, "cutoff": cutoffs}
    frames, views = {" sets": pl.DataFrame(asked).with_row_index(" set")}, []
    for index, table in enumerate(query.columns):
        frames[f" table {index}"], condition = _seen(database, table, query, windows, hindsight)
        shown = ", ".join(map(identifier, query.columns[table])) or "1"
        views.append(f'{identifier(table)} AS (SELECT {shown} FROM " table {index}" WHERE {condition})')
    inner = f"WITH {', '.join(views)} FROM ({query.sql})" if views else query.sql
    sql = f'SELECT " set", cutoff, ({inner}) AS answer FROM " sets"'
    with workspace(frames) as connection:
        try:
            kind = connection.execute(f"DESCRIBE {sql}").fetchall()[2][1]
            found = fetch(connection, f'SELECT " set", {_typed(query, kind)} FROM ({sql})', f"Running {query.flag}")
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(f"{query.flag} needs more memory than there is.") from error
        except duckdb.Error as error:
            if "More than one row" in str(error) or "Subquery returns" in str(error):
                raise Refusal(Finding("not_one_value", query.flag)) from None
            raise mistake(query.flag, str(error), database.names, query.columns) from None
    answer = found.sort(" set")["answer"]
    return answer.fill_nan(None) if answer.dtype.is_float() else answer


def _seen(database: Database, table: str, query: Query, windows: Windows, hindsight: bool) -> tuple[pl.DataFrame, str]:
    """Return a table with whose rows they are and when, and the condition under which a window sees a row."""
    frame = database.frames[table].select(pl.col(ROW), *(database.frames[table][name] for name in query.columns[table]))
    chain = chain_to(database.schema, table)
    if chain is None:
        known = np.full(frame.height, ALWAYS) if hindsight else database.times(table)
        return frame.with_columns(pl.Series(" known", known)), '" known" < " stop"'
    if chain:
        reach = database.reach(chain)
        owners, times = reach.owners, database.event_times(table)
        known = times if hindsight else reach.times
        if reach.by_day and not hindsight:
            known = np.maximum(known, np.floor(known / DAY) * DAY + DAY - _INSTANT)
    else:
        owners, times = np.arange(frame.height), database.times(table)
        known = times
    condition = '" owner" = " entity" AND " known" < " stop"'
    if chain and has_time(database.schema, table):
        condition += ' AND " time" >= " start"'
    is_asked = np.zeros(database.frames[database.schema.entity].height, bool)
    is_asked[windows.rows] = True
    wanted = at(is_asked, owners, False).astype(bool) & (known < windows.stops.max(initial=-NEVER))
    extra = pl.Series(" owner", owners), pl.Series(" time", times), pl.Series(" known", known)
    return frame.with_columns(*extra).filter(wanted), condition


def _typed(query: Query, kind: str) -> str:
    """Select the answer as a truth value, a text, a float or a moment. A length of time counts from the cutoff."""
    if kind.startswith(("DATE", "TIMESTAMP")):
        return "make_timestamp(epoch_us(answer)) AS answer"
    if kind == "INTERVAL":
        return "make_timestamp(epoch_us(cutoff + answer)) AS answer"
    if kind.startswith("TIME"):
        raise Refusal(Finding("outcome_is_a_time_of_day", query.flag))
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "BLOB")):
        raise Refusal(Finding("not_one_value", query.flag))
    if kind == "BOOLEAN":
        return "answer"
    return f"answer::{'VARCHAR' if kind.startswith(('VARCHAR', 'ENUM', 'UUID', 'JSON')) else 'DOUBLE'} AS answer"
