"""Fits pickled by any release load, and predict as they did. The files must never be made anew.

Each holds the fits, some points, and what that release gave there.
"""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from svmstudy import Fits, InputError, fit_path

DATA = Path(__file__).parents[1] / "data"
RELEASES = sorted(DATA.glob("release*.pickle"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def stored(request):
    return pickle.loads(request.param.read_bytes())


def test_fits_keep_their_fields_and_their_values_also_when_pickled_again(stored):
    for name, (loaded, at, values, fields) in stored["fits"].items():
        for fits in (loaded, pickle.loads(pickle.dumps(loaded))):
            assert type(fits) is Fits
            assert fits.decision_function(at) == pytest.approx(values, abs=1e-10), name
            for field, value in fields.items():
                assert getattr(fits, field) == pytest.approx(value, nan_ok=True), (name, field)


def test_classifiers_predict_and_can_be_fitted_again(stored):
    for model, at, answers in stored["classifiers"].values():
        assert model.predict(at).tolist() == answers.pop("predict").tolist()
        assert hasattr(model, "predict_proba") == ("predict_proba" in answers)
        for method, values in answers.items():
            assert getattr(model, method)(at) == pytest.approx(values, abs=1e-10)
        assert clone(model).fit(at, np.arange(len(at)) % 2).penalty == "l2"


@pytest.mark.slow
def test_they_load_where_nothing_has_been_imported():
    load = "import pickle, sys; [pickle.load(open(path, 'rb')) for path in sys.argv[1:]]"
    assert not subprocess.run([sys.executable, "-c", load, *RELEASES]).returncode


@pytest.mark.parametrize(
    "keys",
    [
        {"kernel": {"name": "gaussian", "sigma": "median"}, "loss": "llw"},
        {"kernel": "linear", "multiclass": "pairwise"},
        {"kernel": "linear", "multiclass": "one_vs_rest", "penalty": "l1"},
    ],
)
def test_a_pickle_names_no_inner_class_and_gives_the_same_bits(keys):
    x = np.random.default_rng(0).normal(size=(30, 2))
    fits = fit_path(x, np.arange(30) % 3, lambdas=[0.1, 0.01], **{"loss": "hinge"} | keys)
    data = pickle.dumps(fits)
    texts = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert {text for text in texts if "svmstudy" in text} == {"svmstudy.fits"}
    assert (pickle.loads(data).decision_function(x) == fits.decision_function(x)).all()


def test_fits_of_a_later_release_are_refused():
    fits = fit_path([0, 1], [-1, 1], loss="hinge", kernel="linear", lambdas=1)
    with pytest.raises(InputError, match="later release"):
        fits.__setstate__(fits.__getstate__() | {"version": 1000})
