import numpy as np
import pytest
from scipy import stats

from svmstudy.finishing.stopping import Verdict, decide
from svmstudy.finishing.widening import beyond
from svmstudy.spec.until import Until


def stopped(draw, until, least=50, is_share=False):
    scores = draw(least)
    while (decision := decide(scores, until, least, 10, 0, is_share)).verdict is Verdict.MORE:
        scores = np.append(scores, draw(decision.replicates - len(scores)))
    return scores, decision


@pytest.mark.parametrize("needed", [25, 200])
@pytest.mark.parametrize("kind", ["relative_error", "absolute_error"])
def test_intervals_cover_a_skewed_mean(kind, needed):
    """Chi-squared scores have the mean 1 and the variance 2."""
    rng, until = np.random.default_rng(needed), Until(**{kind: (2 / needed) ** 0.5})
    runs = [stopped(lambda size: rng.chisquare(1, size), until)[0] for _ in range(2000)]
    mean, se, count = np.transpose(
        [(x.mean(), x.std(ddof=1) / len(x) ** 0.5, len(x)) for x in runs]
    )
    assert np.mean(abs(mean - 1) <= stats.t.ppf(0.975, count - 1) * se) >= 0.93
    assert (se / (mean if kind == "relative_error" else 1) <= (2 / needed) ** 0.5).all()


@pytest.mark.parametrize(
    ("draw", "verdict", "most"),
    [
        (np.zeros, Verdict.CONSTANT, 50),
        (lambda size: np.full(size, np.nan), Verdict.NO_SCORES, 50),
        (lambda size: np.resize([1, np.nan, np.nan, 2, np.nan], size), Verdict.NO_SCORES, 50),
        (lambda size: np.resize([1, np.inf], size), Verdict.INFINITE, 50),
        (lambda size: np.resize([-1.0, 1.0], size), Verdict.ZERO_MEAN, 1000),
        (lambda size: np.resize([0.0] * 9 + [1], size), Verdict.AT_MOST, 5000),
    ],
)
def test_no_scores_make_it_run_on(draw, verdict, most):
    scores, decision = stopped(draw, Until(relative_error=0.03, most=5000))
    assert decision.verdict is verdict
    assert len(scores) <= most


@pytest.mark.parametrize(
    ("grid", "end", "expected"),
    [
        ([1.0, 0.25, 0.0625], "least", [2**-6, 2**-8, 2**-10]),
        ([0.01, 0.1, 1.0], "largest", [10, 100, 1000]),
        ([0.03, 0.06, 0.09], "largest", [0.12, 0.15, 0.18]),
        ([0.03, 0.06, 0.09], "least", [0.015, 0.0075, 0.00375]),
        ([5, 7, 9], "least", [3, 1]),
        ([-0.2, -0.1], "largest", [0, 0.1, 0.2]),
    ],
)
def test_a_grid_goes_on_by_its_own_step(grid, end, expected):
    assert [value for value, _ in zip(beyond(grid, end), range(3), strict=False)] == expected


def test_an_error_that_all_scores_share_does_not_shrink():
    scores, until = np.resize([0.9, 1.1], 400), Until(absolute_error=0.01)
    assert decide(scores, until, 50, 10).verdict is Verdict.REACHED
    assert decide(scores, until, 50, 10, shared=0.011)[:2] == (Verdict.SHARED_ERROR, 400)
    verdict, count, error = decide(scores, until, 50, 10, shared=0.0095)
    assert (verdict, error) == (Verdict.MORE, pytest.approx(np.hypot(stats.sem(scores), 0.0095)))
    assert np.hypot(0.1 / count**0.5, 0.0095) <= 0.01


@pytest.mark.parametrize("share", [0.02, 0.97])
def test_a_share_whose_first_scores_are_equal_still_reaches_its_error(share):
    rng, until = np.random.default_rng(0), Until(absolute_error=0.005)
    runs = [
        stopped(lambda size: 1.0 * (rng.random(size) < share), until, 30, True) for _ in range(300)
    ]
    assert np.sqrt(np.mean([(scores.mean() - share) ** 2 for scores, _ in runs])) <= 0.0055


@pytest.mark.parametrize("draw", [np.zeros, np.ones])
def test_equal_scores_of_a_share_stop_once_wilsons_interval_is_short_enough(draw):
    def error(count):
        return stats.binomtest(0, count).proportion_ci(method="wilson").high / stats.norm.ppf(0.975)

    scores, decision = stopped(draw, Until(absolute_error=0.01), 30, True)
    assert decision.verdict is Verdict.REACHED
    assert decision.error == pytest.approx(error(len(scores)))
    assert decision.error <= 0.01 < error(int(0.8 * len(scores)))
    assert stopped(draw, Until(absolute_error=0.01, most=60), 30, True)[1][:2] == (
        Verdict.AT_MOST,
        60,
    )
    relative = stopped(draw, Until(relative_error=0.1), 30, True)[1]
    assert relative.verdict is (Verdict.REACHED if scores[0] else Verdict.ZERO_MEAN)
