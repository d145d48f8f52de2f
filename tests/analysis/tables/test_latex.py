"""LaTeX tables, set by a real pdfLaTeX and read back from the PDF."""

import os
import shutil
import subprocess

import pandas as pd
import pytest

from helpers import study
from svmstudy import analysis
from svmstudy.analysis import Table

DOCUMENT = r"""\documentclass{article}
\usepackage{booktabs, graphicx, longtable}
%s
\pagestyle{empty}
\begin{document}
\input{table}
\end{document}
"""
# The default fonts draw _ as a rule, which cannot be read back.
FULL_FONTS = r"\usepackage[T1]{fontenc}\usepackage{lmodern}"


@pytest.fixture
def typeset(tmp_path):
    if not all(map(shutil.which, ["pdflatex", "pdftotext"])):
        assert not os.environ.get("REQUIRE_LATEX"), "LaTeX is required and is not installed"
        pytest.skip("needs Debian's texlive-latex-recommended, lmodern and poppler-utils")

    def printed_text(table, preamble=FULL_FONTS):
        (tmp_path / "table.tex").write_text(table.render("latex"), encoding="utf-8")
        (tmp_path / "paper.tex").write_text(DOCUMENT % preamble)
        options = {"cwd": tmp_path, "capture_output": True, "errors": "replace", "timeout": 60}
        done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], **options)
        assert done.returncode == 0, done.stdout
        text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], check=True, **options)
        return " ".join(text.stdout.split())

    return printed_text


def test_labels_print_as_typed(typeset):
    labels = ["=a_<b>$x^$ & 5%", r"[1] \input{x}", "*#~|", 'a "b"', "a--b---c", "!`x ?`y ,,z"]
    labels += ["width σ ≤ 0.5", "Wałęsa «é»"]
    table = Table(pd.DataFrame({"method": labels}), ["Try --select."])
    assert typeset(table) == " ".join(["method", *labels, "Try --select."])


def test_two_primes_do_not_become_a_quotation_mark(typeset):
    assert typeset(Table(pd.DataFrame({"term": ["V''"]}))) == "term V’’"


def test_cyrillic_is_left_to_the_documents_fonts():
    assert r"метод\_1 \\" in Table(pd.DataFrame({"method": ["метод_1"]})).render("latex")


def test_a_wide_table_keeps_every_column_on_the_page(typeset):
    frame = pd.DataFrame({f"column{i}": [i, -i] for i in range(1, 21)})
    assert typeset(Table(frame)).split()[:40] == [*frame, *map(str, range(1, 21))]


def test_what_all_rows_share_is_said_once_below_them(typeset):
    frame = pd.DataFrame(
        {"method": "svm", "n": [20, 40], "estimate": 0.5, "se": 0.1, "count": 9, "source": ""}
    )
    expected = "n estimate se 20 0.50 0.10 40 0.50 0.10 method: svm; count: 9."
    assert typeset(Table(frame)) == expected


def test_a_table_with_no_columns_prints_its_warning(typeset):
    assert typeset(Table(pd.DataFrame(), warnings=["no fits."])) == "Warning: no fits."


@pytest.mark.slow
def test_a_studys_tables_need_only_the_packages_that_they_name(run, typeset):
    scenario = study(replicates=3, n=[20, 30, 40])
    scenario["methods"]["other"] = scenario["methods"]["m"] | {"loss": "squared"}
    tree = run(scenario).load()
    for build in (analysis.summary_table, analysis.rate_table, analysis.comparison_table):
        table = build(tree)
        printed = typeset(table, preamble="").replace("−", "-").split()
        assert {*table.shown()["estimate"], *table.shown()["high"]} <= {*printed}


def test_a_long_paper_table_breaks_across_pages_with_its_heading(typeset, run):
    method = {
        "title": "5% <svm> & $x_1$",
        "n_lambda": {"from": 0, "to": -10, "count": 41, "base": 2},
    }
    table = analysis.paper_table(run(study(method)), "risk", rows="n,n_lambda", columns="method")
    text = typeset(table)
    assert text.count("5% <svm> & $x_1$") >= 2
    assert text.count("(0.") == 82
