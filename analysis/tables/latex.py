"""A table's cells as LaTeX that fits the line, and prints the user's text as typed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pylatexenc.latexencode import unicode_to_latex

from svmstudy.errors import require

from .tabular import Cell, Column, Tabular

ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # Only the typewriter font has a straight double quote in every encoding.
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    # Either could be taken for an argument of the \\ that ends the row before.
    | {"[": "{[}", "*": "{*}"}
)
# TeX would join these pairs into a dash or a quotation mark.
LIGATURE = re.compile(r"([-',])(?=\1)")
# Commands for Cyrillic need one font encoding, while the letters work wherever a font has them.
NOT_CYRILLIC = re.compile(r"[^\u0400-\u052f]+")
# A label is a key and cannot be escaped.
LABEL = re.compile(r"[\w:.+/-]+", re.ASCII)
SHRINK_TO_LINE = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"

ROWS_ON_A_PAGE = 36
LINES_IN_A_FLOAT = 42  # with the notes
NOTE_CHARACTERS = 85  # on a line
PANEL_CHARACTERS = 95  # what the smallest font sets on a line of 12 cm
SMALLER_FONTS = (r"\small", r"\footnotesize", r"\scriptsize", r"\tiny")
MARKS = str.maketrans({"†": r"\dagger", "‡": r"\ddagger", "§": r"\S"})


def as_latex(
    tabular: Tabular, notes: list[str], warnings: list[str], caption: str | None, label: str | None
) -> str:
    """Warnings are for the author and not for the reader, so they become comments."""
    is_long, is_numbered = not tabular.caption, caption is not None or label is not None
    if is_long:
        columns, shared = _without_constants(tabular.columns)
        tabular, notes = replace(tabular, columns=columns), [*shared, *notes]
    height = len(tabular.rows) + len(tabular.breaks) / 2
    is_longtable = height > ROWS_ON_A_PAGE and not is_long
    if is_longtable:
        body = [line for panel in _panels(tabular) for line in _longtable(panel)]
    elif is_long:
        body = _parts(tabular.columns)
    else:
        body = _shrunk(_alignment(tabular.columns), _head(tabular), _body(tabular))
    notes = [tabular.caption, *notes] if caption and not is_long else notes
    body += [r"\par\smallskip{\footnotesize", *(rf"\noindent {_text(n)}\par" for n in notes), "}"]
    if is_numbered:
        lines = height + sum(1 + len(note) // NOTE_CHARACTERS for note in notes)
        floats = height <= ROWS_ON_A_PAGE and lines <= LINES_IN_A_FLOAT
        body = _numbered(body, caption or tabular.caption, label, floats)
    elif not is_long:
        body.insert(0, rf"\par\noindent {_text(tabular.caption)}\par\nopagebreak\smallskip")
    needs = rf"% Needs \usepackage{{booktabs, {'longtable' if is_longtable else 'graphicx'}}}"
    comments = (f"% Warning: {' '.join(warning.splitlines())}" for warning in warnings)
    return "\n".join([needs, *comments, *body])


def _numbered(body: list[str], caption: str, label: str | None, floats: bool) -> list[str]:
    """A float cannot break across pages, so a taller table stays in place, under its caption."""
    require(caption.strip(), "this table has no caption of its own, so give one")
    require(
        label is None or LABEL.fullmatch(label),
        f'a label may have only A to Z, digits and : . _ - + /, as in tab:risk. Got "{label}"',
    )
    head = rf"\caption{{{_text(caption)}}}" + (rf"\label{{{label}}}" if label else "")
    if floats:
        return [r"\begin{table}[htbp]", head, r"\smallskip", *body, r"\end{table}"]
    as_table = r"\expandafter\def\csname @captype\endcsname{table}"
    start, end = r"\par\noindent\begin{minipage}{\linewidth}", r"\end{minipage}\par\nopagebreak"
    return [start + as_table, head, rf"{end}\smallskip", *body]


def _parts(columns: list[Column]) -> list[str]:
    """A long table comes in parts that each fit a page, and so needs no further package."""
    cells = [
        [_text(c.name), *((_number if c.numeric else _text)(cell.value) for cell in c.cells)]
        for c in columns
    ]
    head, *body = [*map(_row, zip(*cells, strict=True))] or [""]
    lines = []
    for start in range(0, len(body) or 1, ROWS_ON_A_PAGE) if columns else ():
        lines += [r"\par\medskip"] if start else []
        lines += _shrunk(_alignment(columns), [head], body[start : start + ROWS_ON_A_PAGE])
    return lines


def _without_constants(columns: list[Column]) -> tuple[list[Column], list[str]]:
    """A page is narrow, so what every row of estimates shares is said once, in a note."""
    if not any(column.name == "estimate" for column in columns):
        return columns, []
    constant = [c for c in columns if len({*c.cells}) == 1 and not c.is_estimate]
    facts = "; ".join(f"{c.name}: {c.cells[0].value}" for c in constant if c.cells[0].value)
    return [column for column in columns if column not in constant], [f"{facts}."] * bool(facts)


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _shrunk(alignment: str, head: list[str], body: list[str]) -> list[str]:
    start = [SHRINK_TO_LINE, rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    return [*start, *head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}}"]


def _alignment(columns: list[Column]) -> str:
    return "".join("r" if column.numeric else "l" for column in columns)


def _head(tabular: Tabular) -> list[str]:
    *groups, names = tabular.header()
    lines = []
    for spans in groups:
        lines.append(_row(rf"\multicolumn{{{s.width}}}{{c}}{{{_text(s.text)}}}" for s in spans))
        rules = (rf"\cmidrule(lr){{{s.start + 1}-{s.start + s.width}}}" for s in spans if s.text)
        lines.append(" ".join(rules))
    return [*lines, _row(_text(span.text) for span in names)]


def _body(tabular: Tabular) -> list[str]:
    lines = []
    for i, row in enumerate(zip(*map(_cells, tabular.columns), strict=True)):
        lines += [r"\addlinespace[0.5em]"] if i in tabular.breaks else []
        lines.append(_row(row))
    return lines


def _cells(column: Column) -> list[str]:
    if not column.numeric:
        return [_bold(_text(cell.value), cell) for cell in column.cells]
    width = max(len(cell.error) for cell in column.cells)
    return [_estimate(cell, width) for cell in column.cells]


def _bold(text: str, cell: Cell) -> str:
    return rf"\textbf{{{text}}}" if cell.bold else text


def _estimate(cell: Cell, error_width: int) -> str:
    text = _bold(re.sub("^-", "$-$", _text(cell.value)), cell)
    if cell.error:
        padding = "0" * (error_width - len(cell.error))
        text += " " + (rf"\phantom{{{padding}}}" if padding else "") + f"({cell.error})"
    return text + (rf"\rlap{{$^{{{cell.mark.translate(MARKS)}}}$}}" if cell.mark else "")


def _characters(cell: Cell) -> int:
    return len(cell.value) + len(cell.error) + 2 * bool(cell.error)


def _panels(tabular: Tabular) -> Iterator[Tabular]:
    """A longtable cannot be shrunk as a whole, so a wide one is cut, and repeats its stubs."""

    def width(column: Column) -> int:
        return 2 + max(len(column.name.rpartition(", ")[2]), *map(_characters, column.cells))

    stubs = tabular.columns[: tabular.stubs]
    panel: list[Column] = []
    for column in tabular.columns[tabular.stubs :]:
        if panel and sum(map(width, [*stubs, *panel, column])) > PANEL_CHARACTERS:
            yield replace(tabular, columns=[*stubs, *panel])
            panel = []
        panel.append(column)
    yield replace(tabular, columns=[*stubs, *panel])


def _longtable(tabular: Tabular) -> list[str]:
    """TeX measures the widest cells, and takes smaller fonts until they fit the line."""
    alignment, head = _alignment(tabular.columns), _head(tabular)
    widest = [
        column._replace(cells=[max(column.cells, key=_characters)._replace(bold=True)])
        for column in tabular.columns
    ]
    sample = [*head, *_body(Tabular(widest))]
    return [
        r"\begingroup",
        rf"\def\shrinkto#1{{\sbox0{{\begin{{tabular}}{{{alignment}}}",
        *sample,
        r"\end{tabular}}\ifdim\wd0>\linewidth\setlength\tabcolsep{3pt}#1\fi}",
        "".join(rf"\shrinkto{font}" for font in SMALLER_FONTS),
        rf"\begin{{longtable}}[l]{{{alignment}}}",
        *(r"\toprule", *head, r"\midrule", r"\endhead", r"\bottomrule", r"\endfoot"),
        *_body(tabular),
        r"\end{longtable}",
        r"\addtocounter{table}{-1}",  # it takes a number even without a caption
        r"\endgroup",
    ]


def _text(text: str) -> str:
    """pdfLaTeX stops at σ or ≤, so those become commands. Other scripts are left as they are."""
    escaped = LIGATURE.sub(r"\1{}", " ".join(text.splitlines()).translate(ESCAPES))
    return NOT_CYRILLIC.sub(
        lambda run: unicode_to_latex(run[0], non_ascii_only=True, unknown_char_warning=False),
        escaped,
    )


def _number(text: str) -> str:
    if text in ("", "True", "False"):
        return text
    mantissa, _, exponent = text.replace("inf", r"\infty").partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"
