import io

from PIL import Image


def leave_undrawn(patch):
    """Reports get their figures made but not drawn, which saves most of a report's time."""
    Image.new("RGB", (1, 1)).save(blank := io.BytesIO(), "png")
    patch.setattr("fedmolar_analysis.render.writing._save_figure", lambda figure, stem: blank.getvalue())
