"""A smallest network of a family for a given function."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from setwise._exact.forms import Form
from setwise._exact.piecewise import check_function
from setwise.quantized._census.neurons import Neurons, Pool, Row, State, multisets
from setwise.quantized._census.pools import layers_from
from setwise.quantized._census.scope import MAX_MEMORY_GB, MAX_WORK, Budget, Scope, make_scope
from setwise.quantized._census.sparse import cheapest_networks, sparse_neurons
from setwise.quantized._grid import TERNARY, Grid
from setwise.quantized._network import Network, PiecewiseLinear

_SUM_STEPS = 10  # The work of one sum of Python integers.
_SUM_BYTES = 200


def smallest_network(
    function: PiecewiseLinear,
    *,
    depth: int | None = None,
    width: int | None = None,
    connections: int | None = None,
    grid: Grid = TERNARY,
    constant_neurons: bool = True,
    max_work: float = MAX_WORK,
    max_memory_gb: float = MAX_MEMORY_GB,
) -> Network | None:
    """Return a smallest network of a family that computes ``function``, or ``None`` if the family has none.

    The family and the limits are named as in `census`. By depth and width, smallest means fewest hidden neurons, and
    then least depth. By connections, it means fewest connections. The search is exhaustive, so both answers are exact.

    Examples:
        >>> smallest_network(PiecewiseLinear(slope=1).relu(), depth=2, width=2).width
        1
    """
    check_function(function)
    scope = make_scope(depth, width, connections, grid, constant_neurons)
    budget = Budget(scope, max_work, max_memory_gb)
    if scope.sparse:
        neurons = sparse_neurons(scope, budget)
        target = neurons.form(function)
        found = None if target is None else cheapest_networks(scope, neurons).get(target)
        return None if found is None else neurons.network(found[1])
    budget.foresee(0, scope.depth * grid.frac_bits * 1000)  # Every coefficient has this many fractional bits.
    neurons = Neurons(grid, scope.depth)
    target = neurons.form(function)
    return None if target is None else _fewest_neurons(target, scope, neurons, budget)


@dataclass(frozen=True)
class _Stack:
    """The input and some hidden layers, with the pool for one more."""

    states: tuple[State, ...]
    pool: Pool


def _fewest_neurons(target: Form, scope: Scope, neurons: Neurons, budget: Budget) -> Network | None:
    budget.spend_forms(neurons.count_rows(neurons.input))
    affine = neurons.rows(neurons.input)
    if target in affine:
        return neurons.network([[affine[target]]])
    first = _Stack((neurons.input,), neurons.pool(neurons.input))
    stacks = [[first]]  # By their number of hidden neurons.
    shallowest = {first.pool: 1}
    for total in range(1, (scope.depth - 1) * scope.width + 1):
        sizes = range(1, min(scope.width, total) + 1)
        endings = [(stack, size) for size in sizes for stack in stacks[total - size]]
        endings.sort(key=lambda ending: len(ending[0].states))
        for stack, size in endings:
            found = _solve(target, stack.pool, size, neurons, budget)
            if found is not None:
                return neurons.network([*_hidden_rows(neurons, (*stack.states, found[0])), [found[1]]])
        stacks.append([])
        seen: set[State] = set()
        for stack, size in endings:
            depth = len(stack.states) + 1
            for state in layers_from([stack.pool], size, budget) if depth < scope.depth else ():
                if state not in seen:
                    seen.add(state)
                    budget.spend_forms(neurons.count_rows(state))
                    pool = neurons.pool(state)
                    # A pool met before, with no more neurons, is worth meeting again only at a smaller depth.
                    if depth < shallowest.get(pool, scope.depth):
                        shallowest[pool] = depth
                        stacks[total].append(_Stack((*stack.states, state), pool))
    return None


def _hidden_rows(neurons: Neurons, states: tuple[State, ...]) -> Iterator[list[Row]]:
    for before, state in pairwise(states):
        options = neurons.rectified(neurons.rows(before))
        yield [options[neuron] for neuron in state]


def _solve(target: Form, pool: Pool, size: int, neurons: Neurons, budget: Budget) -> tuple[State, Row] | None:
    """Find at most ``size`` neurons of ``pool`` and an output row that give ``target``, by meeting in the middle."""
    points = {kink[:2] for neuron in pool for kink in neuron[2]}
    budget.spend(len(pool) * _SUM_STEPS)
    if any(kink[:2] not in points for kink in target[2]):
        return None
    # One unbounded integer for each function: its digits are wide enough that no sum below carries into the next.
    biggest = max(abs(c) for f in (target, *pool) for c in (f[0], f[1], neurons.unit, *(kink[2] for kink in f[2])))
    bits = (4 * (size + 2) * neurons.grid.steps * biggest).bit_length()
    shifts = {point: bits * place for place, point in enumerate(points, 2)}

    def key(form: Form) -> int:
        return form[1] + (form[0] << bits) + sum(m << shifts[p, q] for p, q, m in form[2])

    terms = {key(term): (neuron, n) for neuron in sorted(pool) for n, term in neurons.multiples(neuron)}
    # halves[k]: each sum of at most k terms, with its terms.
    halves: list[dict[int, tuple[int, ...]]] = [{0: ()}]
    for k in range(1, (size + 1) // 2 + 1):
        work = len(halves[-1]) * len(terms)
        budget.foresee(0, min(work, multisets(len(terms) + 1, k)) * _SUM_BYTES)
        budget.spend(work * _SUM_STEPS)
        longer = {total + term: (*used, term) for total, used in halves[-1].items() for term in terms}
        halves.append(longer | halves[-1])
    budget.spend(len(halves[size // 2]) * neurons.grid.size * _SUM_STEPS)
    for bias in sorted(neurons.steps, key=abs):
        goal = key(target) - bias * neurons.bias_step
        for total, used in halves[size // 2].items():
            if goal - total in halves[-1]:
                state, weights = zip(*(terms[term] for term in used + halves[-1][goal - total]), strict=True)
                return state, (*weights, bias)
    return None
