"""`read_sets` for a database."""

from dataclasses import replace
from typing import Any

import numpy as np

from setwise._build.nested.database import Database
from setwise._build.nested.sets import nested_sets, subjects_of
from setwise._reading.database_again import asked_again, open_again, with_profiles
from setwise._reading.database_first import Opened, audited, first_asked, open_first
from setwise._reading.database_nesting import nested
from setwise._reading.database_wanted import WantedSets
from setwise._reading.database_watch import Inflow, watch
from setwise._schema.findings import Findings, warn_of
from setwise._schema.flags import DataFlags, comma_separated, given_flags
from setwise._schema.quoting import listed
from setwise._schema.schema import Schema
from setwise._sets import Sets
from setwise._sources.databases.opening import open_database
from setwise._sources.spelling import dates
from setwise._sources.table import Reading
from setwise.errors import InputError

_FOR_ONE_TABLE = ("tables", "weight", "per_element", "positions", "momentum", "sheet", "padding", "format")
_USUAL_BUDGET = 90.0
_LAYOUT = ("date_format", "decimal_comma", "encoding", "separator", "header", "skip_rows")


def read_database(
    source: Any, flags: Any, stored: Schema | None, budget: float | None = None, threads: int = 1
) -> Sets:
    """Return the nested sets of a database. ``budget`` is that of the fit, in seconds."""
    reading = reading_of(flags, stored)
    with reading.cleanup:
        if stored is None:
            sets = _read_first(source, flags, budget, threads, reading)
        else:
            sets = _read_again(source, flags, stored, reading)
    return sets._with(findings=tuple(reading.findings))


def _read_first(source: Any, flags: Any, budget: float | None, threads: int, reading: Reading) -> Sets:
    catalogue = open_database(source, reading)
    if not flags.entity:
        tables = listed(list(catalogue.tables), 30)
        raise InputError(f"Pass --entity with the table whose rows are the sets. The database has {tables}.")
    opened = open_first(catalogue, flags, reading)
    reading.cleanup.close()  # A server need not keep its transaction open during the work below.
    asked = first_asked(opened, flags, reading)
    effort = float(np.clip(budget / _USUAL_BUDGET, 0.1, 4)) if budget else 1.0
    database = audited(opened, asked, flags, reading, threads)
    database, subjects, past = nested(opened, database, asked, flags, effort, threads)
    return nested_sets(with_profiles(opened, database), subjects, past, asked.roles, threads, **asked.fields())


def _read_again(source: Any, flags: Any, stored: Schema, reading: Reading) -> Sets:
    opened, asked = _opened_again(source, flags, stored, reading)
    _refuse_if_broken(opened, asked, flags)
    return _sets_again(opened, opened.database, asked)


def read_watched(source: Any, flags: Any, stored: Schema, findings: Findings) -> tuple[Sets, list[Inflow]]:
    """Return the sets to predict, and each table's inflow. ``findings`` gets how the tables differ from training."""
    opened, asked = _opened_again(source, flags, stored, reading_of(flags, stored))
    inflows = watch(opened.database, _last_cutoff(asked), findings)
    return _sets_again(opened, opened.database, asked), inflows


def read_anew(source: Any, flags: Any, stored: Schema) -> Sets:
    """Return the sets to learn from, with the columns of a stored schema, which is brought up to date."""
    reading = reading_of(flags, stored)
    opened, asked = _opened_again(source, flags, stored, reading, to_learn=True)
    _refuse_if_broken(opened, asked, flags)
    nesting = replace(opened.database.nesting, last_cutoff=_last_cutoff(asked))
    database = with_profiles(opened, opened.database.under(replace(stored, nesting=nesting)))
    warn_of(reading.findings)
    return _sets_again(opened, database, asked)._with(findings=tuple(reading.findings))


def _opened_again(
    source: Any, flags: Any, stored: Schema, reading: Reading, *, to_learn: bool = False
) -> tuple[Opened, WantedSets]:
    flags = replace(flags, event=stored.reading.get("event"))
    with reading.cleanup:
        opened = open_again(open_database(source, reading), stored, flags, reading)
    with reading.cleanup:  # The database is closed by now, and this holds any table of targets.
        return opened, asked_again(opened, flags, reading, to_learn=to_learn)


def _last_cutoff(asked: WantedSets) -> float | None:
    return float(asked.cutoffs.max()) if asked.cutoffs is not None and len(asked.cutoffs) else None


def _refuse_if_broken(opened: Opened, asked: WantedSets, flags: Any) -> None:
    """Raise the first fault. Drift is for ``monitor`` to tell."""
    if len(asked.rows) and not flags.force:
        watch(opened.database, _last_cutoff(asked), Findings(), with_outcomes=bool(flags.target))


def _sets_again(opened: Opened, database: Database, asked: WantedSets) -> Sets:
    subjects = subjects_of(database, database.nesting, asked.rows, asked.cutoffs)
    past = opened.past(subjects, list(database.nesting.past.values()))
    return nested_sets(database, subjects, past, asked.roles, **asked.fields())


def read_labels(source: Any, **given: Any) -> dict[str, np.ndarray]:
    """Return the sets that a question gives: the entity's key, ``cutoff`` and ``target``."""
    flags = DataFlags(**given)
    if flags.outcome is None:
        raise InputError("labels needs a question: --entity, --outcome and --horizon.")
    reading = reading_of(flags, None)
    with reading.cleanup:
        opened = open_first(open_database(source, reading), flags, reading)
        asked = first_asked(opened, flags, reading)
    warn_of(reading.findings)
    assert asked.cutoffs is not None and asked.target is not None
    table = {"cutoff": dates.moments(asked.cutoffs) if opened.dated else asked.cutoffs}
    table |= (
        {name: asked.cells[name].to_numpy() for name in asked.roles.target}
        if asked.roles.event
        else {"target": asked.target}
    )
    return {f"set_{ids.name}" if ids.name in table else ids.name: ids.to_numpy() for ids in asked.ids} | table


def reading_of(flags: Any, stored: Schema | None) -> Reading:
    """Return how cells are spelled, having refused the flags that a database does not take."""
    given = given_flags(flags)
    if unfit := [name for name in _FOR_ONE_TABLE if name in given]:
        raise InputError(
            f"--{unfit[0].replace('_', '-').removesuffix('s')} does not apply to a database. Leave it out."
        )
    if flags.set is not None and flags.targets is None:
        raise InputError("In a database, each row of --entity is a set. Name its key with --key, and leave out --set.")
    usual = stored.reading if stored else {}
    given = {name: usual[name] for name in ("date_format",) if name in usual} | given
    missing = (*usual.get("missing", ()), *comma_separated(flags.missing))
    layout = {name: given[name] for name in _LAYOUT if name in given}
    return Reading(**layout, missing=missing, usual=usual, as_words=("*",))
