"""A distribution as a scenario gives it: its sweeps, its sources and its canonical form."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..components import parameters_of
from ..distributions.designs import Uniform
from ..distributions.rows import Rows
from ..sources import Contamination, Sampling, Source, source_for
from .formulas import WrittenClasses
from .parts import Axes, Caching, Part, Point

# The default design when it is spelt out, which keeps an own class from drawing its own samples.
UNIT_CUBE = Part("unit cube", Uniform)


class Outliers(NamedTuple):
    share: Part
    law: "DistributionSpec"


@dataclass(frozen=True, eq=False)
class DistributionSpec(Caching):
    """A cell is one value of each swept parameter. `p` is set if the family is a formula, and
    `n` is empty where the scenario's sizes hold."""

    family: Part
    p: str | tuple[str, ...] | None
    design: Part | None
    cost: Part | None
    sampling_shares: tuple[float, ...] | None
    correlation: Part | None
    options: Part
    outliers: Outliers | None
    n: tuple[int, ...]

    @property
    def parts(self) -> list[tuple[str, Part]]:
        """Each with its kind, which a store records."""
        parts = [("distribution", self.family), ("design", self.design), ("cost", self.cost)]
        parts += [("design", self.correlation), ("distribution", self.options)]
        if self.outliers:
            parts.append(("outliers", self.outliers.share))
            parts += [("outliers", part) for _, part in self.outliers.law.parts]
        return [(kind, part) for kind, part in parts if part]

    @property
    def has_own_code(self) -> bool:
        return any(part.code for _, part in self.parts)

    @property
    def table(self) -> Rows | None:
        """Of labelled data, or of covariates."""
        data = (part.parameters.get("data") for _, part in self.parts)
        return next((each for each in data if isinstance(each, Rows)), None)

    @cached_property
    def axes(self) -> Axes:
        return {name: values for _, part in self.parts for name, values in part.axes.items()}

    def point(self, cell: int) -> Point:
        index = np.unravel_index(cell, [*map(len, self.axes.values())])
        return {name: values[i] for (name, values), i in zip(self.axes.items(), index, strict=True)}

    @cached_property
    def source(self) -> Callable[[int], Source]:
        """The source of a cell."""
        return lru_cache(maxsize=32)(lambda cell: self._build_source(self.point(cell)))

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
        sampling = Sampling(
            design,
            cost,
            self.sampling_shares,
            correlation,
            fixed_counts,
            noise_features,
            contamination,
        )
        return source_for(self.family.build(point), sampling)

    def spelled(self) -> dict[str, Any]:
        """As a scenario would give it, with defaults left out. It builds nothing."""
        table = self._sampling(None) | self.options.listed()
        if self.family.code:
            table |= self.family.canonical()
        if self.cost and self.cost.parameters:
            table["cost"] = self.cost.listed().get("matrix", self.cost.listed())
        if self.outliers:
            table["outliers"] = self.outliers.share.listed() | self.outliers.law.spelled()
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

    def sampling_key(self, cell: int) -> int:
        """The SHA-256 of all that affects the clean samples of a cell, less noise features."""
        text = json.dumps(self._sampling(self.point(cell)), sort_keys=True)
        return int.from_bytes(hashlib.sha256(text.encode()).digest())

    def _sampling(self, point: Point | None) -> dict[str, Any]:
        parameters = self.family.listed(point)
        table: dict[str, Any] = {"name": self.family.name, **parameters}
        if self.p is not None:
            table = {"p": self.p if isinstance(self.p, str) else list(self.p)}
            table |= {"dimension": d} if (d := parameters.pop("dimension", 1)) != 1 else {}
            table |= {"parameters": parameters} if parameters else {}
        elif isinstance(self.family.factory, WrittenClasses):
            table = self.family.factory.table(parameters)
        elif self.family.code is None:
            # A sweep that passes through a default gives the samples of the default.
            defaults = defaults_of(self.family.factory)
            table = {key: value for key, value in table.items() if defaults.get(key) != value}
        if self.design and self.design.name != UNIT_CUBE.name:
            table["design"] = {"name": self.design.name, **self.design.listed(point)}
        if self.sampling_shares:
            table["sampling_shares"] = list(self.sampling_shares)
        if self.correlation and (arguments := self.correlation.listed(point))["rho"] != 0:
            table["correlation"] = {"name": self.correlation.name, **arguments}
        if "fixed_counts" in self.options.parameters:
            table["fixed_counts"] = True
        return table


def defaults_of(factory: Any) -> dict[str, Any]:
    return {key: parameter.default for key, parameter in parameters_of(factory).items()}
