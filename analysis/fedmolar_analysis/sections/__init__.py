"""The report's sections, each a function from findings to blocks."""
