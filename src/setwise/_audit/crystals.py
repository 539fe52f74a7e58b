"""Refusing cells that cannot be, and structures that repeat for a model that knows none, or the reverse."""

import numpy as np

from setwise._schema.findings import Findings
from setwise._sets import Sets
from setwise._sources.table import Table

# The volume of a cell, over the product of its vectors' lengths, below which they lie in a plane.
_FLAT = 1e-6
_FEWEST_COORDINATES = 12


def periodicity(sets: Sets, source: Table) -> bool | None:
    """Return whether every structure repeats, or none. None is for a mixture, an ignored cell, or no structures."""
    if not sets.roles.cell:
        return False if sets.roles.positions and not source.defaults.cell else None
    return True if _columns(sets, sets.roles.cell).any(1).all() else None


def check_periodicity(sets: Sets, source: Table, expected: bool | None, findings: Findings) -> None:
    if expected is False and source.defaults.cell:
        findings.add("periodic_structure", source.source)
    if expected and not periodicity(sets, source):
        findings.add("finite_structure", source.source)


def check_cells(sets: Sets, findings: Findings) -> None:
    cells, positions = _columns(sets, sets.roles.cell), _columns(sets, sets.roles.positions)
    firsts = sets.offsets[:-1][sets.set_index]

    def refuse(code: str, is_wrong: np.ndarray) -> None:
        if is_wrong.any():
            findings.add(code, example=str(sets.ids[sets.set_index[is_wrong.argmax()]]))

    refuse("incomplete_structure", np.isnan(cells).any(1) | np.isnan(positions).any(1))
    refuse("cell_varies", (cells != cells[firsts]).any(1))
    vectors = cells.reshape(-1, 3, 3)
    lengths = np.linalg.norm(vectors, axis=2)
    directions = vectors / np.where(lengths > 0, lengths, 1)[..., None]
    gram = directions @ directions.transpose(0, 2, 1) + np.eye(3) * (lengths == 0)[..., None]
    refuse("flat_cell", np.linalg.det(gram) < _FLAT**2)
    is_spacious = lengths.any() and np.median(lengths[lengths > 0]) > 2
    if is_spacious and np.count_nonzero(positions) >= _FEWEST_COORDINATES and np.abs(positions).max() <= 1.001:
        findings.add("fractional_positions", names=list(sets.roles.positions))


def _columns(sets: Sets, names: tuple[str, ...]) -> np.ndarray:
    places = {column.name: k for k, column in enumerate(sets.columns)}
    return sets.values[:, [places[name] for name in names]]
