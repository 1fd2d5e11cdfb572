"""The report: a generic document, and the sections that fill it."""
