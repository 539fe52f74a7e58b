"""The module by which MLflow loads a folder that `write_mlflow` wrote. Such folders call it by this name."""

from typing import Any

from setwise._model.loading import load
from setwise._serving.requests import answer


class Served:
    def __init__(self, path: str) -> None:
        self.model = load(path)

    def predict(self, request: Any, params: dict[str, Any] | None = None) -> Any:
        from mlflow.exceptions import MlflowException

        from setwise.errors import InputError

        try:
            return answer(self.model, request, params or {})
        except InputError as error:  # MLflow's server shows the words of its own errors, and a traceback for others.
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(path: str) -> Served:
    return Served(path)
