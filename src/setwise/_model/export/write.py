"""Builds a model's graph, runs it against `predict`, and only then writes it."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnxruntime

from setwise._arrays.graph import Graph
from setwise._columns.preprocessing import MAIN, tables_of
from setwise._files import PathLike, check_output, write_atomic
from setwise._model.export.exported import FORMAT_VERSION, READER, Exported, for_reading
from setwise._model.export.inputs import described, feeds, most_rows, traced_view
from setwise._model.export.trials import trial_sets
from setwise._model.parts import Fitted, blended
from setwise._records import tree_as_text
from setwise._sets import Sets
from setwise.errors import InputError, SetwiseError, check_word

_PRECISIONS = {"single": np.float32, "double": np.float64}
# Nineteen trial sets in twenty must agree within the first, relative to the output's scale, and all within the second.
# The second leaves room for the rare statistic that rounding carries across one tree's threshold.
_TOLERANCE, _RARE_TOLERANCE = 1e-3, 1e-2
# Rounded times tie, and change the order and gaps of rows in more ways than trial sets show. So any effect counts.
_TIME_TOLERANCE = 1e-5
_MOST_SUSPECTS = 50


@dataclass(frozen=True)
class Export:
    """What was written. ``largest_difference`` is from `predict` on the trial sets, relative to the output's scale."""

    inputs: tuple[str, ...]
    output: str
    bytes: int
    largest_difference: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def export_model(model: Fitted, path: PathLike, precision: str) -> Export:
    check_word("precision", precision, tuple(_PRECISIONS))
    check_output(path)
    graph, dtype, width, name = Graph(), _PRECISIONS[precision], model.task.n_outputs, model.task.output_name
    view, places = traced_view(graph, model.preprocessing, dtype)
    result, unit = blended(model.parts, model.task, view).astype(dtype), "sets"
    if view.per_element:
        result, unit = result[places], "rows"
    inputs, flat = tuple(value.name for value in graph.inputs), width == 1 and not model.task.labels
    metadata = _metadata(model, format_version=FORMAT_VERSION, most_rows=most_rows(view, model.preprocessing))
    proto = graph.finish(result.reshape(-1) if flat else result, name, [unit] if flat else [unit, width], metadata)
    onnx.checker.check_model(proto, full_check=True)
    content = proto.SerializeToString()
    difference = _checked_difference(model, content, dtype)
    write_atomic(path, content)
    return Export(inputs, name, len(content), difference)


def _metadata(model: Fitted, **more: Any) -> dict[str, str]:
    reader = Exported(model.schema, model.task, for_reading(model.preprocessing), model.constant, model.class_factors)
    entries: dict[str, Any] = described(model.preprocessing) | model.task.export_notes(model.class_factors) | more
    entries |= {
        READER: tree_as_text(reader),
        "task": model.task.name,
        "targets": model.roles.target,
        "classes": model.task.labels,
        "class_factors": model.class_factors.tolist() if model.task.labels else [],
        "per_element": model.roles.per_element,
    }
    return {key: json.dumps(value) for key, value in entries.items()}


def _checked_difference(model: Fitted, content: bytes, dtype: Any) -> float:
    """Return the largest difference from `predict`, having refused a wrong graph, or inputs that lose too much."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    batches = trial_sets(model)

    def predicted(batches: list[Sets]) -> np.ndarray:
        return np.concatenate([blended(model.parts, model.task, model.preprocessing.view(sets)) for sets in batches])

    expected = predicted(batches)
    got = np.concatenate([session.run(None, feeds(sets, model.preprocessing, dtype))[0] for sets in batches])
    scale = 1.0 if model.task.labels else _range(expected)

    def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (np.abs(first.reshape(second.shape) - second) / scale).max(1)

    found = gaps(got, expected)
    if _is_close(found) and not (dtype == np.float32 and _loses_time(model) and found.max() > _TIME_TOLERANCE):
        return float(found.max())
    if dtype == np.float64 or not _is_close(gaps(got, predicted([_rounded(sets) for sets in batches]))):
        raise SetwiseError(
            f"The exported graph differs from predict by {found.max():.2g}, so nothing was written. "
            f"Try another version of onnxruntime than {onnxruntime.__version__}, and report this as a fault."
        )
    harm = {
        each: gaps(predicted([_rounded(sets, each) for sets in batches]), expected).max() for each in _suspects(model)
    }
    names = ", ".join(f"'{name}'" for (_, name), gap in harm.items() if gap >= max(harm.values()) / 4) or "the inputs"
    cause = f"Rounding {names} to float32 moves predictions by up to {found.max():.2g} of their range"
    raise InputError(f"{cause}, so nothing was written. Pass --precision double.")


def _range(expected: np.ndarray) -> np.ndarray:
    """Return each output's range without the few odd trial sets that stretch it, and with room for its own rounding."""
    low, high = np.quantile(expected, [0.05, 0.95], axis=0)
    return np.maximum(high - low, np.ptp(expected, axis=0) / 10) + 1e-3 * np.abs(expected).max(0) + 1e-30


def _loses_time(model: Fitted) -> bool:
    """Return whether single precision changes the values that a date or time column held in training."""
    times = (
        np.nan_to_num(features.seen.typical[:, k])
        for features in model.preprocessing.tables.values()
        for k, column in enumerate(features.columns)
        if column.kind == "date" or column.name == features.roles.time
    )
    return any((each != each.astype(np.float32)).any() for each in times)


def _is_close(gaps: np.ndarray) -> bool:
    return bool(np.quantile(gaps, 0.95) <= _TOLERANCE and gaps.max() <= _RARE_TOLERANCE)


def _suspects(model: Fitted) -> list[tuple[str, str]]:
    """Return the table and the name of the columns that lie farthest from zero for their range."""
    offsets = {
        (name, column.name): np.nan_to_num(abs(low) / (high - low + 1e-300))
        for name, features in model.preprocessing.tables.items()
        for column, low, high in zip(features.columns, features.seen.low, features.seen.high, strict=True)
        if column.kind not in ("categorical", "text")
    }
    return sorted(offsets, key=offsets.__getitem__, reverse=True)[:_MOST_SUSPECTS]


def _rounded(sets: Sets, only: tuple[str, str] | None = None) -> Sets:
    """Return the sets with every column, or ``only`` one, rounded to single precision."""
    tables = {}
    for name, table in tables_of(sets).items():
        chosen = [only in (None, (name, column.name)) for column in table.columns]
        tables[name] = replace(table, values=np.where(chosen, table.values.astype(np.float32), table.values))
    return replace(tables.pop(MAIN), tables=tables)
