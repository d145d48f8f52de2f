import numpy as np
import pytest
from scipy import integrate, stats

import svmstudy
from helpers import group_of, scored, study
from svmstudy import InputError
from svmstudy.distributions.conditions import normal_mass

NORMAL = {"design": "norm"}
SHELL = NORMAL | {"where": "9 <= x1^2 + x2^2 + x3^2 + x4^2 <= 16"}
ORANGE = {"dimension": 4, "classes": [NORMAL, SHELL]}
ON_LINE = {
    "classes": [
        {"design": {"name": "t", "df": 3}, "where": "x < -1 or 0 < x < 2"},
        {"design": {"name": "expon", "loc": -0.5}},
    ],
    "shares": [0.4, 0.6],
}


def source_of(distribution):
    return group_of(distribution).distribution.source(0)


@pytest.mark.slow
def test_the_orange_has_half_the_mass_of_its_skin_as_bayes_risk_and_a_chi_squared_radius():
    source, law = source_of(ORANGE), stats.chi2(4)
    mass = law.cdf(16) - law.cdf(9)
    assert source.least_risk == pytest.approx(mass / 2, abs=1e-9)
    x, labels = source.draw(4000, np.random.default_rng(0))
    within = (law.cdf(np.square(x[labels == 1]).sum(axis=1)) - law.cdf(9)) / mass
    assert stats.kstest(within, "uniform").pvalue > 0.01
    assert source.probabilities(x[labels == 1])[:, 1] == pytest.approx(1 / (1 + mass))


def test_the_mass_of_a_shell_too_thin_for_the_grid_is_still_found():
    found = normal_mass(lambda z: abs(np.square(z).sum(axis=-1) - 4.01) < 0.01, 2)
    assert found.value == pytest.approx(np.exp(-2) - np.exp(-2.01), abs=4 * found.standard_error[0])
    assert found.standard_error < 2e-5


@pytest.mark.slow
def test_shifted_normal_classes_have_the_p_and_the_bayes_risk_of_gaussians():
    common = {"dimension": 2, "shares": [0.2, 0.3, 0.5]}
    laws = source_of(
        common | {"classes": [{"design": {"name": "norm", "loc": a}} for a in (0, 1, 3)]}
    )
    known = source_of(common | {"name": "gaussians", "means": [[a, a] for a in (0, 1, 3)]})
    x, p = laws.test_points(1024, np.random.default_rng(0))
    assert p == pytest.approx(known.probabilities(x))
    assert p.mean(axis=0) == pytest.approx(common["shares"], abs=0.005)
    error = np.hypot(laws.bayes_risk.standard_error, known.bayes_risk.standard_error)[0]
    assert laws.least_risk == pytest.approx(known.least_risk, abs=4 * error)


def test_a_condition_leaves_the_other_coordinates_alone_and_costs_move_the_bayes_rule():
    corner = {"where": "x1 < a and not x3 > a"}
    table = {"dimension": 3, "parameters": {"a": 0.5}, "classes": [{}, corner]}
    x, p = source_of(table).test_points(4096, np.random.default_rng(0))
    inside = x[p[:, 1] > 0]
    assert np.cov(inside.T) == pytest.approx(np.diag([1, 4, 1]) / 48, abs=0.003)
    for cost, risk in ((1, 1 / 8), (0.1, 0.05)):
        source = source_of(table | {"cost": {"false_negative": cost}})
        assert source.least_risk == pytest.approx(risk)


def test_discrete_classes_have_the_bayes_risk_of_their_sum():
    table = {"classes": [{"design": {"name": "geom", "p": p}} for p in (0.7, 0.3)]}
    table["classes"][1]["where"] = "x != 2"
    first, second = stats.geom.pmf(np.arange(99), [[0.7], [0.3]])
    second[2] = 0
    risk = np.minimum(first, second / second.sum()).sum() / 2
    assert source_of(table).least_risk == pytest.approx(risk, abs=2e-5)


@pytest.mark.slow
def test_on_the_line_risks_equal_those_of_adaptive_quadrature():
    t = stats.t(3)
    mass = t.cdf(-1) + t.cdf(2) - 0.5

    def densities(x):
        return 0.4 * t.pdf(x) * (x < -1 or 0 < x < 2) / mass, 0.6 * stats.expon(-0.5).pdf(x)

    fields, x, labels = scored(
        {"loss": "squared", "kernel": "linear", "n_lambda": 0.01}, ON_LINE, 60
    )
    assert (x[labels == 1] > -0.5).all() and not (abs(x[labels == 0] + 0.5) < 0.5).any()
    fits = svmstudy.fit_path(x, labels, loss="squared", kernel="linear", lambdas=0.01 / 60)
    at_0, at_1 = fits.decision_function([0, 1])[0]
    cut = at_0 / (at_0 - at_1)
    false_alarms = 0.4 * (max(t.cdf(-1) - t.cdf(cut), 0) + t.cdf(2) - t.cdf(max(cut, 0))) / mass
    assert fields["risk"] == pytest.approx(false_alarms + 0.6 * stats.expon(-0.5).cdf(cut))
    least = integrate.quad(lambda x: min(densities(x)), 0, 2, epsabs=1e-7)[0]
    assert fields["risk"] - fields["excess_risk"] == pytest.approx(least, abs=1e-7)


@pytest.mark.slow
def test_swept_classes_are_stored_as_written_and_replayed_from_the_store(run, tmp_path):
    shifted = {"design": {"name": "norm", "loc": [0, 1]}, "where": "x1 > a"}
    table = {"dimension": 2, "parameters": {"a": -1}, "classes": [NORMAL, shifted]}
    tree = run(study({"kernel": "linear"}, table, n=20, points=64), tmp_path / "s.zarr")
    assert tree["d/m"]["bayes_risk"][0] == pytest.approx(stats.norm.cdf(1) / 2)
    again = svmstudy.replay(tmp_path / "s.zarr", "m", n=20, replicate=1, dist_class1_loc=1)
    assert (again["gckl"] == tree["d/m"]["gckl"].sel(n=20, replicate=1, dist_class1_loc=1)).all()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"classes": [NORMAL, NORMAL | {"where": "x > 3.5"}]},
            "class 1 is almost never met.*0.00023",
        ),
        ({"classes": [{}, {"where": "x > 2"}]}, "almost never met"),
        ({"classes": [{}, {"where": "x + 1"}]}, "must be a condition"),
        ({"classes": [{}, {"where": "(x > 0) & (x < 1)"}]}, "write & as and"),
        ({"classes": [{}, {"where": "x2 > 0"}]}, r"classes\.1\.where: unknown variable"),
        ({"classes": [{}, {"were": "x > 0"}]}, 'Did you mean "where"'),
        ({"classes": [{}]}, "list 2 to 50 classes"),
        ({"classes": [{}, {"design": {"data": "x.csv"}}]}, "scipy.stats"),
        ({"classes": [{}, {"design": "equidistant"}]}, "scipy.stats"),
        ({"classes": [{}, {"design": {"name": "poisson", "mu": 1}}]}, "all discrete"),
        ({"classes": [{}, {}], "shares": [1, 2]}, "sum to 1"),
        ({"classes": [{}, {}], "design": "norm"}, "inside each entry"),
        ({"classes": [{}, {}], "p": "x"}, 'unknown key "p"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_classes_name_their_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        group_of(keys)
