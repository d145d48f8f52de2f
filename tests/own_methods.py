"""Functions that stand for a user's own method, and the distributions that they run on."""

import numpy as np
from sklearn.linear_model import RidgeClassifier

TWO = {"name": "twonorm", "dimension": 3}
COSTLY = TWO | {"cost": {"false_negative": 3}}
THREE = {"name": "gaussians", "means": [[0, 0], [2, 0], [0, 2]]}
THREE_COSTLY = THREE | {"cost": [[0, 3, 3], [1, 0, 1], [2, 2, 0]]}
PATH = {"n_lambda": None, "lambda": [0.01, 0.3, 0.1]}


def own(function, **keys):
    return {"loss": None, "kernel": None, "n_lambda": None, "fit": function, **keys}


def ridge(x, y, lam):
    centred = x - x.mean(axis=0)
    beta = np.linalg.solve(centred.T @ centred + len(y) * lam * np.eye(x.shape[1]), centred.T @ y)
    return beta, y.mean() - x.mean(axis=0) @ beta


def as_dict(x, y, lam):
    return dict(zip(["beta", "intercept"], ridge(x, y, lam), strict=True))


def as_function(x, y, lambdas):
    fits = [ridge(x, y, lam) for lam in lambdas]
    return lambda at: [at @ beta + intercept for beta, intercept in fits]


def by_classes(x, y):
    model = RidgeClassifier().fit(x, y)
    return {"beta": model.coef_, "intercept": model.intercept_}
