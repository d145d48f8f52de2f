import copy
import math
import re
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import SMALL_TOML, estimator, study
from svmstudy import InputError, check, load_scenario
from svmstudy.errors import unknown
from svmstudy.spec.grids import read_values


def meaning(scenario):
    return (
        scenario.replicates,
        scenario.n,
        {group.path: group.canonical() for group in scenario.groups},
    )


def load_text(folder, text, name="s.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_scenario(folder / name)


@pytest.mark.parametrize(
    ("grid", "values"),
    [
        ({"from": 0.03, "to": 0.12, "step": 0.03}, (0.03, 0.06, 0.09, 0.12)),
        ({"from": -23, "to": -25, "base": 2}, (2**-23, 2**-24, 2**-25)),
        ({"from": -5, "to": -1, "count": 3, "base": 10}, (1e-5, 1e-3, 1e-1)),
        ({"from": 3, "to": -1, "step": -2}, (3, 1, -1)),
        ({"from": 0, "to": 1, "count": 4}, (0, 1 / 3, 2 / 3, 1)),
        (np.array([2, 1]), (2, 1)),
        (5, (5,)),
    ],
)
def test_grids_hold_exactly_the_floats_that_a_user_would_type(grid, values):
    assert read_values(grid, float) == values


@pytest.mark.parametrize(
    "penalty",
    [{"lambda": 0.01}, {"n_lambda": 1}, {"C": 0.5}, {"lambda": {"scale": 0.1, "decay": 0.5}}],
)
def test_the_four_spellings_give_one_penalty(penalty):
    method = load_scenario(study({"n_lambda": None} | penalty)).groups[0].method
    assert np.ravel(method.lambdas({}, 100, 1)) == pytest.approx([0.01, 1])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name", "\ufeffname"),
        ("\n", "\r\n"),
        ("replicates = 4", "replicates = 4.0"),
        ("replicates = 4", "replicates = 0.4e1"),
        ("seed = 7\nreplicates = 4", "replicates = 4\nseed = 7"),
        ("[17, 33, 65]", "[65, 17.0, 33]"),
        ('"hinge"', '"Hinge"'),
        ('"hinge"', '{ q = [1], name = "HINGE" }'),
        ('"1 - abs(1 - 2*x)"', '" 1.0-ABS((1) - 2 * x)"\ndesign = "Uniform"\ndimension = 1'),
        ('"1 - abs(1 - 2*x)"', '["1 − abs(1 − 2×x)"]'),
        (
            "[methods.svm]",
            '[methods.svm]\ndistributions = "tent"\nmetrics = "default"\nweighted = true',
        ),
    ],
)
def test_a_file_as_people_type_it_means_the_same(tmp_path, old, new):
    assert old in SMALL_TOML
    typed = load_text(tmp_path, SMALL_TOML.replace(old, new, -1 if old == "\n" else 1))
    assert meaning(typed) == meaning(load_scenario(tomllib.loads(SMALL_TOML)))


def test_all_mistakes_come_at_once_with_file_key_and_cause(tmp_path):
    text = (
        SMALL_TOML.replace("sigma", "sigm")
        .replace("replicates", "replicats")
        .replace("abs", "abz")
        .replace('"hinge"', '"hnge"')
    )
    with pytest.raises(InputError) as error:
        load_text(tmp_path, text, "tent.toml")
    lines = [line.partition("tent.toml: ")[2] for line in str(error.value).splitlines()]
    assert lines == [
        'unknown key "replicats". Did you mean "replicates"?',
        'the key "replicates" is missing',
        'distributions.tent.p: unknown function "abz". Did you mean "abs"?',
        'methods.svm.loss: unknown loss "hnge". Did you mean "hinge"?',
        'methods.svm.kernel: unknown key "sigm". Did you mean "sigma"?',
    ]


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (study(replicates=2.5), "replicates: expected a whole number"),
        (study(replicates=True), "replicates: expected a whole number"),
        (study(replicates=1e12), "replicates: must be from"),
        (study(n=[10, 10]), "twice"),
        (study(n={"from": 2, "to": 1e15}), "a grid may have"),
        (study(points=1000), "powers of 2"),
        (study(name="../up"), "name: a label"),
        (study(methods={"..": {}}), "cannot start"),
        (study(methods={"a/b": {}}), "cannot hold /"),
        (study(distributions={"a": "tent", "A": "tent"}), "more than case"),
        (study({"C": 1}), "give one penalty"),
        (study({"n_lambda": {"from": -1, "to": -5}}), "must be positive"),
        (study({"n_lambda": {"from": 0.1, "to": 1, "step": 0.25}}), "do not land"),
        (study({"n_lambda": {"from": 1, "to": 9000, "base": 10}}), "exponents"),
        (study({"n_lambda": float("nan")}), "finite"),
        (study({"n_lambda": {"from": 1, "to": 9000}}, replicates=1e7), "fits, past the limit"),
        (study({"loss": "hard_margin"}), "takes no penalty"),
        (study({"select": "curve"}), "several values for each fit"),
        (study({"select": {"metric": "risk", "keep": "sigma"}}), "unknown grid"),
        (study({"metrics": ["gckl"]}), '"select" must say'),
        (study({"metrics": ["default", "sup_error"]}), "has no meaning"),
        (study({"metrics": ["2*foo"]}), 'formula "2 . foo": unknown field or grid "foo".* risk, '),
        (study({"metrics": ["cv_eror - risk"]}), 'Did you mean "cv_error"'),
        (study({"class_weight": "balanced"}), 'weighted by the "cost" of a distribution'),
        (study({"kernel": {"name": "gaussian", "gamma": 2}}), r"gamma = 1 / \(2 sigma"),
        (study({"seed": 2}), "methods.m: .* belongs at the top"),
        (study({"distributions": ["e"]}), "unknown distribution"),
        (study(None, {"name": "twonorm"}), "unit cube"),
        (study(None, {"name": "three_classes"}), "multiclass"),
        (study(None, {"p": "x", "dimension": 2}), 'unknown variable "x"'),
        (study(None, {"p": "a * x", "parameters": {"a": [1, 2]}}), "'dist_a': 2.0"),
        (study(None, {"p": "x1", "dimension": 2, "design": "equidistant"}), r"n = side\^2"),
        (study(None, {"p": "x", "design": {"name": "beta", "a": 1}}), "needs a, b"),
        (study(None, {"p": "x", "sampling_shares": [0.5, 0.6]}), "sum to 1"),
        (study(estimator("sklearn.linear_model:Ridge")), "not a scikit-learn classifier"),
        (study(estimator("sklearn.svm:SVC", parameters={"gama": 1})), 'Did you mean "gamma"'),
        (study(estimator("sklearn.svm:SVC", parameters={"C": -1})), "'C' parameter"),
        (study({"loss": "mine.Loss"}), 'as "mine:Loss"'),
        (study({}, {"p": "mine:bump"}), 'give code as "name"'),
        (study({"5": {"loss": "hinge"}}), "label with a dot goes in quotes"),
        (study({"loss": "nowhere:Loss"}), 'cannot import "nowhere"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_scenario_names_its_cause(scenario, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(scenario)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALL_TOML.encode("utf-16"), "Save it as UTF-8"),
        ("n = [1,\nseed", "line 2|end of document"),
        ("#" * 2_000_000, "1,000,000 bytes"),
        ("n = " + "[" * 5000, "s.toml"),
        ("seed = 1\r\nreplicates =\xa05", "line 2.*NO-BREAK SPACE"),
        ("name = “mine”", "LEFT DOUBLE QUOTATION MARK"),
        ("seed = 1\nloss = hinge", "in 'loss = hinge'$"),
        ("[methods.bossé]", "accents goes in quotes"),
        ("[methods.my SVM]", "accents goes in quotes"),
    ],
    ids=[
        "utf-16",
        "syntax",
        "huge",
        "deep",
        "no-break space",
        "curly quotes",
        "no quotes",
        "accent",
        "space",
    ],
)
def test_an_unreadable_file_says_why(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_text(tmp_path, text)


@pytest.mark.parametrize("formula", ["risk - train_error", "Risk-train_error"])
def test_a_difference_of_fields_is_a_metric_and_stores_both(formula):
    group = load_scenario(study({"metrics": [formula, "excess-risk"]})).groups[0]
    assert group.method.formulas == ("risk - train_error",)
    assert {*group.fields} == {"risk", "train_error", "excess_risk", "status"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("wieghts", "weights"),
        ("Sigam", "sigma"),
        ("sel", "select"),
        ("class_weight", None),
        ("gamma", None),
        ("seed", None),
        ("test_error", None),
        ("q", None),
    ],
)
def test_a_suggestion_mends_a_slip_and_is_never_another_word(typed, meant):
    choices = ["weights", "sigma", "select", "train_error", "C"]
    ending = f'Did you mean "{meant}"?' if meant else f"Choose from: {', '.join(choices)}."
    assert unknown("key", typed, choices).endswith(ending)


def sample_of(scenario, cell=0):
    group = load_scenario(scenario).groups[0]
    return group.replicate(cell, 8, 3).sample[:2]


def test_samples_are_pinned():
    """If this fails, stores that exist can no longer be extended: raise SAMPLER_VERSION."""
    x, y = sample_of(study(None, {"p": "1 - abs(1 - 2*x)"}))
    assert (x[:2, 0].tolist(), y.tolist()) == (
        [0.11366759017466754, 0.9423085098580899],
        [0, 0, 1, 0, 0, 1, 0, 1],
    )
    x, y = sample_of(study({"kernel": "linear"}, {"name": "twonorm", "dimension": 2}))
    assert (x[0].round(12).tolist(), y.tolist()) == (
        [0.290150378204, 0.87194494863],
        [1, 0, 1, 1, 0, 1, 0, 1],
    )


def test_a_sample_depends_on_what_is_sampled_and_on_nothing_else():
    plain = sample_of(study(None, {"p": "a*x", "parameters": {"a": 0.5}}))[0]
    swept = {"p": "a * x", "parameters": {"a": [1, 0.5]}, "cost": {"false_negative": 3}}
    assert (sample_of(study({"loss": "logistic"}, swept, block=1), cell=1)[0] == plain).all()
    assert (sample_of(study(None, swept), cell=0)[0] != plain).all()
    assert (sample_of(study(None, swept, seed=2), cell=1)[0] != plain).all()


WORDS = st.sampled_from(
    re.findall(
        r"\w+",
        """name p q from to step count base hinge llw spline gaussian order sigma tent twonorm
        gaussians means beta a x x1 scale decay metric over mean keep risk default design dimension
        parameters cost lambda multiclass pairwise threshold expected select metrics estimator
        weighted sampling_shares""",
    )
)
SCALARS = (
    WORDS
    | st.integers(-3, 5)
    | st.floats()
    | st.booleans()
    | st.text(max_size=6)
    | st.dates()
    | st.just(10**30)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def tables_in(table):
    yield table
    for value in table.values():
        if isinstance(value, dict):
            yield from tables_in(value)


def changes(old, new, path=()):
    """The paths of the keys in which two tables differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if repr(old) == repr(new) else [path]
    return [p for key in {*old, *new} for p in changes(old.get(key), new.get(key), (*path, key))]


def assert_plan_or_refusal_at(changed, source, load):
    """A refusal names a key that was changed, or the distribution or method that holds it."""
    try:
        scenario = load()
    except InputError as error:
        assert changed, "a valid scenario was refused"
        assert str(error).startswith(f"{source}: ")
        message = str(error).replace(f"{source}: ", "")
        places = {key for path in changed for key in (*path[1:2], path[-1])}
        if message.startswith("at least one"):  # a whole section was emptied
            places = {path[0] for path in changed}
        assert any(re.search(rf"(?<!\w){re.escape(key)}(?!\w)", message) for key in places)
    else:
        assert check(scenario).groups["fits"].sum() == scenario.fits > 0


def grids(values, most=3):
    return st.lists(values, min_size=1, max_size=most, unique=True)


POSITIVE = st.floats(1e-3, 1e3)


@settings(max_examples=40)
@given(
    sizes=grids(st.integers(5, 500)),
    replicates=st.integers(1, 50),
    heights=grids(st.floats(0, 1)),
    loss=st.sampled_from(["hinge", "Logistic", "squared", {"name": "hinge", "q": 2}]),
    kernel=st.sampled_from(["gaussian", "laplace", "matern"]),
    widths=grids(POSITIVE),
    strength=st.sampled_from(["lambda", "n_lambda", "C"]),
    path=grids(POSITIVE, 5),
    metrics=st.lists(st.sampled_from(["cv_error", "risk - train_error", "n_support / n"])),
)
def test_any_valid_scenario_is_accepted_with_a_fit_for_each_combination(
    sizes, replicates, heights, loss, kernel, widths, strength, path, metrics
):
    method = {"loss": loss, "kernel": {"name": kernel, "sigma": widths}, "n_lambda": None}
    method |= {strength: path, "metrics": ["default", *metrics]}
    distribution = {"p": "a * x", "parameters": {"a": heights}}
    scenario = load_scenario(study(method, distribution, n=sizes, replicates=replicates))
    assert scenario.fits == replicates * math.prod(map(len, [sizes, heights, widths, path]))


@settings(max_examples=600)
@given(st.data())
@pytest.mark.slow
def test_any_values_give_a_plan_or_a_refusal_that_names_their_place(data):
    valid = tomllib.loads(SMALL_TOML)
    if data.draw(st.booleans()):
        named = {"name": "gaussians", "means": [[0, 1], [1, 1]], "covariances": [1, 2], "cost": {}}
        valid["distributions"]["tent"] = named
    table = copy.deepcopy(valid)
    for _ in range(data.draw(st.integers(1, 2))):
        inner = data.draw(st.sampled_from(list(tables_in(table))))
        key = data.draw(st.sampled_from(list(inner)) | WORDS if inner else WORDS)
        inner[key] = data.draw(VALUES)
    assert_plan_or_refusal_at(changes(valid, table), "scenario", lambda: load_scenario(table))


@settings(max_examples=300)
@given(
    st.integers(0, len(SMALL_TOML)),
    st.integers(0, 4),
    st.text('0123456789.,-+e"[]{}=x*^()\n #é\0', max_size=4),
)
def test_any_text_gives_a_plan_or_a_refusal_that_names_its_place(
    tmp_path_factory, start, cut, typed
):
    folder = tmp_path_factory.getbasetemp()
    text = SMALL_TOML[:start] + typed + SMALL_TOML[start + cut :]
    try:
        changed = changes(tomllib.loads(SMALL_TOML), tomllib.loads(text))
    except tomllib.TOMLDecodeError:
        with pytest.raises(InputError, match=r"s\.toml: not valid TOML: .*\(at (line \d+|end of)"):
            load_text(folder, text)
    else:
        assert_plan_or_refusal_at(changed, folder / "s.toml", lambda: load_text(folder, text))
