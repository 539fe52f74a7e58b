"""`Model`: a fitted model that predicts, explains, stores and exports itself."""

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from setwise._build.identity import frame_like
from setwise._columns.preprocessing import Preprocessing, chunks
from setwise._columns.view import View
from setwise._explain.effects import ExplainedModel
from setwise._explain.embeddings import embedded, scale_features
from setwise._explain.facts import Wording
from setwise._explain.reasons import reasons_for
from setwise._explain.usual import Usual
from setwise._files import PathLike
from setwise._model import decisions
from setwise._model.explanation import Explanation, named_places
from setwise._model.how_trained import HowTrained
from setwise._model.parts import Fitted, Part, blended
from setwise._model.predictor import ExtraOutput, Predictor
from setwise._model.summary import FitSummary
from setwise._records import record, save_tree
from setwise._schema.schema import Schema
from setwise._sets import Sets
from setwise._tasks.intervals import Spread
from setwise._tasks.task import Task
from setwise._training.control import checked_device
from setwise.errors import InputError, MissingExtraError

if TYPE_CHECKING:
    from setwise._model.export.integer import IntegerExport
    from setwise._model.export.write import Export

FORMAT_VERSION = 3


@record("model", "schema summary task preprocessing parts constant class_factors spreads usual how_trained")
@dataclass(frozen=True, repr=False, eq=False)
class Model(Predictor):
    """A fitted model, as `load` returns it and as an estimator holds it in ``model_``.

    Its methods take whatever the estimators take: `Sets`, a list of arrays, a padded array or a torch-geometric batch.
    A model fitted on a table also takes a path, a data frame or a list of dictionaries, and reads it as
    ``read_sets(table, like=model, **reading)`` does. So ``reading`` may hold ``tables``, ``targets`` and ``cutoff``.
    A batch that is broken as a whole, such as one in another unit, is refused unless it also holds ``force=True``.

    A model fitted with ``per_element`` gives one result for each row, in the order of the input.

    Attributes:
        schema: How the training data was read, and how new data is.
        summary: The held-out scores, and what was chosen.
    """

    schema: Schema
    summary: FitSummary
    _task: Task
    _preprocessing: Preprocessing
    _parts: tuple[Part, ...]
    _constant: np.ndarray
    _class_factors: np.ndarray
    _spreads: tuple[Spread, ...] = ()
    _usual: Usual | None = None
    _how_trained: HowTrained | None = None

    def transform(self, sets: Any, *, device: str = "cpu", **reading: Any) -> np.ndarray:
        """Return one vector for each set: its networks' pooled features, and its statistics for other learners."""
        return self._computed(self._batch(sets, reading), device, lambda view, _: embedded(self._parts, view))[1]

    def explain(self, sets: Any, *, only: Any = None, device: str = "cpu", **reading: Any) -> Any:
        """Return a data frame with the ids, ``row`` and ``effect`` of each row of each table, in the input's order.

        The effect is an estimate of the row's push on the prediction, or on the probability of the positive, or else
        the predicted, class. ``only`` names the sets to explain by their ids.
        """
        found = self._explained(self._batch(sets, reading), only, device)
        return frame_like(sets, found.sets, found.table(), targets=reading.get("targets"))

    def leading_columns(
        self, sets: Any, *, only: Any = None, device: str = "cpu", **reading: Any
    ) -> list[dict[str, float]]:
        """Return, for each set, up to five columns and how far its prediction falls when each is made typical.

        With ``only``, the sets come in the order of its ids.
        """
        read = self._batch(sets, reading)
        return self._explained(read if only is None else read[named_places(read, only)], None, device).leading_columns()

    def save(self, path: PathLike) -> None:
        """Write one file, safetensors with a JSON header, atomically."""
        save_tree(path, "model", FORMAT_VERSION, self)

    def export(
        self, path: PathLike, *, precision: str = "single", max_size: int | None = None
    ) -> "Export | IntegerExport":
        """Write the model as ONNX, preprocessing included, once ONNX Runtime has been seen to agree with `predict`.

        ``precision`` is that of the graph's numbers, ``single`` or ``double``. Single precision is refused, naming the
        column, where rounding the inputs would change predictions, as it does for timestamps or map coordinates.

        A model fitted with ``integer`` is written as C if the path ends in ``.c``, and otherwise, given ``max_size``,
        as QONNX with fixed shapes. Both take sets of up to ``max_size`` rows.
        """
        if max_size is not None or str(path).lower().endswith(".c"):
            from setwise._model.export.integer import export_integer

            return export_integer(self._fitted, path, precision, max_size)
        if not (find_spec("onnx") and find_spec("onnxruntime")):
            raise MissingExtraError("Exporting", "onnx")
        from setwise._model.export.write import export_model

        return export_model(self._fitted, path, precision)

    def test_vectors(self, sets: Any, *, max_size: int | None = None, **reading: Any) -> dict[str, np.ndarray]:
        """Return an integer model's ``inputs`` and ``mask`` as its QONNX export takes them, and the exact ``outputs``.

        ``integers`` holds those outputs as whole numbers, as the C export gives them.
        """
        from setwise._model.export.shipped import Shipped

        return Shipped.of(self._fitted, max_size).test_vectors(self._as_sets(sets, reading))

    @property
    def _fitted(self) -> Fitted:
        return Fitted(self.schema, self._task, self._preprocessing, self._parts, self._class_factors, self._constant)

    def __repr__(self) -> str:
        return f"Model({self.task}, {self.summary.model}, {len(self.columns)} columns)"

    def _check_device(self, device: str) -> None:
        checked_device(device)

    def _predicted(self, sets: Sets, view: View) -> np.ndarray:
        return blended(self._parts, self._task, view)

    def _beside(self, interval: float | None, embeddings: bool) -> dict[str, ExtraOutput]:
        more: dict[str, ExtraOutput] = {}
        if interval is not None:
            decisions.check_interval(self._task, self._spreads, interval)
            more["half"] = lambda view, p: decisions.half_widths(self._spreads, scale_features(view), p, interval)
        if embeddings:
            more["vectors"] = lambda view, _: view.per_unit(embedded(self._parts, view))
        return more

    def _reasons(self, sets: Sets, predicted: np.ndarray, count: int) -> np.ndarray:
        if self.roles.per_element:
            raise InputError("Reasons are for whole sets, and this model predicts each row. Use explain.")
        if self._usual is None:
            raise InputError("This model is from an earlier release, which kept no usual values. Fit it anew.")
        described = self._subject, self._usual, Wording(self._preprocessing, self.schema)
        return np.concatenate([reasons_for(*described, sets[part], predicted[part], count) for part in chunks(sets)])

    @property
    def _subject(self) -> ExplainedModel:
        fitted = self._preprocessing, self._task, self._parts, self._constant, self._class_factors
        return ExplainedModel(*fitted, partial(blended, self._parts, self._task))

    def _explained(self, sets: Sets, only: Any, device: str) -> Explanation:
        checked_device(device)
        self._preprocessing.view(sets[:0])  # It names a table or the cutoffs, if they are missing.
        chosen = sets if only is None else sets[np.sort(named_places(sets, only))]
        return Explanation.of(self._subject, chosen, self.roles.target)
