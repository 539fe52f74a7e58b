"""The kernel that counts concordant pairs, in time ``n log n`` for each draw."""

import numpy as np

from setwise._jit import kernel


@kernel()
def weigh_pairs(
    ends: np.ndarray, ranks: np.ndarray, as_later: np.ndarray, as_earlier: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each draw, the weight of the concordant pairs and that of all pairs. Equal ranks count a half.

    The sets come latest first, in runs that stop at ``ends``. Each is paired with those of the runs before its own.
    ``ranks`` are those of the risks, from 0. The weights have shape (sets, draws).
    """
    n_draws = as_later.shape[1]
    n_ranks = ranks.max() + 1
    tree = np.zeros((n_ranks + 1, n_draws))  # Fenwick's, of the later sets' weights by rank.
    equal = np.zeros((n_ranks, n_draws))
    later = np.zeros(n_draws)
    concordant = np.zeros(n_draws)
    total = np.zeros(n_draws)
    start = 0
    for end in ends:
        for row in range(start, end):
            for draw in range(n_draws):
                total[draw] += as_earlier[row, draw] * later[draw]
                concordant[draw] += as_earlier[row, draw] * equal[ranks[row], draw] / 2
            node = ranks[row]
            while node > 0:
                for draw in range(n_draws):
                    concordant[draw] += as_earlier[row, draw] * tree[node, draw]
                node -= node & -node
        for row in range(start, end):
            for draw in range(n_draws):
                later[draw] += as_later[row, draw]
                equal[ranks[row], draw] += as_later[row, draw]
            node = ranks[row] + 1
            while node <= n_ranks:
                for draw in range(n_draws):
                    tree[node, draw] += as_later[row, draw]
                node += node & -node
        start = end
    return concordant, total
