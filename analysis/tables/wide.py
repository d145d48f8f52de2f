"""The tables that are laid out for a paper."""

from dataclasses import dataclass, field

import pandas as pd

from .formats import Table, as_csv
from .latex import layout_as_latex
from .layout import Layout
from .text import as_text


@dataclass(frozen=True, repr=False)
class LaidOutTable(Table):
    """`bold` finishes the note on what is bold. `sheet` has the headings and columns of the CSV,
    if they are not those of the frame."""

    laid_out: Layout = field(default_factory=lambda: Layout([]))
    bold: str = ""
    sheet: list[tuple[str, list[object]]] = field(default_factory=list)

    def layout(self) -> Layout:
        return self.laid_out

    def remarks(self, emphasis: str = "Bold") -> list[str]:
        return [*([f"{emphasis}: {self.bold}"] if self.bold else []), *super().remarks()]

    def _as_text(self) -> str:
        return as_text(self.laid_out, self.remarks("Starred"))

    def _as_latex(self) -> str:
        return layout_as_latex(self.laid_out, self.remarks())

    def _as_csv(self) -> str:
        if not self.sheet:
            return super()._as_csv()
        # Titles need not differ, so the headings are written as a row of text.
        head = pd.DataFrame({str(i): [name] for i, (name, _) in enumerate(self.sheet)})
        body = pd.DataFrame({str(i): values for i, (_, values) in enumerate(self.sheet)})
        return as_csv(head, header=False) + as_csv(body, header=False)
