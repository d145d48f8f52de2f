"""Runs the examples of the manual and of the docstrings.

A page's examples run in order, in an empty folder. A block with a `title` is a file to write, and a
`diff` edits that file. TOML without a title is added to the latest scenario. A command that ends in
"# refused" must exit with 2. A block marked `no-run` needs a cluster, or takes minutes.
"""

import doctest
import pkgutil
import re
import shlex
import tomllib
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import svmstudy
from helpers import cli
from svmstudy.distributions import DISTRIBUTIONS
from svmstudy.kernels import KERNELS
from svmstudy.losses import LOSSES
from svmstudy.measures import MEASURES
from svmstudy.scenarios import shipped_scenarios

ROOT = Path(__file__).parents[1]
README, API = ROOT / "README.md", ROOT / "docs" / "api.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]

# For the docstrings that need what lin2002 lacks: curves, a sweep, coefficients and a plane.
OTHER_STUDY = """
seed = 1
replicates = 4
block = 4
points = 256

[distributions]
tent = { name = "tent", n = [65, 129, 257] }
plane = { name = "twonorm", dimension = 2, n = 40 }
d2000 = { name = "gaussians", means = [[-1], [1]], noise_features = 1999, n = 200 }

[methods.spline]
distributions = "tent"
loss = "squared"
kernel = "spline"
n_lambda = [0.1, 0.001]
metrics = ["default", "curve"]

[methods.decaying]
distributions = "tent"
loss = "squared"
kernel = "spline"
lambda = { scale = 0.001, decay = [0.6, 0.8] }

[methods.svm]
distributions = "plane"
loss = "hinge"
kernel = "linear"
n_lambda = [0.5, 2]

[methods.scad]
distributions = "d2000"
loss = "hinge"
kernel = "linear"
penalty = "scad"
lambda = [0.4, 0.2]
metrics = ["default", "beta"]
"""


def examples_of(page):
    blocks = re.findall(r"^```(\w+)([^\n]*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [block for block in blocks if block[0] != "text" and "no-run" not in block[1]]


def apply_diff(file, diff):
    old, new = (
        "\n".join(line[1:] for line in diff.splitlines() if line[0] in f" {sign}") for sign in "-+"
    )
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples_of(page) and page != API], ids=lambda p: p.stem
)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path, monkeypatch, command, client):
    monkeypatch.chdir(tmp_path)
    names, latest = {"__name__": "__main__"}, None
    for language, marks, text in examples_of(page):
        title = re.search(r'title="(.+)"', marks)
        if language == "diff":
            apply_diff(Path(title[1]), text)
        elif title:
            Path(title[1]).write_text(text)
            latest = Path(title[1]) if language == "toml" else latest
        elif language == "toml":
            latest.write_text(f"{latest.read_text()}\n{text}")
        elif language == "python":
            exec(text, names)
        else:
            assert language == "sh"
            for line in text.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "svmstudy"
                runner = command
                # Workers take a while to start, so only the README's run has the default ones.
                if arguments[0] == "run" and ("--workers" in arguments or page == README):
                    runner = cli
                elif arguments[0] == "run":
                    arguments += ["--scheduler", client.scheduler.address]
                runner(*arguments, expect=2 if line.endswith("# refused") else 0)
    for scenario in tmp_path.glob("*.toml"):
        assert svmstudy.load_scenario(scenario).fits


def docstrings_with_examples():
    modules = [found.name for found in pkgutil.walk_packages(svmstudy.__path__, "svmstudy.")]
    # These are mapped into the package from other folders, where a walk does not find them.
    for name in ("analysis", "cluster"):
        folder = import_module(f"svmstudy.{name}").__path__
        modules += [found.name for found in pkgutil.walk_packages(folder, f"svmstudy.{name}.")]
    finder = doctest.DocTestFinder()
    for name in sorted({*modules} - {"svmstudy.__main__"}):
        yield from (found for found in finder.find(import_module(name)) if found.examples)


DOCSTRINGS = [*docstrings_with_examples()]


class ShownOutput(doctest.OutputChecker):
    """An example that shows no output, such as one that prints a long table, only has to run."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


@pytest.fixture(scope="module")
def stores(client, tmp_path_factory):
    """A folder with the stores that docstrings name, and the variables that the API page sets."""
    folder = tmp_path_factory.mktemp("docstrings")
    orange = tomllib.loads(shipped_scenarios()["esl_orange"].read_text("utf-8"))
    with chdir(folder):
        svmstudy.run("lin2002", replicates=10, client=client)
        svmstudy.run(orange | {"replicates": 2, "block": 2, "points": 256}, client=client)
        svmstudy.run(tomllib.loads(OTHER_STUDY), out="other.zarr", client=client)
        names = {name: getattr(svmstudy, name) for name in svmstudy.__all__}
        ((_, _, setup),) = (block for block in examples_of(API) if block[0] == "python")
        exec(setup, names)
    return folder, names


def other_variables(function):
    if function in ("bias_variance", "mean_curve", "coefficient_paths", "selection_shares"):
        return {"tree": svmstudy.open_results("other.zarr")}
    if function in ("sweep", "verdict"):
        return {"fits": svmstudy.open_results("other.zarr")["tent/decaying"]}
    if function == "decision_regions":
        return {"one": svmstudy.replay("other.zarr", "plane/svm", n=40, replicate=0)}
    return {}


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda found: found.name)
@pytest.mark.slow
def test_the_examples_of_a_docstring_run(docstring, stores, monkeypatch):
    folder, names = stores
    monkeypatch.chdir(folder)
    docstring.globs = names | other_variables(docstring.name.rpartition(".")[2])
    report = []
    outcome = doctest.DocTestRunner(ShownOutput(), verbose=False).run(docstring, out=report.append)
    plt.close("all")
    assert not outcome.failed, "".join(report)


def test_no_example_of_a_docstring_is_overlooked_or_skipped():
    files = [
        file for name in ("study", "analysis", "cluster") for file in (ROOT / name).rglob("*.py")
    ]
    written = sum(len(re.findall(r"^ *>>> ", file.read_text("utf-8"), re.M)) for file in files)
    examples = [example for docstring in DOCSTRINGS for example in docstring.examples]
    assert sum(not example.options.get(doctest.SKIP) for example in examples) == written


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_reference_names_every_component_and_field():
    text = (ROOT / "docs" / "scenarios.md").read_text()
    names = [*LOSSES.factories, *KERNELS.factories, *DISTRIBUTIONS.factories, *MEASURES]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", ["gallery", "results"])
def test_every_shipped_scenario_is_shown(page):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in shipped_scenarios() if f"`{name}`" not in text] == []
