"""A layout as HTML that can stand alone, or go into a page or a notebook."""

from html import escape

from .layout import Cell, Column, Layout, Span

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


def as_html(layout: Layout, remarks: list[str]) -> str:
    # The last two classes keep a notebook from setting a user's $x$ as mathematics.
    lines = ['<div class="svmstudy-table tex2jax_ignore mathjax_ignore">', STYLE]
    lines += [f"<p>{escape(layout.caption)}</p>"] if layout.caption else []
    lines += _table(layout) if layout.columns else []
    lines += [f'<p class="note">{escape(remark)}</p>' for remark in remarks]
    # A fragment cannot declare its encoding.
    return "\n".join([*lines, "</div>"]).encode("ascii", "xmlcharrefreplace").decode()


def _table(layout: Layout) -> list[str]:
    *groups, names = layout.header()
    head = ["".join(map(_group, line)) for line in groups]
    named = zip(names, layout.columns, strict=True)
    head.append("".join(_element("th", escape(span.text), each, "col") for span, each in named))
    bodies = [_cells(column, i < layout.stubs) for i, column in enumerate(layout.columns)]
    body = [
        ('<tr class="block">' if i in layout.breaks else "<tr>") + "".join(row) + "</tr>"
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


def _group(span: Span) -> str:
    if not span.text:
        return f'<td colspan="{span.width}"></td>'
    return f'<th class="group" colspan="{span.width}"><div>{escape(span.text)}</div></th>'


def _element(tag: str, content: str, column: Column, scope: str = "") -> str:
    attributes = ("" if column.numeric else ' class="text"') + (scope and f' scope="{scope}"')
    return f"<{tag}{attributes}>{content}</{tag}>"


def _cells(column: Column, is_stub: bool) -> list[str]:
    width = max((len(cell.error) for cell in column.cells), default=0)
    tag, scope = ("th", "row") if is_stub else ("td", "")
    return [_element(tag, _content(cell, width), column, scope) for cell in column.cells]


def _content(cell: Cell, error_width: int) -> str:
    value = f"<b>{escape(cell.value)}</b>" if cell.bold else escape(cell.value)
    if cell.error:
        value += f" {FIGURE_SPACE * (error_width - len(cell.error))}({cell.error})"
    return value + (f'<span class="mark">{cell.mark}</span>' if cell.mark else "")
