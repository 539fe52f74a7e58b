"""Four-vectors, seen only in ways that a rotation about the beam, the z axis, leaves unchanged."""

from dataclasses import dataclass

import numpy as np

from setwise._arrays import Array
from setwise._columns.kind import Cells, ColumnKind
from setwise._columns.names import labels, named
from setwise._columns.scaling import or_zero
from setwise._records import record
from setwise._sets import Column, Roles

# What is below this share of its scale counts as this share: a smaller one may be no more than rounding.
_FLOOR = 1e-4
# No detector reaches this far in rapidity, and single precision still holds the square of such an energy.
_FARTHEST = 15.0


@record("momentum", "columns")
@dataclass(frozen=True, eq=False)
class Momentum(ColumnKind):
    """A set's axis is the sum of its four-vectors.

    A row without transverse momentum, as padding is, has no direction, and its measures are missing.
    """

    order = 70
    flag = "momentum"

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return column.name in roles.momentum

    def measures(self, cells: Cells) -> Array:
        """Return each particle's shares of the transverse momentum and the energy, its place, and mass over energy.

        The set's transverse momentum, rapidity and mass follow, which are the same in all its rows.
        """
        own, sets = self._vectors(cells), cells.sets
        total, pt, place = sets.total(own), _transverse(own), self._place(cells)
        scalar = sets.total(pt)
        share, energy = _ratio(pt, sets.spread(scalar)), _ratio(own[:, :1], sets.spread(total[:, :1]))
        distance = np.sqrt(np.sum(place * place, axis=1, keepdims=True))
        particle = {
            "pT fraction": share,
            "log pT fraction": _log(share),
            "log energy fraction": _log(energy),
            "rapidity from the axis": place[:, :1],
            "azimuth from the axis": place[:, 1:],
            "distance from the axis": distance,
            "log distance from the axis": _log(distance),
            "mass over energy": _ratio(_mass(own), own[:, :1]),
        }
        whole = {
            "scalar sum of pT": scalar,
            "total pT": _transverse(total),
            "total rapidity": _rapidity(total),
            "total mass": _mass(total),
        }
        values = np.hstack([*particle.values(), sets.spread(np.hstack(list(whole.values())))])
        return named(np.where(pt > 0, values, np.nan), "{0}", labels([*particle, *whole]), cells.together(self.columns))

    def positions(self, cells: Cells) -> Array:
        """Return the kinematics of `_pooling.momentum`, unless the table has positions of its own.

        They are taken where the axis has no rapidity and no azimuth, in units of the set's summed transverse momentum.
        """
        if cells.roles.positions and not cells.roles.cell:
            return super().positions(cells)
        own, place = self._vectors(cells), self._place(cells)
        unit = cells.sets.spread(cells.sets.total(_transverse(own)))
        pt, mass = (or_zero(_ratio(part, unit)) for part in (_transverse(own), _mass(own)))
        growth, azimuth = np.exp(np.clip(place[:, :1], -_FARTHEST, _FARTHEST)), place[:, 1:]
        transverse_mass = np.minimum(np.sqrt(pt * pt + mass * mass), 1 / _FLOOR)
        energy, along = (transverse_mass * (growth + sign / growth) / 2 for sign in (1, -1))
        parts = np.hstack([np.minimum(mass, 1 / _FLOOR) * mass, pt * np.cos(azimuth), pt * np.sin(azimuth), along])
        return np.hstack([place, _log(pt), energy, np.minimum(or_zero(_ratio(parts, energy)), 1 / _FLOOR)])

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        """All four are held against the largest, since a turn about the beam changes their ranges."""
        largest = np.fmax.reduce(np.fmax(high, -low), initial=0)
        return super().surprises(values, low * 0 - largest, high * 0 + largest)

    def _vectors(self, cells: Cells) -> Array:
        """Return E, px, py and pz, all zero where one is missing."""
        names = [column.name for column in cells.columns]
        given = cells.values[:, [names.index(name) for name in cells.roles.momentum]]
        return np.where(np.isnan(np.sum(given, axis=1, keepdims=True)), 0, given)

    def _place(self, cells: Cells) -> Array:
        """Return the rapidity and the azimuth, less those of the axis. Both are zero for a row without a direction.

        Where the transverse momenta cancel, as in a whole event, the hardest particle gives the axis its azimuth.
        """
        own, sets = self._vectors(cells), cells.sets
        total, pt = sets.total(own), _transverse(own)
        hardest = or_zero(sets.at_extreme(own[:, 1:3], pt, "max"))
        axis = sets.spread(np.where(_transverse(total) > 100 * _FLOOR * sets.total(pt), total[:, 1:3], hardest))
        along = own[:, 1:2] * axis[:, :1] + own[:, 2:3] * axis[:, 1:]
        across = own[:, 2:3] * axis[:, :1] - own[:, 1:2] * axis[:, 1:]
        place = np.hstack([_rapidity(own) - sets.spread(_rapidity(total)), _angle(across, along)])
        # A particle on the axis is exactly there, whatever the rounding.
        return np.where((pt > 0) & (abs(place) > 1e-9), place, 0)


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.nan)


def _positive(values: Array) -> Array:
    """Adding so small a number would not do: ONNX Runtime takes it for zero and drops the sum."""
    return np.maximum(values, 1e-300)


def _log(values: Array) -> Array:
    return np.log(np.maximum(values, 0) + _FLOOR)


def _transverse(vectors: Array) -> Array:
    return np.sqrt(np.sum(vectors[:, 1:3] * vectors[:, 1:3], axis=1, keepdims=True))


def _mass(vectors: Array) -> Array:
    """Return the mass, less the little that single precision gives to a massless particle."""
    square = vectors * vectors
    excess = square[:, :1] * (1 - _FLOOR / 100) - np.sum(square[:, 1:], axis=1, keepdims=True)
    return np.sqrt(np.maximum(excess, 0))


def _rapidity(vectors: Array) -> Array:
    """Return asinh(pz / transverse mass), which unlike the usual ratio is finite along the beam."""
    pt, mass, along = _transverse(vectors), _mass(vectors), vectors[:, 3:]
    return np.arcsinh(along / _positive(np.maximum(np.sqrt(pt * pt + mass * mass), _FLOOR**2 * abs(along))))


def _angle(y: Array, x: Array) -> Array:
    """Return arctan2(y, x), which ONNX lacks. Exactly opposite directions give π, whatever the rounding."""
    radius = _positive(np.sqrt(x * x + y * y))
    sine, cosine = abs(y) / radius, x / radius
    angle = (1 - cosine) * (np.pi / 2)
    for _ in range(3):  # Each step cubes the error, which starts below 0.34.
        angle = angle + sine * np.cos(angle) - cosine * np.sin(angle)
    return np.where(x * x + y * y > 0, np.where(y / radius < -1e-9, -angle, angle), 0)
