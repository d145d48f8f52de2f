"""The meanings of names in release 1's stores and in datasets made by hand, which state none.

This is the one place that goes by a name. It is frozen: a new field or part states its meaning
in the store.
"""

from typing import Any

PARTS_BY_PREFIX = {
    "dist": "distribution",
    "design": "design",
    "cost": "cost",
    "loss": "loss",
    "est": "estimator",
}
PENALTY_NAMES = ("lam", "n_lambda", "C", "scale", "decay")

# Integrals against the true p. Lower is better.
INTEGRALS = {
    "risk": "risk",
    "excess_risk": "excess risk",
    "excess_risk_no_majority": "excess risk where no class reaches 1/2",
    "excess_surrogate_risk": "excess risk in the method's own loss",
    "gckl": "hinge risk (GCKL)",
    "l2_squared": "squared L2 distance from the target",
    "sup_error": "largest distance from the target",
}
# The title, whether it uses the true p, and which way is better.
OTHER_FIELDS = {
    "gckl_design": ("hinge risk (GCKL) at the sample's points", True, "lower"),
    "train_error": ("training error", False, "lower"),
    "n_support": ("number of support vectors", False, None),
    "norm2": ("squared norm of the fit", False, None),
    "objective": ("training objective", False, None),
    "gap": ("relative duality gap", False, None),
    "cv_loss": ("cross-validated loss", False, "lower"),
    "cv_error": ("cross-validated error", False, "lower"),
    "loo_loss": ("leave-one-out loss", False, "lower"),
    "loo_error": ("leave-one-out error", False, "lower"),
    "status": ("status of the fit", False, None),
}


def part_and_name(coordinate: str, method: dict[str, Any]) -> tuple[str | None, str]:
    """`method` is the spec's table. A kernel's grids have no prefix, so only it can tell them."""
    in_kernel = method.get("kernel", {}).get(coordinate)
    if isinstance(in_kernel, list) and len(in_kernel) > 1:
        return "kernel", coordinate
    if coordinate in PENALTY_NAMES:
        return "penalty", coordinate
    prefix, _, name = coordinate.partition("_")
    if name and prefix in PARTS_BY_PREFIX:
        return PARTS_BY_PREFIX[prefix], name
    return "kernel" if coordinate == "sigma" else None, coordinate


def role(part: str | None, name: str) -> str:
    if part is None:
        return "kept" if name in ("n", "replicate") else "tuned"
    return "kept" if part in ("distribution", "design", "cost", "loss") else "tuned"


def measure(field: str, has_sobol_points: bool) -> tuple[str, bool | None, str | None, bool]:
    if field in INTEGRALS:
        return INTEGRALS[field], True, "lower", has_sobol_points
    if field in OTHER_FIELDS:
        return *OTHER_FIELDS[field], False
    return field, None, None, has_sobol_points  # an own metric is an integral too
