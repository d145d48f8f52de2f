"""The key `test`: samples from one population, and scores on another."""

import json

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit, ndtr

import svmstudy
from helpers import assert_same_results, group_of, scored, study
from svmstudy import InputError, analysis, load_scenario
from svmstudy.analysis import plots
from svmstudy.sources import Source
from svmstudy.sources.shifted import OF_TRAINING

LINEAR = {"loss": "logistic", "kernel": "linear", "n_lambda": 0.1}
FIELDS = ["risk", "excess_risk", "beta", "intercept"]
PROBIT = {"p": "ndtr(a * x1)", "parameters": {"a": 2}, "dimension": 2, "design": "norm"}
PAIR = {"name": "gaussians", "means": [[0, 0], [1.5, 1]]}
LAWS = {"classes": [{"design": "norm"}, {"design": {"name": "norm", "loc": 2}}]}


class Blob:
    def __init__(self, shift=1.0, spread=1.0):
        self.shift, self.spread = shift, spread

    def sample(self, n, rng):
        y = rng.integers(2, size=n)
        return self.spread * rng.normal(size=n) + self.shift * y, y


def with_own_test(x, test=0.5):
    return np.full(len(x), test)


# Each with the population that its test describes.
SHIFTS = [
    (PROBIT, {"parameters": {"a": 1}}, PROBIT | {"parameters": {"a": 1}}),
    (PROBIT, {"p": "ndtr(a * x2 + 1)"}, PROBIT | {"p": "ndtr(a * x2 + 1)"}),
    (PROBIT, {"design": "uniform"}, PROBIT | {"design": "uniform"}),
    (PROBIT, {"where": "x1 > a - 1"}, PROBIT | {"where": "x1 > a - 1"}),
    (PROBIT, {"name": "twonorm", "a": 1}, {"name": "twonorm", "a": 1, "dimension": 2}),
    (PAIR, {"shares": [0.9, 0.1]}, PAIR | {"shares": [0.9, 0.1]}),
    (PAIR, {"correlation": {"name": "ar1", "rho": 0.5}}, None),
    (LAWS, {"shares": [0.9, 0.1]}, None),
    (LAWS, {"classes": [{"design": "norm"}, {"design": "laplace"}]}, None),
    ({"name": "tsybakov", "alpha": 2, "boundary": 0.3}, {"alpha": 1}, None),
    ({"name": "tsybakov", "alpha": 2}, {"name": "tsybakov", "boundary": 0.3}, None),
    ({"name": "tent", "design": {"name": "beta", "a": 1, "b": 3}}, {"name": "tsybakov"}, None),
    ({"name": Blob, "shift": 3}, {"spread": 2}, None),
]


@pytest.mark.parametrize(("training", "test", "alone"), SHIFTS)
def test_samples_are_those_without_test_and_scores_those_of_its_population(training, test, alone):
    extras = {"noise_features": 1, "label_noise": 0.1, "cost": {"false_negative": 3}}
    shifted = group_of(training | extras | {"test": test}, tuning_n=20)
    plain, scoring = (
        group_of(each | extras, tuning_n=20) for each in (training, alone or training | test)
    )
    ours, theirs = shifted.replicate(0, 30, 1), plain.replicate(0, 30, 1)
    np.testing.assert_equal(ours.sample[:3], theirs.sample[:3])
    np.testing.assert_equal((ours.tuning_set, ours.folds), (theirs.tuning_set, theirs.folds))
    np.testing.assert_equal(ours.unlabelled_points(9), theirs.unlabelled_points(9))
    wanted = scoring.distribution.source(0)
    np.testing.assert_equal(ours.test_points, wanted.test_set(ours))
    assert not np.array_equal(np.hstack(ours.test_points), np.hstack(theirs.test_points))
    if not shifted.has_own_code:  # the stored form reads back as the same population
        stored = json.loads(shifted.distribution.text)
        again = group_of(stored, tuning_n=20)
        assert again.distribution.text == shifted.distribution.text
        np.testing.assert_equal(again.replicate(0, 30, 1).test_points, ours.test_points)


def test_in_one_dimension_the_risk_is_the_integral_over_the_test_population():
    test = {"design": {"name": "norm", "loc": 1, "scale": 0.5}, "p": "expit(4 * x - 2)"}
    population = {"p": "expit(4 * x)", "design": "norm", "test": test}
    found, x, _ = scored(
        LINEAR | {"metrics": [*FIELDS, "l2_squared", "gckl_design"]}, population, 50
    )
    slope, intercept = found["beta"][0, 0], found["intercept"][0]

    def mean(function, *cuts):
        density = stats.norm(1, 0.5).pdf
        return integrate.quad(lambda t: function(t) * density(t), -5, 7, points=cuts)[0]

    def wrong(t, cut):
        return expit((4 * t - 2) * (-1 if t > cut else 1))

    cut = -intercept / slope
    risk, least = mean(lambda t: wrong(t, cut), cut), mean(lambda t: wrong(t, 0.5), 0.5)
    assert found["risk"] == pytest.approx(risk, rel=1e-5)
    assert found["excess_risk"] == pytest.approx(risk - least, rel=1e-4)
    distance = mean(lambda t: (slope * t + intercept - (4 * t - 2)) ** 2, 0)
    assert found["l2_squared"] == pytest.approx(distance, rel=1e-3)
    # The labels at the design points follow the training p.
    f, p = slope * x[:, 0] + intercept, expit(4 * x[:, 0])
    hinge = p * np.maximum(1 - f, 0) + (1 - p) * np.maximum(1 + f, 0)
    assert found["gckl_design"] == pytest.approx(hinge.mean())


def test_under_label_shift_and_costs_a_linear_rule_has_its_closed_form_risk():
    population = PAIR | {"cost": {"false_negative": 4}, "test": {"shares": [0.9, 0.1]}}
    found, *_ = scored(LINEAR | {"metrics": [*FIELDS, "cv_error"]}, population, 40)
    beta, mean = found["beta"][0], np.array([1.5, 1])
    low, high = (np.array([0, beta @ mean]) + found["intercept"][0]) / np.linalg.norm(beta)
    assert found["risk"] == pytest.approx(0.9 * ndtr(low) + 0.4 * ndtr(-high), rel=1e-12)
    distance = np.linalg.norm(mean)
    cut = distance / 2 + np.log(0.9 / 0.4) / distance
    least = 0.9 * ndtr(-cut) + 0.4 * ndtr(cut - distance)
    assert found["risk"] - found["excess_risk"] == pytest.approx(least, rel=1e-12)
    del population["test"]
    unshifted, *_ = scored(LINEAR | {"metrics": [*FIELDS, "cv_error"]}, population, 40)
    np.testing.assert_equal(found["beta"], unshifted["beta"])
    np.testing.assert_equal(found["cv_error"], unshifted["cv_error"])


def test_a_training_grid_is_shared_and_a_test_grid_is_a_dimension_of_its_own():
    population = {"name": "tsybakov", "alpha": [1, 2], "test": {"boundary": [0.3, 0.5]}}
    spec = group_of(population).distribution
    assert spec.axes == {"dist_alpha": (1, 2), "test_dist_boundary": (0.3, 0.5)}
    risks = [spec.source(cell).least_risk for cell in range(4)]
    assert risks == pytest.approx([1 / 4, 1 / 4, 1 / 6, 1 / 6])
    assert len({*map(spec.sampling_key, range(4))}) == 2


def test_a_sweep_of_the_test_shares_changes_no_sample():
    group = group_of(PAIR | {"constants": {"s": [0.1, 0.3]}, "test": {"shares": ["1 - s", "s"]}})
    for cell, share in enumerate([0.1, 0.3]):
        replicate = group.replicate(cell, 20, 0)
        np.testing.assert_equal(replicate.sample.x, group_of(PAIR).replicate(0, 20, 0).sample.x)
        assert replicate.test_points[1][:, 1].mean() == pytest.approx(share, abs=1e-3)


def test_each_member_of_a_source_is_known_to_speak_of_the_samples_or_of_the_test():
    """A new member is the test population's, unless it is added to OF_TRAINING."""
    of_test = """test_points test_set test_batches projected even_points p_at_quantiles mixture
        bayes_rule probed_p probes scoring least_risk probabilities informative_columns
        informative_points linear_forms distances"""
    of_both = "of training knows_p dimension classes cost cautions breaches facts"
    members = {name for name in vars(Source) if not name.startswith("_")}
    assert members - OF_TRAINING == {*of_test.split(), *of_both.split()}


def test_a_parameter_of_your_own_called_test_is_still_yours():
    source = group_of({"name": with_own_test, "test": 0.2}).distribution.source(0)
    assert source.least_risk == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("population", "test", "words"),
    [
        (PROBIT, {}, "give the keys that differ"),
        (PROBIT, 3, "expected a table"),
        (PROBIT, {"cost": {"false_negative": 2}}, '"cost" belongs to the distribution'),
        (PROBIT, {"label_noise": 0.1}, '"label_noise" belongs to the distribution'),
        (PROBIT, {"desing": "norm"}, 'Did you mean "design"'),
        (PROBIT, {"dimension": 3}, "has the dimension 3, and the training one has 2"),
        (PROBIT, {"p": ["0.2", "0.3", "0.5"]}, "has 3 classes"),
        (PROBIT, {"p": "x1"}, "in the test population, probabilities must lie in"),
        (PROBIT, {"parameters": {"b": 1}}, 'no formula names the parameter "b"'),
        (PROBIT, {"data": "sklearn:iris"}, "only a table can be tested on a table"),
        (PAIR, {"design": "norm"}, "sets its own design"),
        (PAIR, {"p": "expit(x1)"}, 'needs a "design"'),
        ({"name": "tent"}, {"name": Blob}, "known in both populations"),
    ],
)
def test_a_test_population_that_cannot_be_is_refused(population, test, words):
    with pytest.raises(InputError, match=words):
        group_of(population | {"test": test})


def test_a_kernel_must_be_defined_on_both_populations():
    wide, unit = ({"p": "expit(x)", "design": design} for design in ("norm", "uniform"))
    for training, test in ((wide, unit), (unit, wide)):
        with pytest.raises(InputError, match=r"\[0, 1\]"):
            load_scenario(study(None, training | {"test": {"design": test["design"]}}))


def moving(loc, a=4, **method):
    test = {"design": {"name": "norm", "loc": loc}}
    population = {"p": "expit(a * x)", "parameters": {"a": a}, "design": "norm", "test": test}
    return study(LINEAR | method, population)


@pytest.mark.filterwarnings("error:this replay does not reproduce")
def test_a_study_grows_along_its_test_grid_and_replays(run, tmp_path):
    run(moving(1), store := tmp_path / "grown.zarr")
    run(moving([0, 1], [2, 4]), store)
    tree = run(moving([0, 1], [2, 4]), whole := tmp_path / "whole.zarr")
    assert_same_results(store, whole)
    cell = {"n": 20, "replicate": 1, "dist_a": 4, "test_design_loc": 1}
    assert svmstudy.replay(store, "m", **cell)["risk"] == tree["d/m"]["risk"].sel(cell)
    assert len(np.unique(tree["d/m"]["bayes_risk"])) == 4


def test_what_a_stored_test_inherited_is_not_taken_for_the_default(run, tmp_path):
    population = {"name": "tsybakov", "alpha": 2, "test": {"boundary": 0.4}}
    run(study(LINEAR, population), store := tmp_path / "s.zarr")
    population["test"]["alpha"] = [1, 3]
    with pytest.raises(InputError, match=r"distribution\.test\.alpha: stored"):
        run(study(LINEAR, population), store)


def test_every_output_says_that_scores_were_taken_on_the_test_population(run, tmp_path):
    tree = run(moving(1), store := tmp_path / "s.zarr")
    for table in (analysis.summary_table(tree), analysis.paper_table(tree)):
        for form in ("text", "latex", "csv", "json"):
            assert "the test population" in table.render(form)
    analysis.export(store, tmp_path / "all.csv")
    assert "the test population" in (tmp_path / "all.csv").read_text()
    analysis.report(store, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "for the test, x was normal (loc = 1)" in page
    assert "The class probability p(x) in the test population" in page
    assert "on the test population" in plots.rates(tree["d/m"], "risk").get_ylabel()
