from dataclasses import replace

import numpy as np
import pytest

from svmstudy import analysis, load_scenario
from svmstudy.scenarios import shipped_scenarios

# Means and standard errors of 1,000 replicates, from an independent implementation.
TENT = {
    ("spline", "gckl_design"): ([0.5670, 0.5513, 0.5304, 0.5190], [0.0011, 0.0009, 0.0006, 0.0004]),
    ("spline", "excess_risk"): ([0.01756, 0.01351, 0.00924, 0.00637], [57e-5, 39e-5, 24e-5, 18e-5]),
    ("gaussian", "gckl_design"): (
        [0.5501, 0.5419, 0.5284, 0.5196],
        [0.0011, 0.0008, 0.0005, 0.0004],
    ),
    ("gaussian", "excess_risk"): (
        [0.01830, 0.01226, 0.00806, 0.00563],
        [54e-5, 34e-5, 20e-5, 15e-5],
    ),
}
# The same from 3,000 replicates, at n = 256, 1024 and 4096.
LEAST_SQUARES = {
    "A/order1": ([0.02012, 0.007650, 0.002952], [18e-5, 51e-6, 16e-6]),
    "B/order2": ([0.01152, 0.003591, 0.0011166], [14e-5, 36e-6, 99e-7]),
}
# Table 12.2 of The Elements of Statistical Learning, without and with noise features.
ORANGE = {
    2: ([0.078, 0.152], [0.003, 0.004]),
    10: ([0.230, 0.434], [0.003, 0.002]),
}


def assert_agrees(found, means, errors):
    assert (abs(found["estimate"] - means) <= 4 * np.hypot(found["se"].values, errors)).all()


@pytest.mark.slow
def test_lins_study_is_certified_and_agrees_with_the_reference(run):
    assert load_scenario("lin2002").fits == 164_000
    tree = run("lin2002", replicates=100)
    for (method, metric), reference in TENT.items():
        assert (tree[f"tent/{method}"]["status"] == 0).all()
        assert_agrees(
            analysis.summarize(analysis.select(tree[f"tent/{method}"]), metric), *reference
        )


@pytest.mark.slow
def test_least_squares_has_the_reference_levels_and_the_control_beats_the_bound(run):
    tree = run(replace(load_scenario("rates_least_squares"), n=(256, 1024, 4096)), replicates=100)
    for path, reference in LEAST_SQUARES.items():
        assert_agrees(analysis.summarize(tree[path], "l2_squared"), *reference)
    assert (
        analysis.rate_table(tree, "l2_squared").frame["verdict"].iloc[-1] == "faster than the bound"
    )


@pytest.mark.slow
def test_the_orange_agrees_with_the_book(run):
    scenario = load_scenario("esl_orange", replicates=10)
    groups = tuple(replace(group, points=2048) for group in scenario.groups[1::2])
    tree = run(replace(scenario, groups=groups))
    for degree, published in ORANGE.items():
        tuned = analysis.select(tree[f"orange/degree{degree}"])
        assert tuned["bayes_risk"].values == pytest.approx(0.02904, abs=1e-6)
        assert_agrees(analysis.summarize(tuned, "risk").squeeze("n"), *published)


@pytest.mark.slow
def test_koos_coefficients_agree_with_the_paper(run):
    frame = analysis.published_table(run("koo2008", replicates=200)).frame
    assert frame["verdict"].tolist() == ["agrees"] * 6


@pytest.mark.slow
def test_the_distance_kernels_agree_with_lin_and_li(run):
    scenario = load_scenario("lin_li2008", replicates=10)
    published = {"ringnorm/stump": (0.0397, 7e-4), "ringnorm/perceptron": (0.0246, 4e-4)}
    groups = tuple(group for group in scenario.groups if group.path in published)
    tree = run(replace(scenario, groups=groups))
    for path, figure in published.items():
        assert_agrees(analysis.summarize(analysis.select(tree[path]), "risk"), *figure)


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_scenarios())
def test_every_shipped_scenario_runs_at_its_smallest_size(run, name):
    scenario = load_scenario(name, replicates=2)
    assert scenario.name == name
    groups = tuple(replace(group, points=min(group.points, 1024)) for group in scenario.groups)
    tree = run(replace(scenario, groups=groups, n=scenario.n[:1], block=2))
    assert len(tree.leaves) == len(scenario.groups)
    assert all(leaf["status"].isin([0, 2, 3, 5]).all() for leaf in tree.leaves)
