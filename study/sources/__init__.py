"""What a replicate's data are, and what a fit is judged against."""

from dataclasses import replace
from typing import Any, cast

from ..distributions.base import Distribution
from ..distributions.class_laws import ClassLaws
from ..distributions.covariance import Correlation
from ..distributions.designs import Normal, Product
from ..distributions.gaussians import GaussianClasses
from ..errors import InputError, require
from .base import Contamination, Sample, Sampling, Source
from .classes import Classes
from .covariates import Covariates
from .padded import Padded
from .restricted import Restricted
from .sampler import Sampler, can_sample
from .table import LabelledTable
from .truth import Truth

# The first kind that takes a scenario's distribution gets it.
SOURCES: list[type[Source]] = [
    Classes,
    Sampler,
    Restricted,
    LabelledTable,
    Covariates,
    Truth,
]


def source_for(given: Any, sampling: Sampling) -> Source:
    if sampling.correlation:
        given, sampling = _correlated(given, sampling, sampling.correlation)
    if isinstance(sampling.design, Product):
        sampling.design.check(getattr(given, "dimension", 1))
    for kind in SOURCES:
        if source := kind.of(given, sampling):
            if outliers := sampling.contamination.outliers:
                _check_outliers(outliers, source)
            return cast(Source, Padded(source)) if sampling.noise_features else source
    raise InputError("a distribution needs a method p(x), or sample(n, rng)")


def has_law_of_x(given: Any) -> bool:
    """Whether a family needs no design."""
    if isinstance(given, Distribution):
        return isinstance(given, ClassLaws) or given.design is not None
    return can_sample(given)


def _check_outliers(outliers: Source, source: Source) -> None:
    require(
        outliers.dimension - source.dimension in (0, source.sampling.noise_features),
        f"the outliers have the dimension {outliers.dimension}, "
        f"and the distribution has {source.dimension}",
    )
    require(
        outliers.classes <= source.classes,
        f"the outliers have {outliers.classes} classes, and the distribution {source.classes}",
    )


def _correlated(given: Any, sampling: Sampling, correlation: Correlation) -> tuple[Any, Sampling]:
    if isinstance(given, GaussianClasses):
        correlation.check(given.dimension)
        return replace(given, correlation=correlation), sampling
    if isinstance(sampling.design, Normal):
        correlation.check(getattr(given, "dimension", 1))
        return given, sampling._replace(design=replace(sampling.design, correlation=correlation))
    raise InputError('"correlation" needs a Gaussian family, or a p with design = "norm"')


__all__ = ["SOURCES", "Contamination", "Sample", "Sampling", "Source", "has_law_of_x", "source_for"]
