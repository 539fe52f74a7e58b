"""Set ids between tables: matching them, and giving them back beside predictions."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from setwise._build.write import output_series
from setwise._sets import Sets
from setwise._sources.formats.frames import pandas_column, plain
from setwise._sources.names import Finder
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import as_text, id_key


def join_keys(ids: pl.DataFrame) -> pl.DataFrame:
    """Ids as they are compared between tables. A date is the same id with and without its midnight."""
    keys = pl.DataFrame({str(index): id_key(column) for index, column in enumerate(ids)})
    timed = [column.name for column in keys if column.head(100).str.contains(r"^\d{4}-\d\d-\d\d[ T]\d\d:").any()]
    short = keys.with_columns(
        pl.col(name)
        .str.replace(r"^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?$", "$1 $2")
        .str.strip_suffix(" 00:00:00")
        for name in timed
    )
    return short if timed and short.n_unique() == keys.n_unique() else keys


def positions_in(keys: pl.DataFrame, known: pl.DataFrame) -> np.ndarray:
    """Each row's place in ``known``, whose rows are distinct, or -1."""
    joined = keys.join(known.with_row_index("place"), on=keys.columns, how="left", maintain_order="left")
    return joined["place"].cast(pl.Int64).fill_null(-1).to_numpy()


def near_misses(keys: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Pairs of ids, ``theirs`` and ``ours``, that differ as 007 and 7 or in case, if that is why ids fail to join.

    It is chance if it explains under half of the failures, or if one table itself has ids that differ in this way.
    """
    loose = pl.all().str.to_lowercase().str.replace(r"^0+([0-9]+)(?:\.0+)?$", "$1")
    theirs, ours = (
        one.join(other, on=one.columns, how="anti", maintain_order="left")
        .unique(maintain_order=True)
        .select(loose, pl.concat_str(pl.all(), separator=", ").alias(name))
        for one, other, name in ((keys, known, "theirs"), (known, keys, "ours"))
    )
    pairs = theirs.join(ours.unique(keys.columns), on=keys.columns, maintain_order="left").select("theirs", "ours")
    if 2 * len(pairs) <= min(len(theirs), len(ours)):
        return pairs.clear()
    tells_apart = any(ids.select(loose).n_unique() < ids.n_unique() for ids in (keys, known))
    return pairs.clear() if tells_apart else pairs


def identity_columns(sets: Sets, taken: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Return what names each set: its id columns, and its cutoff if it has one, as ``datetime64`` if that is a date.

    A name that is in ``taken`` gets ``set_`` in front.
    """
    ids: Any = sets.ids.T if sets.ids.ndim == 2 else sets.ids[None]
    if len(sets.id_types) == len(ids):
        ids = [typed_like(column, name) for column, name in zip(ids, sets.id_types, strict=True)]
    names = sets.roles.set if len(sets.roles.set) == len(ids) else [f"set_id_{i}" for i in range(len(ids))]
    columns = dict(zip(sets.roles.set or ["set_id"] if len(ids) == 1 else names, ids, strict=True))
    if sets.cutoffs is not None:
        tables = (sets, *sets.tables.values())
        dated = any(c.kind == "date" and c.name == table.roles.time for table in tables for c in table.columns)
        if sets.schema and sets.schema.nesting:
            dated = sets.schema.nesting.dated
        columns[sets.roles.cutoff or "cutoff"] = dates.moments(sets.cutoffs) if dated else sets.cutoffs
    return {f"set_{name}" if name in taken else name: column for name, column in columns.items()}


def numpy_type(dtype: pl.DataType) -> str:
    """Return the name of NumPy's type for ids or labels that are not text, and else ""."""
    is_naive = dtype == pl.Datetime and not getattr(dtype, "time_zone", None)
    is_plain = (dtype.is_integer() and dtype != pl.Int128) or dtype.is_float() or dtype in (pl.Date, pl.Boolean)
    return str(pl.Series(dtype=dtype).to_numpy().dtype) if is_plain or is_naive else ""


def typed_like(ids: np.ndarray, type_name: str) -> np.ndarray:
    """Return ids or labels in the type of their source, unless one of them does not fit it."""
    if not type_name:
        return ids
    text = as_text(output_series("", ids))
    try:
        typed = (text == "true").to_numpy() if type_name == "bool" else id_key(text).to_numpy().astype(type_name)
    except (ValueError, OverflowError):
        return ids
    return typed if as_text(pl.Series(typed)).equals(id_key(text)) else ids


def frame_like(source: Any, sets: Sets, columns: Mapping[str, np.ndarray], *, targets: Any = None) -> Any:
    """Return ``columns`` as a pandas frame if ``source`` is one, and else as a Polars frame.

    The columns of `identity_columns` are put in front unless they are there. Each takes the type that it has in
    ``source``, or in the frame ``targets``, so that the result merges back.
    """
    identity = identity_columns(sets)
    if isinstance(source, Mapping) and sets.schema:  # A database's ids are those of its entity's frame.
        source = source.get(sets.schema.entity)
    if not all(name in columns or f"set_{name}" in columns for name in identity):
        columns = {**identity_columns(sets, columns), **columns}
    result: dict[str, Any] = {name: np.asarray(column) for name, column in columns.items()}
    for name in identity:
        output = f"set_{name}" if f"set_{name}" in result and f"set_{name}" not in identity else name
        if sets.cutoffs is not None and name == list(identity)[-1]:
            places = [(targets, name), (source, name), (source, sets.roles.time)]
            cutoffs = output_series(output, result[output])
            if result[output].dtype.kind == "M":
                cutoffs = dates.seconds(cutoffs)
            originals = [each for frame, column in places if (each := _column(frame, column)) is not None]
            named = len(originals) > (_column(source, sets.roles.time) is not None)
            result[output] = _cutoffs_like(result[output], cutoffs, originals[0] if originals else None, named)
        elif originals := [each for frame in (source, targets) if (each := _column(frame, name)) is not None]:
            result[output] = _ids_like(as_text(output_series(output, result[output])), originals)
    if hasattr(source, "iloc"):
        import pandas as pd

        return pd.DataFrame({name: _to_pandas(column) for name, column in result.items()})
    return pl.DataFrame([_to_polars(name, column) for name, column in result.items()])


def with_boolean_target(sets: Sets, *sources: Any) -> Sets:
    """Give a target back as booleans if the frame that held it has them. The reader gives every label as text."""
    field = "row_target" if sets.roles.per_element else "target"
    if len(sets.roles.target) != 1 or (target := getattr(sets, field)) is None or target.dtype.kind not in "UO":
        return sets
    held = (cells for source in sources if (cells := _column(source, sets.roles.target[0])) is not None)
    of_database = sets.schema is not None and sets.schema.nesting and np.isin(target, ["true", "false"]).all()
    if not (of_database or any(_to_polars("target", cells).dtype == pl.Boolean for cells in held)):
        return sets
    true = target == "true"
    return sets._with(**{field: true if (known := true | (target == "false")).all() else np.where(known, true, None)})


def _column(frame: Any, name: str | None) -> Any:
    """The distinct cells of a column of a pandas or Polars frame or of records, or None."""
    if isinstance(frame, list | tuple) and frame and isinstance(frame[0], Mapping):
        cells = [record.get(name) for record in frame]
        return pl.Series(cells, strict=False).unique() if any(cell is not None for cell in cells) else None
    if hasattr(frame, "iloc") and frame.ndim == 2:
        labels = {str(label): label for label in (*frame.index.names, *frame.columns) if label is not None}
        if not (name and (found := Finder(list(labels), "The data frame").get(name))):
            return None
        label = labels[found]
        return (frame[label] if label in frame else frame.index.get_level_values(label).to_series()).drop_duplicates()
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        names = frame.collect_schema().names()
        found = name and Finder(names, "The data frame").get(name)
        return frame.lazy().select(pl.nth(names.index(found)).unique()).collect().to_series() if found else None
    return None


def _to_polars(name: str, column: Any) -> pl.Series:
    if isinstance(column, np.ndarray):
        return output_series(name, column)
    return column.alias(name) if isinstance(column, pl.Series) else pandas_column(name, column)


def _to_pandas(column: Any) -> Any:
    if isinstance(column, pl.Series):
        return column.to_numpy()
    return column if isinstance(column, np.ndarray) else column.reset_index(drop=True)


def _looked_up(cells: pl.Series, keys: pl.Series, original: Any) -> Any:
    """The cells of ``original`` whose ``keys`` are ``cells``, or None if one is not there."""
    known = pl.DataFrame({"key": keys}).with_row_index("row").drop_nulls().unique("key", keep="first")
    places = positions_in(cells.to_frame("key"), known.select("key"))
    if (places < 0).any():
        return None
    rows = known["row"].to_numpy()[places]
    return original.iloc[rows] if hasattr(original, "iloc") else original.gather(rows)


def _ids_like(ids: pl.Series, originals: list[Any]) -> Any:
    for original in originals:
        if (found := _looked_up(ids, as_text(plain(_to_polars("id", original))), original)) is not None:
            return found
    # Some ids come from another table, and must be converted.
    original = next((each for each in originals if len(each)), originals[0])
    dtype = _to_polars("id", original).dtype
    converted = ids.cast(dtype, strict=False) if dtype.is_numeric() or dtype == pl.Date else ids
    if dtype == pl.Datetime:
        converted = pl.Series(dates.moments(dates.parse_dates(ids, dates.Spelling()).to_numpy())).cast(dtype)
    if converted.null_count() or converted.n_unique() < ids.n_unique():
        return ids
    return converted.cast(pl.Categorical) if dtype == pl.Categorical and isinstance(original, pl.Series) else converted


def _cutoffs_like(given: np.ndarray, cutoffs: pl.Series, original: Any, named: bool) -> Any:
    """Cutoffs as their own column spells them if they are ``named`` there, and else in the time column's type."""
    if original is None:
        return given
    cells, dated = _to_polars("cutoff", original), given.dtype.kind == "M"
    if named and not dated:
        found = _looked_up(cutoffs, as_text(cells).cast(pl.Float64, strict=False), original)
        return given if found is None else found
    for order in (True, False) if named else ():
        keys = dates.parse_dates(as_text(cells), dates.Spelling(None, order))
        if (found := _looked_up(cutoffs, keys, original)) is not None:
            return found
    if dated and (zone := getattr(cells.dtype, "time_zone", None)):
        moments = pl.Series(given).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        if isinstance(original, pl.Series):
            return moments.cast(cells.dtype)
        return type(original)(given).dt.tz_localize("UTC").astype(original.dtype)
    return given
