"""Holds a user's own components to their contracts."""

import warnings
from collections.abc import Iterator

import numpy as np

from ..contracts import kernel_breaches, loss_breaches
from ..errors import InputError
from ..measures.case import Nodes
from ..measures.needs import SLOPES
from ..spec.model import Group, Scenario
from ..spec.own_code import located
from ..spec.parts import points_of
from ..spec.places import Place
from .trying import result_breaches


def audit(scenario: Scenario) -> None:
    """Raise an InputError that lists every breach."""
    place = Place(str(scenario.file or "scenario"))
    for group in scenario.groups:
        for key, breaches in _checks(group, scenario, place):
            try:
                for breach in breaches:
                    (place / key).report(breach)
            except InputError as error:
                (place / key).report(error)
            except Exception as error:
                (place / key).report(f"your code raised {located(error)}")
    place.raise_if_any()
    for caution in place.cautions:
        warnings.warn(caution, UserWarning, 3)


def _checks(group: Group, scenario: Scenario, place: Place) -> Iterator[tuple[str, Iterator[str]]]:
    (distribution, label), method = group.path.split("/"), group.method
    source = group.distribution.source(0)
    test = group.distribution.test
    if group.distribution.family.code or (test and test.family.code):
        yield f"distributions.{distribution}", source.breaches()
    if (outliers := source.sampling.contamination.outliers) and group.distribution.has_own_code:
        yield f"distributions.{distribution}.outliers", outliers.breaches()
    if method.loss and method.loss.code:
        for point in points_of(method.loss.axes):
            yield f"methods.{label}.loss", loss_breaches(method.loss.build(group.scoped(0, point)))
    if method.kernel and method.kernel.code:
        for point in points_of(method.kernel.axes):
            yield (
                f"methods.{label}.kernel",
                kernel_breaches(group.model(0, point), source.probes[0][:60]),
            )
    if method.own_metrics:
        yield f"methods.{label}.metrics", _metric_breaches(group)
    is_linear = any(SLOPES in group.measure(name).needs for name in [*group.fields, *group.vectors])
    if method.is_function or (method.estimator and is_linear):
        key = f"methods.{label}.{'fit' if method.is_function else 'estimator'}"
        yield key, result_breaches(group, min(scenario.sizes(group)), (place / key).warn)


def _metric_breaches(group: Group) -> Iterator[str]:
    case = group.case(0, next(points_of(group.method.setting_axes)))
    x, p = (values[3:63] for values in case.source.probes)
    f = np.random.default_rng(0).normal(size=(1, len(p), case.columns))
    for name in group.method.own_metrics:
        if not (measure := group.measure(name)).integrands:
            continue  # it needs a fit, and `check --pilot` tries it on some
        integrand = measure.integrands[0].function
        whole = integrand(f, Nodes(case, x, p))
        if not np.isfinite(whole).all():
            yield f"{name} returns NaN or infinity"
        elif not np.allclose(integrand(f[:, :9], Nodes(case, x[:9], p[:9])), whole[:, :9]):
            yield f"{name} must depend on each point alone"
