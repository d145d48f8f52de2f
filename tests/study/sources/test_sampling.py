from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import svmstudy
from helpers import group_of, scored, study
from svmstudy import InputError, analysis, load_scenario

TWONORM = {"name": "twonorm", "dimension": 2}
FAR = {"p": "1", "design": {"name": "norm", "loc": 50}}
LINEAR = {"kernel": "linear", "n_lambda": 1}


def replicate_of(distribution, n=200, cell=0, number=0):
    return replace(group_of(distribution).replicate(cell, n, number), tuning_count=n)


def both_sets(*arguments, **keys):
    replicate = replicate_of(*arguments, **keys)
    return replicate.sample[:2], replicate.tuning_set


@pytest.mark.parametrize(
    ("distribution", "n", "counts"),
    [
        (TWONORM, 101, [51, 50]),
        ({"name": "gaussians", "means": [0, 1, 2], "shares": [0.1, 0.3, 0.6]}, 50, [5, 15, 30]),
        ({"p": "x^3"}, 40, [30, 10]),
        ({"p": "x", "sampling_shares": [0.9, 0.1]}, 30, [27, 3]),
    ],
)
def test_fixed_counts_are_n_times_the_shares(distribution, n, counts):
    for _, labels in both_sets(distribution | {"fixed_counts": True}, n):
        assert np.bincount(labels).tolist() == counts


def test_fixed_counts_leave_x_given_y_and_the_order_random():
    x, labels = replicate_of({"p": "x^3", "fixed_counts": True}, 8000).sample[:2]
    assert stats.kstest(x[labels == 1, 0], stats.beta(4, 1).cdf).pvalue > 0.01
    assert stats.kstest(np.flatnonzero(labels) / 8000, "uniform").pvalue > 0.01


def test_noise_features_extend_the_same_points_by_independent_normals():
    swept = {"name": "tent", "noise_features": [0, 2, 5]}
    plain = both_sets({"name": "tent"}, 4000)
    for clean, none, few, many in zip(
        plain, *(both_sets(swept, 4000, cell) for cell in range(3)), strict=True
    ):
        assert (clean[0] == none[0]).all() and (clean[0] == few[0][:, :1]).all()
        assert (few[0] == many[0][:, :3]).all() and (clean[1] == many[1]).all()
        assert stats.kstest(many[0][:, 1:].ravel(), "norm").pvalue > 0.01
        assert np.corrcoef(many[0][:, 1:].T, many[1]) == pytest.approx(np.eye(6), abs=0.06)
    assert (
        len({*both_sets(swept, cell=1)[0][0][:, 1]} & {*both_sets(swept, cell=1)[1][0][:, 1]}) == 0
    )


def test_more_label_noise_flips_more_of_the_same_labels():
    swept = {"name": "three_classes", "label_noise": [0.1, 0.3]}
    sets = both_sets({"name": "three_classes"}, 9000), *(both_sets(swept, 9000, c) for c in (0, 1))
    flipped = []
    for (x, clean), (_, some), (same_x, more) in zip(*sets, strict=True):
        assert (x == same_x).all() and (more[some != clean] == some[some != clean]).all()
        assert np.bincount((more - clean) % 3) / 9000 == pytest.approx([0.7, 0.15, 0.15], abs=0.015)
        flipped.append(more != clean)
    assert abs(np.corrcoef(flipped)[0, 1]) < 0.04


def test_outliers_replace_their_share_and_leave_the_rest():
    swept = TWONORM | {"noise_features": 1, "outliers": FAR | {"share": [0.05, 0.29]}}
    sets = both_sets(TWONORM | {"noise_features": 1}), *(both_sets(swept, cell=c) for c in (0, 1))
    for (x, y), (some, _), (more, labels) in zip(*sets, strict=True):
        far = more[:, 0] > 25
        assert ((some[:, 0] > 25).sum(), far.sum()) == (10, 58)
        assert (more[~far] == x[~far]).all() and (labels == np.where(far, 1, y)).all()
        assert (more[some[:, 0] > 25] == some[some[:, 0] > 25]).all()
        assert (more[far, 1] > 25).all() and (more[:, 2] == x[:, 2]).all()


def test_a_share_of_less_than_one_point_holds_on_average():
    group = group_of(TWONORM | {"outliers": FAR | {"share": 0.02}})
    counts = [(group.replicate(0, 20, i).sample.x[:, 0] > 25).sum() for i in range(300)]
    assert {*counts} == {0, 1} and np.mean(counts) == pytest.approx(0.4, abs=0.09)


@pytest.mark.parametrize("spoilt", [{"label_noise": 0.2}, {"outliers": FAR | {"share": 0.1}}])
def test_scores_stay_with_the_clean_population(spoilt):
    fields, x, labels = scored(LINEAR, TWONORM | spoilt, 100)
    fits = svmstudy.fit_path(x, labels, loss="hinge", kernel="linear", lambdas=0.01)
    clean, y = group_of(TWONORM).distribution.source(0).draw(200_000, np.random.default_rng(0))
    errors = (fits.decision_function(clean)[0] > 0) != y
    assert fields["risk"] == pytest.approx(errors.mean(), abs=4 * errors.std() / 447)
    assert ("gckl_design" in fields) == ("label_noise" in spoilt)


def test_outliers_make_a_fixed_design_differ_between_replicates(run):
    grid = {"name": "tent", "design": "equidistant", "outliers": {"share": 0.2, "p": "0.5"}}
    found = run(study(None, grid, n=20))["d/m"]["risk"].sel(n=20, replicate=1)
    assert found.values == pytest.approx(scored(None, grid, 20, 1)[0]["risk"], abs=1e-12)


def test_new_keys_go_to_an_own_class_that_has_such_parameters():
    class Own:
        def __init__(self, n=1, label_noise=0.0):
            self.level = label_noise / n

        def p(self, x):
            return np.full(len(x), self.level)

    table = {"name": Own, "n": 4, "label_noise": 2, "noise_features": 1}
    scenario = load_scenario(study(LINEAR, table))
    source = scenario.groups[0].distribution.source(0)
    assert scenario.sizes(scenario.groups[0]) == (20, 40)
    assert (source.dimension, source.least_risk) == (2, pytest.approx(0.5))


def test_a_new_key_that_own_code_swallows_is_warned_of():
    with pytest.warns(UserWarning, match='any keyword, so it gets "label_noise"'):
        group_of({"p": lambda x, **_: x[:, 0], "label_noise": 0.1})


def test_a_tuning_set_too_small_for_fixed_counts_is_refused():
    table = {"p": "x^9", "fixed_counts": True}
    with pytest.raises(InputError, match=r"for the tuning set.*leaves a class empty"):
        group_of(table, {"metrics": ["default", "tuning_error"]}, tuning_n=3)


@pytest.mark.slow
def test_a_distribution_with_every_key_is_stored_extended_and_replayed(run, tmp_path):
    table = TWONORM | {
        "n": 12,
        "fixed_counts": True,
        "noise_features": [0, 1],
        "label_noise": 0.1,
        "correlation": {"name": "ar1", "rho": [0, 0.5]},
        "outliers": FAR | {"share": [0, 0.1]},
    }
    scenario = study(LINEAR, table, points=64)
    scenario["distributions"]["plain"] = TWONORM
    run(scenario, tmp_path / "s.zarr")
    table["n"] = [12, 16]
    tree = run(scenario, tmp_path / "s.zarr")
    assert [tree[f"{home}/m"]["n"].values.tolist() for home in ("d", "plain")] == [
        [12, 16],
        [20, 40],
    ]
    cell = {"dist_noise_features": 1, "correlation_rho": 0.5, "outliers_share": 0.1}
    again = svmstudy.replay(tmp_path / "s.zarr", "d/m", n=16, replicate=1, **cell)
    assert again["gckl"] == tree["d/m"]["gckl"].sel(n=16, replicate=1, **cell)
    table["label_noise"] = 0.2
    with pytest.raises(InputError, match=r"label_noise: stored 0\.1, now 0\.2"):
        run(scenario, tmp_path / "s.zarr")


def test_no_theorem_is_claimed_for_noisy_labels(run):
    method = {"loss": "squared", "n_lambda": None, "lambda": {"scale": 0.01, "decay": 0.8}}
    tree = run(study(method, {"p": "x", "label_noise": [0, 0.1]}))
    slopes = analysis.predicted_rate(tree["d/m"], "l2_squared")["slope"]
    assert slopes.values == pytest.approx([-0.8, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"label_noise": 10}, "from 0 to 1"),
        ({"noise_features": -1}, "not be negative"),
        ({"noise_features": 100_000}, "1 to 100,000"),
        ({"n": 1}, r"d\.n: each size"),
        ({"fixed_counts": True, "design": "equidistant"}, "random design"),
        ({"fixed_counts": True, "sampling_shares": [0.99, 0.01]}, "leaves a class empty"),
        ({"outliers": 0.1}, "expected a table"),
        ({"outliers": {"p": "0.5"}}, 'outliers: the key "share" is missing'),
        ({"outliers": {"share": 0.1}}, "outliers: give a formula"),
        ({"outliers": FAR | {"share": 5}}, "from 0 to 1"),
        ({"outliers": FAR | {"share": 0.1, "n": 5}}, 'take no "n"'),
        ({"outliers": FAR | {"share": 0.1, "dimension": 2}}, "have the dimension 2"),
        ({"outliers": {"share": 0.1, "name": "three_classes"}}, "have 3 classes"),
        ({"outliers": FAR | {"share": 0.1}}, "unit cube"),
        ({"parameters": {"label_noise": [1, 2]}, "label_noise": [0, 0.1]}, "Rename"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_key_names_its_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(study(None, {"p": "x"} | keys))
