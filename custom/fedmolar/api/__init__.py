"""The Python API: plain arguments in, tables out. It raises where a command would exit, and touches no signal."""
