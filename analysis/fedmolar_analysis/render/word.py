"""The report as a Word file, to copy from into a manuscript. It has the page's numbers, and no pictures of patients."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from itertools import pairwise
from xml.sax.saxutils import escape

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Inches, Mm, Pt, RGBColor

from fedmolar_analysis.render.document import Bullets, Figure, Heading, Paragraph, ReportTable, Section, numbered
from fedmolar_analysis.render.grid import Grid

MOST_ROWS = 200  # Word grows slow on longer tables, and no journal prints them.
_PAGE, _MARGIN = (Mm(210), Mm(297)), Mm(18)
_TEXT_WIDTH, _TALLEST = _PAGE[0] - 2 * _MARGIN, Mm(215)
# In twentieths of a point: a generous character of the tables' text, and a cell's two margins.
_CHARACTER, _PADDING = 84, 120
_LONGEST_WORD = 22
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_RULE = 'w:val="single" w:sz="6" w:color="000000"'


def to_word(
    sections: Sequence[Section], grids: Mapping[str, Grid], images: Mapping[str, bytes], title: str, subtitle: str
) -> bytes:
    """`grids` and `images` are by the names of the tables and figures."""
    document, numbers = _blank(title), numbered(sections)
    _add(document, title, "Title")
    _add(document, subtitle, "Note")
    for section in sections:
        _add(document, section.title, "Heading 1")
        for block in section.blocks:
            if isinstance(block, Heading):
                _add(document, block.text, "Heading 2")
            elif isinstance(block, Paragraph):
                _add(document, block.text, "Note" if block.kind == "note" else None, block.lead)
            elif isinstance(block, Bullets):
                for item in block.items:
                    _add(document, item, "List Bullet")
            elif isinstance(block, Figure):
                _add_figure(document, block, images[block.name], numbers[block])
            elif block in numbers:
                _add_table(document, block, grids[block.name], numbers[block])
            else:
                _add(document, block.caption, "Note", f"tables/{block.name}.csv")
    return _without_dates(document)


def _blank(title: str) -> Document:
    document = docx.Document()
    properties, page, styles = document.core_properties, document.sections[0], document.styles
    properties.title, properties.author, properties.comments = _plain(title)[:255], "", ""
    for date in properties._element.xpath("dcterms:created | dcterms:modified"):  # They are the template's.
        date.getparent().remove(date)
    page.page_width, page.page_height = _PAGE
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
    page.footer_distance = _MARGIN // 2
    for name in ("Note", "Table Text"):
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    looks = {"Normal": (10.5, 0, 6), "Title": (18, 0, 4), "Heading 1": (14, 16, 4), "Heading 2": (11.5, 10, 3)}
    for name, (size, before, after) in (
        looks | {"Caption": (9, 10, 4), "Note": (8, 2, 2), "Table Text": (8, 1, 1)}
    ).items():
        font, spacing = styles[name].font, styles[name].paragraph_format
        font.name, font.size, font.color.rgb = "Calibri", Pt(size), RGBColor(0, 0, 0)
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    styles["Caption"].font.bold = False
    footer = page.footer.paragraphs[0]
    footer._p.append(parse_xml(f'<w:fldSimple {nsdecls("w")} w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'))
    return document


def _plain(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def _add(
    document: Document, text: str, style: str | None = None, lead: str = "", with_next: bool = False, mark: str = ""
) -> None:
    paragraph = document.add_paragraph()
    if style:  # By its id, since a search by name takes longer than the rest of the paragraph.
        paragraph._p.style = style.replace(" ", "")
    if mark:
        paragraph.add_run(f"{mark} ").font.superscript = True
    if lead:
        paragraph.add_run(f"{_plain(lead)} ").bold = True
    paragraph.add_run(_plain(text))
    paragraph.paragraph_format.keep_with_next = with_next or None


def _add_figure(document: Document, block: Figure, png: bytes, number: str) -> None:
    if png and not block.of_patients:
        width, height = map(Inches, block.figure.get_size_inches())
        scale = min(1, _TEXT_WIDTH / width, _TALLEST / height)
        paragraph = document.add_paragraph()
        paragraph.paragraph_format.keep_with_next, paragraph.paragraph_format.space_before = True, Pt(8)
        paragraph.add_run().add_picture(io.BytesIO(png), width=round(scale * width))
    where = f" Pictures of cases are kept out of this file: see figures/{block.name}.png." if block.of_patients else ""
    _add(document, block.caption + where, "Caption", f"{number}.")


def _add_table(document: Document, block: ReportTable, grid: Grid, number: str) -> None:
    _add(document, block.caption, "Caption", f"{number}.", with_next=True)
    if len(grid.rows) > MOST_ROWS or not grid.header:
        _add(document, f"Its {len(grid.rows):,} rows are in {block.file}.", "Note")
        return
    document.element.body.find(qn("w:sectPr")).addprevious(parse_xml(_table_xml(grid)))
    for mark, note in grid.notes or [("", "")]:  # Word joins two tables with no paragraph between them.
        _add(document, note, "Note", mark=mark)


def _table_xml(grid: Grid) -> str:
    """Written as XML, because python-docx takes a millisecond or more for each cell."""
    rows = [[_unbroken(text, numeric) for text, numeric in zip(row, grid.numeric, strict=True)] for row in grid.rows]
    headings = [text.replace("95% CI", "95%\u00a0CI") for text in grid.header]
    # Text that follows a number would run into it, since the two are aligned towards each other.
    indents = [_PADDING if before and not numeric else 0 for before, numeric in pairwise([False, *grid.numeric])]
    marked = [[row[0] + mark, *row[1:]] for row, mark in zip(rows, grid.marks, strict=True)]
    widths = _widths([headings, *marked], indents)

    def row_xml(texts: Sequence[str], mark: str, header: bool, with_next: bool) -> str:
        cells, style = [], '<w:pStyle w:val="TableText"/>' + ("<w:keepNext/>" if with_next else "")
        for place, (text, width, numeric) in enumerate(zip(texts, widths, grid.numeric, strict=True)):
            edge = f'<w:tcBorders><w:bottom {_RULE}/></w:tcBorders><w:vAlign w:val="bottom"/>' if header else ""
            look = style + ('<w:jc w:val="right"/>' if numeric else f'<w:ind w:left="{indents[place]}"/>')
            runs = _run_xml(text, "<w:b/>" if header else "")
            if mark and not place:
                runs += _run_xml(mark, '<w:vertAlign w:val="superscript"/>')
            cells.append(
                f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{edge}</w:tcPr>'
                f"<w:p><w:pPr>{look}</w:pPr>{runs}</w:p></w:tc>"
            )
        return f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' if header else ''}</w:trPr>{''.join(cells)}</w:tr>"

    # A short table stays on one page. A long one repeats its header.
    together = len(rows) - 1 if len(rows) <= 12 else 0
    body = (row_xml(row, grid.marks[place], False, place < together) for place, row in enumerate(rows))
    margins = "".join(f'<w:{side} w:w="{_PADDING // 2}" w:type="dxa"/>' for side in ("left", "right"))
    columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders><w:tblLayout w:type="fixed"/>'
        f"<w:tblCellMar>{margins}</w:tblCellMar></w:tblPr><w:tblGrid>{columns}</w:tblGrid>"
        f"{row_xml(headings, '', True, True)}{''.join(body)}</w:tbl>"
    )


def _run_xml(text: str, look: str) -> str:
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{escape(_plain(text))}</w:t></w:r>'


def _unbroken(text: str, numeric: bool) -> str:
    """A line may end between a value and its interval, but not within the interval."""
    return text.replace(" to ", "\u00a0to\u00a0") if numeric else text


def _widths(rows: Sequence[Sequence[str]], indents: Sequence[int]) -> list[int]:
    """Each column gets room for its longest word. What is left goes to those that would need it to keep to one line."""
    least, most = [], []
    for indent, header, *cells in zip(indents, *rows, strict=True):
        word = min(_LONGEST_WORD, max(len(word) for text in (header, *cells) for word in text.split(" ")))
        line = min(90, 1 + max([word, min(16, len(header)), *map(len, cells)]))
        least.append(indent + _PADDING + _CHARACTER * (word + 1))
        most.append(indent + _PADDING + _CHARACTER * line)
    room = _TEXT_WIDTH // 635
    if sum(least) >= room:
        return [room * width // sum(least) for width in least]
    share = min(1, (room - sum(least)) / max(1, sum(most) - sum(least)))
    return [int(low + share * (high - low)) for low, high in zip(least, most, strict=True)]


def _without_dates(document: Document) -> bytes:
    """The same report gives the same bytes, whenever it is built."""
    saved, fixed = io.BytesIO(), io.BytesIO()
    document.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(fixed, "w") as target:
        for name in source.namelist():
            method = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
            target.writestr(zipfile.ZipInfo(name), source.read(name), method)
    return fixed.getvalue()
