"""Examples by name, as tables with one row per element."""

import re
from pathlib import Path

import numpy as np

from setwise._sets import Sets
from setwise.datasets._digits import digits
from setwise.datasets._planted import PROBLEMS, planted
from setwise.datasets._purchases import Table, purchases
from setwise.errors import InputError


def example_files(name: str, path: Path, n_sets: int | None, seed: int) -> tuple[dict[Path, Table], list[str], int]:
    """Return the tables to write, the main one to ``path``; the flags that read them; and their number of sets."""
    if name != "purchases":
        sets = example(name, n_sets, seed)
        flags = [
            "--set",
            "set_id",
            "--target",
            "target",
            *(["--weight", sets.roles.weight] if sets.roles.weight else []),
        ]
        return {path: as_table(sets)}, flags, len(sets)
    log, customers, targets = purchases(n_sets or 2000, seed)
    beside = [
        path.with_name(re.sub(r"(?i)(\.\w+(\.gz)?)$", rf"_{part}\1", path.name)) for part in ("customers", "targets")
    ]
    flags = ["--set", "customer", "--time", "date", "--table", f"customers={beside[0]}", "--targets", str(beside[1])]
    flags += ["--cutoff", "cutoff", "--target", "spend"]
    return {path: log, beside[0]: customers, beside[1]: targets}, flags, len(targets["spend"])


def example(name: str, n_sets: int | None, seed: int) -> Sets:
    name = name.replace("-", "_")
    if name == "digits":
        return digits()[:n_sets]
    if name not in PROBLEMS:
        raise InputError(f"There is no example '{name}'. Choose from digits, purchases, shop, {', '.join(PROBLEMS)}.")
    return planted(name, n_sets or 2000, seed=seed)


def as_table(sets: Sets) -> Table:
    """Return the columns of numeric sets with one id and one target."""
    table = {"set_id": np.repeat(sets.ids, sets.sizes)}
    table |= {column.name: values for column, values in zip(sets.columns, sets.values.T, strict=True)}
    if sets.weights is not None:
        table[sets.roles.weight or "weight"] = sets.weights
    return table if sets.target is None else table | {"target": np.repeat(sets.target, sets.sizes)}
