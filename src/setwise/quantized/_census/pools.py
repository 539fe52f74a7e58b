"""The pools of a family: the sets of neurons from which a last hidden layer can choose.

Every function of depth 2 or more is a bias plus a weighted sum of ``width`` neurons from one pool. Layers are walked
as multisets of functions, each met once, and a pool inside another is dropped, for it leads to nothing new.
"""

from collections.abc import Iterable
from itertools import combinations_with_replacement

from setwise.quantized._census.neurons import Neurons, Pool, State, multisets
from setwise.quantized._census.scope import FORM_STEPS, Budget
from setwise.quantized._forms import Form

_SAMPLE = 8


def find_pools(neurons: Neurons, depth: int, width: int, budget: Budget) -> list[Pool]:
    """Return pools that cover the last hidden layer of every network of depth 2 to ``depth``."""
    known = _Cover()
    seen: set[State] = set()
    states = [neurons.input]
    frontier: list[Pool] = []
    for remaining in reversed(range(depth - 1)):
        if frontier:
            states = [state for state in layers_from(frontier, width, budget) if state not in seen]
        seen.update(states)
        forms = sum(map(neurons.count_rows, states))
        budget.foresee(forms * FORM_STEPS * (remaining + 1))  # Later layers are taken to cost no less than this one.
        if len(states) > _SAMPLE:
            budget.foresee(_next_stage(neurons, states, width, last=not remaining))
        budget.spend_forms(forms)
        frontier = known.extend(map(neurons.pool, states))
        if not frontier:
            break
    return _Cover().extend(known.pools)


def layers_from(pools: list[Pool], width: int, budget: Budget) -> list[State]:
    """Return the distinct layers of ``width`` neurons that come from one of ``pools``."""
    budget.spend_forms(sum(multisets(len(pool), width) for pool in pools) * (1 + width // 8))
    return sorted({state for pool in pools for state in combinations_with_replacement(sorted(pool), width)})


def _next_stage(neurons: Neurons, states: list[State], width: int, *, last: bool) -> int:
    """Estimate from a sample the work that follows this layer, so that a hopeless count is refused early."""
    sample = states[:: len(states) // _SAMPLE]
    sizes = [len(neurons.pool(state)) for state in sample]
    if last:
        # Symmetry saves a factor of 4; pools inside others, and sums that coincide, usually at least as much again.
        work = sum(multisets(size * (neurons.grid.size - 1) + 1, width) for size in sizes) // 16
    else:
        work = sum(multisets(size, width) for size in sizes) * FORM_STEPS * neurons.grid.size**width
    return work * len(states) // len(sample)


class _Cover:
    """A list of pools that accepts none that lies inside an earlier one."""

    def __init__(self) -> None:
        self.pools: list[Pool] = []
        self._holders: dict[Form, set[int]] = {}

    def extend(self, pools: Iterable[Pool]) -> list[Pool]:
        """Add what is new among ``pools``, largest first, and return it."""
        start = len(self.pools)
        for pool in sorted(dict.fromkeys(pools), key=len, reverse=True):
            holders = [self._holders.setdefault(neuron, set()) for neuron in pool]
            if not any(pool <= self.pools[index] for index in min(holders, key=len)):
                for holder in holders:
                    holder.add(len(self.pools))
                self.pools.append(pool)
        return self.pools[start:]
