"""A sparse linear model on bags of tokens, weighted as TF-IDF weighs words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from setwise._arrays import Array, lookup, scatter, sparse_product, take
from setwise._columns.kind import Tokens
from setwise._columns.preprocessing import tables_of
from setwise._columns.tokens import streams_of
from setwise._columns.view import View
from setwise._learners.learner import Learner, Member, Run, Trained
from setwise._learners.ridge import fit_dual, ridge_seconds
from setwise._records import record
from setwise._training.problem import Problem, Split

_MOST_TOKENS = 40_000
_VOCABULARY_ROWS = 400_000
# Families and the penalty are chosen on this many units. Up to the second number, the fit itself is exact too.
_MOST_JUDGED, _MOST_EXACT = 800, 1600
_ITERATIONS = 40


@record("bag", "table stream family keys rarity")
@dataclass(frozen=True, eq=False)
class Bag:
    """One stream of one table, with its sorted vocabulary and each token's inverse document frequency."""

    table: int
    stream: str
    family: str
    keys: np.ndarray
    rarity: np.ndarray

    def entries(self, view: View) -> tuple[Array, Array, Array, Array]:
        """Return the rows, columns and values of the sparse matrix, whose rows have length one, and their number."""
        table, sets = view.tables[self.table], view.units if self.table == 0 else view.tables[self.table].sets
        tokens = view.shared(("streams", self.table), lambda: streams_of(table))[self.stream]()
        token, (owner, weight) = lookup(tokens.keys, self.keys), _owners(tokens, sets)
        known = token >= 0
        cells, cell = np.unique(owner[known] * len(self.keys) + token[known], return_inverse=True)
        rows, columns = cells // len(self.keys), cells % len(self.keys)
        values = np.log1p(scatter(weight[known], cell, cells.shape[0])) * take(self.rarity, columns)[:, None]
        values = values / take(np.sqrt(scatter(values * values, rows, sets.count) + 1e-30), rows)
        return rows, columns, values[:, 0], sets.count


@record("tokens", "bags weights bias")
@dataclass(frozen=True, eq=False)
class TokenModel(Member):
    bags: tuple[Bag, ...]
    weights: tuple[np.ndarray, ...]
    bias: np.ndarray

    def outputs(self, view: View) -> Array:
        out = view.units.size * 0 + self.bias
        for bag, weight in zip(self.bags, self.weights, strict=True):
            term = sparse_product(*bag.entries(view), weight)
            out = out + (view.per_unit(term) if bag.table else term)
        return out

    @classmethod
    def merged(cls, members: Sequence[Self]) -> tuple[Member, ...]:
        bags, weights = {}, dict[tuple[int, str], Any]()
        for member in members:
            for bag, weight in zip(member.bags, member.weights, strict=True):
                bags[key := (bag.table, bag.stream)] = bag
                weights[key] = weights.get(key, 0) + weight / np.float32(len(members))
        return (cls(tuple(bags.values()), tuple(weights.values()), np.mean([member.bias for member in members], 0)),)


@dataclass(frozen=True)
class _Family:
    """Some bags side by side, for the sample's units, and the inner products of the ``judged`` ones."""

    bags: tuple[Bag, ...]
    matrix: Any
    gram: np.ndarray


class TokensLearner(Learner):
    """Ridge regression. Families of streams are added, best first, as long as the leave-one-out error falls."""

    def suits(self, problem: Problem) -> bool:
        """Of an embedding it bins only a few columns, which is not worth two passes over bulky sets."""
        return not problem.training.source.is_bulky

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        units, entries = problem.sampled_units(n_train), _modelled_entries(problem)
        solving = (
            ridge_seconds(units, units) if units <= _MOST_EXACT else 2e-8 * entries * (1 + problem.task.n_outputs / 2)
        )
        return 0.05 + 7 * ridge_seconds(*[min(units, _MOST_JUDGED)] * 2) + solving + 5e-9 * entries

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        return 0.1 + 2.6e-7 * _modelled_entries(problem)

    def prepare(self, settings: Any, problem: Problem) -> None:
        _families(problem)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        from scipy.sparse import hstack

        task, (places, y, weights), (judged, families) = split.problem.task, split.sampled(), _families(split.problem)
        numbers, own = task.as_numbers(y), np.flatnonzero(np.isin(places, judged))
        own = np.random.default_rng(split.seed).permutation(own)

        def solve(shares: dict[int, float], most: int | None = _MOST_JUDGED) -> Any:
            within = np.ix_(*[np.searchsorted(judged, places[own[:most]])] * 2)
            gram = reduce(np.add, (share * families[k].gram[within].astype(np.float64) for k, share in shares.items()))
            return fit_dual(gram, numbers[own[:most]], weights[own[:most]], one_penalty=task.loss.is_relative)

        if not (families and len(own)):
            member = TokenModel((), (), task.constant(y, weights))
            return Trained((member,), split.scored.rows(member.outputs, split.held_out)[None])
        alone = {k: solve({k: 1.0}).relative_error(numbers) for k in range(len(families))}
        first, *others = sorted(alone, key=alone.__getitem__)
        shares, least = {first: 1.0}, alone[first]
        for k in others[:3]:
            if (error := solve(shares | {k: 0.5}).relative_error(numbers)) < least:
                shares, least = shares | {k: 0.5}, error
        ridge = solve(shares, None)
        slope, bias = task.calibration(ridge.left_out, y[own], weights[own])
        x = hstack([families[k].matrix * np.float32(share**0.5) for k, share in shares.items()], format="csr")
        if len(own) == len(y):
            weight, offset = x[places[own]].T @ ridge.weight, ridge.bias
        else:
            weight, offset = _conjugate_gradients(x[places], numbers, weights, ridge.penalties)
        bags = [
            (bag, (share / len(families[k].bags)) ** 0.5) for k, share in shares.items() for bag in families[k].bags
        ]
        parts = np.split(weight * slope, np.cumsum([len(bag.keys) for bag, _ in bags])[:-1])
        scaled = tuple((part * scale).astype(np.float32) for part, (_, scale) in zip(parts, bags, strict=True))
        member, inside = (
            TokenModel(tuple(bag for bag, _ in bags), scaled, offset * slope + bias),
            split.held_out_in_sample,
        )
        if inside is None:
            return Trained((member,), split.scored.rows(member.outputs, split.held_out)[None])
        return Trained((member,), (x[inside] @ (weight * slope) + member.bias)[None])


def _owners(tokens: Tokens, sets: Any) -> tuple[Array, Array]:
    """Return the unit that each token belongs to, and its weight there."""
    if tokens.rows is None:
        return sets.index, sets.weights
    return take(sets.index, tokens.rows), take(sets.weights, tokens.rows) * tokens.counts[:, None]


def _modelled_entries(problem: Problem) -> float:
    def count() -> float:
        source, total = problem.training.source, 0.0
        view = source.view(problem.sample[:: len(problem.sample) // 20 + 1])
        for table, sets in zip(view.tables, tables_of(source.sets).values(), strict=True):
            each = sum(len(stream().keys) for stream in streams_of(table).values()) / max(len(table.cells.values), 1)
            total += each * sets.sizes[problem.sample].sum()
        return total

    return problem.training.source.cached("entries", count)


def _vocabularies(problem: Problem) -> list[Bag]:
    """Return a bag for each stream, with the tokens that two or more of some sets hold."""
    source, order = problem.training.source, np.random.default_rng(problem.seed).permutation(problem.sample)
    rows = np.cumsum(np.sum([table.sizes[order] for table in tables_of(source.sets).values()], axis=0))
    chosen, held = np.sort(order[: np.searchsorted(rows, _VOCABULARY_ROWS) + 8]), dict[tuple[int, str, str], list]()
    for view in source.views(chosen):
        for number, table in enumerate(view.tables):
            for name, stream in streams_of(table).items():
                keys, key = np.unique((tokens := stream()).keys, return_inverse=True)
                pairs = np.unique(_owners(tokens, table.sets)[0] * len(keys) + key)
                held.setdefault((number, name, tokens.family), []).append(
                    (keys, np.bincount(pairs % max(len(keys), 1)))
                )
    bags = []
    for (number, name, family), parts in held.items():
        keys, key = np.unique(np.concatenate([keys for keys, _ in parts]), return_inverse=True)
        holders = np.bincount(key, np.concatenate([counts for _, counts in parts]))
        kept = np.sort(np.argsort(-holders, kind="stable")[: min((holders > 1).sum(), _MOST_TOKENS)])
        if len(kept) > 1:
            rarity = np.log((1 + len(chosen)) / (1 + holders[kept])) + 1
            bags.append(Bag(number, name, family, keys[kept], rarity.astype(np.float32)))
    return bags


def _families(problem: Problem) -> tuple[np.ndarray, list[_Family]]:
    """Return the sample's units on which choices are made, and the families. No target is looked at."""
    from scipy.sparse import csr_array, hstack, vstack

    def matrix(bag: Bag, view: View) -> Any:
        rows, columns, values, count = bag.entries(view)
        found = csr_array(
            (values.astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))), (count, len(bag.keys))
        )
        return found[view.main.sets.index] if bag.table and view.per_element else found

    def compute() -> tuple[np.ndarray, list[_Family]]:
        data, groups = problem.training, dict[str, list[Bag]]()
        for bag in _vocabularies(problem):
            groups.setdefault(bag.family, []).append(bag)
        views = data.source.views(problem.sample)
        blocks = [
            [hstack([matrix(bag, view) for bag in bags], format="csr") for bags in groups.values()] for view in views
        ]
        count, families = len(data.units(problem.sample)), []
        judged = np.sort(np.random.default_rng(problem.seed).permutation(count)[:_MOST_EXACT])
        for bags, parts in zip(groups.values(), zip(*blocks, strict=True), strict=True):
            x = vstack(parts, format="csr")[data.labelled(problem.sample)] * np.float32(len(bags) ** -0.5)
            families.append(_Family(tuple(bags), x, _gram(x[judged].tocsc())))
        return judged, families

    return problem.training.source.cached("tokens", compute)


def _gram(x: Any) -> np.ndarray:
    """A sparse product costs the square of each column's entries, so the common columns are multiplied densely."""
    common = np.diff(x.indptr) > x.shape[0] / 40
    dense, rare = x[:, common].toarray(), x[:, ~common].tocsr()
    return dense @ dense.T + (rare @ rare.T).toarray()


def _conjugate_gradients(
    x: Any, y: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight and bias of ridge regression on a sparse matrix, for all outputs at once.

    It solves for the weights, so every step lowers the loss. The dual system goes astray with few tokens and many rows.
    """
    shares, root = weights / weights.sum(), np.sqrt(weights)[:, None]
    centre, mean = x.T @ shares, shares @ y

    def back(residual: np.ndarray) -> np.ndarray:
        return x.T @ (residual * root).astype(np.float32) - np.outer(centre, (residual * root).sum(0))

    residual = (y - mean) * root
    direction = back(residual)
    weight, square = np.zeros_like(direction), (direction**2).sum(0) + 1e-300
    least = 1e-8 * square + 1e-299
    for _ in range(_ITERATIONS):
        image = (x @ direction.astype(np.float32) - centre @ direction) * root
        step = (square > least) * square / ((image**2).sum(0) + penalties * (direction**2).sum(0) + 1e-300)
        weight += step * direction
        residual, before = residual - step * image, square
        descent = back(residual) - penalties * weight
        if ((square := (descent**2).sum(0) + 1e-300) <= least).all():
            break
        direction = descent + square / before * direction
    return weight, mean - centre @ weight
