"""A layout as aligned text, and as Markdown."""

import re

from rich.cells import cell_len

from .layout import Cell, Column, Layout

GAP = "  "
# An underscore between two letters or digits is plain text already.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@^]|(?<![^\W_])_|_(?![^\W_])")


def as_text(layout: Layout, remarks: list[str]) -> str:
    bodies = [_aligned(column) for column in layout.columns]
    header = layout.header()
    widths = [max(map(cell_len, body), default=0) for body in bodies]
    for text, start, width in (span for line in reversed(header) for span in line):
        lacking = cell_len(text) - _joint(widths[start : start + width])
        for i in range(max(lacking, 0)):
            widths[start + i % width] += 1

    def line(texts: list[str] | tuple[str, ...]) -> str:
        each = zip(texts, widths, layout.columns, strict=True)
        return GAP.join(_padded(text, width, column.numeric) for text, width, column in each)

    lines = [layout.caption, ""] if layout.caption else []
    for groups in header[:-1]:
        room = [(text, _joint(widths[start : start + width])) for text, start, width in groups]
        lines.append(GAP.join(text.center(w + len(text) - cell_len(text)) for text, w in room))
        lines.append(GAP.join(("-" if text else " ") * width for text, width in room))
    lines += [line([span.text for span in header[-1]]), line(["-" * width for width in widths])]
    for i, row in enumerate(zip(*bodies, strict=True)):
        lines += ["", line(row)] if i in layout.breaks else [line(row)]
    lines = [each.rstrip() for each in lines] if layout.columns else []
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


def as_markdown(layout: Layout, remarks: list[str]) -> str:
    """Markdown has one line of headings, so a column's name starts with those of its groups."""
    columns = []
    for column in layout.columns:
        texts = [_escaped(column.name), *map(_marked, column.cells)]
        width = max(4, *map(cell_len, texts))
        name, *body = (_padded(text, width, column.numeric) for text in texts)
        rule = "-" * (width - 1)
        columns.append([name, f"{rule}:" if column.numeric else f":{rule}", *body])
    table = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return "\n\n".join(filter(None, [_paragraph(layout.caption), table, *map(_paragraph, remarks)]))


def _escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))


def _paragraph(text: str) -> str:
    """It must not start like an item of a list."""
    return re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", _escaped(text))


def _marked(cell: Cell) -> str:
    value = f"**{_escaped(cell.value)}**" if cell.bold else _escaped(cell.value)
    return value + (f" ({cell.error})" if cell.error else "") + cell.mark
