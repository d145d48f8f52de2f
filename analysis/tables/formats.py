"""`Table`, and its formats but for LaTeX. A user's labels stay text in each."""

import json
import math
import re
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import pandas as pd
from rich.cells import cell_len

from svmstudy.errors import require, unknown

from ..estimates.datasets import require_type
from .arrangement import long_arrangement
from .latex import as_latex
from .tabular import Cell, Column, Span, Tabular

FORMATS = ("table", "text", "markdown", "html", "latex", "csv", "json")
GAP = "  "
# An underscore between two letters or digits is plain text already.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@^]|(?<![^\W_])_|_(?![^\W_])")
STYLE = """<style>
.svmstudy-table > div { overflow-x: auto; }
.svmstudy-table table { border-collapse: collapse; width: auto; table-layout: auto; margin: 0.5em 0;
  border: 0; border-block: 2px solid; font-variant-numeric: tabular-nums; }
.svmstudy-table thead { border-bottom: 1px solid; }
.svmstudy-table table :is(th, td) { padding: 0.15em 0.6em; border: 0; font-weight: normal;
  text-align: right; vertical-align: bottom; }
.svmstudy-table tbody :is(th, td) { white-space: nowrap; }
.svmstudy-table table .text { text-align: left; }
.svmstudy-table table .group { text-align: center; }
.svmstudy-table .group div { border-bottom: 1px solid; }
.svmstudy-table .block > * { padding-top: 0.7em; }
.svmstudy-table .mark { display: inline-block; width: 0; }
.svmstudy-table .note { font-size: 0.85em; margin: 0.3em 0; max-width: 60em; }
</style>"""
FIGURE_SPACE = "\u2007"


@dataclass(frozen=True)
class Table:
    """Rows of estimates. It prints as aligned text, and shows itself in a notebook.

    Attributes
    ----------
    frame : pandas.DataFrame
        It has every digit.
    notes, warnings : list of str
        How to read it, and what to distrust.
    """

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    arranged: Tabular | None = None  # unless it is long

    def render(
        self, format: str = "table", *, caption: str | None = None, label: str | None = None
    ) -> str:
        """Rounded as "text" (or "table"), "markdown", "html" or "latex"; or as "csv" or "json".

        With a `caption`, which is plain text, or a `label`, LaTeX is a numbered float.
        """
        require(format in FORMATS, unknown("format", format, FORMATS))
        for name, text in {"caption": caption, "label": label}.items():
            require_type(text, str | None, f"{name} must be text")
            require(text is None or format == "latex", f'a {name} needs the format "latex"')
        if format == "latex":
            notes = replace(self, warnings=[]).remarks()
            return as_latex(self.layout(), notes, self.warnings, caption, label)
        if format == "json":
            return _as_json(self.frame)
        if format == "csv":
            sheet = self.arranged and self.arranged.sheet
            return (_sheet_as_csv(sheet) if sheet else as_csv(self.frame)).rstrip("\n")
        if write := {"markdown": _as_markdown, "html": _as_html}.get(format):
            return write(self.layout(), self.remarks())
        return _as_text(self.layout(), self.remarks("Starred"))

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.render("html")

    def remarks(self, emphasis: str = "Bold") -> list[str]:
        bold = [f"{emphasis}: {self.arranged.bold}"] if self.arranged and self.arranged.bold else []
        return [*bold, *self.notes, *(f"Warning: {warning}" for warning in self.warnings)]

    def layout(self) -> Tabular:
        return self.arranged or long_arrangement(self.frame)

    def shown(self) -> dict[str, list[str]]:
        """The frame's columns, rounded as in a long table."""
        columns = long_arrangement(self.frame).columns
        return {column.name: [cell.value for cell in column.cells] for column in columns}

    def is_numeric(self, column: str) -> bool:
        return pd.api.types.is_numeric_dtype(self.frame[column])


def as_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """A spreadsheet would run a cell that starts like a formula, so it gets a leading quote."""
    texts = [str(name) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    guarded = {name: frame[name].replace(r"^([=+\-@\t\r])", r"'\1", regex=True) for name in texts}
    return frame.assign(**guarded).to_csv(index=False, header=header, lineterminator="\n")


def _sheet_as_csv(sheet: list[tuple[str, list[object]]]) -> str:
    """Titles need not differ, so the headings are written as a row of text."""
    head = pd.DataFrame({str(i): [name] for i, (name, _) in enumerate(sheet)})
    body = pd.DataFrame({str(i): values for i, (_, values) in enumerate(sheet)})
    return as_csv(head, header=False) + as_csv(body, header=False)


def _as_json(frame: pd.DataFrame) -> str:
    def finite(value: Any) -> Any:
        return str(value) if isinstance(value, float) and math.isinf(value) else value

    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    rows = [{key: finite(value) for key, value in row.items()} for row in rows]
    return json.dumps(rows, indent=1, ensure_ascii=False)


def _as_text(tabular: Tabular, remarks: list[str]) -> str:
    bodies = [_aligned(column) for column in tabular.columns]
    header = tabular.header()
    widths = [max(map(cell_len, body), default=0) for body in bodies]
    for text, start, width in (span for line in reversed(header) for span in line):
        lacking = cell_len(text) - _joint(widths[start : start + width])
        for i in range(max(lacking, 0)):
            widths[start + i % width] += 1

    def line(texts: list[str] | tuple[str, ...]) -> str:
        each = zip(texts, widths, tabular.columns, strict=True)
        return GAP.join(_padded(text, width, column.numeric) for text, width, column in each)

    lines = [tabular.caption, ""] if tabular.caption else []
    for groups in header[:-1]:
        room = [(text, _joint(widths[start : start + width])) for text, start, width in groups]
        lines.append(GAP.join(text.center(w + len(text) - cell_len(text)) for text, w in room))
        lines.append(GAP.join(("-" if text else " ") * width for text, width in room))
    lines += [line([span.text for span in header[-1]]), line(["-" * width for width in widths])]
    for i, row in enumerate(zip(*bodies, strict=True)):
        lines += ["", line(row)] if i in tabular.breaks else [line(row)]
    lines = [each.rstrip() for each in lines] if tabular.columns else []
    return "\n".join([*lines, *([""] if lines and remarks else []), *remarks])


def _joint(widths: list[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _padded(text: str, width: int, right: bool) -> str:
    space = " " * (width - cell_len(text))
    return space + text if right else text + space


def _aligned(column: Column) -> list[str]:
    """Text has no bold, so a star stands for it."""
    errors = [f" ({cell.error})" if cell.error else "" for cell in column.cells]
    marks = ["*" * cell.bold + cell.mark for cell in column.cells]
    error_width, mark_width = (max(map(len, each), default=0) for each in (errors, marks))
    return [
        cell.value + error.rjust(error_width) + mark.ljust(mark_width)
        for cell, error, mark in zip(column.cells, errors, marks, strict=True)
    ]


def _as_markdown(tabular: Tabular, remarks: list[str]) -> str:
    """Markdown has one line of headings, so a column's name starts with those of its groups."""
    columns = []
    for column in tabular.columns:
        texts = [_markdown_text(column.name), *map(_markdown_cell, column.cells)]
        width = max(4, *map(cell_len, texts))
        name, *body = (_padded(text, width, column.numeric) for text in texts)
        rule = "-" * (width - 1)
        columns.append([name, f"{rule}:" if column.numeric else f":{rule}", *body])
    table = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return "\n\n".join(
        filter(
            None, [_markdown_paragraph(tabular.caption), table, *map(_markdown_paragraph, remarks)]
        )
    )


def _markdown_text(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))


def _markdown_paragraph(text: str) -> str:
    """It must not start like an item of a list."""
    return re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", _markdown_text(text))


def _markdown_cell(cell: Cell) -> str:
    value = f"**{_markdown_text(cell.value)}**" if cell.bold else _markdown_text(cell.value)
    return value + (f" ({cell.error})" if cell.error else "") + cell.mark


def _as_html(tabular: Tabular, remarks: list[str]) -> str:
    """A fragment that can stand alone, or go into a page or a notebook."""
    # The last two classes keep a notebook from setting a user's $x$ as mathematics.
    lines = ['<div class="svmstudy-table tex2jax_ignore mathjax_ignore">', STYLE]
    lines += [f"<p>{escape(tabular.caption)}</p>"] if tabular.caption else []
    lines += _html_table(tabular) if tabular.columns else []
    lines += [f'<p class="note">{escape(remark)}</p>' for remark in remarks]
    # A fragment cannot declare its encoding.
    return "\n".join([*lines, "</div>"]).encode("ascii", "xmlcharrefreplace").decode()


def _html_table(tabular: Tabular) -> list[str]:
    *groups, names = tabular.header()
    head = ["".join(map(_html_group, line)) for line in groups]
    named = zip(names, tabular.columns, strict=True)
    head.append("".join(_element("th", escape(span.text), each, "col") for span, each in named))
    bodies = [_html_cells(column, i < tabular.stubs) for i, column in enumerate(tabular.columns)]
    body = [
        ('<tr class="block">' if i in tabular.breaks else "<tr>") + "".join(row) + "</tr>"
        for i, row in enumerate(zip(*bodies, strict=True))
    ]
    head = [f"<tr>{line}</tr>" for line in head]
    return [
        "<div><table>",
        "<thead>",
        *head,
        "</thead>",
        "<tbody>",
        *body,
        "</tbody></table></div>",
    ]


def _html_group(span: Span) -> str:
    if not span.text:
        return f'<td colspan="{span.width}"></td>'
    return f'<th class="group" colspan="{span.width}"><div>{escape(span.text)}</div></th>'


def _element(tag: str, content: str, column: Column, scope: str = "") -> str:
    attributes = ("" if column.numeric else ' class="text"') + (scope and f' scope="{scope}"')
    return f"<{tag}{attributes}>{content}</{tag}>"


def _html_cells(column: Column, is_stub: bool) -> list[str]:
    width = max((len(cell.error) for cell in column.cells), default=0)
    tag, scope = ("th", "row") if is_stub else ("td", "")
    return [_element(tag, _html_content(cell, width), column, scope) for cell in column.cells]


def _html_content(cell: Cell, error_width: int) -> str:
    value = f"<b>{escape(cell.value)}</b>" if cell.bold else escape(cell.value)
    if cell.error:
        value += f" {FIGURE_SPACE * (error_width - len(cell.error))}({cell.error})"
    return value + (f'<span class="mark">{cell.mark}</span>' if cell.mark else "")
