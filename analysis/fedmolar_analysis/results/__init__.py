"""Results as tables at full precision: one function a table, each over one replicate."""
