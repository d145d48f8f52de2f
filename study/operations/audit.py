"""Holds a user's own components to their contracts."""

from collections.abc import Iterator

import numpy as np

from ..contracts import distribution_breaches, kernel_breaches, loss_breaches
from ..errors import InputError
from ..scoring.metrics import own_metric
from ..scoring.yardstick import Nodes
from ..spec.model import Group, Scenario
from ..spec.own_code import located
from ..spec.parts import points_of
from ..spec.problems import Place


def audit(scenario: Scenario) -> None:
    """Raise an InputError that lists every breach."""
    place = Place(str(scenario.file or "scenario"))
    for group in scenario.groups:
        for key, breaches in _checks(group):
            try:
                for breach in breaches:
                    (place / key).report(breach)
            except InputError as error:
                (place / key).report(error)
            except Exception as error:
                (place / key).report(f"your code raised {located(error)}")
    place.raise_if_any()


def _checks(group: Group) -> Iterator[tuple[str, Iterator[str]]]:
    (home, label), method = group.path.split("/"), group.method
    truth = group.distribution.truth(0)
    if group.distribution.family.code:
        yield f"distributions.{home}", distribution_breaches(truth)
    if method.loss and method.loss.code:
        for point in points_of(method.loss.axes):
            yield f"methods.{label}.loss", loss_breaches(method.loss.build(point))
    if method.kernel and method.kernel.code:
        for point in points_of(method.kernel.axes):
            yield (
                f"methods.{label}.kernel",
                kernel_breaches(method.kernel.build(point), truth.probes[0][:60]),
            )
    if method.own_metrics:
        yield f"methods.{label}.metrics", _metric_breaches(group)


def _metric_breaches(group: Group) -> Iterator[str]:
    yardstick = group.yardstick(0, next(points_of(group.method.setting_axes)))
    x, p = (values[3:63] for values in yardstick.truth.probes)
    f = np.random.default_rng(0).normal(size=(1, len(x), yardstick.rule.boundaries().shape[1] - 1))
    for name, part in group.method.own_metrics.items():
        integrand = own_metric(part.factory).integrand
        whole = integrand(f, Nodes(yardstick, x, p))
        if not np.isfinite(whole).all():
            yield f"{name} returns NaN or infinity"
        elif not np.allclose(integrand(f[:, :9], Nodes(yardstick, x[:9], p[:9])), whole[:, :9]):
            yield f"{name} must depend on each point alone"
