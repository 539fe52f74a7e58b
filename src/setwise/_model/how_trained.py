"""`HowTrained`: what a fit chose, so that `refit` can train the same again."""

from dataclasses import dataclass
from typing import Any

from setwise._records import record


@record("how_trained", "learners options class_weight last_cutoff")
@dataclass(frozen=True)
class HowTrained:
    """The blend without its weights.

    Attributes:
        learners: For each part of the blend, its learner and the settings that train it up to its chosen stage.
        options: The fit's `Options`, by name.
        last_cutoff: The latest cutoff that was learnt from, if sets have cutoffs.
    """

    learners: dict[str, tuple[str, Any]]
    options: dict[str, Any]
    class_weight: Any = None
    last_cutoff: float | None = None
