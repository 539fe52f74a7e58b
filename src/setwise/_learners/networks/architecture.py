"""The shape of a network."""

from dataclasses import dataclass

import numpy as np

from setwise._learners.networks.encoders import ENCODERS, Encoder
from setwise._records import record
from setwise.errors import LimitError, check_word

EMBEDDING = 16
BRANCH = (32, 32)
# Distance layers and attention visit every pair. A set of this size has 2.5e9, and takes about a minute.
LARGEST_QUADRATIC = 50_000


@record(
    "architecture",
    "encoder n_features n_embedded n_context n_outputs channels depth hidden head typical_size reach pooling "
    "coordinates waves branches per_element",
)
@dataclass(frozen=True)
class Architecture:
    """Everything that fixes a `TableNetwork`'s shape.

    Attributes:
        encoder: One of `ENCODERS`: what happens to the rows before each passes through the element network.
        n_features, n_embedded, n_context, n_outputs: Widths of the inputs and of the result. The head sees the
            first ``n_context`` statistics of the context: the set-level columns, then the size, then the rest.
            Of each row, the network reads the first ``n_features``.
        channels, depth: The encoder's width and number of layers.
        hidden: Widths of the ReLU network on each element. The last is the symmetric width.
        head: Hidden widths of the head.
        typical_size: What pooled sums are divided by.
        reach: Of the distance layers, in the units of the positions.
        pooling: Some of ``sum``, ``mean`` and ``max``.
        coordinates: Row features whose distances a ``pairs`` encoder also looks at, in a layer of its own.
            Only models of format 1 have them.
        waves: The number of frequencies at which a ``pairs`` encoder compares rows.
        branches: For each further table, its ``n_features``, ``n_embedded`` and ``typical_size``. It is pooled by a
            small network of its own, unless its ``n_features`` is 0 because it only describes sets.
        per_element: Whether the head gives outputs for each row, from that row's features and its set's.
    """

    encoder: str
    n_features: int
    n_embedded: tuple[int, ...]
    n_context: int
    n_outputs: int
    channels: int
    depth: int
    hidden: tuple[int, ...]
    head: tuple[int, ...]
    typical_size: float
    reach: float
    pooling: tuple[str, ...] = ("sum", "mean", "max")
    coordinates: tuple[int, ...] = ()
    waves: int = 0
    branches: tuple[tuple[int, tuple[int, ...], float], ...] = ()
    per_element: bool = False

    def __post_init__(self) -> None:
        check_word("The encoder", self.encoder, tuple(ENCODERS))

    @property
    def kind(self) -> Encoder:
        return ENCODERS[self.encoder]

    @property
    def pooled_blocks(self) -> list[tuple[int, float]]:
        """The width of each block of pooled features, and what it is divided by."""
        bodies = [
            (self.hidden[-1], self.typical_size),
            *((BRANCH[-1], size) for width, _, size in self.branches if width),
        ]
        return [(width, size if kind == "sum" else 1.0) for width, size in bodies for kind in self.pooling]

    def check_sizes(self, sizes: np.ndarray) -> None:
        """Refuse sets too large for a network that visits every pair."""
        if sizes.max(initial=0) > LARGEST_QUADRATIC and self.kind.visits_every_pair(self):
            raise LimitError(
                f"A set has {sizes.max():,} rows. Distances and attention visit every pair, and take at most "
                f"{LARGEST_QUADRATIC:,} rows a set. Thin the set out, or use --model deepsets."
            )
