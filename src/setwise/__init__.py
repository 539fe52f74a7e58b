"""Neural networks on sets: fit them fast, learn what your data needs, ship them small.

Names are imported on first use, so that ``import setwise`` loads neither torch nor NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from setwise._version import __version__ as __version__

_HOMES = {
    "Model": "_model.model",
    "SetClassifier": "_estimators.api",
    "SetRegressor": "_estimators.api",
    "SetSurvival": "_estimators.survival",
    "Sets": "_sets",
    "diagnose": "_diagnosis.run",
    "load": "_model.loading",
    "read_sets": "_reading.read",
}
_PACKAGES = ("datasets", "errors", "fermions", "nn", "quantized", "separations", "single_index", "symfunc", "testing")

__all__ = ["Model", "SetClassifier", "SetRegressor", "SetSurvival", "Sets", "diagnose", "load", "read_sets"]

if TYPE_CHECKING:
    from setwise._diagnosis.run import diagnose
    from setwise._estimators.api import SetClassifier, SetRegressor
    from setwise._estimators.survival import SetSurvival
    from setwise._model.loading import load
    from setwise._model.model import Model
    from setwise._reading.read import read_sets
    from setwise._sets import Sets


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "__version__"]
