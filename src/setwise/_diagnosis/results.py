"""What a diagnosis says."""

from dataclasses import asdict, dataclass, field
from typing import Any

QUESTIONS = {
    "pairs": "Does looking at pairs beat pooling single elements?",
    "width": "How many pooled features are enough?",
    "feature_learning": "Do learned features beat random ones?",
    "size_transfer": "Will a model fitted on small sets hold on large ones?",
}
CAVEAT = "These are estimates for this table and these networks, not theorems."


@dataclass(frozen=True)
class Effect:
    """The share of the error that one model removes compared with another, with a 95% interval. It is an estimate."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Finding:
    """The answer to one question.

    Attributes:
        verdict: ``yes``, ``no`` or ``inconclusive``; for ``width``, a number or ``inconclusive``.
        explanation: The evidence in plain words.
        reason: Why it is inconclusive, or None.
        effect: The gain from pairs, from the best width over the answer, from learning, or from training on large sets.
        errors: Each model's held-out error.
        curves: Each network's steps, and its held-out error after each of them.
        follows: For ``size_transfer``, the pooling that carries over best (``sum``, ``mean`` or ``max``), or None.
    """

    verdict: str | int
    explanation: str
    reason: str | None = None
    effect: Effect | None = None
    errors: dict[str, float] = field(default_factory=dict)
    curves: dict[str, tuple[list[int], list[float]]] = field(default_factory=dict)
    follows: str | None = None

    @classmethod
    def unanswered(cls, reason: str, explanation: str) -> "Finding":
        return cls("inconclusive", explanation, reason)

    @property
    def headline(self) -> str:
        return f"{self.verdict} ({self.reason})" if self.reason else str(self.verdict)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Diagnosis:
    """The four findings, and the options of ``fit`` that follow from them.

    Attributes:
        error: What was compared: ``log_loss`` or ``rmse``.
        n_sets: How many sets were used. A large table is sampled.
        options: Keywords for `SetClassifier` or `SetRegressor`.
    """

    pairs: Finding
    width: Finding
    feature_learning: Finding
    size_transfer: Finding
    error: str
    min_gain: float
    n_sets: int
    options: dict[str, Any]

    @property
    def findings(self) -> dict[str, Finding]:
        return {key: getattr(self, key) for key in QUESTIONS}

    @property
    def method(self) -> str:
        return (
            f"Errors are held-out {self.error} on {self.n_sets:,} sets; a gain below {self.min_gain:.0%} of the error "
            f"counts as none. {CAVEAT}"
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        answers = [f"{QUESTIONS[key]} {each.headline}\n  {each.explanation}" for key, each in self.findings.items()]
        return "\n\n".join([*answers, self.method])
