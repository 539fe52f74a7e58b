"""The kinds of column, found in the files of `kinds`, in the order in which their features stand."""

import pkgutil
from importlib import import_module

from setwise._columns import kinds
from setwise._columns.kind import ColumnKind

for module in pkgutil.iter_modules(kinds.__path__):
    import_module(f"{kinds.__name__}.{module.name}")

KINDS: list[type[ColumnKind]] = sorted(ColumnKind.__subclasses__(), key=lambda kind: (kind.order, kind.__name__))
