"""Laws of X that are given by the law of each coordinate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..errors import InputError, require, unknown
from ..numerics import FloatArray
from .base import Design
from .covariance import INDEPENDENT, Correlation

OPEN_CUBE = (2.0**-53, 1 - 2.0**-53)  # keeps unbounded quantiles finite


class Coordinatewise:
    def inputs(self, dimension: int) -> int:
        return dimension


@dataclass(frozen=True)
class Uniform(Coordinatewise):
    """Uniform on the unit cube. If `equidistant`, samples lie on a grid in it."""

    equidistant: bool = False

    def transform(self, u: FloatArray) -> FloatArray:
        return u

    def cdf(self, x: FloatArray) -> FloatArray:
        return x


def grid_side(n: int, dimension: int) -> int:
    side = round(n ** (1 / dimension))
    require(
        side >= 2 and side**dimension == n,
        f"an equidistant design in {dimension} dimensions needs n = side^{dimension}, got n = {n}",
    )
    return int(side)


def grid_points(n: int, dimension: int) -> FloatArray:
    side = grid_side(n, dimension)
    return np.indices([side] * dimension).reshape(dimension, n).T.copy() / (side - 1)


@dataclass(frozen=True)
class ScipyDesign(Coordinatewise):
    """Each coordinate follows a distribution of `scipy.stats`."""

    name: str
    arguments: tuple[tuple[str, float], ...]

    @cached_property
    def law(self) -> Any:
        return _scipy_families()[self.name](**dict(self.arguments))

    def transform(self, u: FloatArray) -> FloatArray:
        return np.asarray(self.law.ppf(np.clip(u, *OPEN_CUBE)), dtype=float)

    def cdf(self, x: FloatArray) -> FloatArray:
        return np.asarray(self.law.cdf(x))

    @property
    def is_discrete(self) -> bool:
        return not hasattr(self.law.dist, "pdf")

    def log_densities(self, x: FloatArray) -> FloatArray:
        """Of each coordinate."""
        return np.asarray(self.law.logpmf(x) if self.is_discrete else self.law.logpdf(x))


@dataclass(frozen=True)
class Product(Coordinatewise):
    """Independent coordinates, each with a law of its own."""

    laws: tuple[ScipyDesign, ...]

    def check(self, dimension: int) -> None:
        require(
            len(self.laws) == dimension,
            f'"design" lists {len(self.laws)} laws, and the dimension is {dimension}. Give one '
            "for each coordinate",
        )

    def transform(self, u: FloatArray) -> FloatArray:
        return np.stack([law.transform(u[..., j]) for j, law in enumerate(self.laws)], axis=-1)

    def cdf(self, x: FloatArray) -> FloatArray:
        return self.laws[0].cdf(x)

    @property
    def is_discrete(self) -> tuple[bool, ...]:
        return tuple(law.is_discrete for law in self.laws)

    def log_densities(self, x: FloatArray) -> FloatArray:
        return np.column_stack([law.log_densities(x[:, j]) for j, law in enumerate(self.laws)])


def marginal(design: Design, columns: list[int]) -> Design:
    """The law of some of its coordinates, which must be independent."""
    if isinstance(design, Product):
        return Product(tuple(design.laws[j] for j in columns))
    return design


@dataclass(frozen=True)
class Normal(ScipyDesign):
    """The one design whose coordinates may be correlated."""

    correlation: Correlation = INDEPENDENT

    @property
    def loc(self) -> float:
        return dict(self.arguments).get("loc", 0.0)

    @property
    def scale(self) -> float:
        return dict(self.arguments).get("scale", 1.0)

    def transform(self, u: FloatArray) -> FloatArray:
        x = self.correlation.colour(normal_scores(u))
        x *= self.scale
        return np.add(x, self.loc, out=x)


def normal_scores(u: FloatArray) -> FloatArray:
    z = np.clip(u, *OPEN_CUBE)
    return np.asarray(ndtri(z, out=z))


def _scipy_families() -> dict[str, Any]:
    from scipy import stats  # half a second, which most studies need not spend

    kinds = (stats.rv_continuous, stats.rv_discrete)
    return {name: law for name, law in vars(stats).items() if isinstance(law, kinds)}


def shape_names(family: Any) -> list[str]:
    """The parameters of a `scipy.stats` family, other than `loc` and `scale`."""
    return str(family.shapes or "").replace(",", " ").split()


def with_density(design: Design) -> ScipyDesign | Product:
    return design if isinstance(design, ScipyDesign | Product) else ScipyDesign("uniform", ())


def make_design(name: str, arguments: dict[str, float]) -> Design:
    if name in ("uniform", "equidistant") and not arguments:
        return Uniform(equidistant=name == "equidistant")
    require(name != "equidistant", "the equidistant design takes no parameters")
    families = _scipy_families()
    if name not in families:
        raise InputError(unknown("design", name, ["equidistant", "normal", *families]))
    shapes = shape_names(families[name])
    known = [*shapes, "loc", *(["scale"] if hasattr(families[name], "pdf") else [])]
    for key in arguments:
        require(key in known, unknown(f"parameter of {name}", key, known))
    require(set(shapes) <= set(arguments), f"the design {name} needs {', '.join(shapes)}")
    design = (Normal if name == "norm" else ScipyDesign)(name, tuple(sorted(arguments.items())))
    with np.errstate(all="ignore"):
        require(np.isfinite(design.law.ppf(0.5)), f"{arguments} are not valid parameters of {name}")
    return design
