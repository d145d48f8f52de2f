"""Reads the pickled fits of releases 1 and 2, which name classes that have since gone.

This module stands in for each of their modules. Its classes only gather what was pickled, and
`Fits` turns that into the plain data of today's pickles. Those pickles also name the losses, the
kernels, `Sample`, `Solutions` and `gram_for`, which must stay where they are.
"""

import sys
from typing import Any, NamedTuple

FITS_VERSION = 3  # of the data that `svmstudy.Fits` pickles
FORMER_MODULES = (
    "solvers.fits",
    "solvers.rules",
    "learners.path",
    "learners.expansion",
    "learners.linear_fits",
    "learners.rules",
)
sys.modules.update({f"svmstudy.{name}": sys.modules[__name__] for name in FORMER_MODULES})


class Gathered:
    """Takes whatever attributes the pickle gives it."""


class Sign(Gathered): ...


class Largest(Gathered): ...


class Votes(Gathered): ...


class Expansion(Gathered): ...


class Basis(Gathered): ...


class LinearFits(Gathered): ...


class Column(NamedTuple):
    beta: Any
    centre: Any
    level: Any
    support: Any
    objective: Any
    gap: Any
    status: Any


class Fits:
    def __setstate__(self, state: dict[str, Any]) -> None:
        from . import fits  # not at the top, since `import svmstudy` must stay quick

        path = state["_expansion"]
        rule = state.get("_rule") or path.rule
        x = path.sample.x if hasattr(path, "sample") else path.x
        restored: Any = self
        restored.__class__ = fits.Fits
        restored.__setstate__(
            state
            | {
                "version": FITS_VERSION,
                "dimension": x.shape[1],
                "decision": (type(rule).__name__.lower(), vars(rule)),
                "terms": _terms(path),
                "noise": 0.0 * state["status"],  # so that they predict as they did
            }
        )


def _terms(path: Any) -> list[dict[str, Any]]:
    from .kernels.polynomial import Polynomial
    from .learners.kernel_fits import kernel_as_data

    if isinstance(path, LinearFits):
        columns = vars(path)["columns"]
        return [{"beta": c.beta, "centre": c.centre, "level": c.level} for c in columns]
    if hasattr(path, "basis"):
        _, kernel, x, _, operator = path.basis.make_gram.args
        solved, described = path.solved, kernel_as_data(kernel.centred(x))
    else:
        kernel, x, operator, solved = path.kernel, path.x, path.operator, path
        described = kernel_as_data(kernel)
        if type(kernel) is Polynomial and kernel.degree == 1:  # release 1 did not centre it
            described = {"centre": 0 * x[0], "offset": kernel.offset}
    function = {"coef": solved.coef, "intercept": solved.intercept}
    return [{"kernel": described, "operator": operator, "x": x} | function]
