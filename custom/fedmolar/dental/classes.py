"""The paper's classes, which a study has unless it names its own, and what a report says of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.task import Task

# In class 1 the roots lie above the canal, in 2 they overlap it, and in 3 they reach below it.
OVERLAP = Task(("no-overlap", "overlap"), {"1": 0} | dict.fromkeys(("2A", "2B", "2C", "3A", "3B", "3C"), 1))
# Raters' agreement is measured on the three grades.
GRADES = {name: name[0] for name in OVERLAP.subclasses if len(name) > 1}
_WORDING = Wording(
    task="detecting overlap of the lower third molar and the mandibular canal on panoramic radiographs",
    definition="A case is one molar, labelled by whether it is seen to overlap the canal (Rubak et al., 2026).",
    subclasses=(
        "In class 1 the roots lie wholly above the canal, in class 2 they overlap it, and in class 3 they reach below "
        "it. A, B and C are the apical, middle and cervical parts of the roots (Rubak et al., 2026)."
    ),
    follow_up="CBCT",
    missed="Overlaps missed",
    limits=(
        "The label is overlap as seen on a panoramic radiograph. It is not contact with the canal on CBCT, nor injury "
        "to the nerve.",
    ),
    terms={"CBCT": "Cone-beam computed tomography."},
    works=(
        "Rubak JAB, Haghighat S, Jain S, et al. Deep learning-based assessment of the relation between the third molar "
        "and mandibular canal on panoramic radiographs using local, centralized, and federated learning. "
        "arXiv:2603.11850. 2026.",
    ),
)


def task_of(classes: Sequence[str] | None, ordered: bool = False) -> Task:
    """Return the task with these `classes`, as `data.classes` or a stored file names them; the paper's for None.

    More than two are grades if they are `ordered`. The paper's grades, 1, 2 and 3, gather its finer classes.
    """
    if classes is None or tuple(classes) == OVERLAP.classes:
        return OVERLAP
    finer = {name: int(name[0]) - 1 for name in OVERLAP.subclasses} if tuple(classes) == ("1", "2", "3") else {}
    return Task(tuple(classes), finer, ordered and len(classes) > 2)


def wording_of(task: Task, own_words: str | None = None) -> Wording:
    """Return the dental words for the paper's `task`, and none for another. The user's `own_words` for it prevail."""
    wording = _WORDING if task == OVERLAP else Wording()
    return replace(wording, task=own_words or wording.task)
