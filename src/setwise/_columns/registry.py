"""The kinds of column, found in the files of `kinds`, in the order in which their features stand."""

import inspect
import pkgutil
from importlib import import_module

from setwise._columns import kinds
from setwise._columns.kind import ColumnKind


def _found() -> list[type[ColumnKind]]:
    found = []
    for file in pkgutil.iter_modules(kinds.__path__):
        module = import_module(f"{kinds.__name__}.{file.name}")
        classes = (cls for _, cls in inspect.getmembers(module, inspect.isclass) if cls.__module__ == module.__name__)
        found += [cls for cls in classes if issubclass(cls, ColumnKind)]
    return found


KINDS = sorted(_found(), key=lambda kind: kind.order)
