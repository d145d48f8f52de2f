"""Plots that take and return Matplotlib axes."""

from .figures.coefficients import coefficient_paths, selection_shares
from .figures.curves import bias_variance, mean_curve
from .figures.fits import decision_regions, fitted
from .figures.scores import chosen, heat_map, rates, sweep, tuning_curves

__all__ = [
    "bias_variance",
    "chosen",
    "coefficient_paths",
    "decision_regions",
    "fitted",
    "heat_map",
    "mean_curve",
    "rates",
    "selection_shares",
    "sweep",
    "tuning_curves",
]
