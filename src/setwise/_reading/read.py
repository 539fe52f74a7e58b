"""`read_sets`: the one way in."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import polars as pl

from setwise._audit.doubts import check_features, check_total
from setwise._build.assemble import assemble
from setwise._infer.events import collections_of, has_collection, loses_single_values, split_collections
from setwise._infer.roles import Asked, Like, select_columns
from setwise._infer.vectors import guess_vectors, vector_of, vectors_like, with_vectors
from setwise._schema.quoting import listed, shown
from setwise._sets import Sets
from setwise._sources import limits
from setwise._sources.formats.frames import frame_table
from setwise._sources.names import Names, is_default
from setwise._sources.opening import open_table
from setwise._sources.table import Reading, RepeatedIdError, Table, UnevenListsError
from setwise.errors import InputError


def read_sets(
    source: Any,
    *,
    set: Names = None,
    target: Names = None,
    targets: Any = None,
    weight: str | None = None,
    group: str | None = None,
    positions: Names = None,
    categorical: Names = None,
    ignore: Names = None,
    dates: Names = None,
    date_format: str | None = None,
    text: Names = None,
    time: Names = None,
    tables: Any = None,
    cutoff: Any = None,
    per_element: bool = False,
    sample_weight: str | None = None,
    features: Names = None,
    momentum: Names = None,
    skip_unlabelled: bool = False,
    like: Like | None = None,
    format: str | None = None,
    separator: str | None = None,
    decimal_comma: bool | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    padding: float | None = None,
) -> Sets:
    """Read sets from a file, a folder, a data frame, or arrays.

    Sets come in order of first appearance, and the rows of a set in the source's order. Ids and groups are text.
    Columns are given as a name, names with commas between them, or a sequence; ``*`` and ``?`` are wildcards, and a
    name may be of any table. Every column without a role is a feature. The options from ``format`` on are worked out
    from the file unless given. Time and memory are linear in the cells; large Parquet is streamed into an array that
    is mapped from a temporary file.

    Args:
        source: A path, a Polars or pandas frame, a list of records, a padded array, a list of arrays, or a
            torch-geometric batch. The path ``-`` is standard input.
        set: The columns that name a row's set. By default ``set_id``, ``set``, ``bag_id`` or ``bag``.
        target: The columns to predict. By default ``target`` or ``label``, if there is one.
        targets: A second file or frame with one row a set. An id there that has no rows is an empty set.
        weight: A column of multiplicities.
        group: A column whose sets stay on one side of every split.
        positions: Feature columns that are coordinates.
        categorical: Columns of categories that are written as numbers.
        ignore: Columns to leave out.
        dates: Columns of dates that are not recognised, such as 20240131.
        date_format: How dates are written, as for ``strftime``.
        text: Columns of free text that are not recognised.
        time: The column of each table, a date or a number, that places its rows in time.
        tables: Further tables by name, joined on the set columns. A list of paths is named by the files' stems.
        cutoff: A column of ``targets``, or one moment. A set is then an id at a moment: it has only the earlier rows
            of each table with a time column, in order of time, and sets come in the order of ``targets``.
        per_element: Whether the target belongs to each row. It is then `Sets.row_target`.
        sample_weight: A column that says how much each set counts.
        features: The only columns to keep as features, beside ``time``, ``positions`` and ``momentum``.
        momentum: Four columns of a table that are a four-vector: E, px, py, pz.
        skip_unlabelled: Whether to leave out the sets that have no target.
        like: A fitted model or a `Sets`, whose roles and columns the result takes. Other columns are ignored,
            and the target is read only if ``target`` or ``targets`` is given.
        format: ``csv``, ``parquet``, ``jsonl``, ``xlsx``, ``npz``, ``arff``, ``xyz``, ``hdf5`` or ``root``.
        separator: One character, ``tab`` or ``space``.
        decimal_comma: Whether 1,5 is one and a half.
        encoding: The name of a text encoding.
        header: Whether the first row holds names. Without one, columns are ``column_1``, ``column_2``, ...
        skip_rows: The number of lines above the table.
        sheet: The sheet of a workbook, or the tree of a ROOT file.
        missing: More words, or numbers, that mean missing.
        padding: The value that fills the unused rows of a padded array.

    Raises:
        InputError: The source is damaged or ambiguous. The message names the cause and the option that settles it.

    Example:
        >>> import polars as pl
        >>> frame = pl.DataFrame({"jet": ["a", "b", "a"], "pt": [1.0, 2.0, 3.0], "top": [1, 0, 1]})
        >>> sets = read_sets(frame, set="jet", target="top")
        >>> sets.ids.tolist(), sets.sizes.tolist(), sets.target.tolist()
        (['a', 'b'], [2, 1], [1, 0])
    """
    sets, reading = read_explained(**locals())
    reading.warn()
    return sets


def read_sets_v1(source: Any, **options: Any) -> Sets:
    """`read_sets` with the column kinds of the release that wrote format 1, whose checkpoints depend on them."""
    sets, reading = read_explained(source, version_1=True, **options)
    reading.warn()
    return sets


def read_explained(
    source: Any, *, targets: Any = None, tables: Any = None, missing: Any = None, **options: Any
) -> tuple[Sets, Reading]:
    """`read_sets`, returning its guesses and doubts too."""
    limits.check_not_forked()
    asked = Asked(**{field.name: options.pop(field.name, None) for field in fields(Asked)})
    reading = Reading(missing=_words(missing), **options)
    with reading.cleanup:
        return _read(source, _named(tables), targets, asked, reading), reading


def _words(missing: Any) -> tuple[str, ...]:
    if missing is None:
        return ()
    words = str(missing).split(",") if isinstance(missing, str | int | float) else missing
    return tuple(str(word).strip() for word in words)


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


def _named(tables: Any) -> dict[str, Any]:
    tables = [tables] if isinstance(tables, str | os.PathLike) else {} if tables is None else tables
    if isinstance(tables, list | tuple) and all(isinstance(each, str | os.PathLike) for each in tables):
        tables = name_tables(tables)
    if not isinstance(tables, Mapping) or not all(isinstance(name, str) and name for name in tables):
        raise InputError('tables takes names and their sources, as in tables={"customers": frame}.')
    return dict(tables)


def _read(source: Any, sources: Mapping[str, Any], targets: Any, asked: Asked, reading: Reading) -> Sets:
    like = asked.like
    reading.expected = _words(asked.set if asked.set is not None or like is None else like.roles.set)
    reading.takes_vectors = like is None or any(vector_of(column.name) for column in like.columns)
    # Options that describe a layout belong to the first file; the others are worked out by themselves.
    own = replace(reading, format=None, separator=None, header=None, skip_rows=None, sheet=None)
    if like is not None and is_default([column.name for column in like.columns]):
        reading.array_width = len(like.columns)
    table = _shaped(open_table(source, reading), like, reading)
    tables = {name: _located(open_table(each, own), f"Table {shown(name)}") for name, each in sources.items()}
    if like is not None:
        tables = _tables_like(tables, table, getattr(like, "tables", {}), reading)
    else:
        tables = {name: guess_vectors(each, reading, further=True) for name, each in tables.items()}
    outer = (
        None if targets is None else with_vectors(_located(open_table(targets, own), "The table of targets"), reading)
    )
    sets = _assembled(table, tables, outer, asked, reading)
    check_total(sets, reading)
    if like is None:
        check_features(sets, reading)
        return sets
    known, found = like.roles, sets.roles
    named = asked.set is None and len(known.set) == len(found.set)
    return sets._with(roles=replace(found, set=known.set if named else found.set, positions=known.positions))


def _tables_like(given: dict[str, Table], main: Table, known: Mapping[str, Like], reading: Reading) -> dict[str, Table]:
    """A model's further tables, in its order. One that it took from the main source is taken from there again."""
    if absent := [name for name in known if name not in given and not has_collection(main, name)]:
        got = f" (got {listed(list(given))})" if given else ""
        raise InputError(f"The model needs the table {listed(absent)}{got}. Pass --table {absent[0]}=FILE.")
    if extra := [name for name in given if name not in known]:
        raise InputError(f"The model was fitted without the table {listed(extra)}. Leave it out, or fit again with it.")
    return {name: _shaped(given[name], like, reading) if name in given else main for name, like in known.items()}


def _assembled(table: Table, tables: dict[str, Table], outer: Table | None, asked: Asked, reading: Reading) -> Sets:
    """`assemble`, and again in another shape if the lists turn out not to be one set's elements."""
    selections = select_columns(table, tables, outer, asked, reading)
    try:
        sets = assemble(*selections, asked, reading)
        if asked.like is not None or table.elsewhere or not loses_single_values(selections[0], sets, reading):
            return sets
        table, own = split_collections(selections[0], reading)
        tables = own | tables
    except RepeatedIdError:  # Entries that share an id are elements, and their equally long lists are vectors.
        if not any(each.as_vectors for each in (table, *tables.values())):
            raise
        table, tables = (
            with_vectors(table, reading),
            {name: with_vectors(each, reading) for name, each in tables.items()},
        )
    except UnevenListsError:
        if asked.like is not None or table.elsewhere or len(collections_of(selections[0])) < 2:
            raise
        table, own = split_collections(selections[0], reading)
        tables = own | tables
    return _assembled(table, tables, outer, asked, reading)


def _located(table: Table, name: str) -> Table:
    """A table beside the main one, whose messages say which it is."""
    source = name if table.source.startswith("The ") else table.source
    return replace(table, source=source, place=lambda row: f"{table.place(row)} of {source}")


def _shaped(table: Table, like: Like | None, reading: Reading) -> Table:
    """A table in the shape that a model expects: with vectors if it had them, and with columns if it is empty."""
    if like is None:
        return guess_vectors(table, reading)
    wanted = [column.name for column in like.columns]
    if not table.names:
        names = dict.fromkeys([*reading.expected, *wanted, *filter(None, [like.roles.weight, like.roles.cutoff])])
        return frame_table(pl.DataFrame(schema=list(names)), table.source)
    return vectors_like(table, wanted, reading)
