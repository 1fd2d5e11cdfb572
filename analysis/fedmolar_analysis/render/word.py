"""The manuscript as a Word file, to write on in. It has the page's table and figure numbers."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Mm, Pt, RGBColor

from fedmolar_analysis.render.document import (
    Bullets,
    Figure,
    Heading,
    Paragraph,
    PatientPage,
    ReportTable,
    Section,
    numbered,
)
from fedmolar_analysis.render.grid import Grid, to_grid

_MOST_ROWS = 200  # Word grows slow on longer tables, and no journal prints them.
_PAGE, _MARGIN = (Mm(210), Mm(297)), Mm(18)
_TEXT_WIDTH, _TALLEST = _PAGE[0] - 2 * _MARGIN, Mm(215)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Each style's size, and its space before and after, in points. Normal is the tables', which spares styling each cell.
_STYLES = {
    "Normal": (8, 1, 1),
    "Body Text": (10.5, 0, 6),
    "List Bullet": (10.5, 0, 6),
    "Title": (18, 0, 4),
    "Heading 1": (14, 16, 4),
    "Heading 2": (11.5, 10, 3),
    "Caption": (9, 10, 4),
    "Table Caption": (9, 10, 4),
    "Note": (8, 2, 6),
}


def to_word(sections: Sequence[Section], images: Mapping[Figure, bytes], title: str, subtitle: str) -> bytes:
    """Return the Word file of `sections` under a `title` and `subtitle`. `images` has each figure as a PNG."""
    document, numbers = _blank(title), numbered(sections)
    _add(document, title, "Title")
    _add(document, subtitle, "Note")
    for section in sections:
        _add(document, section.title, "Heading 1")
        for block in section.blocks:
            match block:
                case Heading():
                    _add(document, block.text, "Heading 2")
                case Paragraph():
                    _add(document, block.text, "Note" if block.kind == "note" else "Body Text", block.lead)
                case Bullets():
                    for item in block.items:
                        _add(document, item, "List Bullet")
                case Figure():
                    _add_picture(document, block, images[block])
                    _add(document, block.caption, "Caption", f"{numbers[block]}.")
                case PatientPage() | ReportTable(display="file"):
                    _add(document, block.caption, "Note", block.file)
                case ReportTable():
                    _add(document, block.caption, "Table Caption", f"{numbers[block]}.")
                    _add_table(document, to_grid(block), block.file)
    saved = io.BytesIO()
    document.save(saved)
    return saved.getvalue()


def _blank(title: str) -> Document:
    document = docx.Document()
    properties, page, styles = document.core_properties, document.sections[0], document.styles
    properties.title, properties.author, properties.comments = _plain(title)[:255], "", ""
    properties.created = properties.modified = datetime.now(UTC)
    page.page_width, page.page_height = _PAGE
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
    page.footer.paragraphs[0]._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"}))
    styles.add_style("Note", WD_STYLE_TYPE.PARAGRAPH)
    styles.add_style("Table Caption", WD_STYLE_TYPE.PARAGRAPH).paragraph_format.keep_with_next = True
    for name, (size, before, after) in _STYLES.items():
        font, spacing = styles[name].font, styles[name].paragraph_format
        font.name, font.size, font.color.rgb = "Calibri", Pt(size), RGBColor(0, 0, 0)
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    styles["Caption"].font.bold = False
    return document


def _plain(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def _add(document: Document, text: str, style: str, lead: str = "") -> None:
    paragraph = document.add_paragraph(style=style)
    if lead:
        paragraph.add_run(f"{_plain(lead)} ").bold = True
    paragraph.add_run(_plain(text))


def _add_picture(document: Document, block: Figure, png: bytes) -> None:
    width, height = map(Inches, block.figure.get_size_inches())
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.keep_with_next, paragraph.paragraph_format.space_before = True, Pt(8)
    paragraph.add_run().add_picture(
        io.BytesIO(png), width=round(width * min(1, _TEXT_WIDTH / width, _TALLEST / height))
    )


def _add_table(document: Document, grid: Grid, file: str) -> None:
    if len(grid.rows) > _MOST_ROWS or not grid.header:
        _add(document, f"Its {len(grid.rows):,} rows are in {file}.", "Note")
        return
    table = document.add_table(0, len(grid.header), "Table Grid")
    for texts, mark in zip([grid.header, *grid.rows], ["", *grid.marks], strict=True):
        paragraphs = [cell.paragraphs[0] for cell in table.add_row().cells]
        for paragraph, text, numeric in zip(paragraphs, texts, grid.numeric, strict=True):
            # A line may end between a value and its interval, but not within the interval.
            run = paragraph.add_run(_plain(text.replace(" to ", "\u00a0to\u00a0") if numeric else text))
            if texts is grid.header:
                run.bold = paragraph.paragraph_format.keep_with_next = True
            if numeric:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        if mark:
            paragraphs[0].add_run(mark).font.superscript = True
    table.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # Repeats it on every page.
    for mark, note in grid.notes or [("", "")]:  # Word joins two tables with no paragraph between them.
        _add(document, note, "Note", mark)
