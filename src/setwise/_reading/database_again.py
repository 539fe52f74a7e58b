"""Reading a database under a stored schema. Nothing is guessed, and only the columns in use are fetched."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from setwise._build.events import named_event
from setwise._build.nested.database import Database
from setwise._build.nested.loading import Cells
from setwise._infer.database.stated import Lookup
from setwise._questions.asking import Asking, queries_of
from setwise._questions.chains import chain_to
from setwise._questions.cutoffs import just_after, known_times, moment_text
from setwise._questions.query import Query
from setwise._reading.database_first import Opened, of_entities, with_known_targets
from setwise._reading.database_wanted import WantedSets, from_targets, moments_of, roles_in
from setwise._reading.database_watch import profiles_of
from setwise._schema.nesting import Nesting
from setwise._schema.paths import has_time, identifiers, steps_down
from setwise._schema.schema import Schema
from setwise._sources.databases.catalogue import Catalogue, Listed
from setwise._sources.names import Finder
from setwise._sources.table import Reading
from setwise.errors import InputError


def open_again(catalogue: Catalogue, schema: Schema, flags: Any, reading: Reading) -> Opened:
    assert schema.nesting is not None
    lookup = Lookup({name: table.names for name, table in catalogue.tables.items()})
    names = {
        name: list(dict.fromkeys([*identifiers(schema, name), *(column.name for column in table.columns)]))
        for name, table in schema.tables.items()
    }
    queries = queries_of(schema.question, names) if schema.question else ()
    used = _in_use(schema, schema.nesting, [query for query in queries if query])
    if flags.targets is None:
        finder = Finder(names[schema.entity], schema.entity)
        roles = [*finder.split(flags.target), flags.group, flags.sample_weight, schema.nesting.origin]
        roles += [named_event(flags.event, finder)[0]] if flags.event and flags.target else []
        used[schema.entity].update(finder.get(name) or "" for name in roles if name)
    frames = {}
    for name in sorted(used):
        listed = catalogue.tables[lookup.table(name, "which the model needs")]
        frames[name] = _frame(schema, name, listed, used[name], reading)
    database = Database(schema, frames, names)
    asking = Asking(database, queries[0], queries[1], schema.nesting.dated) if queries else None
    return Opened(database, schema.nesting.dated, asking)


def with_profiles(opened: Opened, database: Database) -> Database:
    """Return the database under a schema that says what its tables in use are like now."""
    queries = [opened.asking.outcome, opened.asking.eligible] if opened.asking else []
    used = _in_use(database.schema, database.nesting, [query for query in queries if query])
    return database.under(replace(database.schema, profiles=profiles_of(database, used)))


def _in_use(schema: Schema, nesting: Nesting, queries: list[Query]) -> dict[str, set[str]]:
    """Return the tables that the model reads, each with the columns that it needs beside its ids and time."""
    used: dict[str, set[str]] = defaultdict(set)
    for table, column in nesting.measured(schema.entity):
        used[table].add(column)
    steps = [step for _, block in nesting.every_block(schema.entity) for step in block.path]
    for query in queries:
        for table, columns in query.columns.items():
            used[table].update(columns)
            steps += chain_to(schema, table) or ()
    # A dated child shows that an entity exists.
    steps += [step for step in steps_down(schema, schema.entity) if nesting.timed and has_time(schema, step.table)]
    waiting = [schema.entity, *used, *(step.end for step in steps)]
    for table in waiting:
        used.setdefault(table, set())
        if owner := schema.tables[table].dated_by:
            waiting.append(owner.parent)
    return dict(used)


def _frame(schema: Schema, name: str, listed: Listed, used: set[str], reading: Reading) -> pl.DataFrame:
    table, ids = schema.tables[name], identifiers(schema, name)
    columns = [column for column in table.columns if column.name in (*used, *ids, table.roles.time)]
    typed = [column.name for column in columns]
    untyped = [each for each in ids if each not in typed] if ids or typed else list(listed.names[:1])
    cells = Cells.load(name, listed, [*untyped, *typed], untyped, reading)
    if cells.needs_survey(columns):
        cells.survey(columns)
    return cells.typed(columns, untyped, table.key)


def asked_again(opened: Opened, flags: Any, reading: Reading, *, to_learn: bool = False) -> WantedSets:
    """Return the sets to predict or, if ``target`` is given, to score or ``to_learn`` from."""
    database, asking, dated = opened.database, opened.asking, opened.dated
    schema, nesting = database.schema, database.nesting
    key, is_scored = schema.tables[schema.entity].key, bool(flags.target)
    given = flags.cutoffs if flags.cutoffs is not None else flags.cutoff
    if given is not None and not nesting.timed:
        raise InputError("The model was fitted without cutoffs, so it takes none.")
    if flags.targets is not None:
        asked = from_targets(database, flags, dated, reading, needs_target=is_scored and asking is None)
        if not nesting.timed:
            asked = replace(asked, cutoffs=None, roles=replace(asked.roles, cutoff=None))
        elif asked.cutoffs is None and not is_scored:
            asked = replace(asked, cutoffs=np.full(len(asked.rows), _now(opened)))
        elif asked.cutoffs is None:
            raise InputError("The model needs each set's cutoff. Name that column of the targets with --cutoff.")
        return with_known_targets(asked, asking, database, dated, reading) if is_scored else asked
    finder = Finder(database.frames[schema.entity].columns[1:], f"Table '{schema.entity}'")
    roles = roles_in(finder, key, flags, None if asking else flags.target)
    if asking is None:
        if given is None and nesting.timed and nesting.origin is None:
            given = moment_text(_now(opened), dated)
        asked = of_entities(database, roles, nesting.origin, given, dated, reading)
        return asked.labelled(reading.findings) if is_scored else asked
    cutoffs = None if given is None else moments_of(given, "--cutoff", dated, reading)
    if not is_scored:
        rows, moments = asking.asked(np.array([_now(opened)]) if cutoffs is None else cutoffs)
        return WantedSets.of_rows(database, rows, moments, roles)
    labels = asking.labels(cutoffs, reading.findings, after=None if to_learn else nesting.last_cutoff)
    return WantedSets.of_rows(database, labels.rows, labels.cutoffs, roles).with_outcomes(labels.outcomes)


def _now(opened: Opened) -> float:
    """Return the moment just after the last row."""
    times = np.sort(np.concatenate([known_times(opened.database, [table]) for table in opened.database.frames]))
    if not len(times):
        raise InputError("The database has no dated row, so there is no default cutoff. Pass --cutoff.")
    return just_after(times, opened.dated)
