"""A kind of column in one file: an angle in degrees, for which 359 is next to 1."""

from dataclasses import dataclass

import numpy as np

from setwise._columns.kind import ColumnKind
from setwise._records import record


@record("toy_angle", "columns")
@dataclass(frozen=True, eq=False)
class Angle(ColumnKind):
    meaning = "angle"

    @staticmethod
    def recognises(evidence):
        return evidence.spelling == "numbers" and evidence.cells.name.endswith("_degrees")

    def measures(self, cells):
        radians = cells.values[:, self.columns] * (np.pi / 180)
        return np.hstack([np.sin(radians), np.cos(radians)])
