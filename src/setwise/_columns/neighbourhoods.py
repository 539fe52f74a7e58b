"""What lies around each atom of a periodic structure, and the power spectrum of the density of its neighbours.

An atom's neighbours j give the moments ``sum_j channel(j) shell(r_j) monomial(direction_j)``. Inner products of these
over the monomials of degree l are sums over pairs of neighbours of cos^l(angle), which no rotation changes. Combined
into Legendre polynomials they are the power spectrum of Bartók, Kondor and Csányi, "On representing chemical
environments". The cost is linear in the atoms.
"""

from dataclasses import dataclass
from itertools import product
from math import factorial, prod

import numpy as np
from numpy.polynomial.legendre import leg2poly

from setwise._records import record
from setwise._sources.elements import ELECTRONEGATIVITY, LOG_MASS, RADIUS

N_SHELLS, N_DEGREES = 8, 5
# The angles at a single atom are described for the inner shells alone.
_INNER_SHELLS = 4
_COUNTS = (1, 2, 3, 4, 6, 8, 12)
_COMPARED = ("covalent radius", "log of atomic mass", "electronegativity", "group", "Pettifor number")
# Atoms that are closer than this share of the reach share a site, as partial occupancies do.
_SAME_SITE = 1e-4
_BLOCK = 128

BONDING = (
    *(f"distance to neighbour {count}" for count in _COUNTS),
    "coordination number",
    "bond length",
    "bond length over covalent radii",
    "least distance over covalent radii",
    "crowding",
    "crowding over reduced mass",
    "bond polarity",
    *(f"bond order parameter {degree}" for degree in range(1, N_DEGREES)),
    *(f"neighbours' {name}" for name in _COMPARED),
    *(f"difference from neighbours' {name}" for name in _COMPARED),
)

_POWERS = np.array(sorted((each for each in product(range(N_DEGREES), repeat=3) if sum(each) < N_DEGREES), key=sum))
_WAYS = np.sqrt([factorial(sum(each)) / prod(map(factorial, each)) for each in _POWERS])
_OF_DEGREE = [slice(*np.searchsorted(_POWERS.sum(1), [degree, degree + 1])) for degree in range(N_DEGREES)]
# Row l holds the coefficients of the Legendre polynomial of degree l.
_LEGENDRE = np.array([np.pad(leg2poly([0] * n + [1]), (0, N_DEGREES - 1 - n)) for n in range(N_DEGREES)])


@dataclass(frozen=True)
class Structure:
    """One cell's atoms. A zero row of ``cell`` is a direction that does not repeat. ``species`` index a `Lens`."""

    positions: np.ndarray
    cell: np.ndarray
    species: np.ndarray
    occupancies: np.ndarray

    def pairs(self, reach: float) -> tuple[np.ndarray, ...]:
        """Return each atom and neighbour, their distance, and the vector between them, by atom and then distance."""
        from scipy.linalg import null_space
        from vesin import NeighborList

        repeats = self.cell.any(1)
        box = self.cell.copy()
        box[~repeats] = null_space(self.cell[repeats]).T if repeats.any() else np.eye(3)
        search = NeighborList(cutoff=reach, full_list=True, n_threads=1)
        own, other, distance, vector = search.compute(self.positions, box, repeats, "ijdD")
        own, other = own.astype(np.int64), other.astype(np.int64)
        kept = np.flatnonzero((distance > _SAME_SITE * reach) & (self.occupancies[other] > 0))
        kept = kept[np.argsort(own[kept] + distance[kept] / (2 * reach))]
        return own[kept], other[kept], distance[kept], vector[kept]


@dataclass(frozen=True)
class _Neighbours:
    """Arrays of shape (atoms, places, ...), nearest first. Unused places have occupancy zero and lie at the reach."""

    species: np.ndarray
    occupancy: np.ndarray
    distance: np.ndarray
    monomials: np.ndarray


@record("lens", "spacing reach channels properties")
@dataclass(frozen=True, eq=False)
class Lens:
    """How neighbours are seen.

    Attributes:
        spacing: The typical distance to the nearest neighbour.
        reach: The distance at which neighbours have faded out.
        channels: For each species, its weight in each of a few densities.
        properties: For each species, the first few of an element's properties.
    """

    spacing: float
    reach: float
    channels: np.ndarray
    properties: np.ndarray

    def describe(self, structure: Structure) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each atom's `BONDING` and its own spectrum, and the structure's spectrum for the mean atom."""
        pairs, n_atoms = structure.pairs(self.reach), len(structure.species)
        shares = structure.occupancies / max(structure.occupancies.sum(), 1e-300)
        bondings, spectra, whole = [], [], np.zeros(())
        for first in range(0, max(n_atoms, 1), _BLOCK):
            block = slice(first, min(first + _BLOCK, n_atoms))
            neighbours, species = self._neighbours(structure, pairs, block), structure.species[block]
            moments = self._moments(neighbours)
            bondings.append(self._bonding(neighbours, species))
            spectra.append(self._own_spectrum(moments))
            whole = whole + _spectrum(moments, shares[block], self.channels[species])
        return np.vstack(bondings), np.vstack(spectra), whole

    def _neighbours(self, structure: Structure, pairs: tuple[np.ndarray, ...], block: slice) -> _Neighbours:
        start, stop = np.searchsorted(pairs[0], [block.start, block.stop])
        own, other, distance, vector = (part[start:stop] for part in pairs)
        place = np.arange(len(own)) - np.searchsorted(own, own)
        shape = (block.stop - block.start, place.max(initial=0) + 2)

        def laid_out(values: np.ndarray, unused: float) -> np.ndarray:
            result = np.full(shape, unused, values.dtype)
            result[own - block.start, place] = values
            return result

        axes = np.array([laid_out(part / distance, 0) for part in vector.T])
        powers = np.cumprod([np.ones_like(axes), *[axes] * (N_DEGREES - 1)], axis=0)
        monomials = powers[_POWERS[:, 0], 0] * powers[_POWERS[:, 1], 1] * powers[_POWERS[:, 2], 2]
        return _Neighbours(
            laid_out(structure.species[other], 0),
            laid_out(structure.occupancies[other], 0),
            laid_out(distance, self.reach),
            monomials.transpose(1, 2, 0),
        )

    def _fading(self, neighbours: _Neighbours) -> np.ndarray:
        return neighbours.occupancy * (1 - (neighbours.distance / self.reach) ** 2) ** 2

    def _moments(self, neighbours: _Neighbours) -> np.ndarray:
        """Return the shape (atoms, shells times channels, monomials)."""
        centres, step = np.linspace(0.65 * self.spacing, 0.9 * self.reach, N_SHELLS, retstep=True)
        distance = neighbours.distance[:, None]
        heights = self._fading(neighbours)[:, None] * self.spacing / (distance + 0.1 * self.spacing)
        shells = np.exp(-(((distance - centres[:, None]) / step) ** 2)) * heights
        densities = shells[:, :, None] * self.channels[neighbours.species].transpose(0, 2, 1)[:, None]
        width = N_SHELLS * self.channels.shape[1]
        return densities.reshape(len(shells), width, distance.shape[2]) @ neighbours.monomials * _WAYS

    def _own_spectrum(self, moments: np.ndarray) -> np.ndarray:
        inner = moments[:, : _INNER_SHELLS * self.channels.shape[1]]
        first, second = np.triu_indices(inner.shape[1])
        cosines = [(inner[..., part] @ inner[..., part].transpose(0, 2, 1))[:, first, second] for part in _OF_DEGREE]
        return np.hstack([moments[..., 0], *np.tensordot(_LEGENDRE[1:], cosines, 1)])

    def _bonding(self, neighbours: _Neighbours, species: np.ndarray) -> np.ndarray:
        distance, fading = neighbours.distance, self._fading(neighbours)
        own, others = self.properties[species][:, None], self.properties[neighbours.species]
        reached = np.cumsum(neighbours.occupancy, axis=1)
        places = [(reached[:, :-1] < count - 1e-4).sum(1) for count in _COUNTS]
        nearest = np.take_along_axis(distance, np.transpose(places), 1)
        # Hoppe's effective coordination: a neighbour counts less the farther it lies beyond the nearest.
        bonds = fading * np.exp(1 - (distance / distance[:, :1]) ** 6)
        shares = bonds / (bonds.sum(1, keepdims=True) + 1e-6)

        def over_bonds(values: np.ndarray) -> np.ndarray:
            return (shares[:, None] @ values)[:, 0]

        stretch = distance / (own[..., RADIUS] + others[..., RADIUS])
        crowding = fading * (self.spacing / distance) ** 6
        lightness = np.exp(-own[..., LOG_MASS]) + np.exp(-others[..., LOG_MASS])
        polarity = (own[..., ELECTRONEGATIVITY] - others[..., ELECTRONEGATIVITY]) ** 2
        directions = (over_bonds(neighbours.monomials) * _WAYS) ** 2
        order = np.column_stack([directions[:, part].sum(1) for part in _OF_DEGREE]) @ _LEGENDRE[1:].T
        around = over_bonds(others)
        return np.column_stack(
            [
                np.log(nearest),
                bonds.sum(1),
                (shares * distance).sum(1),
                (shares * stretch).sum(1),
                np.where(neighbours.occupancy > 0, stretch, 2).min(1).clip(max=2),
                np.log(crowding.sum(1) + 1e-3),
                np.log((crowding * lightness).sum(1) + 1e-5),
                (shares * polarity).sum(1),
                order,
                around,
                np.abs(around - own[:, 0]),
            ]
        )


def _spectrum(moments: np.ndarray, shares: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Sum over atoms: all products of two moments; and, by the atom's own channels, each moment and its square."""
    weighted = (moments * np.sqrt(shares)[:, None, None]).transpose(1, 2, 0)
    upper, by_channel = np.triu_indices(moments.shape[1]), channels.T * shares
    products, squares = [], []
    for part in _OF_DEGREE:
        flat = weighted[:, part].reshape(len(weighted), -1)
        products.append((flat @ flat.T)[upper])
        squares.append((by_channel @ (moments[..., part] ** 2).sum(2)).ravel())
    parts = _LEGENDRE @ products, _LEGENDRE @ squares, by_channel @ moments[..., 0]
    return np.concatenate([part.ravel() for part in parts])
