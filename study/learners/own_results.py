"""From what a user's function returns to a fitted path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Protocol

import numpy as np

from ..errors import InputError, require
from ..fit_status import Status
from ..numerics import FloatArray, IntArray
from ..randomness import seeded_globally
from ..sources import Sample
from .base import Fitted, Learner
from .decisions import Sign, Votes
from .inputs import signed
from .linear_rules import Affine, LinearRule
from .outside import estimator_fit
from .own_fits import FunctionFit, OwnFit, Stacked
from .wrappers import TiedFit

KEYS = ("f", "beta", "intercept", "beta_se", "probability")
KINDS = (
    "Expected a function of x, what fit_path returns, a fitted estimator, or a dict with "
    '"f" or with "beta" and "intercept"'
)


class SwappedAxes(InputError):
    """An array has the right lengths in the wrong order."""


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def asked(self) -> frozenset[str]: ...

    @property
    def describe(self) -> Callable[[Exception], str]: ...


def read_results(
    results: Sequence[Any], sample: Sample, learner: Learner[Any], status: IntArray, own: Named
) -> OwnFit:
    """`results` has one entry for the whole path, or one for each λ. So may a list in it."""
    if "lambdas" in own.asked and isinstance(results[0], list):
        (results,) = results
        require(
            len(results) == len(status),
            f"{own.name} returned a list of {len(results)}. Expected an entry for each λ, so "
            f"{len(status)}",
        )
    parts = []
    for result, grades in zip(results, status.reshape(len(results), -1), strict=True):
        reader = _Reader(sample, learner, grades, own)
        with reader.blaming():
            parts.append(reader.read(result))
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
        classes = self.learner.recipe.classes
        return 1 if isinstance(self.learner.decision, Sign) else classes

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """A message of this class finishes a sentence that starts with the function's name."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.own.name} "):
                raise
            seen = self.sample.labels[self.sample.in_use]
            absent = np.setdiff1d(range(self.learner.recipe.classes), seen)
            hint = f". This sample has no point of class {absent[0]}" if absent.size else ""
            raise type(error)(f"{self.own.name} {error}{hint}") from error.__cause__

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
            if type(level := given["intercept"]) in (int, float) and not level:
                level = np.zeros((len(self.status), self.columns))
            level = self._array(level, '"intercept"')
            self._require_finite(beta, level)
            inner, machine = LinearRule(self.sample, Affine(beta.mT, level), self.status), None
        fit = OwnFit(self.sample, inner, numbers, machine=machine)
        if "beta_se" in given:
            fit.errors = self._array(given["beta_se"], '"beta_se"', dimension)
        if "probability" in given:
            fit.probability = self._probability(given["probability"])
        fit.status = fit.grades = self._grades(fit)
        return fit

    def _grades(self, fit: OwnFit) -> IntArray:
        """A part may have had no solution, and the function have done without it."""
        unsolved = self.status == Status.NOT_SEPARABLE.value
        if not (unsolved.any() and np.isfinite(fit.at_sample()).all()):
            return self.status
        return np.where(unsolved, Status.NO_CERTIFICATE.value, self.status)

    def _require_finite(self, *arrays: FloatArray) -> None:
        require(
            all(np.isfinite(each).all() for each in arrays)
            or (self.status == Status.NOT_SEPARABLE).all(),
            "returned a fit that is NaN or infinite",
        )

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
        is_swapped = values.size == np.prod(shape)
        raise (SwappedAxes if is_swapped else InputError)(
            f"returned {what} with the shape {values.shape}. Expected {tuple(wanted)}"
            + (f", with the axes ({', '.join(names)})" if names else ", which is one number")
        )

    def _function(self, function: Any, what: str, columns: int = 0) -> FunctionFit:
        def values(points: FloatArray) -> FloatArray:
            with self.blaming():
                try:
                    with seeded_globally(self.sample.random_state + 1):
                        found = function(points.copy())
                except Exception as error:
                    raise InputError(
                        f"returned {what} that raised {self.own.describe(error)}"
                    ) from error
                f = self._array(found, f"{what} whose values come", len(points), columns=columns)
                if not np.isfinite(f).all():  # no solution is no excuse once the sample has values
                    require(points is self.sample.x, f"returned {what} that is NaN or infinite")
                    self._require_finite(f)
                return f

        return FunctionFit(self.sample, self.status, values)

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
            # The study decides what ties, at its own threshold.
            machine = machine.inner if isinstance(machine, TiedFit) else machine
            return self._machine(machine, fits._decision), machine
        if hasattr(given, "predict"):
            require(
                len(self.status) == 1,
                "returned one estimator for the whole path. Return a list with one for each λ, or "
                "take lam in place of lambdas",
            )
            classes = self.learner.recipe.classes
            names, known = getattr(given, "classes_", []), signed(np.arange(classes), classes)
            require(
                np.isin(names, known).all(),
                f"returned an estimator of the classes {names}. Fit it to y as it is given, which "
                f"holds {known}",
            )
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
            f = decision.shown(decision.tied(machine.values(points), machine.noise()))
            f = np.stack([-f, f], axis=-1) if f.ndim == 2 else f
            if self.columns == 1:
                return np.asarray(f[..., 1:] - f[..., :1])
            lacking = (f.min(axis=-1, keepdims=True) - 1).repeat(self.columns - f.shape[-1], -1)
            return np.concatenate([f, lacking], axis=-1)

        return FunctionFit(self.sample, machine.status, by_class)
