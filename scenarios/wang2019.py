"""The method of wang2019.toml."""

from typing import Any

import numpy as np

import svmstudy


def averaged(x: Any, y: Any, batch: int) -> dict[str, Any]:
    """Fit the unpenalised linear SVM on each batch, and average the coefficients."""
    parts = [
        svmstudy.fit_path(
            x[rows], y[rows], loss="hinge", kernel="linear", penalty="none", lambdas=None
        )
        for rows in np.array_split(np.arange(len(y)), max(len(y) // batch, 1))
    ]
    beta = np.mean([part.beta[0] for part in parts], axis=0)
    intercept = np.mean([part.intercept[0] for part in parts])
    total = (intercept + beta.sum()) / np.sqrt(len(beta) + 1)
    return {"beta": beta, "intercept": intercept, "total": total}
