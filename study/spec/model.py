"""A validated scenario, and its groups: one for each distribution and method that meet."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from inspect import isfunction
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..distributions.rows import Rows
from ..errors import require
from ..learners import Recipe, learner_for
from ..measures import MEASURES, Case, Measure, own_measure, returned_measure
from ..measures.needs import LEFT_OUT
from ..measures.second_set import SECOND_SET, has_noise, has_second_set, on_second_set
from ..numerics import FloatArray
from ..sources import Sample, Source
from ..sources.replicate import Replicate
from .distribution import DistributionSpec
from .method import MethodSpec
from .metric_formulas import set_size, variables_of
from .parts import Axes, Caching, Point, cell_count, points_of
from .sharing import first_equal
from .until import Until

DEFAULT_POINTS = 2**14
DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Group(Caching):
    """All that decides the values of one `DISTRIBUTION/METHOD` group of a store."""

    path: str
    distribution: DistributionSpec
    method: MethodSpec
    seed: int
    points: int
    folds: int
    stratify: bool = False
    tuning_n: str | None = None  # a formula of n, if the scenario states one
    unlabelled_n: str | None = None  # and so is this

    @property
    def axes(self) -> Axes:
        return self.distribution.axes | self.method.axes

    @property
    def cells(self) -> int:
        return cell_count(self.distribution.axes)

    @property
    def has_own_code(self) -> bool:
        return self.method.has_own_code or self.distribution.has_own_code

    @cached_property
    def fit_key(self) -> str:
        """Equal for the groups of one distribution that have the same fits."""
        return json.dumps(self.method.canonical() | {"metrics": None}, sort_keys=True)

    @cached_property
    def path_values(self) -> int:
        """At most how many values a path of fits has at one point."""
        classes = self.distribution.source(0).classes
        return cell_count(self.method.path_axes) * max(classes * (classes - 1) // 2, 1)

    @property
    def follows_n(self) -> bool:
        """Whether anything but λ may differ between the sizes."""
        return self.distribution.follows_n or bool(self.method.schedules)

    @property
    def has_formulas(self) -> bool:
        return bool(self.distribution.schedules or self.method.schedules)

    def scoped(self, cell: int, setting: Point, n: int | None = None) -> Point:
        """With what the method's formulas need. Here and below, n is the largest by default."""
        if not self.method.schedules:
            return setting
        n = n or max(self.distribution.sizes)
        return self.method.scoped(setting, n, self.distribution.source(cell, n).dimension)

    def model(self, cell: int, setting: Point, n: int | None = None) -> Any:
        """The kernel, the unfitted estimator or the user's function."""
        model, point = self.method.model, self.scoped(cell, setting, n)
        if not (self.method.is_function and isfunction(model.found)):
            return model.build(point)
        # A plain function holds no state, and reading its signature costs as much as a small fit.
        if (key := repr(point)) not in self._functions:
            self._functions[key] = model.build(point)
        return self._functions[key]

    @cached_property
    def _functions(self) -> dict[str, Any]:
        return {}

    def lambdas(self, cell: int, setting: Point, n: int) -> tuple[FloatArray, FloatArray]:
        if not (self.method.strength and self.method.strength.schedules):
            return self._plain_lambdas(n)
        return self.method.lambdas(setting, n, self.distribution.source(cell, n).dimension)

    @cached_property
    def _plain_lambdas(self) -> Callable[[int], tuple[FloatArray, FloatArray]]:
        return lru_cache(maxsize=32)(lambda n: self.method.lambdas({}, n, 0))

    def replicate(self, cell: int, n: int, number: int) -> Replicate:
        source = self.distribution.source(cell, n)
        key = self.distribution.sampling_key(cell, n)
        counts = self.points, self.folds, self.tuning_count(n)
        return Replicate(source, self.seed, key, n, number, *counts, self.stratify)

    def sample(self, replicate: Replicate) -> Sample:
        """With the further sets that a user's function asks for."""
        sample = replicate.sample
        if "tuning" in self.method.asked:
            sample = sample._replace(tuning=Sample(*replicate.tuning_set))
        if count := self.unlabelled_count(replicate.n):
            sample = sample._replace(unlabelled=replicate.unlabelled_points(count))
        return sample

    def unlabelled_count(self, n: int) -> int:
        if "unlabelled" not in self.method.asked:
            return 0
        require(
            self.unlabelled_n,
            'the function takes unlabelled points, so give "unlabelled_n" at the top of the file',
        )
        return set_size("unlabelled_n", self.unlabelled_n, n)

    def tuning_count(self, n: int) -> int:
        """Zero if no tuning set is wanted."""
        if self.tuning_n:
            return set_size("tuning_n", self.tuning_n, n)
        return n if self.uses_tuning_set else 0

    @cached_property
    def uses_tuning_set(self) -> bool:
        by_fields = (self.measure(name).uses_tuning_set for name in self.fields)
        return "tuning" in self.method.asked or any(by_fields)

    @cached_property
    def reserves_tuning_set(self) -> bool:
        return self.distribution.source(0).scoring.reserves_tuning_set

    def settings(self, cell: int, setting: Point, n: int) -> list[dict[str, Any]]:
        """For each fit of a path, n and the parameters that the scenario states."""
        method, common = self.method, {"n": n}
        point = {**self.distribution.point(cell), **setting}
        of_source, of_method = self.distribution.scoped(cell, n), self.scoped(cell, setting, n)
        parts = [(part, of_source) for _, part in self.distribution.parts]
        parts += [(part, of_method) for part in (method.loss, method.penalty, method.model) if part]
        for part, at in parts:
            common |= {part.prefix + key: value for key, value in part.listed(at).items()}
        penalties = [
            {"lam": lam, "n_lambda": n_lambda, "C": 0.5 / n_lambda} if method.strength else {}
            for lam, n_lambda in np.transpose(self.lambdas(cell, setting, n)).tolist()
        ]
        along = zip(penalties, points_of(method.path_axes), strict=True)
        return [penalty | common | point | own for penalty, own in along]

    def case(self, cell: int, setting: Point, n: int | None = None) -> Case:
        axes = self.method.case_axes
        n = (n or max(self.distribution.sizes)) if self.follows_n else None
        position = (values.index(setting[name]) for name, values in axes.items())
        return self._shared._case(cell, n, *position)

    @cached_property
    def _shared(self) -> "Group":
        """The group that holds its cases."""
        if self.has_own_code or self.distribution.tables:
            return self
        return first_equal(replace(self, path="", seed=0, distribution=self.distribution.shared))

    @cached_property
    def _case(self) -> Callable[..., Case]:
        return lru_cache(maxsize=32)(self._build_case)

    def _build_case(self, cell: int, n: int | None, *position: int) -> Case:
        method = self.method
        source = self.distribution.source(cell, n)
        grids = zip(method.case_axes.items(), position, strict=True)
        point = self.scoped(cell, {key: grid[i] for (key, grid), i in grids}, n)
        loss = method.loss.build(point) if method.loss else None
        penalty = method.penalty.build(point) if method.penalty else None
        uneven = source.sampling.cost or source.sampling.shares
        cost = source.sampling_cost if method.weighted and uneven else None
        recipe = Recipe(
            loss,
            source.classes,
            cost,
            method.multiclass,
            method.threshold.build(point),
            penalty=penalty,
            standardize=method.standardize,
            platt=method.platt,
            intercept=method.intercept,
            penalty_weights=method.penalty_weights,
            own_function=method.is_function,
            sweeps_threshold=bool(method.threshold.axes),
        )
        return Case.of(
            source, learner_for(recipe), self.models(cell, n), beta_target=method.beta_target
        )

    def models(self, cell: int, n: int | None = None) -> list[Any]:
        """At each point of their grids."""
        if not self.method.model.schedules:
            return self._plain_models
        return [self.model(cell, point, n) for point in points_of(self.method.model_axes)]

    @cached_property
    def _plain_models(self) -> list[Any]:
        return [*map(self.method.model.build, points_of(self.method.model_axes))]

    @cached_property
    def _own_measures(self) -> dict[str, Measure]:
        own = self.method.own_metrics
        case = next(self.cases())
        return {
            name: own_measure(name, part.factory, part.parameters, case)
            for name, part in own.items()
        } | {name: returned_measure(name) for name in self.method.returned_fields}

    def measure(self, name: str) -> Measure:
        if name.endswith(SECOND_SET) and name not in self.method.own_metrics:
            return on_second_set(self.measure(name.removesuffix(SECOND_SET)))
        return self._own_measures.get(name) or MEASURES[name]

    def cases(self, sizes: Sequence[int] | None = None) -> Iterator[Case]:
        """In the order of a C array over the sizes, if they matter, and then the grids of the
        distribution and the learner."""
        each_n = (sizes or self.distribution.sizes) if self.follows_n else [None]
        for n, cell in product(each_n, range(self.cells)):
            yield from (self.case(cell, at, n) for at in points_of(self.method.case_axes))

    @cached_property
    def lacks(self) -> dict[str, str]:
        """The fields asked for that apply in no cell, each with the reason."""
        lacks = dict.fromkeys(self.method.built_in_fields, "")
        for case in self.cases():
            lacks = {name: why for name in lacks if (why := MEASURES[name].lack(case))}
        return lacks

    @property
    def fields(self) -> tuple[str, ...]:
        """Those with one number for each fit."""
        return (*self._asked_fields, *self.second_set_fields)

    @property
    def _asked_fields(self) -> tuple[str, ...]:
        apart = {*self.lacks, *self.vectors}
        built_in = (name for name in self.method.built_in_fields if name not in apart)
        return (*built_in, *self.method.own_metrics, *self.method.returned_fields)

    @cached_property
    def second_set_fields(self) -> list[str]:
        """For each noisy field by which a rule tunes single samples. Over the mean, the noise of
        the test points averages out."""
        named = {
            name
            for rule in self.method.tunings.values()
            if rule["over"] == "replicate" and self.method.tuned_by(rule)
            for name in variables_of(rule["metric"], self._asked_fields)
        }
        noisy = [name for name in self._asked_fields if name in named and self.is_noisy(name)]
        names = [name + SECOND_SET for name in noisy if has_second_set(next(self.cases()))]
        return [name for name in names if name not in self.method.own_metrics]

    def is_noisy(self, name: str) -> bool:
        """Whether the field carries the chance of the test points, at either end of the grids."""
        measure, settings = self.measure(name), [*points_of(self.method.setting_axes)]
        return bool(measure.integrands or measure.uses_test_points) and any(
            has_noise(measure, self.case(cell, setting, n), self.model(cell, setting, n))
            for n in (self.distribution.sizes if self.follows_n else [None])
            for cell in range(self.cells)
            for setting in (settings[0], settings[-1])
        )

    @cached_property
    def vectors(self) -> dict[str, dict[str, range]]:
        """The fields with further dimensions, each with the longest labels of any cell."""
        measures = [MEASURES[name] for name in self.method.built_in_fields]
        found: dict[str, dict[str, range]] = {}
        for case in self.cases():
            for measure in measures:
                for name, labels in ({} if measure.lack(case) else measure.axes(case)).items():
                    axes = found.setdefault(measure.name, {})
                    axes[name] = max(axes.get(name, labels), labels, key=len)
        return found

    @property
    def vector_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(map(len, axes.values())) for name, axes in self.vectors.items()}

    @property
    def vector_values(self) -> int:
        """How many numbers the vectors of one fit hold."""
        return sum(map(math.prod, self.vector_shapes.values()))

    @property
    def uses_folds(self) -> bool:
        measures = (MEASURES[name] for name in self.method.built_in_fields)
        return any(measure.refits_folds(self.method.platt) for measure in measures)

    @cached_property
    def refits_each_point(self) -> bool:
        """Whether it stores leave-one-out scores that have no closed form."""
        method = self.method
        if not (method.loss and any(LEFT_OUT in self.measure(name).needs for name in self.fields)):
            return False
        if method.is_function:
            return True
        losses = {getattr(case.learner.recipe.loss, "structure", "") for case in self.cases()}
        spec = method.canonical()
        scaled = "unit" in spec["kernel"] and not method.model.code
        without_shortcut = {"standardize", "penalty", "penalty_weights", "intercept"}
        return losses != {"quadratic"} or scaled or bool(without_shortcut & {*spec})

    @cached_property
    def uses_points(self) -> bool:
        return any(source.scoring.uses_points for source in self.sources())

    def sources(self, sizes: Sequence[int] | None = None) -> Iterator[Source]:
        """For each cell, and before that for each size if they matter."""
        each_n = (sizes or self.distribution.sizes) if self.distribution.follows_n else [None]
        return (self.distribution.source(cell, n) for n in each_n for cell in range(self.cells))

    @cached_property
    def dimensions(self) -> list[int]:
        return [source.dimension for source in self.sources()]

    def canonical(self) -> dict[str, Any]:
        """Defaults are left out, so a key added in a later version changes no stored spec."""
        table: dict[str, Any] = {
            "seed": self.seed,
            "distribution": self.distribution.canonical(),
            "method": self.method.canonical(),
        }
        if self.points != DEFAULT_POINTS and self.uses_points:
            table["points"] = self.points
        if self.folds != DEFAULT_FOLDS and self.uses_folds:
            table["folds"] = self.folds
        if self.stratify and self.uses_folds:
            table["stratify"] = True
        if self.uses_tuning_set:
            table |= {"tuning_n": self.tuning_n} if self.tuning_n not in (None, "n") else {}
        elif self.tuning_n and self.reserves_tuning_set:
            table["tuning_n"] = self.tuning_n
        if "unlabelled" in self.method.asked:
            table["unlabelled_n"] = self.unlabelled_n
        return table


@dataclass(frozen=True, eq=False)
class Scenario:
    """A checked study. Make one with `load_scenario`."""

    name: str
    description: str
    replicates: int
    n: tuple[int, ...]
    block: int
    groups: tuple[Group, ...]
    file: Path | None
    until: Until | None = None
    question: str = ""
    main_metric: str = ""
    titles: dict[str, dict[str, str]] = field(default_factory=dict)
    published: tuple[dict[str, Any], ...] = ()

    @property
    def has_rounds(self) -> bool:
        """Whether stored values decide what more is to be run."""
        return bool(self.until) or any(group.method.widen for group in self.groups)

    def sizes(self, group: Group) -> tuple[int, ...]:
        """The distribution's own n, or else the scenario's."""
        return group.distribution.n or self.n

    @property
    def tables(self) -> list[Rows]:
        found = (rows for group in self.groups for rows in group.distribution.tables)
        return [*{rows.digest: rows for rows in found}.values()]

    @property
    def fits(self) -> int:
        each = (len(self.sizes(group)) * cell_count(group.axes) for group in self.groups)
        return self.replicates * sum(each)
