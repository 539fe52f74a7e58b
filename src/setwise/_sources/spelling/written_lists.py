"""Lists and vectors that are written in one cell, as pandas, NumPy and databases write them into text."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from setwise._schema.columns import MISSING_CATEGORIES
from setwise._sources import limits
from setwise._sources.formats.frames import frame_table
from setwise._sources.formats.objects import series_of
from setwise._sources.names import USUAL_SETS, USUAL_TARGETS, Finder
from setwise._sources.table import ROW, Reading, Table

_NUMBER = r"(?:[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|nan|NaN|null|NULL|None|NA)"
_DECIMAL = r"-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?"
_ITEMS = rf"\s*{_NUMBER}(?:[\s,;]+{_NUMBER})*[\s,]*"
_OF_NUMBERS = rf"^(?:\[(?:{_ITEMS}|\s*)\]|\{{(?:{_ITEMS})?\}}|\({_ITEMS}\)|{_ITEMS})$"
# The forms that leave no doubt: (3) is a negative amount, 1 234 one number, and 1|2 may be two codes.
_SURE = rf"^(?:[\[{{]{_ITEMS}[\]}}]|\(\s*{_NUMBER}, {_ITEMS}\)|{_DECIMAL}(?:[\s,;|]+{_DECIMAL})+)$"
_SHORTENED = rf"^\[{_ITEMS}\.\.\."
_OF_OTHERS = r"""^\[\s*(?:['"]|\[|\{\s*['"])(?s:.*)\]$"""
# Python's own writing of NumPy's numbers.
_WRAPPED = r"(?:np\.(?:float|int)[0-9]+|array|tensor)\(([^()]*)\)"


def with_written_lists(table: Table, reading: Reading) -> Table:
    """Return the table as it would be if a format with lists held it."""
    finder = Finder(table.names, table.source, by_position=table.headerless)
    names = [name for name, cells in table.head.items() if name in table.names and _are_lists(cells)]
    if not names or table.nested:
        return table
    kept = {each for name in (*reading.as_words, *reading.expected, *USUAL_TARGETS) for each in finder.matches(name)}
    if not (names := [name for name in names if name not in kept]):
        return table
    frames = []
    for batch in table.load(table.names, table.names):
        frames.append(batch)
        limits.check_unpacked(sum(int(each.estimated_size()) for each in frames), table.source)
    frame = pl.concat(frames)
    rows = frame[ROW] if ROW in frame else range(len(frame))
    ids = list(filter(None, map(finder.get, reading.expected or USUAL_SETS)))
    has_elements_as_rows = bool(ids) and frame.select(ids).is_duplicated().any()
    found = []
    for name in names:
        text = _cleaned(frame[name])
        lists = _numbers(text) if text.drop_nulls().head(20).str.contains(_OF_NUMBERS).any() else None
        if lists is not None and text.str.contains(_OF_OTHERS).any():
            lists = None
        if lists is None and has_elements_as_rows and not text.str.contains(_SHORTENED).any():
            continue  # An element's tags, which are read as its words.
        lists = _objects(text, table.source) if lists is None else lists
        for index in (lists.is_null() & text.is_not_null() & (text != "[]")).arg_true()[:1]:
            reading.findings.add("broken_list", table.place(rows[index]), name=name, example=text[index])
        found.append(lists.alias(name))
    if not found:
        return table
    reading.findings.add("written_lists", table.source, names=[lists.name for lists in found])
    frame = frame.with_columns(found).drop(ROW, strict=False)
    listed = frame_table(frame, table.source, lambda row: table.place(rows[row]))
    return replace(listed, decimal_comma=table.decimal_comma, headerless=table.headerless, typed=table.typed)


def _are_lists(cells: list[str]) -> bool:
    if not any(re.match(r"\s*(?:[\[{(]|array|tensor|-?[0-9]+\.[0-9]+[\s,;|])", cell) for cell in cells):
        return False
    text = _cleaned(pl.Series(cells, dtype=pl.String)).drop_nulls()
    sure = text.str.contains(f"{_SURE}|{_SHORTENED}|{_OF_OTHERS}")
    return sure.any() and (sure | text.str.contains(_OF_NUMBERS)).all()


def _cleaned(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars().str.replace_all(_WRAPPED, "$1")
    text = text.zip_with(text.str.contains("['\"]").fill_null(True), text.str.replace_all("|", ";", literal=True))
    return text.set(text.is_in(MISSING_CATEGORIES).fill_null(False), None)


def _numbers(text: pl.Series) -> pl.Series:
    lists = text.str.extract_all(_NUMBER).cast(pl.List(pl.Float64), strict=False)
    return text.to_frame("text").select(pl.when(pl.col("text").str.contains(_OF_NUMBERS)).then(lists)).to_series()


def _objects(text: pl.Series, source: str) -> pl.Series:
    return series_of(text.name, [_literal(cell) for cell in text], source)


def _literal(cell: str | None) -> Any:
    """A list of words, lists or records in the writing of JSON or Python, or None."""
    if cell is None or "..." in re.sub("'[^']*'|\"[^\"]*\"", "", cell):
        return None
    if not re.search("['\"]", cell):  # NumPy writes no commas.
        cell = re.sub(r"(?<=[0-9.\]n])\s+(?=[-0-9\[n])", ",", cell).replace("nan", "None")
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return found if isinstance(found := parse(re.sub(r"'\s+'", "','", cell)), list) else None
    return None
