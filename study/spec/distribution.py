"""A distribution as a scenario gives it: its sweeps, its sources and its canonical form."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np

from ..components import parameters_of
from ..distributions.conditions import Condition
from ..distributions.designs import Normal, Uniform
from ..distributions.families import Formula
from ..distributions.gaussians import GaussianClasses
from ..distributions.rows import Rows
from ..errors import InputError, require
from ..sources import Contamination, Sampling, Source, has_law_of_x, source_for
from ..sources.shifted import Shifted
from .formulas import OF_CLASS, WrittenClasses
from .parts import Axes, Caching, Part, Point, named_values
from .sampling import spelled_design
from .schedules import SCOPE, Schedule, value_at
from .sharing import first_equal

# The default design when it is spelt out, which keeps an own class from drawing its own samples.
UNIT_CUBE = Part("unit cube", Uniform)
NO_CONSTANTS = Part("constants", named_values, {}, "dist_")
TEST = "test_"  # starts the name of each dimension of the test population


class Outliers(NamedTuple):
    share: Part
    law: "DistributionSpec"


@dataclass(frozen=True, eq=False)
class Shift:
    """What the key `test` changes. `keys` are those that it gives, and `family` has only their
    parameters. It `inherits` the others from the training family, or only the dimension."""

    keys: tuple[str, ...]
    inherits: Literal["parameters", "dimension"] | None
    family: Part
    p: str | tuple[str, ...] | None
    design: Part | None
    correlation: Part | None
    where: str | None

    @property
    def parts(self) -> list[Part]:
        return [part for part in (self.family, self.design, self.correlation) if part]

    @property
    def is_new_family(self) -> bool:
        return self.inherits != "parameters" or bool({"p", "classes"} & {*self.keys})

    def spelled(self) -> dict[str, Any]:
        """With defaults too, since what is left out is inherited."""
        family = self.family
        table = family.canonical() if family.code else _spelled_family(family, self.p, None)
        table = {key: value for key, value in table.items() if key in self.keys}
        if self.design:
            name = "uniform" if self.design.name == UNIT_CUBE.name else self.design.name
            table["design"] = spelled_design(name, self.design.listed())
        if self.correlation:
            table["correlation"] = self.correlation.canonical()
        return table | ({"where": self.where} if self.where else {})


@dataclass(frozen=True, eq=False)
class DistributionSpec(Caching):
    """A cell is one value of each swept parameter. `p` is set if the family is a formula, and
    `n` is empty where the scenario's sizes hold."""

    family: Part
    p: str | tuple[str, ...] | None
    design: Part | None
    cost: Part | None
    sampling_shares: tuple[float, ...] | Schedule | None
    correlation: Part | None
    options: Part
    outliers: Outliers | None
    n: tuple[int, ...]
    where: str | None = None
    test: Shift | None = None
    constants: Part = NO_CONSTANTS
    sizes: tuple[int, ...] = ()  # at which it is run

    @property
    def parts(self) -> list[tuple[str, Part]]:
        """Each with its kind, which a store records."""
        parts = [("distribution", self.family), ("design", self.design), ("cost", self.cost)]
        parts += [("design", self.correlation), ("distribution", self.options)]
        parts.append(("distribution", self.constants))
        if self.outliers:
            parts.append(("outliers", self.outliers.share))
            parts += [("outliers", part) for _, part in self.outliers.law.parts]
        parts += [("test", part) for part in self.test.parts] if self.test else []
        return [(kind, part) for kind, part in parts if part]

    @property
    def has_own_code(self) -> bool:
        return any(part.code for _, part in self.parts)

    @property
    def tables(self) -> list[Rows]:
        """Of labelled data, or of covariates."""
        data = (part.parameters.get("data") for _, part in self.parts)
        return [each for each in data if isinstance(each, Rows)]

    @cached_property
    def axes(self) -> Axes:
        return {name: values for _, part in self.parts for name, values in part.axes.items()}

    def point(self, cell: int) -> Point:
        index = np.unravel_index(cell, [*map(len, self.axes.values())])
        return {name: values[i] for (name, values), i in zip(self.axes.items(), index, strict=True)}

    @cached_property
    def schedules(self) -> dict[str, Schedule]:
        found = {k: v for _, part in self.parts for k, v in part.schedules.items()}
        specs = [self, *([self.outliers.law] if self.outliers else [])]
        shares = (spec.sampling_shares for spec in specs)
        return found | {f"{i} shares": s for i, s in enumerate(shares) if isinstance(s, Schedule)}

    @cached_property
    def follows_n(self) -> bool:
        return any("n" in schedule.variables for schedule in self.schedules.values())

    def scoped(self, cell: int, n: int | None = None) -> Point:
        """The cell, with what its formulas need. Here and below, n is the largest by default."""
        point = self.point(cell)
        scope = {"n": n or max(self.sizes, default=0), **self.constants.arguments(point)}
        return {**point, SCOPE: scope}

    def source(self, cell: int, n: int | None = None) -> Source:
        return self.shared._source(cell, (n or max(self.sizes)) if self.follows_n else None)

    @cached_property
    def shared(self) -> Self:
        """The spec that holds its sources."""
        if self.has_own_code or self.tables:
            return self
        return first_equal(self if self.follows_n else replace(self, n=(), sizes=()))

    @cached_property
    def _source(self) -> Callable[[int, int | None], Source]:
        return lru_cache(maxsize=32)(lambda *where: self._build_source(self.scoped(*where)))

    def _build_source(self, point: Point) -> Source:
        design, cost, correlation = (
            part.build(point) if part else None
            for part in (self.design, self.cost, self.correlation)
        )
        fixed_counts, noise_features, label_noise = self.options.build(point)
        contamination = Contamination(label_noise)
        if self.outliers:
            share, law = self.outliers
            contamination = Contamination(label_noise, share.build(point), law._build_source(point))
        family = self.family.build(point)
        sampling = Sampling(
            design,
            cost,
            value_at(self.sampling_shares, point),
            correlation,
            fixed_counts,
            noise_features,
            contamination,
            _condition(self.where, family),
        )
        if self.test and isinstance(family, Rows):
            return source_for(family, sampling._replace(test_rows=self.test.family.build(point)))
        source = source_for(family, sampling)
        if not self.test:
            return source
        try:
            test = self._build_test(self.test, point, family, sampling, source.dimension)
        except InputError as error:
            raise InputError(f"in the test population, {error}") from None
        return cast(Source, Shifted(source, test))

    def _build_test(
        self, test: Shift, point: Point, host: Any, sampling: Sampling, dimension: int
    ) -> Source:
        """`host` is the training family. The dimension counts noise features."""
        inherited = {}
        if test.inherits == "parameters":
            own_laws = {"p", "classes"} & {*test.keys} and not test.family.code
            given = self.family.arguments(point).items()
            inherited = {k: v for k, v in given if not (own_laws and OF_CLASS.match(k))}
        elif test.inherits == "dimension":
            inherited = {"dimension": dimension - sampling.noise_features}
        parameters = inherited | test.family.arguments(point)
        family = replace(test.family, parameters=parameters).build(point)
        design, where, correlation = sampling.design, self.where, sampling.correlation
        if test.is_new_family and has_law_of_x(family):
            design, where = None, None
        elif test.is_new_family and has_law_of_x(host):
            require(design or test.design, 'x needs a "design", since only the samples have one')
        design = test.design.build(point) if test.design else design
        if test.correlation:
            correlation = test.correlation.build(point)
        elif not (isinstance(design, Normal) or isinstance(family, GaussianClasses)):
            correlation = None
        kept = Sampling(design, sampling.cost, noise_features=sampling.noise_features)
        condition = _condition(test.where or where, family, host)
        return source_for(family, kept._replace(correlation=correlation, where=condition))

    def spelled(self) -> dict[str, Any]:
        """As a scenario would give it, with defaults left out. It builds nothing."""
        table = self._sampling(None) | self.options.listed()
        if self.family.code:
            table |= self.family.canonical()
        if self.cost and self.cost.parameters:
            table["cost"] = self.cost.listed().get("matrix", self.cost.listed())
        if self.outliers:
            table["outliers"] = self.outliers.share.listed() | self.outliers.law.spelled()
        if self.test:
            table["test"] = self.test.spelled()
        if self.constants.parameters:
            table["constants"] = self.constants.listed()
        return table

    def canonical(self) -> dict[str, Any]:
        table = self.spelled()
        # Release 1 ignored that method, so its stores must not match.
        if self.family.code and self.source(0).draws_itself:
            table["drawn by"] = "its own method sample"
        if self.outliers:
            table["outliers"] |= self.outliers.law.canonical()
        return table

    @cached_property
    def text(self) -> str:
        """It tells apart the pieces of one distribution's sweeps."""
        return json.dumps(self.canonical(), sort_keys=True)

    def sampling_key(self, cell: int, n: int | None = None) -> int:
        """The SHA-256 of all that affects the clean samples of a cell, less noise features."""
        text = json.dumps(self._sampling(self.scoped(cell, n)), sort_keys=True)
        return int.from_bytes(hashlib.sha256(text.encode()).digest())

    def _sampling(self, point: Point | None) -> dict[str, Any]:
        table = _spelled_family(self.family, self.p, point)
        if "name" in table and self.family.code is None:
            # A sweep that passes through a default gives the samples of the default.
            defaults = defaults_of(self.family.factory)
            table = {key: value for key, value in table.items() if defaults.get(key) != value}
        if self.design and self.design.name != UNIT_CUBE.name:
            table["design"] = spelled_design(self.design.name, self.design.listed(point))
        if self.where:
            table["where"] = self.where
        if self.sampling_shares:
            table["sampling_shares"] = list(value_at(self.sampling_shares, point))
        if self.correlation and (arguments := self.correlation.listed(point))["rho"] != 0:
            table["correlation"] = {"name": self.correlation.name, **arguments}
        if "fixed_counts" in self.options.parameters:
            table["fixed_counts"] = True
        return table


def _spelled_family(
    family: Part, p: str | tuple[str, ...] | None, point: Point | None
) -> dict[str, Any]:
    parameters = family.listed(point)
    if isinstance(family.factory, WrittenClasses):
        return family.factory.table(parameters)
    if p is None:
        return {"name": family.name, **parameters}
    table: dict[str, Any] = {"p": p if isinstance(p, str) else list(p)}
    table |= {"dimension": d} if (d := parameters.pop("dimension", 1)) != 1 else {}
    return table | ({"parameters": parameters} if parameters else {})


def _condition(where: str | None, *families: Any) -> Condition | None:
    """It may use the parameters of a formula, and those of the first family come first."""
    formulas = (family for family in reversed(families) if isinstance(family, Formula))
    parameters = dict(pair for formula in formulas for pair in formula.parameters)
    return Condition(where, tuple(parameters.items())) if where else None


def defaults_of(factory: Any) -> dict[str, Any]:
    return {key: parameter.default for key, parameter in parameters_of(factory).items()}
