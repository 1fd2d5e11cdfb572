def leave_undrawn(patch):
    """Reports get their figures made but not drawn, which saves most of a report's time."""
    for name in ("_save_figure", "_read_png"):
        patch.setattr(f"fedmolar_analysis.render.writing.{name}", lambda figure, folder: b"")
