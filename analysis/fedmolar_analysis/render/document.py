"""What a report is made of; `writing.write_report` writes it. All text is plain: the writers escape it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas as pd

Display = Literal["open", "folded", "file"]
_Kind = TypeVar("_Kind")


@dataclass(frozen=True)
class Heading:
    """A heading within a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """`lead` is set in bold before the text. An "answer" stands out, a "warning" is boxed and a "note" is small.

    `see` names tables and figures. Those that the report has are cited by number at the paragraph's end.
    """

    text: str
    lead: str = ""
    kind: Literal["plain", "answer", "warning", "note"] = "plain"
    see: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bullets:
    """A list."""

    items: Sequence[str]


@dataclass(frozen=True, eq=False)
class ReportTable:
    """`frame` is saved at full precision as tables/NAME.csv.

    The page and tables/NAME.tex show `shown`, or `frame` when there is none, with floats at three decimals. A column
    called `note` becomes footnotes there, and empty columns are dropped. A "folded" table opens on a click, and a
    "file" is only saved. `overall`, the rows over all folds and seeds, is saved as tables/NAME-overall.csv.
    """

    frame: pd.DataFrame
    name: str
    caption: str
    shown: pd.DataFrame | None = None
    display: Display = "open"
    overall: pd.DataFrame | None = None

    @property
    def file(self) -> str:
        """The CSV file with the rows that are shown."""
        return f"tables/{self.name}{'' if self.overall is None else '-overall'}.csv"


@dataclass(frozen=True, eq=False)
class Figure:
    """Saved as figures/NAME.png and figures/NAME.pdf. Draw it with the `style` module."""

    figure: matplotlib.figure.Figure
    name: str
    caption: str


@dataclass(frozen=True)
class PatientPage:
    """A `section` that shows patients. It goes to patients/NAME.html; the report has only a link and `caption`."""

    section: Section
    name: str
    caption: str

    @property
    def file(self) -> str:
        """The page's place beside the report."""
        return f"patients/{self.name}.html"


Block = Heading | Paragraph | Bullets | ReportTable | Figure | PatientPage


@dataclass(frozen=True)
class Section:
    """A part of a report, with its entry in the contents. It is in report.html, unless it is in the `supplement`."""

    title: str
    blocks: Sequence[Block]
    supplement: bool = False


def blocks_in(sections: Sequence[Section], kind: type[_Kind]) -> list[_Kind]:
    """Return the blocks of `sections` that are of one `kind`, in their order."""
    return [block for section in sections for block in section.blocks if isinstance(block, kind)]


def numbered(sections: Sequence[Section]) -> dict[ReportTable | Figure, str]:
    """Return a label for each table and figure that `sections` show: "Table 3", or in the supplement "Table S3"."""
    labels: dict[ReportTable | Figure, str] = {}
    for supplement, prefix in ((False, ""), (True, "S")):
        page = [section for section in sections if section.supplement == supplement]
        tables = [table for table in blocks_in(page, ReportTable) if table.display != "file"]
        labels |= {table: f"Table {prefix}{place}" for place, table in enumerate(tables, 1)}
        labels |= {figure: f"Figure {prefix}{place}" for place, figure in enumerate(blocks_in(page, Figure), 1)}
    return labels


def cross_referenced(sections: Sequence[Section]) -> list[Section]:
    """Return `sections` with the numbers of what each paragraph would have its reader `see`."""
    labels = {block.name: label for block, label in numbered(sections).items()}

    def cited(block: Block) -> Block:
        if isinstance(block, Paragraph) and (found := [labels[name] for name in block.see if name in labels]):
            return replace(block, text=f"{block.text.removesuffix('.')} ({', '.join(found)}).")
        return block

    return [replace(section, blocks=list(map(cited, section.blocks))) for section in sections]
