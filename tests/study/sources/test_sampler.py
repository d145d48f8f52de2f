import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import svmstudy
from helpers import group_of, scored, study
from svmstudy import InputError, analysis

LINEAR = {"kernel": "linear", "n_lambda": 1}


class Shifted:
    """Sorted by class, as samplers often are."""

    def sample(self, n, rng):
        y = np.sort(rng.choice([-1, 1], n))
        return rng.normal(y), y


class WithP(Shifted):
    def p(self, x):
        return expit(2 * x)


def returning(function, base=object):
    return type("Own", (base,), {"sample": lambda self, n, rng: function(n, rng)})


@pytest.mark.parametrize("sampler", [Shifted, WithP])
def test_a_sampler_is_scored_through_p_if_it_has_one_and_else_through_labels(sampler):
    table = {"name": sampler, "cost": {"false_negative": 2}}
    fields, x, labels = scored(LINEAR, table, 50)
    weight = 1.0 + labels
    fits = svmstudy.fit_path(
        x, labels, loss="hinge", kernel="linear", lambdas=1 / 50, sample_weight=weight
    )
    at_0, at_1 = fits.decision_function([0, 1])[0]

    def cost(cut):
        return stats.norm.sf(cut, -1) / 2 + stats.norm.cdf(cut, 1)

    risk = cost(at_0 / (at_0 - at_1))
    assert fields["risk"] == pytest.approx(risk, abs=0.015 if sampler is Shifted else 0.002)
    assert ("excess_risk" in fields) == (sampler is WithP)
    assert fields.get("excess_risk", 0) == pytest.approx(
        (risk - cost(-np.log(2) / 2)) * (sampler is WithP), rel=0.1
    )


def test_a_sampler_takes_shares_noise_and_contamination():
    table = {"name": Shifted, "sampling_shares": [0.2, 0.8]}
    assert group_of(table).replicate(0, 3000, 0).sample.labels.mean() == pytest.approx(
        0.8, abs=0.03
    )
    table |= {"fixed_counts": True, "noise_features": 2, "label_noise": 1}
    x, labels = group_of(table).replicate(0, 50, 0).sample[:2]
    assert x.shape == (50, 3) and np.bincount(labels).tolist() == [40, 10]


def test_three_classes_are_counted_from_the_labels_and_outputs_say_how_they_are_scored(run):
    def three(n, rng):
        y = rng.integers(3, size=n)
        return rng.normal(size=(n, 2)) + 20 * np.eye(3)[y, :2], y

    tree = run(study(LINEAR | {"loss": "llw"}, {"name": returning(three)}, n=40, points=256))
    assert tree["d/m"].attrs["classes"] == 3 and (tree["d/m"]["risk"] < 0.05).all()
    assert "labels of 256 test points" in str(analysis.summary_table(tree))


def test_a_store_drawn_from_a_design_gets_no_samples_of_the_sampler(run, tmp_path):
    as_release_1 = study(LINEAR, {"name": WithP, "design": "uniform"}, n=20)
    with pytest.warns(UserWarning, match='"sample" is ignored, since "design" is given'):
        tree = run(as_release_1, tmp_path / "s.zarr")
    assert "design" not in tree["d/m"].attrs["spec"]
    with pytest.raises(InputError, match="drawn by: stored the default"):
        run(study(LINEAR, {"name": WithP}, n=20), tmp_path / "s.zarr")


@pytest.mark.parametrize(
    ("sampler", "cause"),
    [
        (returning(lambda n, rng: rng.random(n)), "must return x and y"),
        (returning(lambda n, rng: (rng.random((2, n)), np.arange(n) % 2)), "the shape"),
        (returning(lambda n, rng: (rng.random(n), ["a"] * n)), "must return numbers"),
        (returning(lambda n, rng: (rng.random(n), rng.random(n))), "y must hold"),
        (returning(lambda n, rng: (rng.random(n), 1 + np.arange(n) % 2)), r"only \[1, 2\]"),
        (returning(lambda n, rng: (rng.random(n), np.ones(n))), "one class only"),
        (returning(lambda n, rng: (np.full(n, np.nan), np.arange(n) % 2)), "NaN"),
        (
            returning(lambda n, rng: (np.random.default_rng().random(n), np.arange(n) % 2)),
            "chance from rng",
        ),
        (returning(lambda n, rng: Shifted().sample(n, np.random.default_rng(0))), "seed it"),
        (returning(lambda n, rng: rng.randint(n)), "your code raised AttributeError"),
        (returning(lambda n, rng: (rng.normal(size=n), np.arange(n) % 2), WithP), "follow p"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sampler_that_breaks_its_contract_is_refused(sampler, cause):
    with pytest.raises(InputError, match=cause):
        svmstudy.check(study(LINEAR, {"name": sampler}))
