"""Neural networks on sets: fit them fast, learn what your data needs, ship them small.

Names are imported on first use, so that ``import setwise`` loads neither torch nor NumPy.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Sets": "_sets",
}

__all__ = ["Sets"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
