"""A report as a document of plain blocks, and its writers: HTML, Word, LaTeX and Markdown."""
