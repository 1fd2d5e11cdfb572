"""Writing sections to tables/, figures/, one self-contained report.html, and report.docx."""

from __future__ import annotations

import base64
import hashlib
import logging
import re
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from fedmolar_analysis.files import atomic, write_csv, write_text
from fedmolar_analysis.render.document import Figure, ReportTable, Section, numbered
from fedmolar_analysis.render.grid import Grid, to_grid, to_latex
from fedmolar_analysis.render.png import to_png
from fedmolar_analysis.render.side_by_side import side_by_side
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
    files += [f"figures/{figure.name}.{suffix}" for figure in figures for suffix in ("png", "pdf")]
    files += [table.file for table in tables if table.overall is not None]
    _replace_ledger(folder, files)

    grids = {table.name: to_grid(table) for table in tables}
    side_by_side(
        [partial(_save_figure, figure, folder) for figure in figures]
        + [partial(_save_table, table, grids[table.name], folder) for table in tables]
    )
    pngs = {figure.name: _read_png(figure, folder) for figure in figures}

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
        images={name: base64.b64encode(png).decode() for name, png in pngs.items()},
        type_of=lambda x: type(x).__name__,
    )
    write_text(folder / "report.html", page)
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
    with atomic(path) as temporary:
        temporary.write_bytes(word)
    write_text(folder / LEDGER, "\n".join([*files, _ledger_line(word)]) + "\n")


def _replace_ledger(folder: Path, files: list[str]) -> None:
    if len(set(files)) < len(files) or not all(map(_OWN_FILE.fullmatch, files)):
        raise ValueError(f"Tables and figures need plain, different names: {files}")
    earlier = _read_ledger(folder)
    for stale in filter(_OWN_FILE.fullmatch, set(earlier) - set(files)):
        (folder / stale).unlink(missing_ok=True)
    word = [line for line in earlier if line.startswith(WORD_FILE)]
    write_text(folder / LEDGER, "\n".join([*files, *word]) + "\n")


def _save_table(table: ReportTable, grid: Grid, folder: Path) -> None:
    write_csv(folder / "tables" / f"{table.name}.csv", table.frame)
    write_text(folder / "tables" / f"{table.name}.tex", to_latex(grid, table.caption, table.name))
    if table.overall is not None:
        write_csv(folder / table.file, table.overall)


def _read_png(block: Figure, folder: Path) -> bytes:
    return (folder / "figures" / f"{block.name}.png").read_bytes()


@styled
def _save_figure(block: Figure, folder: Path) -> None:
    figure, png = block.figure, folder / "figures" / f"{block.name}.png"
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    # The layout and the PNG share one canvas at one resolution, so that each text is measured once for both.
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables still have it right.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        canvas.draw()
        with atomic(png) as temporary:
            temporary.write_bytes(to_png(np.asarray(canvas.buffer_rgba()), DPI))
        with atomic(png.with_suffix(".pdf")) as temporary:
            figure.savefig(temporary, dpi=DPI, metadata={"CreationDate": None})
    FigureCanvasAgg(figure)  # Frees the pixels.
