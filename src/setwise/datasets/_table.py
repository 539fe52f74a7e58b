"""Examples by name, as tables with one row per element."""

import numpy as np

from setwise._sets import Sets
from setwise.datasets._digits import digits
from setwise.datasets._planted import PROBLEMS, planted
from setwise.errors import InputError


def example(name: str, n_sets: int | None, seed: int) -> Sets:
    name = name.replace("-", "_")
    if name == "digits":
        return digits()[:n_sets]
    if name not in PROBLEMS:
        raise InputError(f"There is no example '{name}'. Choose from digits, {', '.join(PROBLEMS)}.")
    return planted(name, n_sets or 2000, seed=seed)


def as_table(sets: Sets) -> dict[str, np.ndarray]:
    """Return the columns of numeric sets with one id and one target."""
    table = {"set_id": np.repeat(sets.ids, sets.sizes)}
    table |= {column.name: values for column, values in zip(sets.columns, sets.values.T, strict=True)}
    if sets.weights is not None:
        table[sets.roles.weight or "weight"] = sets.weights
    return table if sets.target is None else table | {"target": np.repeat(sets.target, sets.sizes)}
