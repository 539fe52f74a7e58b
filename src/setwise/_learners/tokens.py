"""A sparse linear model on bags of tokens, weighted as TF-IDF weighs words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from setwise._arrays import Array, lookup, scatter, sparse_product, take
from setwise._columns.kind import Tokens
from setwise._columns.preprocessing import tables_of
from setwise._columns.tokens import streams_of
from setwise._columns.view import View
from setwise._learners.learner import Learner, Member, Run, Trained
from setwise._learners.ridge import Ridge, fit_dual, ridge_seconds
from setwise._learners.sparse_ridge import fit_sparse, relevance_scales
from setwise._records import record
from setwise._training.options import Options
from setwise._training.problem import Problem, Split

_MOST_TOKENS = 40_000
_VOCABULARY_ROWS = 400_000
# Families and the penalty are chosen on this many units. Up to the second number, the fit itself is exact too.
_MOST_JUDGED, _MOST_EXACT = 800, 1600
# Stages after the plain fit: the power of each token's relevance that scales it, and a factor on the penalty. A penalty
# that was chosen on part of the sets is often too weak for all, and a label may hang on a few of the tokens.
_LATER_STAGES = ((0.0, 10.0), (0.25, 3.0), (0.5, 10.0))
_LEAST_LATER_PENALTY = 0.1
# Those are solved less exactly, in about this share of the time.
_LATER_TOLERANCE, _LATER_COST = 1e-4, 0.4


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

    def settings(self, problem: Problem, options: Options, n_train: float) -> int:
        """Return the number of stages after the first."""
        return len(_LATER_STAGES)

    def stopped_at(self, settings: Any, stage: int) -> int:
        return min(settings or 0, stage)

    def shortened(self, settings: Any, factor: float, n_train: float) -> int:
        return int(settings * factor)

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        units, entries = problem.sampled_units(n_train), _modelled_entries(problem)
        iterating = 2e-8 * entries * (1 + problem.task.n_outputs / 2)
        first = ridge_seconds(*[min(units, _MOST_EXACT)] * 2) + (iterating if units > _MOST_EXACT else 0)
        later = (settings or 0) * iterating * _LATER_COST
        return 0.05 + 7 * ridge_seconds(*[min(units, _MOST_JUDGED)] * 2) + first + later + 5e-9 * entries

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        return 0.1 + 2.6e-7 * _modelled_entries(problem)

    def prepare(self, settings: Any, problem: Problem) -> None:
        _families(problem)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        from scipy.sparse import hstack

        task, (places, y, weights), (judged, families) = split.problem.task, split.sampled(), _families(split.problem)
        numbers, own = task.as_numbers(y), np.flatnonzero(np.isin(places, judged))
        own = np.random.default_rng(split.seed).permutation(own)
        if not (families and len(own)):
            member = TokenModel((), (), task.constant(y, weights))
            return Trained((member,), split.scored.rows(member.outputs, split.held_out)[None])

        def solve(shares: dict[int, float], most: int | None = _MOST_JUDGED) -> Ridge:
            within = np.ix_(*[np.searchsorted(judged, places[own[:most]])] * 2)
            gram = reduce(np.add, (share * families[k].gram[within].astype(np.float64) for k, share in shares.items()))
            return fit_dual(gram, numbers[own[:most]], weights[own[:most]], one_penalty=task.loss.is_relative)

        shares = _helpful_families(len(families), lambda shares: solve(shares).relative_error(numbers))
        ridge = solve(shares, None)
        slope, bias = task.calibration(ridge.left_out, y[own], weights[own])
        x = hstack([families[k].matrix * np.float32(share**0.5) for k, share in shares.items()], format="csr")
        seen = x[places]
        if len(own) == len(y):
            fits = [(seen[own].T @ ridge.weight, ridge.bias)]
        else:
            fits = [fit_sparse(seen, numbers, weights, ridge.penalties)]
        wanted = _LATER_STAGES[: settings or 0]
        for power, factor in wanted:
            if run.control.should_stop:
                break
            penalties = factor * np.maximum(ridge.penalties, _LEAST_LATER_PENALTY)
            scales = relevance_scales(seen, numbers, weights, power)
            fits.append(fit_sparse(seen, numbers, weights, penalties, scales, _LATER_TOLERANCE))
        fits = [(weight * slope, offset * slope + bias) for weight, offset in fits]
        members = tuple(_member(families, shares, *each) for each in fits)
        if (inside := split.held_out_in_sample) is not None:
            outputs = np.array([x[inside] @ weight + offset for weight, offset in fits])
        else:
            outputs = split.scored.rows(partial(_outputs_of_stages, members), split.held_out).swapaxes(0, 1)
        return Trained(members, outputs, complete=len(fits) > len(wanted))


def _helpful_families(count: int, error_of: Callable[[dict[int, float]], float]) -> dict[int, float]:
    """Return the shares of the best family, and of those among the next three that lower its error."""
    alone = {k: error_of({k: 1.0}) for k in range(count)}
    first, *others = sorted(alone, key=alone.__getitem__)
    shares, least = {first: 1.0}, alone[first]
    for k in others[:3]:
        if (error := error_of(shares | {k: 0.5})) < least:
            shares, least = shares | {k: 0.5}, error
    return shares


def _member(families: list[_Family], shares: dict[int, float], weight: np.ndarray, bias: np.ndarray) -> TokenModel:
    """Deal the weights of the families' joined matrix out to their bags."""
    bags = [(bag, (share / len(families[k].bags)) ** 0.5) for k, share in shares.items() for bag in families[k].bags]
    parts = np.split(weight, np.cumsum([len(bag.keys) for bag, _ in bags])[:-1])
    scaled = tuple((part * scale).astype(np.float32) for part, (_, scale) in zip(parts, bags, strict=True))
    return TokenModel(tuple(bag for bag, _ in bags), scaled, bias)


def _outputs_of_stages(stages: Sequence[TokenModel], view: View) -> np.ndarray:
    """Return shape (units, stages, outputs). The stages have the same bags, which are then counted only once."""
    weights = tuple(np.hstack(each) for each in zip(*(stage.weights for stage in stages), strict=True))
    joined = TokenModel(stages[0].bags, weights, np.hstack([stage.bias for stage in stages]))
    return joined.outputs(view).reshape(-1, len(stages), len(stages[0].bias))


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
