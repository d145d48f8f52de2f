"""Tuning sets and folds, against fits made by hand."""

import numpy as np
import pytest

from helpers import scored, study
from svmstudy import InputError, analysis, fit_path, load_scenario
from svmstudy.experiment.block import Outcome, compute_block

N_LAMBDAS = np.array([2**-4, 2**-10])
HELD_OUT = {"metrics": ["default", "tuning_error", "tuning_loss"]}


def replicate_of(method, distribution=None, n=40, **top):
    return load_scenario(study(method, distribution, n=n, **top)).groups[0].replicate(0, n, 0)


def test_tuning_fields_are_means_over_another_sample():
    fields, x, labels = scored(HELD_OUT, None, 40, tuning_n="2.5*n")
    held_x, held_labels = replicate_of(HELD_OUT, tuning_n="2.5*n").tuning_set
    assert len(held_x) == 100
    assert not np.isin(held_x, x).any()
    np.testing.assert_array_equal(x, replicate_of(None).sample.x)
    fits = fit_path(x, labels, loss="hinge", kernel="spline", lambdas=N_LAMBDAS / 40)
    margins = fits.decision_function(held_x) * (2 * held_labels - 1)
    assert fields["tuning_error"] == pytest.approx((margins < 0).mean(axis=1))
    assert fields["tuning_loss"] == pytest.approx(np.maximum(1 - margins, 0).mean(axis=1))


def test_a_large_tuning_set_estimates_the_risk_under_costs_and_bias():
    population = {"p": "x^2", "cost": {"false_negative": 3}, "sampling_shares": [0.2, 0.8]}
    fields = scored(HELD_OUT, population, 40, tuning_n=200_000)[0]
    assert fields["tuning_error"] == pytest.approx(fields["risk"], abs=0.006)


def test_tuning_n_is_in_the_spec_only_where_it_matters(run, tmp_path):
    def spec(method, **top):
        return load_scenario(study(method, **top)).groups[0].canonical()

    assert spec(None, tuning_n=7, stratify=True) == spec(None)
    assert spec(HELD_OUT, tuning_n="N") == spec(HELD_OUT)
    assert spec(HELD_OUT, tuning_n=50) == spec(HELD_OUT, tuning_n="50.0")
    assert replicate_of(None).tuning_count == 0
    run(study(HELD_OUT), tmp_path / "s.zarr")
    with pytest.raises(InputError, match=r'tuning_n: stored the default, now "2 \* n"'):
        run(study(HELD_OUT, tuning_n="2*n"), tmp_path / "s.zarr")


def test_a_tuning_set_is_the_same_beside_a_method_that_has_none():
    base = study()["methods"]["m"]
    groups = load_scenario(study(methods={"a": base, "b": base | HELD_OUT})).groups
    plain, beside, alone = (Outcome(g, g.fields, 0, 20, range(2)) for g in (*groups, groups[1]))
    assert plain.inputs == beside.inputs
    compute_block([plain, beside])
    compute_block([alone])
    assert np.isfinite(alone.values).all()
    np.testing.assert_array_equal(alone.values, beside.values)


@pytest.mark.parametrize(
    ("given", "message"),
    [("n - 20", "is 0 at n = 20"), ("2*m", 'variable "m"'), (2.5, "whole number"), ("2n", "2\\*x")],
)
def test_a_bad_tuning_n_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        load_scenario(study(HELD_OUT, tuning_n=given))


def test_stratified_folds_share_out_each_class_and_give_the_standard_error():
    method, population = {"metrics": ["default", "cv_loss", "cv_loss_se"]}, {"p": "x / 2"}
    replicate = replicate_of(method, population, stratify=True)
    (x, labels), folds = replicate.sample[:2], replicate.folds
    for chosen in (labels == 0, labels == 1, labels >= 0):
        assert np.ptp(np.bincount(folds[chosen], minlength=5)) <= 1
    means = []
    for out in (folds == fold for fold in range(5)):
        fits = fit_path(
            x[~out], labels[~out], loss="hinge", kernel="spline", lambdas=N_LAMBDAS / 32
        )
        margins = fits.decision_function(x[out]) * (2 * labels[out] - 1)
        means.append(np.maximum(1 - margins, 0).mean(axis=1))
    fields = scored(method, population, 40, stratify=True)[0]
    assert fields["cv_loss"] == pytest.approx(np.mean(means, axis=0))
    assert fields["cv_loss_se"] == pytest.approx(np.std(means, axis=0, ddof=1) / 5**0.5)


def test_a_rule_can_tune_a_grid_that_is_kept_by_default(run):
    method = {"loss": {"name": "hinge", "q": [1, 2]}, "n_lambda": 0.01, "metrics": "cv_error"}
    method |= {"select": {"metric": "cv_error", "tune": "loss_q"}, "rules": {"each": "cv_error"}}
    dataset = run(study(method, n=30))["d/m"].to_dataset()
    assert (analysis.select(dataset)["cv_error"] == dataset["cv_error"].min("loss_q")).all()
    assert "loss_q" in analysis.select(dataset, rule="each").dims
