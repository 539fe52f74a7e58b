"""Vectors that describe sets: for a user's own models, and for the scale of an interval."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from setwise._columns.view import View
from setwise._explain.networks import head_inputs
from setwise._learners.integer.member import TOP, IntegerNetwork
from setwise._learners.learner import Member
from setwise._learners.networks.member import Network

if TYPE_CHECKING:
    from setwise._model.parts import Part

_MOST_ROW_FEATURES = 24


def learned_features(member: Member, view: View) -> np.ndarray | None:
    """Return a member's own standardised features of each set, or None if the sets' statistics stand for it."""
    if isinstance(member, Network) and member.shape.kind.is_pooled:
        return head_inputs(member, view)
    return member.pooled(view) * (4 / TOP) if isinstance(member, IntegerNetwork) else None


def embedded(parts: Sequence["Part"], view: View) -> np.ndarray:
    """Return the parts' features side by side, each block with a mean square norm near its share in the blend."""
    each = [(learned_features(part.members[0], view), part.share) for part in parts]
    blocks = [(features, share) for features, share in each if features is not None]
    if rest := sum(share for features, share in each if features is None):
        texts = [table.sets.mean(table.vectors) for table in view.tables]
        blocks.append((np.hstack([view.scales.standard(view.summary), *texts]), rest))
    return np.hstack([features * (share / features.shape[1]) ** 0.5 for features, share in blocks], dtype=np.float64)


def scale_features(view: View) -> np.ndarray:
    """Return what may tell how large each prediction's error is, the likeliest first."""
    if not view.per_element:
        return view.context.astype(np.float64)
    own = view.main.rows[:, :_MOST_ROW_FEATURES]
    return np.hstack([own, np.abs(own), view.per_unit(view.context)], dtype=np.float64)
