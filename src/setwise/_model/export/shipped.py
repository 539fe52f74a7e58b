"""`Shipped`: an integer model with a limit on its sets' size, as the C and QONNX writers are given it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from setwise._columns.preprocessing import chunks
from setwise._exact.numbers import whole
from setwise._learners.integer.formats import Stage, stages_of
from setwise._learners.integer.inputs import FRACTION, LARGEST, Linear, Logarithmic, levels_of
from setwise._learners.integer.member import LARGEST_MAX_SIZE, IntegerNetwork, Link
from setwise._model.export.trials import trial_sets
from setwise._model.parts import Fitted
from setwise._sets import Sets, offsets_from_sizes
from setwise.errors import InputError, LimitError

_MOST_TRIAL_ROWS = 500_000


@dataclass(frozen=True)
class Shipped:
    """``stages`` are proven for ``max_size`` rows. ``link`` includes the model's calibration."""

    model: Fitted
    network: IntegerNetwork
    max_size: int
    stages: list[Stage]
    link: Link

    @classmethod
    def of(cls, model: Fitted, max_size: int | None) -> Self:
        part = model.parts[0]
        if not isinstance(network := part.members[0], IntegerNetwork):
            raise InputError(
                "C, fixed shapes and test vectors are for integer networks, and this model computes in floats. "
                "Fit with --integer, or export to FILE.onnx without --max-size."
            )
        if model.task.link_name is None:
            raise InputError(
                f"C and QONNX files cannot predict {model.task.name}. Export to FILE.onnx without --max-size."
            )
        size = whole(network.max_size if max_size is None else max_size, "max_size", 1, LARGEST_MAX_SIZE)
        own = network.link
        link = replace(own, gain=own.gain / part.temperature, offset=own.offset / part.temperature + part.offset)
        return cls(model, network, size, stages_of(network, size), link)

    @property
    def function(self) -> str:
        """What follows ``gain * integers + offset``."""
        return "exp" if self.link.logarithmic else str(self.model.task.link_name)

    def check_reach(self, bits: int, what: str) -> None:
        """Refuse a network in which a partial sum may need more than ``bits`` bits beside its sign."""
        if wide := [stage.name for stage in self.stages if stage.reach >= 2**bits]:
            raise LimitError(
                f"The sums of layer '{wide[0]}' can pass 2^{bits}, up to which {what} is exact. "
                "Fit with fewer --bits or fewer --features."
            )

    def test_vectors(self, sets: Sets) -> dict[str, np.ndarray]:
        """Return the fixed graph's inputs and outputs, with a row of weight 2 given twice."""
        parts = [self._vectors(sets[chunk]) for chunk in chunks(sets)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def trials(self) -> Sets:
        """Return sets like those of training, and others of extreme values, edges between levels, and the most rows."""
        random, usual = np.random.default_rng(0), replace(trial_sets(self.model)[0], weights=None)
        count = max(_MOST_TRIAL_ROWS // self.max_size // 3, 4)
        usual = usual[np.flatnonzero(usual.sizes <= self.max_size)[:count]]
        sizes = np.resize([self.max_size, self.max_size, 1, random.integers(self.max_size + 1)], min(2 * count, 64))
        owner = np.repeat(np.arange(len(sizes)), sizes)
        values = np.column_stack([random.choice(self._odd_cells(k), len(owner)) for k in range(len(usual.columns))])
        # A set of one row many times over drives the sum as far as it goes.
        values = np.where((owner % 4 == 0)[:, None], values[offsets_from_sizes(sizes)[owner]], values)
        offsets = offsets_from_sizes(np.concatenate([usual.sizes, sizes]))
        return Sets(np.vstack([usual.values, values]), offsets, columns=usual.columns, roles=usual.roles)

    def _odd_cells(self, column: int) -> np.ndarray:
        described: Any = self.model.preprocessing.main.columns[column]
        if described.kind == "categorical":
            return np.array([np.nan, *range(-1, len(described.categories))])
        edges = [np.zeros(1)]
        for each in (each for each in self.network.inputs if each.column == column):
            if isinstance(each, Linear):
                edges.append(each.centre + np.arange(-LARGEST, LARGEST + 1) / each.gain)
            elif isinstance(each, Logarithmic):
                edges.append(each.edges)
        near = np.clip(np.concatenate(edges), -1e149, 1e149)
        return np.concatenate([near, np.nextafter(near, -np.inf), np.resize([-1e149, 1e149, np.nan], 2 * len(near))])

    def _vectors(self, sets: Sets) -> dict[str, np.ndarray]:
        view = self.model.preprocessing.view(sets)
        segments = view.main.sets
        counts, sizes = np.rint(segments.weights[:, 0]), segments.size[:, 0]
        if (counts != segments.weights[:, 0]).any():
            raise InputError("An exported integer network counts rows. Give them weights that are whole numbers.")
        if sizes.max(initial=0) > self.max_size:
            raise LimitError(
                f"Set {sets.ids[sizes.argmax()].tolist()!r} has {sizes.max():,.0f} rows, and max_size is "
                f"{self.max_size:,}. Raise it: no set is ever cut short."
            )
        levels = levels_of(self.network.inputs, view.main.cells.values)
        mask = np.arange(self.max_size) < sizes[:, None]
        inputs = np.zeros((*mask.shape, levels.shape[1]), np.float32)
        inputs[mask] = np.repeat(levels, counts.astype(np.int64), 0) * 2.0**-FRACTION
        integers = self.network.integers(view)
        return {
            "inputs": np.ascontiguousarray(inputs.transpose(0, 2, 1)[..., None]),
            "mask": mask[:, None, :, None].astype(np.float32),
            "outputs": integers * 2.0 ** -self.stages[-1].accumulator.fraction,
            "integers": integers.astype(np.int64),
        }
