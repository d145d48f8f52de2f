"""LaTeX tables, set by a real pdfLaTeX and read back from the PDF."""

import os
import shutil
import subprocess

import pandas as pd
import pytest

from helpers import study
from svmstudy import InputError, analysis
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

    def printed_text(table, preamble=FULL_FONTS, after="", **numbering):
        source = table.render("latex", **numbering) + "\n" + after
        (tmp_path / "table.tex").write_text(source, encoding="utf-8")
        (tmp_path / "paper.tex").write_text(DOCUMENT % preamble)
        options = {"cwd": tmp_path, "capture_output": True, "errors": "replace", "timeout": 60}
        for _ in range(1 + bool(numbering)):  # the second pass reads the labels
            done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], **options)
            assert done.returncode == 0, done.stdout
            assert "Float too large" not in done.stdout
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


def test_a_warning_is_a_comment_and_is_not_typeset(typeset):
    table = Table(pd.DataFrame(), ["A note."], ["no fits\nof a\rb^^Mc."])
    assert "\n% Warning: no fits of a b^^Mc.\n" in table.render("latex")
    assert typeset(table) == "A note."


def test_a_caption_stays_text_and_its_label_gives_the_number(typeset):
    caption = r"5% of $x_1$ & {σ} \input{x} #1"
    table = Table(pd.DataFrame({"method": ["svm"]}), ["A note."])
    numbering = {"caption": f"{caption}\n\nend", "label": "tab:a_1"}
    assert r"\begin{table}" in table.render("latex", **numbering)
    text = typeset(table, after=r"\clearpage See \ref{tab:a_1}.\listoftables", **numbering)
    assert text.startswith(f"Table 1: {caption} end method svm A note. See 1.")


def test_a_table_too_tall_for_a_float_keeps_its_rows_and_has_one_number(typeset):
    table = Table(pd.DataFrame({"n": range(1000, 1080)}))
    text = typeset(table, after=r"See \ref{tall}.", caption="Tall", label="tall")
    assert text.startswith("Table 1: Tall n 1000")
    assert text.endswith("1079 See 1.")


@pytest.mark.parametrize(
    ("format", "numbering", "message"),
    [
        ("latex", {"caption": "A", "label": r"a}\input{x"}, "a label may have only"),
        ("latex", {"label": "tab:a"}, "no caption of its own"),
        ("csv", {"caption": "A"}, 'needs the format "latex"'),
    ],
)
def test_a_float_that_cannot_be_made_is_refused(format, numbering, message):
    with pytest.raises(InputError, match=message):
        Table(pd.DataFrame({"n": [1]})).render(format, **numbering)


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
    next_table = r"\begin{table}[h]\caption{Next}\end{table}"
    text = typeset(table, after=next_table, label="tab:long")
    assert "Table 1: Mean risk over 2 replicates" in text
    assert "Table 2: Next" in text
    assert text.count("5% <svm> & $x_1$") >= 2
    assert text.count("(0.") == 82
