"""From what a user's function returns to a fitted path.

A message here finishes a sentence that starts with the function's name.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Protocol, Self

import numpy as np

from ..errors import InputError, require
from ..fit_status import Status
from ..numerics import BoolArray, FloatArray, IntArray
from ..randomness import seeded_globally
from ..sources import Sample
from .base import Fitted, Learner, Resolution, Solution
from .decisions import Votes
from .outside import LinearRule, estimator_fit
from .wrappers import WrappedFit

KEYS = ("f", "beta", "intercept", "beta_se", "probability")
KINDS = (
    "Expected a function of x, what fit_path returns, a fitted estimator, or a dict with "
    '"f" or with "beta" and "intercept"'
)


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def asked(self) -> frozenset[str]: ...

    @property
    def describe(self) -> Callable[[Exception], str]: ...


@dataclass(eq=False)
class OwnFit(WrappedFit):
    """`inner` gives the values. It may have been fitted on other points than the sample's."""

    numbers: dict[str, FloatArray] = field(default_factory=dict)
    errors: FloatArray | None = None
    probability: Fitted | None = None
    machine: Fitted | None = None  # the result of `fit_path`, if that is what was returned
    grades: IntArray | None = None
    is_sparse: bool = False

    def __post_init__(self) -> None:
        self.status = self.inner.status if self.grades is None else self.grades

    @classmethod
    def values_together(cls, paths: Sequence[Self], points: FloatArray) -> Iterator[FloatArray]:
        return (path.values(points) for path in paths)

    def at_sample(self) -> FloatArray:
        if np.array_equal(self.inner.sample.x, self.sample.x):
            return self.inner.at_sample()
        return self.values(self.sample.x)

    def left_out(self) -> FloatArray:
        """The function may have done anything with a point, so no shortcut is exact."""
        return Fitted.left_out(self)

    def probabilities(self) -> Fitted | None:
        return self.probability or super().probabilities()

    def extras(self) -> dict[str, FloatArray]:
        return self.numbers

    def slope_errors(self) -> FloatArray | None:
        return self.errors

    def keeps_lambda(self) -> bool:
        return self.is_sparse

    def solution(self) -> Solution:
        unknown = Solution(*np.full((len(Solution._fields), len(self.status)), np.nan))
        stated = {name: self.numbers[name] for name in Solution._fields if name in self.numbers}
        return (self.machine.solution() if self.machine else unknown)._replace(**stated)

    def support(self) -> BoolArray:
        support = np.zeros((len(self.status), len(self.sample.x)), dtype=bool)
        if self.machine and len(self.machine.sample.x) == support[0, self.sample.in_use].size:
            support[:, self.sample.in_use] = self.machine.support()
        return support


@dataclass(eq=False)
class Function(Fitted):
    """A path that is known only as a function from points to its values."""

    sample: Sample
    status: IntArray
    function: Callable[[FloatArray], FloatArray]

    def values(self, points: FloatArray) -> FloatArray:
        return self.function(points)


@dataclass(eq=False)
class Stacked(Fitted):
    """Paths one after another, as one."""

    sample: Sample
    parts: Sequence[Fitted]

    def __post_init__(self) -> None:
        self.status = np.concatenate([part.status for part in self.parts])

    def _joined(self, ask: Callable[[Fitted], FloatArray | None]) -> FloatArray | None:
        found = [each for part in self.parts if (each := ask(part)) is not None]
        return np.concatenate(found) if len(found) == len(self.parts) else None

    def _each(self, ask: Callable[[Fitted], Fitted | None]) -> Fitted | None:
        found = [each for part in self.parts if (each := ask(part))]
        if len(found) < len(self.parts):
            return None
        return self if found == [*self.parts] else replace(self, parts=found)

    def values(self, points: FloatArray) -> FloatArray:
        return np.concatenate([part.values(points) for part in self.parts])

    def decision_values(self) -> Fitted | None:
        return self._each(lambda part: part.decision_values())

    def scores(self) -> Fitted | None:
        return self._each(lambda part: part.scores())

    def probabilities(self) -> Fitted | None:
        return self._each(lambda part: part.probabilities())

    def noise(self) -> FloatArray:
        return np.concatenate([part.noise() for part in self.parts])

    def resolution(self) -> Resolution:
        x, has_knots, length_scale, panels = zip(*(p.resolution() for p in self.parts), strict=True)
        return Resolution(np.concatenate(x), any(has_knots), min(length_scale), max(panels))

    def slopes(self) -> FloatArray | None:
        return self._joined(lambda part: part.slopes())

    def slope_errors(self) -> FloatArray | None:
        return self._joined(lambda part: part.slope_errors())

    def coefficients(self) -> FloatArray | None:
        return self._joined(lambda part: part.coefficients())

    def estimators(self) -> list[Any]:
        return [each for part in self.parts for each in part.estimators()]

    def extras(self) -> dict[str, FloatArray]:
        names = {name for part in self.parts for name in part.extras()}
        each = [(part.extras(), np.full(len(part.status), np.nan)) for part in self.parts]
        return {name: np.concatenate([had.get(name, nan) for had, nan in each]) for name in names}

    def solution(self) -> Solution:
        return Solution(*np.hstack([part.solution() for part in self.parts]))

    def support(self) -> BoolArray:
        return np.concatenate([part.support() for part in self.parts])


def read_results(
    results: Sequence[Any], sample: Sample, learner: Learner[Any], status: IntArray, own: Named
) -> OwnFit:
    """`results` has one entry for the whole path, or one for each λ. So may a list in it."""
    if "lambdas" in own.asked and isinstance(results[0], list):
        (results,) = results
        require(
            len(results) == len(status),
            f"returned a list of {len(results)}. Expected an entry for each λ, so {len(status)}",
        )
    parts = [
        _Reader(sample, learner, grades, own).read(result)
        for result, grades in zip(results, np.split(status, len(results)), strict=True)
    ]
    if len(parts) == 1:
        return parts[0]
    whole = Stacked(sample, parts)
    return OwnFit(sample, whole, whole.extras(), whole.slope_errors(), machine=whole)


@dataclass
class _Reader:
    """Of one result, which stands for the fits that have these statuses."""

    sample: Sample
    learner: Learner[Any]
    status: IntArray
    own: Named

    @property
    def columns(self) -> int:
        return int(self.learner.decision.boundaries().shape[1] - 1)

    def read(self, result: Any) -> OwnFit:
        given = dict(result) if isinstance(result, Mapping) else {"f": result}
        numbers = {key: self._number(key, given.pop(key)) for key in {*given} - {*KEYS}}
        require(
            {*given} - {"beta_se", "probability"} in ({"f"}, {"beta", "intercept"}),
            f"returned a dict with the keys {sorted(map(str, [*given, *numbers]))}. {KINDS}",
        )
        dimension = self.sample.x.shape[1]
        if "f" in given:
            inner, machine = self._classifier(given["f"])
        else:
            beta = self._array(given["beta"], '"beta"', dimension)
            level = self._array(given["intercept"], '"intercept"')
            inner, machine = LinearRule(self.sample, self.status, beta, level), None
        fit = OwnFit(self.sample, inner, numbers, machine=machine)
        if "beta_se" in given:
            fit.errors = self._array(given["beta_se"], '"beta_se"', dimension)
        if "probability" in given:
            fit.probability = self._probability(given["probability"])
        fit.status = fit.grades = self._grades(fit)
        return fit

    def _grades(self, fit: OwnFit) -> IntArray:
        """A part may have had no solution, and the function have done without it."""
        exists = np.isfinite(fit.at_sample()).all(axis=(1, 2))
        unsolved = self.status == Status.NOT_SEPARABLE
        require(exists.all() or unsolved.all(), "returned a fit that is NaN or infinite")
        if not exists.all():
            return self.status
        return np.where(unsolved, Status.NO_CERTIFICATE.value, self.status)

    def _number(self, key: Any, value: Any) -> FloatArray:
        slip = get_close_matches(str(key).lower(), KEYS[1:], n=1, cutoff=0.87)
        values = np.asarray(value if np.isscalar(value) or hasattr(value, "__len__") else None)
        fits = values.dtype.kind in "biuf" and values.shape in ((), self.status.shape)
        require(
            fits and not slip and isinstance(key, str),
            f'returned the unknown key "{key}". '
            + (f'Did you mean "{slip[0]}"? ' if slip else "")
            + f"Any key but {', '.join(KEYS)} must hold one number, or one for each λ",
        )
        return np.broadcast_to(values, self.status.shape).astype(float)

    def _array(self, given: Any, what: str, *length: int, columns: int = 0) -> FloatArray:
        """With the axes (fit, *length, column). A lone fit or column needs no axis."""
        fits, columns = len(self.status), columns or self.columns
        try:
            values = np.array(given, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"returned a {type(given).__name__} as {what}, not numbers") from None
        shape = (fits, *length, columns)
        if [size for size in values.shape if size != 1] == [size for size in shape if size != 1]:
            return values.reshape(shape)
        names = ["λ"] * (fits > 1 or "lambdas" in self.own.asked)
        wanted = [fits] * len(names) + [*length] + [columns] * (columns > 1)
        names += ["point" if "function" in what else "feature"] * len(length)
        names += ["class"] * (columns > 1)
        raise InputError(
            f"returned {what} with the shape {values.shape}. Expected {tuple(wanted)}"
            + (f", with the axes ({', '.join(names)})" if names else ", which is one number")
        )

    def _function(self, function: Any, what: str, columns: int = 0) -> Function:
        def values(points: FloatArray) -> FloatArray:
            try:
                with seeded_globally(self.sample.random_state + 1):
                    found = function(points.copy())
            except Exception as error:
                raise InputError(
                    f"returned {what} that raised {self.own.describe(error)}"
                ) from error
            return self._array(found, f"{what} whose values come", len(points), columns=columns)

        return Function(self.sample, self.status, values)

    def _probability(self, function: Any) -> Fitted:
        require(callable(function), 'returned a "probability" that is no function of x')
        classes = self.learner.recipe.classes
        own = self._function(function, "a function for p", 1 if classes == 2 else classes)
        p = own.values(self.sample.x)
        require(
            p.min() >= -1e-9 and p.max() <= 1 + 1e-9,
            f'returned a "probability" that runs from {p.min():g} to {p.max():g}',
        )
        if classes > 2:
            return own
        return replace(own, function=lambda points: own.values(points) * [-1, 1] + [1, 0])

    def _classifier(self, given: Any) -> tuple[Fitted, Fitted | None]:
        fits = getattr(given, "fits_", given)
        if hasattr(machine := getattr(fits, "_fitted", None), "sample"):
            assert isinstance(machine, Fitted)
            return self._machine(machine, fits._decision), machine
        if hasattr(given, "predict"):
            require(
                len(self.status) == 1,
                "returned one estimator for the whole path. Return a list with one for each λ, or "
                "take lam in place of lambdas",
            )
            classes = self.learner.recipe.classes
            fitted = estimator_fit(self.sample, given, classes, signed=True)
            # A loss is taken of decision values, and not of classes.
            return (fitted.scores() if self.learner.recipe.loss else None) or fitted, None
        function = getattr(given, "decision_function", given)
        require(callable(function), f"returned a {type(given).__name__}. {KINDS}")
        return self._function(function, "a function"), None

    def _machine(self, machine: Fitted, decision: Any) -> Fitted:
        fits, dimension = len(machine.status), machine.sample.x.shape[1]
        require(
            fits == len(self.status),
            f"returned a path of {fits} fits. Expected {len(self.status)}, one for each λ that it "
            "was given",
        )
        require(
            dimension == self.sample.x.shape[1],
            f"returned fits on {dimension} columns, and x has {self.sample.x.shape[1]}. Return a "
            "function that takes all of x, or beta with zeros for the columns left out",
        )
        columns = decision.boundaries().shape[1] - 1
        if columns == self.columns and not isinstance(decision, Votes):
            return machine

        def by_class(points: FloatArray) -> FloatArray:
            """A class that the sample lacks is never predicted."""
            f = decision.shown(machine.values(points))
            f = np.stack([-f, f], axis=-1) if f.ndim == 2 else f
            if self.columns == 1:
                return np.asarray(f[..., 1:] - f[..., :1])
            lacking = (f.min(axis=-1, keepdims=True) - 1).repeat(self.columns - f.shape[-1], -1)
            return np.concatenate([f, lacking], axis=-1)

        return Function(self.sample, machine.status, by_class)
