"""Facts: numbers that describe a set in the user's units and words, such as its mean amount or its count of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._build.buckets import is_veiled
from setwise._columns.features import WIDE, Features
from setwise._columns.kind import Cells
from setwise._columns.preprocessing import Preprocessing
from setwise._explain.sources import COUNT, RECENCY, Source, rows_source, sources_of
from setwise._records import record
from setwise._schema.schema import MAIN, Schema
from setwise._sets import Column, Sets

_MOST_CATEGORIES = 8
_DAY = 86_400.0


@record("fact", "table statistic place category")
@dataclass(frozen=True)
class Fact:
    """A ``statistic`` of the column at ``place`` in table number ``table``.

    It is the ``value`` or ``category`` of a column that has one cell a set; the ``mean``, ``maximum``, ``minimum`` or
    ``share`` of the code ``category`` among the rows; their ``count`` or ``recency``; or else the ``whole`` of a text
    or of positions, which no one number describes.
    """

    table: int
    statistic: str
    place: int = -1
    category: int = -1


def facts_of(preprocessing: Preprocessing, tables: Sequence[Sets]) -> list[Fact]:
    """Return the facts that can be stated of such sets. ``tables`` is a sample, as `taken_apart` gives it."""
    facts = []
    for number, (features, table) in enumerate(zip(preprocessing.tables.values(), tables, strict=True)):
        if np.ptp(Cells.of(table).sets.size) > 0:
            facts.append(Fact(number, "count"))
        firsts = table.values[table.offsets[table.set_index]]
        varies = ((table.values != firsts) & ~np.isnan(firsts)).any(0)
        for place in range(len(table.columns)):
            facts += _of_column(features, table, number, place, bool(varies[place]))
    return facts


def _of_column(features: Features, table: Sets, number: int, place: int, varies: bool) -> list[Fact]:
    column, roles = features.columns[place], features.roles
    if column.name in (*roles.cell, *roles.positions[1:]):
        return []
    if column.kind == "text" or column.name in roles.positions:
        return [Fact(number, "whole", place)]
    if column.name == roles.time and features.timed:
        return [Fact(number, "recency", place)]
    if not varies:
        return [Fact(number, "category" if column.kind == "categorical" else "value", place)]
    if column.kind == "categorical":
        cells = table.values[:, place]
        counts = np.bincount(cells[cells >= 0].astype(np.int64))
        codes = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES].tolist()
        return [Fact(number, "share", place, code) for code in codes]
    statistics = ("mean",) if len(features.columns) > WIDE else ("mean", "maximum", "minimum")
    return [Fact(number, statistic, place) for statistic in statistics]


def values_of(facts: Sequence[Fact], tables: Sequence[Sets]) -> np.ndarray:
    """Return each fact of each set, or NaN where it has none."""
    found = np.full((len(tables[0]), len(facts)), np.nan)
    for number, table in enumerate(tables):
        sets = Cells.of(table).sets
        moments = sets.moments(table.values)
        of_columns: dict[str, Any] = {"mean": moments.mean, "minimum": moments.low, "maximum": moments.high}
        for index, fact in enumerate(facts):
            if fact.table != number or fact.statistic == "whole":
                continue
            if fact.statistic == "count":
                found[:, index] = sets.size[:, 0]
            elif fact.statistic == "recency":
                found[:, index] = np.asarray(table.cutoffs) - of_columns["maximum"][:, fact.place]
            elif fact.statistic == "share":
                is_category = table.values[:, [fact.place]] == fact.category
                found[:, index] = sets.moments(is_category.astype(np.float64)).mean[:, 0]
            else:
                found[:, index] = of_columns.get(fact.statistic, of_columns["maximum"])[:, fact.place]
    return found


class Wording:
    """Puts facts and their values into words."""

    def __init__(self, preprocessing: Preprocessing, schema: Schema) -> None:
        self.schema = schema
        self.names = list(preprocessing.tables)
        self.features = list(preprocessing.tables.values())
        self.sources = sources_of(preprocessing, schema)

    def source(self, fact: Fact) -> Source:
        if fact.statistic in ("count", "recency"):
            return rows_source(self.schema, self.names[fact.table], COUNT if fact.statistic == "count" else RECENCY)
        return self.sources[fact.table][fact.place]

    def name(self, fact: Fact) -> str:
        table, features = self.names[fact.table], self.features[fact.table]
        rows = "rows" if table == MAIN else f"the latest {table}" if self.schema.nesting else table
        if fact.statistic == "count":
            return f"count of {rows}"
        column = features.columns[fact.place]
        if fact.statistic == "recency":
            return f"{'days' if column.kind == 'date' else 'time'} since the last of {rows}"
        if fact.statistic == "share":
            return f"share of {rows} with {column.name} = {_category(column, fact.category)}"
        name = ", ".join(features.roles.positions) if column.name in features.roles.positions else column.name
        name += "" if table == MAIN else f" of {rows}"
        return f"{fact.statistic} of {name}" if fact.statistic in ("mean", "maximum", "minimum") else name

    def value(self, fact: Fact, value: float) -> str:
        if np.isnan(value):
            return "none"
        if fact.statistic == "count":
            return number_text(value)
        column = self.features[fact.table].columns[fact.place]
        if fact.statistic == "category":
            return _category(column, int(value))
        if fact.statistic == "share" or (self.schema.nesting and self.name(fact).startswith("share of ")):
            return f"{value:.0%}"
        if column.kind != "date":
            return number_text(value)
        return number_text(value / _DAY) if fact.statistic == "recency" else str(np.datetime64(int(value // _DAY), "D"))


def _category(column: Column, code: int) -> str:
    if code < 0:
        return "a new category"
    return "a rare category" if is_veiled(column.categories[code]) else column.categories[code]


def number_text(value: float) -> str:
    """Return three significant digits, or the whole number if it has more."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"
