"""`Exported`: an ONNX file that reads raw tables and predicts as its model does, without torch or Numba."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnxruntime

from setwise._columns.preprocessing import Preprocessing, chunks, tables_of
from setwise._columns.view import View
from setwise._files import PathLike
from setwise._model.export.inputs import feeds
from setwise._model.predictor import ExtraOutput, Predictor
from setwise._records import record
from setwise._schema.schema import Schema
from setwise._sets import Sets
from setwise._tasks import registry  # noqa: F401  A graph may hold any task.
from setwise._tasks.task import Task
from setwise.errors import FormatError, InputError, LimitError

FORMAT_VERSION = 3
# The key of the metadata that holds an `Exported`.
READER = "setwise"
_CHUNK_PAIRS = 250_000
_QONNX_CURE = "It is QONNX, for FPGA tools. Give the model file, or a graph that was exported without --max-size."


@record("exported", "schema task preprocessing constant class_factors")
@dataclass(frozen=True, repr=False, eq=False)
class Exported(Predictor):
    """``_most_rows`` holds the largest set that the graph takes, for each table in which it lists pairs."""

    schema: Schema
    _task: Task
    _preprocessing: Preprocessing
    _constant: np.ndarray
    _class_factors: np.ndarray
    _session: Any = None
    _most_rows: dict[str, float] = field(default_factory=dict)

    def _needs_model(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("An exported graph only predicts and scores. For this, give the model file that fit wrote.")

    explain = leading_columns = transform = export = save = _explained = _needs_model

    def __repr__(self) -> str:
        return f"Exported({self.task}, {len(self.columns)} columns)"

    def _check_device(self, device: str) -> None:
        if str(device) != "cpu":
            raise InputError(f"An exported graph runs on the CPU, not on '{device}'. Leave out the device.")

    def _beside(self, interval: float | None, embeddings: bool) -> dict[str, ExtraOutput]:
        return self._needs_model() if interval is not None or embeddings else {}

    def _chunks(self, sets: Sets) -> Iterator[np.ndarray]:
        """A graph that lists pairs gets few enough at a time to hold them."""
        pairs, tables = np.zeros(len(sets)), tables_of(sets)
        for name in self._most_rows.keys() & tables.keys():
            sizes = tables[name].sizes
            if sizes.max(initial=0) > self._most_rows[name]:
                raise LimitError(
                    f"Set {sets.ids[sizes.argmax()].tolist()!r} has {sizes.max():,} rows, and this graph, which lists "
                    f"their pairs, takes up to {self._most_rows[name]:,}. Predict with the model file instead."
                )
            pairs += sizes**2.0
        for chunk in chunks(sets):
            yield from np.split(chunk, np.flatnonzero(np.diff(np.cumsum(pairs[chunk]) // _CHUNK_PAIRS)) + 1)

    def _predicted(self, sets: Sets, view: View) -> np.ndarray:
        dtype = np.float64 if self._session.get_outputs()[0].type == "tensor(double)" else np.float32
        (result,) = self._session.run(None, feeds(sets, self._preprocessing, dtype))
        return result.reshape(-1, self._task.n_outputs).astype(np.float64)


class _Session(onnxruntime.InferenceSession):
    """A session that is pickled as its graph."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Rewriting a blend's thousands of nodes takes most of a second, and makes them no faster.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        threads = os.getenv("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
        super().__init__(graph, options, providers=["CPUExecutionProvider"])
        self._graph = graph

    def __reduce__(self) -> tuple[Any, ...]:
        return _Session, (self._graph,)


def open_graph(path: PathLike) -> onnxruntime.InferenceSession:
    """Return a session for a graph that `export` wrote for sets of any size."""
    try:
        session = _Session(Path(path).read_bytes())
    except Exception as error:  # ONNX Runtime's errors share no other base.
        cure = _QONNX_CURE if "qonnx" in str(error) else "Copy it again, or export it anew."
        raise FormatError(f"ONNX Runtime cannot open '{path}'. {cure}") from error
    entries = session.get_modelmeta().custom_metadata_map
    if not {"format_version", "columns"} <= entries.keys() or "set_index" not in (i.name for i in session.get_inputs()):
        raise FormatError(
            f"'{path}' is not a graph for sets of any size that `setwise export` wrote. Give the model file instead."
        )
    return session


def for_reading(preprocessing: Preprocessing) -> Preprocessing:
    """Return it without the scales and tables that the graph holds, leaving what reads and checks the columns."""
    tables = {
        name: replace(
            each,
            scales=None,  # type: ignore[arg-type]
            seen=replace(each.seen, typical=None, within=each.seen.within if each.roles.time else None),
            kinds=tuple(kind.for_reading() for kind in each.kinds),
        )
        for name, each in preprocessing.tables.items()
    }
    return Preprocessing(tables, None)  # type: ignore[arg-type]
