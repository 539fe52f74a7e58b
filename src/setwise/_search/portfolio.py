"""What ``auto`` tries, as data. Cheap and promising learners come first, so that every prefix gives a good model."""

import json
from pathlib import Path

# The learners that ``auto`` tries. benchmarks/portfolio.py writes the file, without those that add nothing.
PORTFOLIO_FILE = Path(__file__).with_suffix(".json")
PORTFOLIO: tuple[str, ...] = tuple(json.loads(PORTFOLIO_FILE.read_text()))

# Trained for comparison in every fit that they suit.
BASELINES = ("constant", "repeat", "linear", "trees")

# The learners whose length is not for the plan to choose.
FIXED = (
    *("linear", "trees", "matern", "spectrum", "laplace", "tokens"),
    *("kernel", "cuts", "periodic", "forest", "nearest"),
)

# The networks, each with its claim on the time that the others leave.
NETWORKS = {"deepsets": 1.0, "pairwise": 2.0, "distances": 0.6, "peaks": 0.6, "shallow": 0.4}

# The search's modelled work on each of two cores, in seconds. Learning from sets beyond the sample comes on top.
DEFAULT_BUDGET = 90.0

# A database's sets come summarised, which leaves the other learners little to find. A budget above the default asks
# for them too. These are learners and variants of trees, in the order in which a small budget admits them.
FOR_DATABASES = ("linear", "trees", "rates", "capped", "periodic", "cuts", "recent", "hurdle", "offset")
