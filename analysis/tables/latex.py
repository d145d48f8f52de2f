"""A table's cells as LaTeX that fits the line, and prints the user's text as typed."""

import re
from collections.abc import Collection

from pylatexenc.latexencode import unicode_to_latex

ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    # Only the typewriter font has a straight double quote in every encoding.
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    # Either could be taken for an argument of the \\ that ends the row before.
    | {"[": "{[}", "*": "{*}"}
)
# TeX would join these pairs into a dash or a quotation mark.
LIGATURE = re.compile(r"([-',])(?=\1)")
# Commands for Cyrillic need one font encoding, while the letters work wherever a font has them.
NOT_CYRILLIC = re.compile(r"[^\u0400-\u052f]+")
SHRINK_TO_LINE = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def as_latex(columns: dict[str, list[str]], numeric: Collection[str], remarks: list[str]) -> str:
    cells = [
        [_text(name), *map(_number if name in numeric else _text, values)]
        for name, values in columns.items()
    ]
    head, *body = [" & ".join(row) + r" \\" for row in zip(*cells, strict=True)] or [""]
    alignment = "".join("r" if name in numeric else "l" for name in columns)
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    tabular += [r"\bottomrule", r"\end{tabular}}"]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs, graphicx}",
            *([SHRINK_TO_LINE, *tabular] if columns else []),
            *(rf"\par\smallskip\noindent {_text(remark)}" for remark in remarks),
        ]
    )


def _text(text: str) -> str:
    """pdfLaTeX stops at σ or ≤, so those become commands. Other scripts are left as they are."""
    escaped = LIGATURE.sub(r"\1{}", text.translate(ESCAPES))
    return NOT_CYRILLIC.sub(
        lambda run: unicode_to_latex(run[0], non_ascii_only=True, unknown_char_warning=False),
        escaped,
    )


def _number(text: str) -> str:
    if text in ("", "True", "False"):
        return text
    mantissa, _, exponent = text.replace("inf", r"\infty").partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"
