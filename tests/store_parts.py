"""What the tests of `merge` and `drop` share."""

import itertools
import json
import os

import pytest

from helpers import contents, study

SVM = {"loss": "hinge", "kernel": {"name": "gaussian", "sigma": [0.1, 0.2]}, "n_lambda": [1, 0.1]}
RIDGE = {"loss": "squared", "kernel": "linear", "n_lambda": [1, 0.1]}
TENT, SWEPT = {"name": "tent"}, {"p": "a * x^2", "parameters": {"a": [0.8, 1]}}


def plan(methods=None, distributions=None, **top):
    sections = {"methods": methods or {"m": SVM}, "distributions": distributions or {"d": TENT}}
    return study(points=64) | sections | top


def parsed(store):
    files = contents(store)
    return {k: json.loads(v) if k.endswith(".json") else v for k, v in files.items()}


def killed(survived, work):
    """Lets so many renames through. False if the work needed no more."""
    renames = itertools.count()

    def crashing(rename):
        def renamed(*paths):
            if next(renames) == survived:
                raise SystemExit
            rename(*paths)

        return renamed

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, crashing(getattr(os, name)))
        try:
            work()
        except SystemExit:
            return True
    return False
