"""Fields on a second set of test points, by which an oracle chooses.

The least of several noisy scores is too low. So the second set makes the choice, and the ordinary
fields, which had no part in it, score it.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from .base import Measure
from .case import Case
from .integration.means import is_noisy
from .trial import Trial

SECOND_SET = "_second_set"  # ends such a field's name


def has_noise(measure: Measure, case: Case, model: object) -> bool:
    """Whether it carries the chance of the test points."""
    on_points = measure.uses_test_points and case.source.scoring.is_noisy
    return on_points or any(is_noisy(integrand, case, model) for integrand in measure.integrands)


def has_second_set(case: Case) -> bool:
    """A table's labelled rows cannot be drawn again."""
    return case.source.knows_p or case.source.scoring.uses_points


def on_second_set(measure: Measure) -> Measure:
    name, title = measure.name + SECOND_SET, f"{measure.title} on the second set of test points"
    return replace(measure, name=name, title=title, shown=None, on_second_set=True)


def second_trials(trials: Sequence[Trial]) -> list[Trial]:
    """The same fits, with what they have found on their samples."""
    copies = [*map(copy, trials)]
    for trial in copies:
        trial.replicate, trial.integrals, trial.shared = trial.replicate.second, {}, {}
    return copies
