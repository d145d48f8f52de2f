"""What a group's scores are taken on, where it is not an integral against a known p."""

from typing import NamedTuple

import xarray as xr

from .meanings import measure_of


class Scoring(NamedTuple):
    """`basis` finishes "scored on …". `note` is for any table, and may name the `points`."""

    basis: str
    knows_p: bool
    note: str


# By the group attribute `scoring`.
SCORINGS = {
    "labels": Scoring(
        "test labels",
        False,
        "p is unknown, so scores use the labels of {points:,} test points, new for each replicate",
    ),
    "table": Scoring(
        "held-out rows of one table",
        False,
        "scores use the labels of the rows held out from each sample. A standard error is that of "
        "resampling this table of {rows:,} rows, and does not cover how another table would differ",
    ),
    "draws": Scoring(
        "fresh draws", True, "scores use p at {points:,} test points, new for each replicate"
    ),
    "covariates": Scoring(
        "all rows of one table",
        True,
        "the population of x is a table of {rows:,} rows, and scores are exact sums over them",
    ),
    "covariates_and_noise": Scoring(
        "all rows of one table",
        True,
        "the population of x is a table of {rows:,} rows, and scores are sums over them, with "
        "noise features that are new for each replicate",
    ),
}


def scoring_of(dataset: xr.Dataset) -> Scoring | None:
    return SCORINGS.get(dataset.attrs.get("scoring", ""))


def uses_labels(dataset: xr.Dataset) -> bool:
    scoring = scoring_of(dataset)
    return scoring is not None and not scoring.knows_p


def main_score(dataset: xr.Dataset) -> str:
    return "risk" if uses_labels(dataset) else "excess_risk"


def scoring_note(dataset: xr.Dataset) -> str:
    scoring = scoring_of(dataset)
    return scoring.note.format(**dataset.attrs) if scoring else ""


def scoring_attributes(dataset: xr.Dataset) -> dict[str, object]:
    """Those that a result needs in order to say how it was scored."""
    names = ("scoring", "points", "rows") if scoring_of(dataset) else ()
    return {name: dataset.attrs[name] for name in names if name in dataset.attrs}


def with_basis(dataset: xr.Dataset, metric: str) -> str:
    """For an axis: "risk", or "risk on test labels"."""
    scoring = scoring_of(dataset)
    on_labels = scoring and not scoring.knows_p and measure_of(dataset, metric).oracle is not False
    return f"{metric} on {scoring.basis}" if scoring and on_labels else metric
