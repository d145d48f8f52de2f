"""Runs the examples of each page, in order, in an empty folder.

A block with a `title` is a file to write, and a `diff` edits that file. A command that ends in
"# refused" must exit with 2. A block marked `no-run` needs a cluster, or takes minutes.
"""

import re
import shlex
from pathlib import Path

import pytest

import svmstudy
from svmstudy.distributions import DISTRIBUTIONS
from svmstudy.kernels import KERNELS
from svmstudy.losses import LOSSES
from svmstudy.measures import MEASURES
from svmstudy.scenarios import shipped_scenarios

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_of(page):
    blocks = re.findall(r"^```(\w+)([^\n]*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [block for block in blocks if block[0] != "text" and "no-run" not in block[1]]


def apply_diff(file, diff):
    old, new = (
        "\n".join(line[1:] for line in diff.splitlines() if line[0] in f" {sign}") for sign in "-+"
    )
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("page", [*filter(examples_of, PAGES)], ids=lambda page: page.stem)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, marks, text in examples_of(page):
        title = re.search(r'title="(.+)"', marks)
        if language == "diff":
            apply_diff(Path(title[1]), text)
        elif title:
            Path(title[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        else:
            assert language == "sh"
            for line in text.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "svmstudy"
                command(*arguments, expect=2 if line.endswith("# refused") else 0)
    for scenario in tmp_path.glob("*.toml"):
        assert svmstudy.load_scenario(scenario).fits


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_reference_names_every_component_and_field():
    text = (ROOT / "docs" / "scenarios.md").read_text()
    names = [
        *LOSSES.factories,
        *KERNELS.factories,
        *DISTRIBUTIONS.factories,
        *MEASURES,
        *shipped_scenarios(),
    ]
    assert [name for name in names if f"`{name}`" not in text] == []
