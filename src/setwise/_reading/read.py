"""`read_sets`: the one way in. It opens the sources, infers a schema or takes a stored one, and builds the sets."""

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from setwise._audit.crystals import check_cells, check_periodicity, periodicity
from setwise._audit.doubts import check_features
from setwise._audit.leaving import unless_kept
from setwise._build.assemble import assemble
from setwise._build.binding import bind
from setwise._build.scan import Scans
from setwise._schema.findings import warn_of
from setwise._schema.flags import FLAGS, DataFlags, Scope, comma_separated, given_flags
from setwise._schema.quoting import shown
from setwise._schema.schema import MAIN, Schema
from setwise._sets import Sets, schema_of
from setwise._sources import limits
from setwise._sources.databases.opening import is_database
from setwise._sources.formulas import with_formulas
from setwise._sources.lists import vector_of, with_vectors
from setwise._sources.names import is_default
from setwise._sources.opening import open_table
from setwise._sources.table import Reading, Table
from setwise.errors import InputError

_OF_A_DATABASE = ("entity", "outcome", "eligible", "via", "cutoffs", "key", "link", "schema")


def read_sets(source: Any, *, like: Any = None, **flags: Any) -> Sets:
    """Read sets from a file, a folder, a data frame, arrays or, with ``entity``, a database.

    Sets come in order of first appearance, and the rows of a set in the source's order. Ids and groups are text.
    Every column without a role is a feature. Time and memory are linear in the cells; large Parquet is streamed into
    an array that is mapped from a temporary file.

    Args:
        source: A path, a Polars or pandas frame, a list of records, a padded array, a list of arrays, or a
            torch-geometric batch. The path ``-`` is standard input.
        like: A fitted model or a `Sets`, by whose schema the source is read. Other columns are ignored, and the target
            is read only if ``target`` or ``targets`` is given.
        **flags: The data flags of the command line, with ``_`` for ``-``. Columns are given as a name, names with
            commas between them, or a sequence. ``targets`` may be a frame, and ``tables`` maps names to sources.

    Raises:
        InputError: The source is damaged or ambiguous. The message names the cause and the option that settles it.

    Examples:
        >>> import polars as pl
        >>> frame = pl.DataFrame({"jet": ["a", "b", "a"], "pt": [1.0, 2.0, 3.0], "top": [1, 0, 1]})
        >>> sets = read_sets(frame, set="jet", target="top")
        >>> sets.ids.tolist(), sets.sizes.tolist(), sets.target.tolist()
        (['a', 'b'], [2, 1], [1, 0])
    """
    return read_within(None, 1, source, like=like, **flags)


def read_within(
    budget: float | None, threads: int, source: Any, /, *, like: Any = None, labelled: bool = False, **flags: Any
) -> Sets:
    """`read_sets` for a fit, whose budget bounds how many summaries of a database are tried and kept.

    They are made on so many ``threads``. ``labelled`` says that the caller has a target for every id, which names them
    as a table of targets would.
    """
    limits.check_not_forked()
    _SIGNATURE.bind(source, **flags)  # It names a keyword that does not exist.
    given, stored = DataFlags(**flags), None if like is None else schema_of(like)
    if asks_for_database(source, given, stored):
        from setwise._reading.database import read_database

        sets = read_database(source, given, stored, budget, threads)
    else:
        sets = _read_elements(source, given, stored, labelled)
    warn_of(sets.findings, stacklevel=3)
    return sets


def asks_for_database(source: Any, flags: Any, stored: Schema | None = None) -> bool:
    if stored is not None and stored.entity != MAIN:
        return True
    if stored is None:
        return is_database(source) or any(getattr(flags, name) is not None for name in _OF_A_DATABASE)
    if is_database(source) or flags.cutoffs is not None:
        raise InputError("The model was fitted on a table, so it takes neither a database nor --cutoffs.")
    return False


def _keyword(name: str, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)


_SIGNATURE = inspect.Signature(
    [
        inspect.Parameter("source", inspect.Parameter.POSITIONAL_OR_KEYWORD),
        _keyword("like", None),
        *(_keyword(flag.name, flag.default) for flag in FLAGS),
    ]
)
read_sets.__signature__ = _SIGNATURE  # type: ignore[attr-defined]


def _read_elements(source: Any, flags: Any, stored: Schema | None, labelled: bool) -> Sets:
    reading = _reading(flags, stored)
    with reading.cleanup:
        table, tables, targets = _opened(source, flags, reading)
        if formula := flags.formula if stored is None else stored.tables[MAIN].roles.formula:
            table = with_formulas(table, formula)
        if stored is None:
            from setwise._infer.schema import infer

            schema, scans = infer(table, tables, targets, flags, reading)
        else:
            schema = stored
            scans = Scans.of(bind(schema, table, tables, targets, flags, reading), reading, schema.classes)
        sets, histories = assemble(schema, scans, flags, reading, every_id=labelled)
    if sets.roles.cell:
        check_cells(sets, reading.findings)
    if stored is not None:
        check_periodicity(sets, table, stored.periodic, reading.findings)
    else:
        schema = replace(schema, periodic=periodicity(sets, table))
        check_features(sets, histories, schema.keep, reading.findings)
    return sets._with(schema=schema, findings=tuple(unless_kept(reading.findings, schema.keep)))


def _reading(flags: Any, stored: Schema | None) -> Reading:
    usual, given = {} if stored is None else stored.reading, given_flags(flags, Scope.SPELLING)
    # These say what cells mean, whatever the file looks like. The other stored flags only settle doubts.
    given = {name: usual[name] for name in ("date_format", "padding") if name in usual} | given
    given["missing"] = (*usual.get("missing", ()), *comma_separated(flags.missing))
    reading = Reading(**given, usual=usual, expected=comma_separated(flags.set))
    for flag in ("categorical", "text", "ignore", "target"):
        reading.as_words += comma_separated(getattr(flags, flag))
    reading.as_words += comma_separated(flags.event and str(flags.event).partition("=")[0])
    if stored is not None:
        main = stored.tables[MAIN]
        names = [column.name for column in main.columns]
        reading.expected = reading.expected or main.roles.set
        words = [c.name for table in stored.tables.values() for c in table.columns if c.kind in ("categorical", "text")]
        reading.as_words += (*main.roles.target, *(name for name in words if name not in usual.get("lists", ())))
        reading.takes_vectors = any(map(vector_of, names))
        reading.array_width = len(names) if is_default(names) else 0
    return reading


def _opened(source: Any, flags: Any, reading: Reading) -> tuple[Table, dict[str, Table], Table | None]:
    """Return the main table, the further ones, and that of the targets."""
    # A file beside DATA is often saved differently. Its layout is its own, and the other flags only settle doubts.
    known = reading.usual | given_flags(flags, Scope.SPELLING)
    usual = {name: known[name] for name in ("decimal_comma", "encoding") if name in known}
    own = ("format", "separator", "header", "skip_rows", "sheet", "decimal_comma", "encoding")
    beside = replace(reading, **dict.fromkeys(own), usual=usual)  # type: ignore[arg-type]
    table = open_table(source, reading)
    tables = {name: _located(each, beside, f"Table {shown(name)}") for name, each in named_tables(flags.tables).items()}
    if flags.targets is None:
        return table, tables, None
    return table, tables, with_vectors(_located(flags.targets, beside, "The table of targets"), reading)


def _located(place: Any, reading: Reading, name: str) -> Table:
    """Open a table beside the main one, whose messages say which it is."""
    table = open_table(place, reading)
    source = name if table.source.startswith("The ") else table.source
    return replace(table, source=source, place=lambda row: f"{table.place(row)} of {source}", reading=reading)


def name_tables(given: Sequence[str | os.PathLike[str]]) -> dict[str, Path]:
    """Read ``NAME=FILE`` or ``FILE``, which is named by its stem."""
    tables: dict[str, Path] = {}
    for entry in map(str, given):
        name, mark, path = entry.partition("=")
        if not mark or os.path.exists(entry) or os.sep in name:
            name, path = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", entry)).stem, entry
        if not name or name in tables:
            raise InputError(f"Two tables are called {shown(name)}, or one has no name. Pass --table NAME=FILE.")
        tables[name] = Path(path)
    return tables


def named_tables(tables: Any) -> dict[str, Any]:
    if tables is None:
        return {}
    if isinstance(tables, str | os.PathLike):
        tables = [tables]
    if isinstance(tables, list | tuple) and all(isinstance(each, str | os.PathLike) for each in tables):
        tables = name_tables(tables)
    if not isinstance(tables, Mapping) or not all(isinstance(name, str) and name for name in tables):
        raise InputError('tables takes names and their sources, as in tables={"customers": frame}.')
    return dict(tables)
