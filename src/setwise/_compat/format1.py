"""Models and graphs of format 1, whose one table held numbers, positions and categories, as records of format 2."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from setwise._compat.records import upgraded
from setwise._records import decode_tree

# Records that format 2 took over, at most with further fields that have defaults.
_KEPT = (
    *("architecture", "column", "fit_summary", "forest", "network", "progress"),
    *("roles", "score", "summary_scales", "trained", "trees"),
)
_CHANGED = ("checkpoint", "features", "linear", "model", "numbers", "part", "preprocessing")


def build(name: str, fields: dict[str, Any]) -> Any:
    """Return a record that format 2 kept as today's object, and one that it changed as a dictionary."""
    if name not in (*_KEPT, *_CHANGED):
        raise KeyError(name)
    return upgraded(name, fields) if name in _KEPT else fields


def _record(name: str, /, **fields: Any) -> Any:
    return upgraded(name, fields)


def read_model(header: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    old = decode_tree(header, arrays, build)
    summary, classes = old["summary"], old["classes"]
    scales = old["preprocessing"].pop("scales")
    positive = classes.index(summary.positive_class) if len(classes) == 2 else 1
    for part in old["parts"]:
        part["members"] = tuple(member(each, scales) for each in part["members"])
    return _record(
        "model",
        task=_task(summary.metric, classes, positive, len(old["constant"])),
        preprocessing=_record(
            "preprocessing", tables={"": _features(old["roles"], **old["preprocessing"])}, scales=scales
        ),
        parts=tuple(_record("part", **part) for part in old["parts"]),
        **{key: old[key] for key in ("roles", "summary", "constant", "class_factors")},
    )


def member(old: Any, scales: Any) -> Any:
    """A linear member took its scales from the preprocessing, and saw no ranks."""
    if not isinstance(old, dict):
        return old
    return _record("linear", scales=replace(scales, context=scales.context[:0], knots=scales.knots[:, :0]), **old)


def read_graph(session: Any) -> Any:
    """The first release's graphs name the columns, but not those that name a set, nor what training saw."""
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    weighted = "weights" in (each.name for each in session.get_inputs())
    n_outputs = [*session.get_outputs()[0].shape, 1][1]
    columns = [_record("column", name=name) for name in metadata["columns"]]
    for name, known in metadata["categories"].items():
        columns.append(_record("column", name=name, kind="categorical", categories=tuple(known)))
    roles = _record("roles", target=tuple(metadata["targets"]), weight=metadata["weight"])
    unknown, missing = np.full(len(columns), np.nan), np.ones(len(columns), bool)
    seen = _record("seen", low=unknown, high=unknown, had_missing=missing, sizes=(0, np.inf), weighted=weighted)
    indices = ("varying", "fixed", "absolute", "centred", "spread", "flagged", "detailed")
    unused = dict.fromkeys(indices, np.empty(0, np.int64)) | {"kinds": (), "scales": None, "n_correlated": 0}
    features = _record("features", columns=tuple(columns), roles=roles, seen=seen, **unused)
    classes = tuple(metadata["classes"])
    return _record(
        "exported",
        roles=roles,
        task=_task("accuracy" if classes else "rmse", classes, 1, n_outputs),
        preprocessing=_record("preprocessing", tables={"": features}, scales=None),
        constant=np.empty(0),
        class_factors=np.array(metadata["class_factors"]),
    )


def _task(metric: str, classes: tuple[Any, ...], positive: int, n_outputs: int) -> Any:
    if classes:
        return _record("classification", metric=metric, classes=classes, positive=positive)
    return _record("regression", metric=metric, unit=np.ones(n_outputs))


def _features(roles: Any, columns: Any, features: dict[str, Any], **seen: Any) -> Any:
    numbers = features.pop("numbers")
    categories = {name: features.pop(name) for name in ("n_hot", "n_embedded")}
    kinds = (
        _record("number", columns=numbers.pop("numeric")),
        _record("position", columns=numbers.pop("positions"), length=features.pop("length")),
        _record("category", columns=features.pop("categorical"), varies=features.pop("category_varies"), **categories),
    )
    return _record(
        "features",
        columns=columns,
        roles=roles,
        kinds=tuple(kind for kind in kinds if len(kind.columns)),
        scales=_record("measure_scales", **numbers),
        seen=_record("seen", **seen),
        rich=False,
        **features,
    )
