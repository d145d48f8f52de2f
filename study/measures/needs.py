"""What a measure may need of a source and a learner."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..learners import Offer
from .case import Case, Nodes

TAIL_MASSES = 2.0 ** -np.arange(13, 53, 0.5)
ROUNDED_ODDS = 37.0  # the log odds at which p rounds to 1


class Need(NamedTuple):
    """`words` finish the message "it needs …"."""

    words: str
    is_met: Callable[[Case], bool]


def offered(offer: Offer) -> Need:
    return Need(offer.value, lambda case: offer in case.offers)


@lru_cache(maxsize=64)
def _target_is_square_integrable(case: Case) -> bool:
    """A log-odds target is infinite where p is 0 or 1, or has rounded to that. Such a set
    must be too small to matter: isolated points, or the far tails of the design."""
    p = case.source.probed_p[3:]  # less the corners and the centre
    probed = Nodes(case, p[:, :0], p).minimum.target
    if not np.isfinite(probed).all():
        return False
    tails = case.source.p_at_quantiles(np.concatenate([TAIL_MASSES, 1 - TAIL_MASSES]))
    if tails is None:
        return True
    target = Nodes(case, tails[:, :0], tails).minimum.target
    lost = np.isinf(target)
    lost_mass = np.tile(TAIL_MASSES, 2)[lost].max(initial=0)
    reach = np.abs(np.append(probed, target[~lost])).max()
    return bool(lost_mass * max(reach, ROUNDED_ODDS) ** 2 < 1e-7)


def _target_is_bounded(case: Case) -> bool:
    at_certainty = case.learner.surrogate.minimum(np.array([[1.0], [0.0]])).target
    return bool(np.isfinite(at_certainty).all() or case.source.probed_p.min() > 1e-9)


KNOWN_P = Need("a distribution whose p is known", lambda case: case.source.knows_p)
NO_OUTLIERS = Need(
    "a sample without outliers, since p does not describe them",
    lambda case: not case.source.sampling.contamination.moves_points,
)
TWO_CLASSES = Need("two classes", lambda case: case.source.classes == 2)
MORE_CLASSES = Need("more than two classes", lambda case: case.source.classes > 2)
SQUARE_INTEGRABLE_TARGET = Need("a target that is square-integrable", _target_is_square_integrable)
BOUNDED_TARGET = Need("a target that is bounded", _target_is_bounded)

SOLUTION = offered(Offer.SOLUTION)
CERTIFICATE = offered(Offer.CERTIFICATE)
MARGIN = offered(Offer.MARGIN)
SURROGATE = offered(Offer.SURROGATE)
PROBABILITY = offered(Offer.PROBABILITY)
LEFT_OUT = offered(Offer.LEFT_OUT)
SLOPES = offered(Offer.SLOPES)
RANKING = offered(Offer.RANKING)
ESTIMATE_OF_P = offered(Offer.ESTIMATE_OF_P)
