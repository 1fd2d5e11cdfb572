"""Results as rows at full precision: one function a table, over any kind of evidence."""
