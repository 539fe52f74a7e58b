"""scikit-learn's handwritten digits, as weighted points."""

import numpy as np

from setwise._sets import Column, Roles, Sets, offsets_from_sizes


def digits() -> Sets:
    """Return 1,797 digits, each the set of its inked pixels (x, y), weighted by their ``ink`` from 0 to 1.

    The images are Alpaydin and Kaynak's optical digits from the UCI repository, as scikit-learn ships them.

    Examples:
        >>> digits()
        Sets(1,797 sets, 58,736 rows, 2 columns)
    """
    from sklearn.datasets import load_digits

    data = load_digits()
    image, row, column = np.nonzero(data.images)
    return Sets(
        np.column_stack([column, 7 - row]),
        offsets_from_sizes(np.bincount(image)),
        weights=data.images[image, row, column] / 16,
        target=data.target,
        columns=(Column("x"), Column("y")),
        roles=Roles(set=("set_id",), target=("target",), weight="ink"),
    )
