"""One number of decimals for all the means of a metric."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from .entries import Entry
from .layout import Cell

MOST_DECIMALS = 15
NOTHING = "–"


class Digits(NamedTuple):
    scale: float
    decimals: int

    def text(self, value: float) -> str:
        value *= self.scale
        if not math.isfinite(value):
            return NOTHING if math.isnan(value) else "∞" if value > 0 else "-∞"
        return f"{value:z.{self.decimals}f}" if abs(value) < 1e12 else f"{value:.2e}"

    def cell(self, estimate: float, se: float, bold: bool = False, mark: str = "") -> Cell:
        return Cell(self.text(estimate), self.text(se) if math.isfinite(se) else "", bold, mark)


def decimals_for(entries: Sequence[Entry], scale: float) -> int:
    """Enough for a digit of each standard error, up to five digits of a middling mean."""
    means = [abs(e.estimate) * scale for e in entries if math.isfinite(e.estimate) and e.estimate]
    errors = [e.se * scale for e in entries if e.se > 1e-12 * abs(e.estimate)]
    if not means or (not errors and all(mean % 1 == 0 for mean in means)):
        return 0
    leading = _first_place(median(means))
    wanted = min(_first_place(min(errors)), leading + 4) if errors else leading + 2
    return min(max(wanted, 0), MOST_DECIMALS)


def _first_place(value: float) -> int:
    """The decimal place of the first digit."""
    return -int(f"{value:.1e}".partition("e")[2])
