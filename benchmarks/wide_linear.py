"""Single linear fits with many variables or many classes, beside scikit-learn."""

import numpy as np
from random_problems import Task, compare, print_columns
from scipy.spatial.distance import pdist

CASES = [
    ("linear_hinge", 1191, 464, 2),
    ("linear_hinge", 5000, 1000, 2),
    ("squared_hinge", 5000, 1000, 2),
    ("logistic", 5000, 1000, 2),
    ("logistic", 5000, 140, 2),
    ("logistic", 400, 700, 2),
    ("crammer_singer", 5000, 5, 10),
    ("crammer_singer", 5000, 20, 10),
    ("crammer_singer", 5000, 100, 10),
]


def gaussian_classes(kind: str, n: int, dimension: int, classes: int) -> Task:
    rng = np.random.default_rng(0)
    y, means = rng.choice(classes, n), rng.normal(size=(classes, dimension))
    x = rng.normal(size=(n, dimension)) + means[y] * 3 / pdist(means).mean()
    x *= np.exp(0.3 * rng.normal(size=dimension))
    return Task(kind, x, y, np.full(1, 0.1), remark="3 apart")


if __name__ == "__main__":
    print_columns()
    for case in CASES:
        compare("", gaussian_classes(*case))
