"""The names of labels 0 and 1, unless a study gives its own."""

MOLAR_CLASSES = ("no-overlap", "overlap")
