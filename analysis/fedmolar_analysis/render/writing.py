"""Writing sections to tables/, figures/, one self-contained report.html, and report.docx."""

from __future__ import annotations

import base64
import hashlib
import logging
import re
import warnings
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import jinja2
from matplotlib.text import Text

from fedmolar_analysis.files import atomic, write_csv, write_text
from fedmolar_analysis.render.document import Figure, ReportTable, Section, numbered
from fedmolar_analysis.render.grid import to_grid, to_latex
from fedmolar_analysis.render.style import styled
from fedmolar_analysis.render.word import to_word

DPI = 300
WORD_FILE = "report.docx"
# The list of what the last build wrote, so that the next can remove its stale files and nobody else's.
LEDGER = ".report-files"
_OWN_FILE = re.compile(r"tables/[\w-]+\.(csv|tex)|figures/[\w-]+\.(png|pdf)")


def write_report(sections: Sequence[Section], folder: Path, title: str, subtitle: str = "", pictures: str = "") -> Path:
    """Write every table and figure, the page and the Word file, and return the page's path.

    Empty sections are left out. `pictures` ends the page's subtitle, with a word on whether it shows patients.
    """
    sections = [section for section in sections if section.blocks]
    blocks = [block for section in sections for block in section.blocks]
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    figures = [block for block in blocks if isinstance(block, Figure)]
    files = [f"tables/{table.name}.{suffix}" for table in tables for suffix in ("csv", "tex")]
    overall = {f"tables/{table.name}-overall.csv": table.overall for table in tables if table.overall is not None}
    files += [f"figures/{figure.name}.{suffix}" for figure in figures for suffix in ("png", "pdf")]
    files += overall
    _replace_ledger(folder, files)

    grids = {table.name: to_grid(table) for table in tables}
    for table in tables:
        write_csv(folder / "tables" / f"{table.name}.csv", table.frame)
        write_text(folder / "tables" / f"{table.name}.tex", to_latex(grids[table.name], table.caption, table.name))
    for name, frame in overall.items():
        write_csv(folder / name, frame)
    images = {figure.name: _save_figure(figure, folder / "figures") for figure in figures}

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fedmolar_analysis.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html.j2").render(
        title=title,
        subtitle=" · ".join(filter(None, [subtitle, pictures])),
        sections=sections,
        numbers=numbered(sections),
        grids=grids,
        images=images,
        type_of=lambda x: type(x).__name__,
    )
    write_text(folder / "report.html", page)
    pngs = {name: base64.b64decode(image) for name, image in images.items()}
    _write_word(folder, to_word(sections, grids, pngs, title, subtitle), files)
    return folder / "report.html"


def _read_ledger(folder: Path) -> list[str]:
    return (folder / LEDGER).read_text(encoding="utf-8").splitlines() if (folder / LEDGER).exists() else []


def _ledger_line(word: bytes) -> str:
    return f"{WORD_FILE} {hashlib.sha256(word).hexdigest()}"


def _write_word(folder: Path, word: bytes, files: list[str]) -> None:
    """People write in a Word file, so one that is no longer as a build left it is kept under another name."""
    path = folder / WORD_FILE
    if path.exists() and _ledger_line(path.read_bytes()) not in [*_read_ledger(folder), _ledger_line(word)]:
        kept = next(name for n in count(1) if not (name := folder / f"report-edited-{n}.docx").exists())
        path.rename(kept)
        logging.getLogger(__name__).warning("%s had been changed, and is kept as %s.", WORD_FILE, kept.name)
    with atomic(path) as partial:
        partial.write_bytes(word)
    write_text(folder / LEDGER, "\n".join([*files, _ledger_line(word)]) + "\n")


def _replace_ledger(folder: Path, files: list[str]) -> None:
    if len(set(files)) < len(files) or not all(map(_OWN_FILE.fullmatch, files)):
        raise ValueError(f"Tables and figures need plain, different names: {files}")
    earlier = _read_ledger(folder)
    for stale in filter(_OWN_FILE.fullmatch, set(earlier) - set(files)):
        (folder / stale).unlink(missing_ok=True)
    word = [line for line in earlier if line.startswith(WORD_FILE)]
    write_text(folder / LEDGER, "\n".join([*files, *word]) + "\n")


@styled
def _save_figure(block: Figure, folder: Path) -> str:
    """Save the PNG and the PDF, and return the PNG in base 64."""
    figure, png = block.figure, folder / f"{block.name}.png"
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    with warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables still have it right.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        with atomic(png) as partial:
            figure.savefig(partial, dpi=DPI, metadata={"Software": None})
        with atomic(png.with_suffix(".pdf")) as partial:
            figure.savefig(partial, dpi=DPI, metadata={"CreationDate": None})
    return base64.b64encode(png.read_bytes()).decode()
