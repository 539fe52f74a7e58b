"""What a user may ask of a fit."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

from setwise._records import record
from setwise._tasks.registry import check_metric
from setwise.errors import InputError, check_word


@record(
    "options",
    "model metric width epochs members batch_size seed pooling bits sparsity budget split integer max_weights max_size",
)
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
    budget: float | None = None
    split: str | None = None
    integer: bool = False
    max_weights: int | None = None
    max_size: int | None = None

    def __post_init__(self) -> None:
        check_metric(self.metric)
        if self.split is not None:
            check_word("split", self.split, ("time", "random"))
        if self.budget is not None and not (isinstance(self.budget, Real) and 0 < self.budget < float("inf")):
            raise InputError(f"budget must be a positive number of seconds, got {self.budget!r}.")
        if self.pooling is not None:
            check_word("pooling", self.pooling, ("sum", "mean", "max"))
        if self.bits is not None and not (isinstance(self.bits, Integral) and 2 <= int(self.bits) <= 8):
            raise InputError(f"bits must be a whole number from 2 to 8, got {self.bits!r}.")
        if not (isinstance(self.sparsity, Real) and 0 <= float(self.sparsity) <= 1):
            raise InputError(f"sparsity must be a number from 0 to 1, got {self.sparsity!r}.")
        for name in ("width", "members", "batch_size", "max_weights", "max_size"):
            check_count(name, getattr(self, name))
        if self.epochs is not None and not (isinstance(self.epochs, Real) and 0 < self.epochs < float("inf")):
            raise InputError(f"epochs must be a positive number, got {self.epochs!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"The seed must be a whole number, 0 or more, got {self.seed!r}.")
        if self.integer and self.model not in ("auto", "deepsets", "integer"):
            raise InputError(f"An integer network is a DeepSets, not {self.model}. Leave --model out.")
        for name in ("max_weights", "max_size"):
            if getattr(self, name) and not self.integer:
                raise InputError(f"{name} bounds an integer network. Add --integer, or leave it out.")

    def resolved(self) -> "Options":
        """Return the options with ``integer`` spelled as a model, whose weights have 8 bits by default."""
        return replace(self, model="integer", bits=self.bits or 8) if self.integer else self

    @property
    def wants_network(self) -> bool:
        """Whether ``auto`` must give one network, because an option that only networks have was set."""
        return bool(self.bits or self.sparsity or self.pooling)


def check_count(name: str, value: object) -> None:
    """Refuse anything but None or a whole number from 1 on."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise InputError(f"{name} must be a whole number, 1 or more, got {value!r}.")
