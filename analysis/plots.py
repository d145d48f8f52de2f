"""Plots that take and return Matplotlib axes."""

from .figures.fits import (
    bias_variance,
    coefficient_paths,
    decision_regions,
    fitted,
    mean_curve,
    selection_shares,
)
from .figures.ranks import critical_difference
from .figures.scores import chosen, heat_map, rates, sweep, tuning_curves

__all__ = [
    "bias_variance",
    "chosen",
    "coefficient_paths",
    "critical_difference",
    "decision_regions",
    "fitted",
    "heat_map",
    "mean_curve",
    "rates",
    "selection_shares",
    "sweep",
    "tuning_curves",
]
