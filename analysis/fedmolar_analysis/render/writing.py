"""Writing sections to tables/, figures/, patients/, the self-contained pages, and report.docx."""

from __future__ import annotations

import base64
import hashlib
import io
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

from fedmolar_analysis.files import atomic, write_csv, write_text
from fedmolar_analysis.render.document import Figure, PatientPage, ReportTable, Section, blocks_in, numbered
from fedmolar_analysis.render.grid import to_grid, to_latex
from fedmolar_analysis.render.style import styled
from fedmolar_analysis.render.word import to_word

_DPI = 300
_WORD_FILE = "report.docx"
# The list of what the last build wrote, so that the next can remove its stale files and nobody else's.
_LEDGER = ".report-files"
_OWN_FILE = re.compile(r"tables/[\w-]+\.(csv|tex)|(figures|patients)/[\w-]+\.(png|pdf)|patients/[\w-]+\.html")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fedmolar_analysis.render", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(sections: Sequence[Section], folder: Path, title: str, subtitle: str = "") -> Path:
    """Write every table and figure, the pages and the Word file. Pictures of patients go into patients/ alone.

    Args:
        sections: What the report holds. Empty ones are left out. The Word file lacks those of the supplement.
        folder: Where it goes. Files that an earlier build wrote there are replaced or removed, and no others.
        title: Its title.
        subtitle: A line under the title.

    Returns:
        The path of report.html.
    """
    sections = [section for section in sections if section.blocks]
    tables, private = blocks_in(sections, ReportTable), blocks_in(sections, PatientPage)
    figures = {figure: f"figures/{figure.name}" for figure in blocks_in(sections, Figure)}
    figures |= {figure: f"patients/{figure.name}" for page in private for figure in blocks_in([page.section], Figure)}
    files = [
        *(f"tables/{table.name}.{suffix}" for table in tables for suffix in ("csv", "tex")),
        *(table.file for table in tables if table.overall is not None),
        *(f"{stem}.{suffix}" for stem in figures.values() for suffix in ("png", "pdf")),
        *(page.file for page in private),
    ]
    last_word = _replace_ledger(folder, files)

    for table in tables:
        write_csv(folder / "tables" / f"{table.name}.csv", table.frame)
        write_text(folder / "tables" / f"{table.name}.tex", to_latex(table))
        if table.overall is not None:
            write_csv(folder / table.file, table.overall)
    images = {figure: _save_figure(figure, folder / stem) for figure, stem in figures.items()}
    for page in private:
        write_text(folder / page.file, _to_html([page.section], figures, images, page.section.title, title))
    main, rest = ([each for each in sections if each.supplement == wanted] for wanted in (False, True))
    write_text(folder / "report.html", _to_html(main, figures, images, title, subtitle, "supplement" if rest else ""))
    if rest:
        write_text(folder / "supplement.html", _to_html(rest, figures, images, "Supplement", title, "report"))
    word = to_word(main, images, title, subtitle)
    _keep_edited_word_file(folder, last_word)
    with atomic(folder / _WORD_FILE) as temporary:
        temporary.write_bytes(word)
    write_text(folder / _LEDGER, "\n".join([*files, _ledger_line(word)]) + "\n")
    return folder / "report.html"


def _to_html(
    sections: Sequence[Section],
    stems: Mapping[Figure, str],
    images: Mapping[Figure, bytes],
    title: str,
    subtitle: str,
    other: str = "",
) -> str:
    """`other` is the page that this one links to."""
    return _TEMPLATES.get_template("page.html.j2").render(
        title=title,
        subtitle=subtitle,
        other=other,
        sections=sections,
        numbers=numbered(sections),
        stems=stems,
        to_grid=to_grid,
        image_of=lambda figure: base64.b64encode(images[figure]).decode(),
        type_of=lambda block: type(block).__name__,
    )


def _ledger_line(word: bytes) -> str:
    return f"{_WORD_FILE} {hashlib.sha256(word).hexdigest()}"


def _replace_ledger(folder: Path, files: list[str]) -> list[str]:
    """Remove the last build's stale files, and return its line on the Word file, if it has one."""
    if len(set(files)) < len(files) or not all(map(_OWN_FILE.fullmatch, files)):
        raise ValueError(f"Tables and figures need plain, different names: {files}")
    earlier = (folder / _LEDGER).read_text(encoding="utf-8").splitlines() if (folder / _LEDGER).exists() else []
    for stale in filter(_OWN_FILE.fullmatch, set(earlier) - set(files)):
        (folder / stale).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / "patients").rmdir()  # Only if it is empty.
    word = [line for line in earlier if line.startswith(_WORD_FILE)]
    write_text(folder / _LEDGER, "\n".join([*files, *word]) + "\n")
    return word


def _keep_edited_word_file(folder: Path, last_word: list[str]) -> None:
    """People write in a Word file, so one that is no longer as a build left it is kept under another name."""
    if (path := folder / _WORD_FILE).exists() and _ledger_line(path.read_bytes()) not in last_word:
        kept = next(name for n in count(1) if not (name := folder / f"report-edited-{n}.docx").exists())
        path.rename(kept)
        logging.getLogger(__name__).warning("%s had been changed, and is kept as %s.", _WORD_FILE, kept.name)


@styled
def _save_figure(block: Figure, stem: Path) -> bytes:
    """Save it as PNG and PDF, and return the PNG."""
    figure, png = block.figure, io.BytesIO()
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    # The layout and the PNG share one canvas at one resolution, so that each text is measured once for both.
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables still have it right.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        canvas.draw()
        # Some journals refuse an alpha channel.
        Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(
            png, "png", dpi=(_DPI, _DPI), compress_level=2
        )
        with atomic(stem.with_suffix(".pdf")) as temporary:
            figure.savefig(temporary, dpi=_DPI, metadata={"CreationDate": None})
    with atomic(stem.with_suffix(".png")) as temporary:
        temporary.write_bytes(png.getvalue())
    FigureCanvasAgg(figure)  # Frees the pixels.
    return png.getvalue()
