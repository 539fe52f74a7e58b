"""Reading a database for the first time: its schema, the sets to learn from, and its audit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._audit.future import find_future
from setwise._build.nested.database import Database, numbers
from setwise._build.nested.summaries import Subjects
from setwise._infer.database.schema import infer_database
from setwise._infer.database.stated import Lookup, stated_by
from setwise._questions.asking import Asking, existing, queries_of
from setwise._questions.cutoffs import complete, known_times
from setwise._reading.database_wanted import WantedSets, from_targets, moments_of, roles_in
from setwise._schema.columns import Roles
from setwise._schema.flags import Scope, given_flags
from setwise._schema.horizon import Horizon
from setwise._schema.nesting import Past
from setwise._schema.paths import has_time, place, steps_up
from setwise._schema.question import Question
from setwise._schema.quoting import listed, shown
from setwise._sources.databases.catalogue import Catalogue
from setwise._sources.names import Finder
from setwise._sources.spelling.dates import is_date
from setwise._sources.table import Reading
from setwise.errors import InputError

_CELL_SPELLINGS = ("date_format", "decimal_comma", "encoding")


@dataclass(frozen=True, eq=False)
class Opened:
    """A database whose schema is known. ``asking`` is its question, if it has one."""

    database: Database
    dated: bool
    asking: Asking | None

    def past(self, subjects: Subjects, wanted: list[Past]) -> np.ndarray:
        if self.asking is None:
            return np.empty((len(subjects.rows), 0), np.float32)
        return self.asking.past(subjects.rows, subjects.cutoffs, wanted)


def open_first(catalogue: Catalogue, flags: Any, reading: Reading) -> Opened:
    """Find the schema, having checked what can be checked before any table is read."""
    lookup = Lookup({name: table.names for name, table in catalogue.tables.items()})
    entity = lookup.table(flags.entity, "--entity") if flags.entity else ""
    stated = stated_by(vars(flags), lookup)
    horizon = None if flags.horizon is None else str(Horizon.parse(flags.horizon))
    question = _question(flags, lookup)
    queries = queries_of(question, lookup.tables) if question else ()
    needed: dict[str, set[str]] = {}
    for query in filter(None, queries):
        for table, columns in query.columns.items():
            needed.setdefault(table, set()).update(columns)
    database = infer_database(catalogue, entity, stated, needed, reading)
    spelling = {name: value for name, value in given_flags(flags, Scope.SPELLING).items() if name in _CELL_SPELLINGS}
    spelling |= {"missing": reading.missing} if reading.missing else {}
    spelling |= {"event": flags.event} if flags.event else {}
    database = database.under(replace(database.schema, question=question, horizon=horizon, reading=spelling))
    database = database.under(replace(database.schema, keep=tuple(sorted(stated.lists["keep"]))))
    _check_links(database, reading)
    dated = _are_dates(database)
    asking = Asking(database, queries[0], queries[1], dated) if queries else None
    return Opened(database, dated, asking)


def first_asked(opened: Opened, flags: Any, reading: Reading) -> WantedSets:
    """Return the sets to learn from."""
    database, asking = opened.database, opened.asking
    entity = database.schema.entity
    key = database.schema.tables[entity].key
    if not key:
        reading.findings.add("entity_without_key", entity)
    database.locate(entity, key, [database.frames[entity][name].clear() for name in key])  # Refuses a repeated key.
    if flags.targets is not None:
        asked = from_targets(database, flags, opened.dated, reading, needs_target=asking is None)
        return with_known_targets(asked, asking, database, opened.dated, reading)
    finder = Finder(database.frames[entity].columns[1:], f"Table {shown(entity)}")
    if asking is not None:
        given = flags.cutoffs if flags.cutoffs is not None else flags.cutoff
        labels = asking.labels(
            None if given is None else moments_of(given, "--cutoffs", opened.dated, reading), reading.findings
        )
        asked = WantedSets.of_rows(database, labels.rows, labels.cutoffs, roles_in(finder, key, flags, None))
        return asked.with_outcomes(labels.outcomes)
    target = flags.target or next(filter(finder.get, ("target", "label")), None)
    if target is None:
        reading.findings.add("nothing_asked", entity)
    roles = roles_in(finder, key, flags, [name.removeprefix(f"{entity}.") for name in finder.split(target)])
    origin = origin_of(database, flags)
    return of_entities(database, roles, origin, flags.cutoff, opened.dated, reading).labelled(reading.findings)


def origin_of(database: Database, flags: Any) -> str | None:
    """Return the entity's column that ``--cutoff`` names, if it names one."""
    entity = database.schema.entity
    if flags.cutoff is None or flags.targets is not None or database.schema.question:
        return None
    return Finder(database.frames[entity].columns, entity).get(str(flags.cutoff).removeprefix(f"{entity}."))


def of_entities(
    database: Database, roles: Roles, origin: str | None, cutoff: Any, dated: bool, reading: Reading
) -> WantedSets:
    """Return every row of the entity: without a cutoff, at that of its column ``origin``, or at one moment."""
    frame = database.frames[database.schema.entity]
    if origin is not None:
        cutoffs = numbers(frame[origin])
        rows = np.flatnonzero(np.isfinite(cutoffs))
        return WantedSets.of_rows(database, rows, cutoffs[rows], roles)
    if cutoff is None:
        return WantedSets.of_rows(database, np.arange(frame.height), None, roles)
    return WantedSets.of_rows(database, *existing(database, moments_of(cutoff, "--cutoff", dated, reading)), roles)


def with_known_targets(
    asked: WantedSets, asking: Asking | None, database: Database, dated: bool, reading: Reading
) -> WantedSets:
    """Keep the sets of ``--targets`` whose windows are complete. If it has no target, the question gives one."""
    if asking is not None and not asked.roles.target:
        if asked.cutoffs is None:
            raise InputError("The outcome needs a cutoff for each set. Give the targets a column called cutoff.")
        asked = asked.only((asked.rows >= 0) & asking.complete(asked.cutoffs, reading.findings))
        asked = asked.with_outcomes(asking.outcomes(asked.rows, np.asarray(asked.cutoffs)))
    elif database.schema.horizon and asked.cutoffs is not None:
        asked = asked.only(
            complete(database, asked.cutoffs, known_times(database, database.frames), dated, reading.findings)
        )
    return asked.labelled(reading.findings)


def audited(opened: Opened, asked: WantedSets, flags: Any, reading: Reading, threads: int = 1) -> Database:
    """Leave out the columns that know the future, and the entity's columns that are no features."""
    database = opened.database
    schema, left_out = database.schema, dict(database.schema.left_out)
    if flags.targets is None:
        spoken_for = [*asked.cells, *filter(None, [origin_of(database, flags)])]
        own = [
            name
            for name in spoken_for
            if name in database.frames[schema.entity] and name != schema.tables[schema.entity].roles.time
        ]
        left_out |= {place(schema.entity, name): "is the target, or has another role" for name in own}
    database = database.under(replace(schema, left_out=left_out))
    future = {} if asked.cutoffs is None else find_future(database, asked.cutoffs, schema.keep, threads)
    for column, reason in future.items():
        reading.findings.add("knows_the_future", column, reason=reason)
    if asked.cutoffs is None and any(has_time(schema, table) for table in schema.tables):
        reading.findings.add("all_rows_are_used", schema.entity)
    return database.under(replace(schema, left_out=left_out | future))


def _question(flags: Any, lookup: Lookup) -> Question | None:
    if flags.outcome is None:
        if given := [name for name in ("eligible", "via", "cutoffs") if getattr(flags, name) is not None]:
            raise InputError(f"--{given[0]} belongs to a question. Give --outcome too, or leave it out.")
        return None
    if flags.horizon is None or not flags.entity:
        raise InputError('--outcome needs --entity and --horizon, as in --entity customers --horizon "90 days".')
    if (flags.target is not None or flags.event is not None) and flags.targets is None:
        raise InputError(f"--outcome makes the target. Leave out {'--event' if flags.event else '--target'}.")
    via = tuple((table, ",".join(columns)) for table, columns in lookup.qualified(flags.via, "--via"))
    return Question(flags.outcome, flags.eligible, via)


def _check_links(database: Database, reading: Reading) -> None:
    """Say which rows cannot be used, and refuse a link that no row follows."""
    schema = database.schema
    if schema.entity and not database.frames[schema.entity].height:
        raise InputError(f"The table {shown(schema.entity)} has no rows, so there are no sets. Check --entity.")
    for name, table in schema.tables.items():
        for step in steps_up(schema, name):
            linked = database.is_linked(step)
            if linked.any() and (database.parents(step) < 0).all():
                reading.findings.add("link_dangles", place(name, *step.columns), parent=step.parent)
        if table.roles.time and (count := database.frames[name][table.roles.time].null_count()):
            reading.findings.add("rows_without_time", place(name, table.roles.time), count=count)


def _are_dates(database: Database) -> bool:
    times = {
        place(name, table.roles.time): database.frames[name][table.roles.time].dtype
        for name, table in database.schema.tables.items()
        if table.roles.time
    }
    numbered = [name for name, dtype in times.items() if not is_date(dtype)]
    if numbered and len(numbered) < len(times):
        raise InputError(
            f"The times of {listed(numbered)} are numbers, and those of other tables are dates. "
            "Pass --dates with them, and --date-format (%s for seconds since 1970)."
        )
    return not numbered
