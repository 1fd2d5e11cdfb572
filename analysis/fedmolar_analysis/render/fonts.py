"""A lean copy of the figures' font.

Every PDF embeds the glyphs that it uses. Cutting them out of the whole of DejaVu Sans took half of a report's drawing
time, so they are cut from a copy with only the common glyphs. Any other falls back on the whole font.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontEntry, fontManager

from fedmolar_analysis.files import atomic

_WHOLE, _LEAN = "DejaVu Sans", "DejaVu Sans Lean"
_FILES = {400: "DejaVuSans.ttf", 700: "DejaVuSans-Bold.ttf"}
_COMMON = "".join(map(chr, range(0x20, 0x100))) + "−–—…ακ≥≤∞"


@cache
def font_families() -> list[str]:
    """For matplotlib's `font.family`. The copies are made once, and kept with matplotlib's own cache."""
    folder = Path(matplotlib.get_cachedir()) / f"fedmolar-fonts-{matplotlib.__version__}"
    try:
        for name in _FILES.values():
            if not (folder / name).exists():
                _write_lean(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / name, folder / name)
    except OSError:
        return [_WHOLE]
    fontManager.ttflist += [
        FontEntry(fname=str(folder / name), name=_LEAN, weight=weight, size="scalable")
        for weight, name in _FILES.items()
    ]
    return [_LEAN, _WHOLE]


def _write_lean(source: Path, target: Path) -> None:
    from fontTools import subset

    options = subset.Options(glyph_names=True, notdef_outline=True, legacy_kern=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    with subset.load_font(str(source), options, dontLoadGlyphNames=False) as font, atomic(target) as partial:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=_COMMON)
        subsetter.subset(font)
        subset.save_font(font, str(partial), options)
