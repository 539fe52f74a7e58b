"""`Learner`, which fits, and `Member`, which is what it fitted on one fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from setwise._arrays import Array
from setwise._columns.view import View
from setwise._records import record
from setwise._schema.findings import Findings
from setwise._training.control import Control
from setwise._training.options import Options
from setwise._training.problem import Problem, Split
from setwise.errors import InputError


class Member:
    """A fitted learner, as a record of arrays."""

    def outputs(self, view: View) -> Array:
        """Return the task's outputs in float64, with shape (sets, outputs). On a graph's view, this is the export."""
        raise NotImplementedError

    @classmethod
    def merged(cls, members: Sequence[Self]) -> tuple["Member", ...]:
        """Return members whose mean output is that of ``members``, and fewer of them where that can be done."""
        return tuple(members)


@record("trained", "stages outputs steps training_loss effort complete progress")
@dataclass(frozen=True, eq=False)
class Trained:
    """A learner's result on one fold.

    Attributes:
        stages: Its member at several points of training, of which held-out sets later choose one.
        outputs: Theirs on the held-out sets, with shape (stages, sets, outputs).
        steps, training_loss: For each stage, where the learner takes steps.
        effort: The share of its modelled time that it took, which is less if it stopped early by itself.
        complete: False if it was told to stop first.
        progress: In that case, any record from which it can go on.
    """

    stages: tuple[Member, ...]
    outputs: np.ndarray
    steps: tuple[int, ...] = ()
    training_loss: tuple[float, ...] = ()
    effort: float = 1.0
    complete: bool = True
    progress: Any = None


@dataclass(frozen=True)
class Run:
    """What a learner is told while it fits.

    It goes on from ``progress``, if it gave one earlier. Now and then it calls ``report(fraction, progress)``, with a
    function that returns its present progress, and looks at ``control.should_stop``.
    """

    control: Control = field(default_factory=Control)
    progress: Any = None
    report: Callable[[float, Callable[[], Any]], None] = lambda fraction, progress: None


class Learner:
    """One way to fit. Its settings are JSON scalars or records, since a checkpoint stores them."""

    # Whether a final fit takes the sets beyond the sample too.
    takes_all = False

    def sets_used(self, split: Split) -> np.ndarray:
        """Return the sets that a fit on this split learns from."""
        return split.summarised_train if self.takes_all else np.intersect1d(split.train, split.problem.sample)

    def stopped_at(self, settings: Any, stage: int) -> Any:
        """Return settings that train up to this stage, whatever the held-out sets say."""
        return settings

    def suits(self, problem: Problem) -> bool:
        """Return whether ``auto`` should try this learner. It must still work when it is asked for by name."""
        return True

    def is_affordable(self, problem: Problem, options: Options, n_train: float, seconds: float) -> bool:
        """Return whether ``auto`` should try it where the whole fit has this many modelled seconds."""
        return True

    def check(self, options: Options) -> None:
        """Refuse options that this learner cannot honour."""
        if options.wants_network:
            raise InputError(f"bits, sparsity and pooling apply to networks, not to {options.model}. Use deepsets.")
        for name in ("width", "epochs", "batch_size"):
            if getattr(options, name) is not None:
                flag = "--" + name.replace("_", "-")
                Findings().add("option_does_not_apply", option=flag, what=f"{options.model}, which is no network")

    def settings(self, problem: Problem, options: Options, n_train: float) -> Any:
        """Return how it would like to be fitted to ``n_train`` sets."""
        return None

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        """Return the modelled time of one fold, which depends on the problem's shape alone."""
        raise NotImplementedError

    def expected_effort(self, settings: Any) -> float:
        """Return the share of `seconds` to reckon with before any fold has been run."""
        return 1.0

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        """Return the modelled time of `prepare`."""
        return 0.0

    def shortened(self, settings: Any, factor: float, n_train: float) -> Any:
        """Return settings that take about ``factor`` times as long, if it has such."""
        return settings

    def prepare(self, settings: Any, problem: Problem) -> None:
        """Put what all its folds share into the source's cache, so that workers need not each compute it."""

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        """Fit on one thread, unless ``run.control`` offers more. The result depends on the arguments alone."""
        raise NotImplementedError
