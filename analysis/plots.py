"""Plots that take and return Matplotlib axes."""

from .figures.fits import decision_regions, fitted
from .figures.scores import chosen, heat_map, rates, sweep, tuning_curves

__all__ = ["chosen", "decision_regions", "fitted", "heat_map", "rates", "sweep", "tuning_curves"]
