"""Reading a database under a stored schema. Nothing is guessed, and only the columns in use are fetched."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from setwise._build.nested.database import Database
from setwise._build.nested.loading import Cells
from setwise._infer.database.stated import Lookup
from setwise._questions.asking import Asking, queries_of
from setwise._questions.cutoffs import just_after, known_times, moment_text
from setwise._reading.database_asked import Asked, from_targets, moments_of, roles_in
from setwise._reading.database_first import Opened, of_entities, with_known_targets
from setwise._schema.nesting import Block, Nesting
from setwise._schema.paths import identifiers
from setwise._schema.schema import Schema
from setwise._sources.databases.catalogue import Catalogue
from setwise._sources.names import Finder
from setwise._sources.table import Reading
from setwise.errors import InputError


def open_again(catalogue: Catalogue, schema: Schema, flags: Any, reading: Reading) -> Opened:
    nesting = schema.nesting
    assert nesting is not None
    lookup = Lookup({name: table.names for name, table in catalogue.tables.items()})
    names = {
        name: [*identifiers(schema, name), *(c.name for c in table.columns)] for name, table in schema.tables.items()
    }
    names = {name: list(dict.fromkeys(columns)) for name, columns in names.items()}
    queries = queries_of(schema.question, names) if schema.question else ()
    used: dict[str, set[str]] = {name: set() for name in schema.tables}
    for table, column in _summarised(schema.entity, nesting):
        used[table].add(column)
    for query in filter(None, queries):
        for table, columns in query.columns.items():
            used[table].update(columns)
    if flags.targets is None:
        finder = Finder(names[schema.entity], schema.entity)
        roles = [*finder.split(flags.target), flags.group, flags.sample_weight, nesting.origin]
        used[schema.entity].update(finder.get(name) or "" for name in roles if name)
    frames = {}
    for name, table in schema.tables.items():
        listed = catalogue.tables[lookup.table(name, "which the model needs")]
        ids = identifiers(schema, name)
        columns = [column for column in table.columns if column.name in (*used[name], *ids, table.roles.time)]
        typed = [column.name for column in columns]
        wanted = list(dict.fromkeys([*ids, *typed])) or listed.names[:1]
        cells = Cells.load(name, listed, wanted, set(wanted) - set(typed), reading)
        cells.survey(columns)
        frames[name] = cells.typed(columns, [each for each in wanted if each not in typed], table.key)
    database = Database(schema, frames, names)
    asking = Asking(database, queries[0], queries[1], nesting.dated) if queries else None
    return Opened(database, nesting.dated, asking)


def asked_again(opened: Opened, flags: Any, reading: Reading) -> Asked:
    """Return the sets to predict or, if ``target`` is given, to score."""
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
        return Asked.of_rows(database, rows, moments, roles)
    labels = asking.labels(cutoffs, reading.findings, after=nesting.last_cutoff)
    return Asked.of_rows(database, labels.rows, labels.cutoffs, roles).with_outcomes(labels.outcomes)


def check_fresh(opened: Opened, asked: Asked, reading: Reading) -> None:
    """Refuse to predict from a table that is empty, or that stops for longer than it ever paused before a cutoff."""
    database, nesting = opened.database, opened.database.nesting
    if not len(asked.rows):
        return
    for table in sorted({step.end for block in nesting.blocks for step in block.path}):
        if not database.frames[table].height:
            reading.findings.add("table_is_empty", table)
    if asked.cutoffs is None:
        return
    for table in sorted({block.chain[-1].table for block in nesting.blocks if block.chain}):
        times = known_times(database, [table])
        if len(times) >= 20:
            # A table that had already ended in training is no worse now.
            silence = asked.cutoffs.max() - times[-1]
            had_ended = (nesting.last_cutoff or 0) - times[-1] > nesting.unit
            if silence > max(2 * np.diff(times).max(), nesting.unit) and not had_ended:
                last, cutoff = (moment_text(each, opened.dated) for each in (times[-1], asked.cutoffs.max()))
                reading.findings.add("table_has_stopped", table, last=last, cutoff=cutoff)


def _now(opened: Opened) -> float:
    """Return the moment just after the last row. Rows beyond the outcome's next horizon are plans, and do not count."""
    database = opened.database
    times = np.sort(np.concatenate([known_times(database, [table]) for table in database.frames]))
    if opened.asking is not None:
        times = times[times <= opened.asking.times[-1] + opened.asking.horizon.length]
    if not len(times):
        raise InputError("The database has no dated row, so there is no default cutoff. Pass --cutoff.")
    return just_after(times, opened.dated)


def _summarised(entity: str, nesting: Nesting) -> Iterator[tuple[str, str]]:
    """Yield the table and column of each measure."""
    starts: list[tuple[str, tuple[Block, ...]]] = [(entity, nesting.blocks)]
    starts += [(recent.step.table, recent.blocks) for recent in nesting.recent.values()]
    for start, blocks in starts:
        for block in blocks:
            for measure in filter(None, (summary.measure for summary in block.summaries)):
                own = block.path[-1].end if block.path else start
                yield measure.lookup.parent if measure.lookup else own, measure.column
