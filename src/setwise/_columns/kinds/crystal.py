"""Atoms in a periodic cell, seen only in ways that no shift, rotation, wrapping or choice of cell changes."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from setwise._arrays import Array
from setwise._columns.kind import Cells, ColumnKind
from setwise._columns.kinds.element import Element, properties_of, rows_in, spreads
from setwise._columns.names import Named, joined, labels, named
from setwise._columns.neighbourhoods import BONDING, Lens, Structure
from setwise._columns.scaling import location_and_scale, or_zero
from setwise._columns.surroundings import principal_axes
from setwise._records import record
from setwise._sets import Column, Roles
from setwise._sources.elements import LOG_MASS, RADIUS
from setwise.errors import LimitError

# The reach, in typical distances to the nearest neighbour.
_REACH = 2.7
_MOST_CHANNELS, _N_PROPERTIES, _N_COMPONENTS = 5, 5, 64
_SAMPLE_SETS, _SAMPLE_ATOMS = 400, 6000
_MOST_IMAGES = 20_000
_MOST_REMEMBERED_BYTES = 2**30
_BULK = ("repeating directions", "log of number density", "log of mass density", "log of packing fraction")


@record("crystal", "columns axes vectors_at species lens centre scale projection")
@dataclass(frozen=True, eq=False)
class Crystal(ColumnKind):
    """A weight is an occupancy.

    Attributes:
        axes, vectors_at: The places of the three coordinates, and of the nine numbers of the cell.
        species: The place of the column that tells atoms apart, if there is one.
        centre, scale: They standardise an atom's `BONDING` and the components of its spectrum.
        projection: It gives those components.
    """

    axes: np.ndarray
    vectors_at: np.ndarray
    species: int | None
    lens: Lens
    centre: np.ndarray = field(default_factory=lambda: np.zeros(1))
    scale: np.ndarray = field(default_factory=lambda: np.ones(1))
    projection: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    order = 20
    flag = "cell"

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return bool(roles.cell) and column.name in (*roles.positions, *roles.cell)

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        names = [column.name for column in sample.columns]
        axes, cell = (
            np.array([names.index(name) for name in part]) for part in (sample.roles.positions, sample.roles.cell)
        )
        species, channels, properties = _species(sample)
        kind = cls(columns, axes, cell, species, Lens(0.0, 0.0, channels, properties))
        structures = _some(list(kind._structures(sample)))
        spacing = _spacing(structures[:: len(structures) // 100 + 1])
        lens = replace(kind.lens, spacing=spacing, reach=_REACH * spacing)
        described = [lens.describe(structure) for structure in structures]
        bonding, spectra = (np.vstack([each[part] for each in described]) for part in (0, 1))
        projection = principal_axes(spectra - spectra.mean(0), _N_COMPONENTS)
        components = spectra @ projection
        centre, scale = location_and_scale(bonding, np.ones((len(bonding), 1)), floor=1e-4)
        # The components keep their relative sizes, and together weigh as much as the bonding does.
        together = np.sqrt(components.var(0).sum() / len(BONDING)) + 1e-4
        centre = np.concatenate([centre, components.mean(0)])
        scale = np.concatenate([scale, np.full(components.shape[1], together)])
        return replace(kind, lens=lens, centre=centre, scale=scale, projection=projection)

    def vectors(self, cells: Cells) -> Named:
        components = (f"neighbourhood feature {k + 1}" for k in range(self.projection.shape[1]))
        words = labels((*BONDING, *components))
        return named(self._computed(cells)["atoms"], "{} from {}", words, cells.together(self.axes))

    def details(self, cells: Cells, numbers: Named) -> Named:
        bulk = named(self._computed(cells)["bulk"], "{} of {}", labels(_BULK), cells.together(self.vectors_at))
        return joined([bulk, spreads(cells, self._bonding(cells))])

    def descriptors(self, cells: Cells) -> dict[str, Array]:
        means = cells.sets.mean(self._bonding(cells).values)
        statistics = np.hstack([means, self.details(cells, self._bonding(cells)).values])
        return {"statistics": statistics, "spectrum": self._computed(cells)["spectrum"]}

    def declared(self, cells: Cells) -> dict[str, np.ndarray]:
        structures = list(self._structures(cells))
        described = [self._remembered(structure, cells.memory) for structure in structures]
        # An empty structure gives the widths, also where there are no sets.
        described.append(self._described(_EMPTY))
        atoms, bulk, spectrum = (np.vstack(part) for part in zip(*described, strict=True))
        return {"atoms": atoms, "bulk": bulk[:-1], "spectrum": spectrum[:-1]}

    def describe(self, columns: tuple[Column, ...]) -> dict[str, Any]:
        parts = zip(("atoms", "bulk", "spectrum"), ("row", "set", "set"), self._described(_EMPTY), strict=True)
        return {name: {"per": per, "width": part.shape[1], "from": "periodic neighbours"} for name, per, part in parts}

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def _bonding(self, cells: Cells) -> Named:
        return self.vectors(cells)[np.arange(len(BONDING))]

    def _computed(self, cells: Cells) -> dict[str, Array]:
        if "atoms" not in cells.declared:
            cells.declared.update(self.declared(cells))
        return cells.declared

    def _structures(self, cells: Cells) -> Iterator[Structure]:
        atoms = cells.amounts or cells.sets
        codes = np.zeros(len(cells.values)) if self.species is None else cells.values[:, self.species]
        species, positions = rows_in(self.lens.channels, codes), or_zero(cells.values[:, self.axes])
        for start, stop in zip(atoms.offsets[:-1], atoms.offsets[1:], strict=True):
            weights = atoms.weights[start:stop, 0]
            cell = or_zero(cells.values[start, self.vectors_at]) if weights.any() else np.zeros(9)
            yield Structure(positions[start:stop], cell.reshape(3, 3), species[start:stop], weights)

    def _remembered(self, structure: Structure, memory: dict[Any, Any] | None) -> tuple[np.ndarray, ...]:
        if memory is None:
            return self._described(structure)
        key = hashlib.sha256(b"".join(part.tobytes() for part in vars(structure).values())).digest()
        described = memory.get(key) or self._described(structure)
        if key not in memory and memory.get("bytes", 0) < _MOST_REMEMBERED_BYTES:
            memory["bytes"] = memory.get("bytes", 0) + sum(part.nbytes for part in described)
            memory[key] = described
        return described

    def _described(self, structure: Structure) -> tuple[np.ndarray, ...]:
        """Return a row for each atom, one of `_BULK`, and one with the spectrum."""
        _check_images(structure, self.lens.reach)
        bonding, spectra, spectrum = self.lens.describe(structure)
        atoms = (np.hstack([bonding, spectra @ self.projection]) - self.centre) / self.scale
        return atoms, self._bulk(structure)[None], spectrum[None]

    def _bulk(self, structure: Structure) -> np.ndarray:
        """Densities are by volume, or by area in a slab. A molecule has none."""
        n_directions, size = _extent(structure.cell)
        own = self.lens.properties[structure.species]
        amounts = structure.occupancies @ np.column_stack(
            [np.ones(len(own)), np.exp(own[:, LOG_MASS]), own[:, RADIUS] ** 3]
        )
        densities = np.log(amounts / size + 1e-9) if n_directions else np.zeros(3)
        return np.array([n_directions, *densities])


_EMPTY = Structure(np.empty((0, 3)), np.zeros((3, 3)), np.empty(0, np.int64), np.empty(0))


def _extent(cell: np.ndarray) -> tuple[int, float]:
    """Return the number of directions that repeat, and the cell's length, area or volume in them."""
    vectors = cell[cell.any(1)]
    return len(vectors), float(np.sqrt(abs(np.linalg.det(vectors @ vectors.T))))


def _check_images(structure: Structure, reach: float) -> None:
    n_directions, size = _extent(structure.cell)
    if n_directions and len(structure.species) * (2 * reach) ** n_directions > _MOST_IMAGES * size:
        raise LimitError(
            f"A cell of size {size:.3g} with {len(structure.species):,} atoms gives each over {_MOST_IMAGES:,} "
            f"neighbours within {reach:.3g}. Check its vectors, and that they have the unit of training."
        )


def _species(sample: Cells) -> tuple[int | None, np.ndarray, np.ndarray]:
    """Return the column that tells atoms apart, and each category's channels and properties.

    The channels are a constant and the principal components of the elements' properties, or of other categories'
    indicators. With few species, they tell them all apart.
    """
    kinds = [
        (column.meaning != Element.meaning, k)
        for k, column in enumerate(sample.columns)
        if column.kind == "categorical"
    ]
    if not kinds:
        return None, np.ones((1, 1)), np.ones((1, _N_PROPERTIES))
    is_plain, place = min(kinds)
    column = sample.columns[place]
    traits = np.eye(len(column.categories) + 1, _MOST_CHANNELS) if is_plain else properties_of(column)
    properties = np.ones((len(traits), _N_PROPERTIES)) if is_plain else traits[:, :_N_PROPERTIES]
    seen = np.unique(rows_in(traits, sample.values[:, place]))
    traits = (traits - traits[seen].mean(0)) / (traits.std(0) + 1e-9)
    _, sizes, axes = np.linalg.svd(traits[seen], full_matrices=False)
    count = min(int((sizes > 1e-6).sum()), _MOST_CHANNELS - 1)
    components = traits @ axes[:count].T / sizes[:count] * np.sqrt(len(seen))
    return place, np.column_stack([np.ones(len(traits)), np.clip(components, -3, 3)]), properties


def _some(structures: list[Structure]) -> list[Structure]:
    filled = [structure for structure in structures if len(structure.species)] or [_EMPTY]
    n_atoms = sum(len(structure.species) for structure in filled)
    return filled[:: max(len(filled) // _SAMPLE_SETS, n_atoms // _SAMPLE_ATOMS, 1)]


def _spacing(structures: list[Structure]) -> float:
    """Return the median distance from an atom to its nearest neighbour."""
    nearest = [np.empty(0)]
    for structure in structures:
        n_directions, size = _extent(structure.cell)
        # No packing leaves every atom farther than this from all others.
        span = (size / max(len(structure.species), 1)) ** (1 / n_directions) if n_directions else 0.0
        reach = 2 * span or float(np.ptp(structure.positions, axis=0).max()) if len(structure.species) else 0.0
        if reach > 0:
            own, _, distance, _ = structure.pairs(reach)
            nearest.append(distance[np.unique(own, return_index=True)[1]])
    distances = np.concatenate(nearest)
    return float(np.median(distances)) if len(distances) else 1.0
