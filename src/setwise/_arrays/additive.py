"""A target that is never negative, fitted as a sum of totals of which none counts against it.

The weights' signs keep the fit steady where hundreds of totals are nearly alike and a few large accounts hold most of
the variance. Most weights come out as zero.
"""

import numpy as np

_RIDGE = 1e-3
# A total is used if this share of the sets lie above its mean. A rarer one would only name a few large accounts.
_COMMON = 0.05


def additive_fit(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns of ``x`` that are used, their weights for each column of ``y``, and the bias."""
    shares = (x > x.mean(0)).mean(0)
    common = np.flatnonzero(shares >= min(_COMMON, shares.max(initial=0) / 4))
    x = x[:, common]
    chosen, weight, bias = _non_negative(x, y, weights)
    # A large amount has a large error. Weighing it less keeps a few accounts from deciding the fit.
    mean = np.average(y, 0, weights) + 1e-30
    level = np.maximum((x[:, chosen] @ weight + bias) / mean, 1).mean(1)
    chosen, weight, bias = _non_negative(x, y, weights / np.sqrt(level))
    return common[chosen], weight, bias


def _non_negative(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from scipy.optimize import nnls

    root, centre, mean = np.sqrt(weights)[:, None], weights @ x / weights.sum(), np.average(y, 0, weights)
    design = (x - centre) * root
    gram, along = design.T @ design, design.T @ ((y - mean) * root)
    varying = np.flatnonzero(gram.diagonal() > 1e-12 * centre**2 * weights.sum())
    weight = np.zeros_like(along)
    if len(varying):
        sizes = np.sqrt(gram.diagonal()[varying])[:, None]
        factor = np.linalg.cholesky(gram[np.ix_(varying, varying)] / sizes / sizes.T + _RIDGE * np.eye(len(sizes)))
        wanted = np.linalg.solve(factor, along[varying] / sizes)
        solved = [nnls(factor.T, each, maxiter=50 * len(sizes))[0] for each in wanted.T]
        weight[varying] = np.column_stack(solved) / sizes
    chosen = np.flatnonzero(weight.any(1))
    return chosen, weight[chosen], mean - centre @ weight
