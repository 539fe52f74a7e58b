"""Free text: bags of words and of their pieces, and a few topics for each row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from setwise._arrays import Array, scatter, sparse_product
from setwise._columns import words
from setwise._columns.kind import Cells, ColumnKind, Evidence, Tokens
from setwise._columns.names import Named, joined, labels, named, nothing
from setwise._records import record
from setwise._sets import Column

_MOST_TOKENS = {"words": 30_000, "pieces": 20_000}
_TOPICS, _TOPIC_WORDS, _TOPIC_TEXTS = 24, 5_000, 20_000
# How many of a table's commonest words are counted for the learners on statistics.
_COUNTED = 150


@record("text", "columns words pieces topics")
@dataclass(frozen=True, eq=False)
class Text(ColumnKind):
    """Each attribute has one entry a column: its two vocabularies, commonest first, and its topics.

    The topics are a latent semantic analysis: a matrix from the counts of the commonest words to a short vector.
    """

    words: tuple[tuple[str, ...], ...]
    pieces: tuple[tuple[str, ...], ...]
    topics: tuple[np.ndarray, ...]

    order = 60
    flag = "text"
    holds = "text"
    recognised_as = "free text"

    @staticmethod
    def recognises(evidence: Evidence) -> bool:
        return evidence.spelling == "words" and words.is_free_text(
            evidence.sample, len(evidence.distinct), evidence.n_cells
        )

    @staticmethod
    def settle(column: Column, cells: np.ndarray, sample: Cells) -> Column:
        """The model keeps no text."""
        return replace(column, categories=())

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        found = []
        for column in columns:
            texts, place = _distinct(sample, column)
            each = [words.vocabulary_of(texts, place, sample.ids, kind, most) for kind, most in _MOST_TOKENS.items()]
            some = texts[:: len(texts) // _TOPIC_TEXTS + 1]
            found.append((*each, _topics(words.counts_of(some, "words", each[0][:_TOPIC_WORDS]))))
        return cls(columns, *zip(*found, strict=True))

    def for_reading(self) -> Self:
        return replace(self, topics=())

    def measures(self, cells: Cells) -> Array:
        """Return the logarithm of 1 + each row's number of known words and pairs of words."""
        streams = (self._stream(cells, k, "words") for k in range(len(self.columns)))
        lengths = np.hstack([scatter(each.counts[:, None], each.rows, cells.values.shape[0]) for each in streams])
        return named(np.log1p(lengths), "length of {}", cells.names(self.columns))

    def vectors(self, cells: Cells) -> Array:
        parts = []
        for k, topics in enumerate(self.topics):
            stream, rows = self._stream(cells, k, "words"), cells.values.shape[0]
            counts = np.log1p(stream.counts) * (stream.keys < len(topics))
            length = np.sqrt(scatter((counts * counts)[:, None], stream.rows, rows) + 1e-9)
            found = sparse_product(stream.rows, np.minimum(stream.keys, len(topics) - 1), counts, rows, topics) / length
            numbered = labels(range(1, topics.shape[1] + 1))
            parts.append(named(found, "topic {} of {}", numbered, cells.names([self.columns[k]])))
        return joined(parts)

    def tokens(self, cells: Cells) -> dict[str, Callable[[], Tokens]]:
        pairs = [(k, kind) for k in range(len(self.columns)) for kind in _MOST_TOKENS]
        return {f"{kind} {self.columns[k]}": partial(self._stream, cells, k, kind) for k, kind in pairs}

    def details(self, cells: Cells, numbers: Named) -> Named:
        """Return how often each of the commonest words occurs, for each row of the set."""
        sets, parts = cells.sets, [nothing(cells.sets.size)]
        for k, vocabulary in enumerate(self.words):
            if count := min(len(vocabulary), _COUNTED // len(self.columns)):
                stream = self._stream(cells, k, "words")
                weights = sets.weights[stream.rows] * stream.counts[:, None]
                entries = replace(sets, index=sets.index[stream.rows], weights=weights)
                rates = sets.per_row(entries.within(stream.keys[:, None], count).size.reshape(-1, count))
                parts.append(
                    named(rates, "rate of '{}' in {}", labels(vocabulary[:count]), cells.names([self.columns[k]]))
                )
        return joined(parts)

    def declared(self, cells: Cells) -> dict[str, np.ndarray]:
        pairs = [(k, kind) for k in range(len(self.columns)) for kind in _MOST_TOKENS]
        return {self._name(cells.columns, k, kind): self._entries(cells, k, kind) for k, kind in pairs}

    def describe(self, columns: tuple[Column, ...]) -> dict[str, Any]:
        layout = "One row for each token of each text: the table's row, the place in 'vocabulary', and the count."
        return {
            self._name(columns, k, kind): {
                "column": columns[column].name,
                "tokens": kind,
                "vocabulary": getattr(self, kind)[k],
            }
            | {"layout": layout, "rule": words.RULE, "pattern": words.WORD}
            for k, column in enumerate(self.columns)
            for kind in _MOST_TOKENS
        }

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def _name(self, columns: tuple[Column, ...], k: int, kind: str) -> str:
        return f"{kind}.{columns[self.columns[k]].name}"

    def _entries(self, cells: Cells, k: int, kind: str) -> Array:
        if (name := self._name(cells.columns, k, kind)) not in cells.declared:
            texts, place = _distinct(cells, self.columns[k])
            found = words.counts_of(texts, kind, getattr(self, kind)[k])[place].tocoo()
            cells.declared[name] = np.array([found.row, found.col, found.data], np.int64).T
        return cells.declared[name]

    def _stream(self, cells: Cells, k: int, kind: str) -> Tokens:
        entries = self._entries(cells, k, kind)
        return Tokens(kind, entries[:, 1], entries[:, 0], entries[:, 2].astype(np.float64))


def _distinct(cells: Cells, column: int) -> tuple[list[str], np.ndarray]:
    """Return the different texts in a column, a missing one as empty, and each row's place among them."""
    codes, place = np.unique(np.nan_to_num(cells.values[:, column], nan=-1).astype(np.int64), return_inverse=True)
    strings = cells.columns[column].categories
    return [strings[code] if code >= 0 else "" for code in codes.tolist()], place


def _topics(counts: Any) -> np.ndarray:
    """Return the leading singular vectors of the texts' TF-IDF, scaled to give features of deviation about one half."""
    if min(counts.shape) < 2:
        return np.zeros((1, 1), np.float32)
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    rarity = np.log((1 + counts.shape[0]) / (1 + (counts > 0).sum(0))) + 0.1
    axes = randomized_svd(normalize(counts.log1p() * rarity), min(_TOPICS, *counts.shape), random_state=0)[2]
    topics = axes.T * rarity[:, None]
    return (topics / (2 * (normalize(counts.log1p()) @ topics).std(0).mean() + 1e-9)).astype(np.float32)
