"""A table as rows of text with footnotes, and that as LaTeX or Markdown."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import count, product
from string import ascii_lowercase

import jinja2

from fedmolar_analysis.render.document import ReportTable
from fedmolar_analysis.render.wording import cell, sentence

_NUMERIC = re.compile(r"((about |over )?[<>+−-]?[\d∞][\d.,%/]*( \(.*\)| to .*)?)?")
_WRAP, _LINES_A_PAGE = 48, 38  # The characters that fit a wrapped column, and the lines under a caption.
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # After a row's end these would be its arguments.
    **dict.fromkeys("\n\r\t", " "),
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "×": r"$\times$",
    "α": r"$\alpha$",
    "κ": r"$\kappa$",
    "∞": r"$\infty$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "–": "--",
}
# Braces and percent signs are LaTeX's own, so the template's marks differ from the usual ones.
_TEX = jinja2.Environment("<%", "%>", "<<", ">>", trim_blocks=True, loader=jinja2.PackageLoader(__package__, "."))
_TEX.filters["tex"] = lambda text: text.translate(str.maketrans(_LATEX))


@dataclass(frozen=True)
class Grid:
    """The texts of a table. `numeric` says of each column whether it is aligned to the right."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    marks: list[str]  # For each row, the letters of its footnotes.
    notes: list[tuple[str, str]]  # Letter and text. A note on every row has no letter.


def to_grid(table: ReportTable) -> Grid:
    """Return what a reader sees of `table`: its notes as footnotes, and no empty column."""
    frame = table.frame if table.shown is None else table.shown
    columns = [(str(name), [cell(value) for value in column.astype(object)]) for name, column in frame.items()]
    row_notes = next((texts for name, texts in columns if name == "note"), [""] * len(frame))
    columns = [(name, texts) for name, texts in columns if name != "note" and (any(texts) or not texts)]
    marks, notes = _footnotes(row_notes)
    return Grid(
        header=[name.replace("_", " ") if table.shown is None else name for name, _ in columns],
        rows=[list(row) for row in zip(*(texts for _, texts in columns), strict=True)],
        numeric=[place > 0 and all(map(_NUMERIC.fullmatch, texts)) for place, (_, texts) in enumerate(columns)],
        marks=marks,
        notes=notes,
    )


def _footnotes(row_notes: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Letters, because a raised number would run into a name such as site-1."""
    rows = [dict.fromkeys(filter(None, text.split("; "))) for text in row_notes]
    uses = Counter(note for row in rows for note in row)
    letters = ("".join(each) for length in count(1) for each in product(ascii_lowercase, repeat=length))
    marks = {note: "" if used == len(rows) else next(letters) for note, used in uses.items()}
    notes = [(mark, sentence(note)) for note, mark in marks.items()]
    return [",".join(sorted(filter(None, map(marks.get, row)))) for row in rows], sorted(notes)


def to_latex(table: ReportTable) -> str:
    """Return `table` for booktabs, shrunk to the line if need be. A float cannot break, so a long one is in parts."""
    grid = to_grid(table)
    heights = [math.ceil(max(map(len, row)) / _WRAP) for row in grid.rows]
    columns = [
        "r" if numeric else "p{22em}" if any(len(row[place]) > _WRAP for row in grid.rows) else "l"
        for place, numeric in enumerate(grid.numeric)
    ]
    return _TEX.get_template("table.tex.j2").render(
        table=table,
        grid=grid,
        columns=columns,
        rows=zip(grid.rows, grid.marks, strict=True),
        rows_a_page=max(1, _LINES_A_PAGE * len(heights) // max(sum(heights), 1)),
    )


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with nothing that Markdown or HTML would act on."""
    escaped = re.sub(r"[\\`*\[\]|#$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: ReportTable) -> str:
    """Return `table` as Markdown, between its caption and its footnotes."""
    grid = to_grid(table)
    rows = [list(map(escape_markdown, row)) for row in grid.rows]
    for row, mark in zip(rows, grid.marks, strict=True):
        row[0] += f" ({mark})" if mark else ""
    rule = ["--:" if numeric else "---" for numeric in grid.numeric]
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (list(map(escape_markdown, grid.header)), rule, *rows))
    notes = [(f"({mark}) " if mark else "") + escape_markdown(note) for mark, note in grid.notes]
    return "\n\n".join([escape_markdown(table.caption), lines, *notes])
