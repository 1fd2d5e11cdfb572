"""Sizes past which input is refused before it is decoded. Each lies well above real use."""

MAX_PIXELS = 64_000_000
MAX_IMAGE_BYTES = 1024**3
MAX_TABLE_ROWS = 20_000_000
MAX_TABLE_COLUMNS = 2_000
MAX_TABLE_BYTES = 2 * 1024**3
MAX_MANIFEST_ROWS = 1_000_000
MAX_ANNOTATION_BYTES = 1024**3
