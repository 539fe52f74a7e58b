"""The graph's inputs: how they are declared and described, and how sets are turned into them.

The main table's inputs have bare names, and a further table's start with its name and a dot.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from setwise._arrays import Array, Segments, arange, scatter
from setwise._build.buckets import VEIL_RULE
from setwise._columns.features import Features
from setwise._columns.kind import Cells
from setwise._columns.preprocessing import Preprocessing, tables_of
from setwise._columns.view import TableView, View
from setwise._sets import Sets

UNSEEN, MISSING = -1, -2
# At this size, one tensor with 64 channels for each pair of a set takes 2.3 GB.
MOST_PAIRED_ROWS = 3000


class _Guarded(Segments):
    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """ONNX has no assertion, but an index out of range is an error, which ONNX Runtime reports with this name."""
        name = f"a set has over {MOST_PAIRED_ROWS} rows, which is too many for a graph that lists their pairs"
        sizes = scatter(self.index[:, None] * 0 + 1, self.index, self.count)[:, 0]
        zeros = sizes.like([0]).op("Gather", sizes // (MOST_PAIRED_ROWS + 1), name=f"{name} ({sizes.name})")
        return Segments(self.index + self.spread(zeros), self.count, self.weights).pairs


def most_rows(view: View, preprocessing: Preprocessing) -> dict[str, int]:
    """Return the largest set for each table whose pairs a finished graph has listed."""
    tables = zip(preprocessing.tables, view.tables, strict=True)
    return {name: MOST_PAIRED_ROWS for name, table in tables if "pairs" in vars(table.sets)}


def feeds(sets: Sets, preprocessing: Preprocessing, dtype: Any = np.float32) -> dict[str, np.ndarray]:
    """Return the graph's inputs for some sets. ``dtype`` is that of its numbers."""
    given = {"sizes": sets.sizes}
    if preprocessing.main.timed:
        given["cutoffs"] = np.asarray(sets.cutoffs, np.float64)
    for name, features in preprocessing.tables.items():
        table, (numbers, coded) = features.align(tables_of(sets)[name]), _places(features)
        own = {"values": table.values[:, numbers].astype(dtype), "set_index": table.set_index}
        if coded:
            own["categories"] = np.nan_to_num(table.values[:, coded], nan=MISSING).astype(np.int64)
        if features.seen.weighted:
            own["weights"] = (np.ones(len(table.values)) if table.weights is None else table.weights).astype(dtype)
        weights = np.ones(len(table.values)) if table.weights is None else table.weights
        cells = replace(
            Cells.of(table._with(weights=None)), amounts=Segments(table.set_index, len(table), weights[:, None])
        )
        own |= {key: array for kind in features.kinds for key, array in kind.declared(cells).items()}
        given |= {_named(name, key): array for key, array in own.items()}
    return given


def described(preprocessing: Preprocessing) -> dict[str, Any]:
    """Return the metadata about the inputs."""
    tables = {}
    for name, features in preprocessing.tables.items():
        numbers, coded = ([features.columns[k] for k in places] for places in _places(features))
        tables[name] = {
            "columns": [column.name for column in numbers],
            "categories": {column.name: column.categories for column in coded},
            "weight": features.roles.weight,
            "dates": [column.name for column in numbers if column.kind == "date"],
            "hashed": [column.name for column in coded if column.hashed],
            "time": features.roles.time,
            "declared": {_named(name, key): how for key, how in _declared(features).items()},
        }
    return tables.pop("") | {"tables": tables, "unseen_code": UNSEEN, "missing_code": MISSING, "veiled": VEIL_RULE}


def traced_view(graph: Any, preprocessing: Preprocessing, dtype: Any) -> tuple[View, Array]:
    """Declare the inputs, and return what members see of them, and where each input row stands in the main table.

    Rows are sorted by set. Those of weight zero are gone, unless each row is predicted.
    """
    tables, places, count, cutoffs = [], [], None, None
    for name, features in preprocessing.tables.items():
        (numbers, coded), rows = _places(features), _named(name, "rows")
        parts = [graph.input(_named(name, "values"), dtype, [rows, len(numbers)]).astype(np.float64)]
        index = graph.input(_named(name, "set_index"), np.int64, [rows])
        if count is None:
            count = graph.input("sizes", np.int64, ["sets"]).shape[0]
            cutoffs = graph.input("cutoffs", np.float64, ["sets"])[:, None] if features.timed else None
        if coded:
            codes = graph.input(_named(name, "categories"), np.int64, [rows, len(coded)])
            parts.append(np.where(codes == MISSING, np.nan, codes))
        weights = graph.input(_named(name, "weights"), dtype, [rows]) if features.seen.weighted else index * 0 + 1
        order = index.op("TopK", index.shape[0].reshape(-1), output=1, largest=0)
        order = order if features.roles.per_element else order[weights[order] > 0]
        places.append(scatter(arange(order.shape[0])[:, None] + 1, order, index.shape[0])[:, 0] - 1)
        declared = {}
        for key, how in _declared(features).items():
            if "width" in how:
                per_row = how["per"] == "row"
                block = graph.input(_named(name, key), np.float64, [rows if per_row else "sets", how["width"]])
                declared[key] = block[order] if per_row else block
                continue
            entries = graph.input(_named(name, key), np.int64, [_named(name, f"{key}.entries"), 3])
            entries = np.hstack([places[-1][entries[:, :1]], entries[:, 1:]])
            declared[key] = entries[entries[:, 0] >= 0]
        # A column that is not an input, as text is not, stands as zeros.
        source = np.full(len(features.columns), len(numbers) + len(coded))
        source[numbers + coded] = np.arange(len(numbers) + len(coded))
        values = np.hstack([*parts, *[index[:, None] * 0.0] * bool(declared)])[order][:, source]
        sets = _Guarded(index[order], count, weights[order][:, None].astype(np.float64))
        tables.append(TableView(features, Cells(values, sets, features.columns, features.roles, cutoffs, declared)))
    return View(tables, preprocessing.scales), places[0]


def _named(table: str, key: str) -> str:
    return f"{table}.{key}" if table else key


def _declared(features: Features) -> dict[str, Any]:
    return {key: how for kind in features.kinds for key, how in kind.describe(features.columns).items()}


def _places(features: Features) -> tuple[list[int], list[int]]:
    """Return the columns that go into ``values``, and those that go into ``categories``."""
    kinds = [column.kind for column in features.columns]
    numbers = [k for k, kind in enumerate(kinds) if kind not in ("categorical", "text")]
    return numbers, [k for k, kind in enumerate(kinds) if kind == "categorical"]
