"""What a user may ask of a fit."""

import difflib
from dataclasses import dataclass
from numbers import Integral, Real

from setwise._model.metrics import METRICS
from setwise.errors import InputError

NETWORKS = ("deepsets", "pairwise", "attention", "measure")
MODELS = ("auto", *NETWORKS, "linear", "trees")


@dataclass(frozen=True)
class Options:
    """The choices that shape the fitted model. `SetClassifier` documents each."""

    model: str = "auto"
    metric: str | None = None
    width: int | None = None
    epochs: float | None = None
    members: int | None = None
    batch_size: int | None = None
    seed: int = 0
    pooling: str | None = None
    bits: int | None = None
    sparsity: float = 0.0

    def __post_init__(self) -> None:
        check_word("model", self.model, MODELS)
        if self.metric is not None:
            check_word("metric", self.metric, (*METRICS["classification"], *METRICS["regression"]))
        if self.pooling is not None:
            check_word("pooling", self.pooling, ("sum", "mean", "max"))
        if self.bits is not None and not (isinstance(self.bits, Integral) and 2 <= int(self.bits) <= 8):
            raise InputError(f"bits must be a whole number from 2 to 8, got {self.bits!r}.")
        if not (isinstance(self.sparsity, Real) and 0 <= float(self.sparsity) <= 1):
            raise InputError(f"sparsity must be a number from 0 to 1, got {self.sparsity!r}.")
        if (self.bits or self.sparsity or self.pooling) and self.model in ("linear", "trees"):
            raise InputError(f"bits, sparsity and pooling apply to networks, not to {self.model}. Use deepsets.")
        if self.model == "measure" and (self.sparsity or self.pooling not in (None, "mean")):
            raise InputError("A measure network pools by the mean and has its own penalty. Use deepsets.")
        for name in ("width", "members", "batch_size"):
            check_count(name, getattr(self, name))
        if self.epochs is not None and not (isinstance(self.epochs, Real) and 0 < self.epochs < float("inf")):
            raise InputError(f"epochs must be a positive number, got {self.epochs!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"The seed must be a whole number, 0 or more, got {self.seed!r}.")

    @property
    def wants_network(self) -> bool:
        """Whether ``auto`` must give one network, because an option that only networks have was set."""
        return bool(self.bits or self.sparsity or self.pooling)

    def check_metric(self, task: str) -> None:
        if self.metric is not None and self.metric not in METRICS[task]:
            raise InputError(
                f"The metric '{self.metric}' does not apply to {task}. "
                f"Use one of {', '.join(METRICS[task])}, or change the task."
            )


def check_word(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse a word that is not among ``choices``, suggesting the nearest."""
    if value not in choices:
        near = "".join(f" Did you mean '{word}'?" for word in difflib.get_close_matches(str(value).lower(), choices, 1))
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.{near}")


def check_count(name: str, value: object) -> None:
    """Refuse anything but None or a whole number from 1 on."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise InputError(f"{name} must be a whole number, 1 or more, got {value!r}.")
