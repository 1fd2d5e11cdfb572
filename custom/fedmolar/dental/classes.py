"""The paper's classes, which a study has unless it names its own."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar_analysis.task import Task

# In class 1 the roots lie above the canal, in 2 they overlap it, and in 3 they reach below it.
OVERLAP = Task(("no-overlap", "overlap"), {"1": 0} | dict.fromkeys(("2A", "2B", "2C", "3A", "3B", "3C"), 1))
# Raters' agreement is measured on the three grades.
GRADES = {name: name[0] for name in OVERLAP.subclasses if len(name) > 1}


def task_of(classes: Sequence[str] | None) -> Task:
    """Return the task with these `classes`, as `data.classes` or a stored file names them; the paper's for None."""
    return OVERLAP if classes is None or tuple(classes) == OVERLAP.classes else Task(tuple(classes))
