"""A new source or learner is one class and a registry line. A new field is one declaration."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.stats import norm

import svmstudy
from helpers import study
from svmstudy import InputError, Status, analysis
from svmstudy.learners import LEARNERS, Fitted, Learner
from svmstudy.measures import MEASURES
from svmstudy.measures.base import measure
from svmstudy.measures.needs import TWO_CLASSES
from svmstudy.sources import SOURCES, Sampling, Source


class Shifted:
    def labelled(self, n, rng):
        labels = rng.integers(2, size=n)
        return rng.normal(2 * labels - 1)[:, None], labels


@dataclass(frozen=True, eq=False)
class Labelled(Source):
    given: Shifted
    sampling: Sampling

    @classmethod
    def of(cls, given, sampling):
        return cls(given, sampling) if hasattr(given, "labelled") else None

    def draw(self, n, rng):
        return self.given.labelled(n, rng)

    def test_points(self, count, rng):
        x, labels = self.draw(count, rng)
        return x, np.eye(2)[labels]


class NearestMean(Learner):
    scheme = "nearest_mean"

    class Midpoint(Fitted):
        def __init__(self, sample):
            self.sample, self.status = sample, np.array([Status.NO_CERTIFICATE])
            self.means = [sample.x[sample.labels == label].mean() for label in (0, 1)]

        def values(self, points):
            return ((points - np.mean(self.means)) * np.diff(self.means))[None]

    def fit(self, samples, path):
        return [self.Midpoint(sample) for sample in samples]


@pytest.fixture
def registered():
    SOURCES.append(Labelled)
    LEARNERS.append(NearestMean)
    yield
    SOURCES.remove(Labelled)
    LEARNERS.remove(NearestMean)
    MEASURES.pop("positive_share", None)


def test_a_source_of_labels_alone_runs_with_the_fields_that_need_no_p(registered, run, tmp_path):
    method = {"kernel": "linear", "n_lambda": 1, "metrics": ["default", "cv_error"]}
    scenario = svmstudy.load_scenario(study(method, {"name": Shifted}, n=400))
    dataset = run(scenario, tmp_path / "s.zarr")["d/m"].to_dataset()
    assert not {"excess_risk", "l2_squared", "gckl_design"} & {*dataset}
    assert analysis.summarize(dataset, "risk")["estimate"] == pytest.approx(norm.cdf(-1), abs=0.01)
    again = svmstudy.replay(tmp_path / "s.zarr", "m", n=400, replicate=1, scenario=scenario)
    assert again["risk"] == dataset["risk"].sel(n=400, replicate=1)
    with pytest.raises(InputError, match="it needs a distribution whose p is known"):
        svmstudy.check(study(method | {"metrics": "excess_risk"}, {"name": Shifted}))


def test_a_new_learner_and_a_new_field_are_stored_and_scored_exactly(registered, run):
    @measure("share of positive labels", needs=[TWO_CLASSES], better=None)
    def positive_share(trial):
        return np.full(len(trial.fitted.status), trial.labels.mean())

    method = {"multiclass": "nearest_mean", "n_lambda": 1, "metrics": ["default", "positive_share"]}
    scenario = study(method, {"p": "x"}, n=50)
    dataset = run(scenario)["d/m"].sel(n=50, replicate=1)
    x, labels = svmstudy.load_scenario(scenario).groups[0].replicate(0, 50, 1).sample[:2]
    cut = (x[labels == 0].mean() + x[labels == 1].mean()) / 2
    assert [*dataset] == ["risk", "excess_risk", "train_error", "status", "positive_share"]
    assert dataset["excess_risk"].values == pytest.approx((cut - 0.5) ** 2)
    assert dataset["positive_share"] == labels.mean()
