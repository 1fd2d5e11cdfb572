"""What a report says of teeth. It does so only where a study has the paper's classes."""

from __future__ import annotations

from fedmolar.dental.classes import OVERLAP
from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.task import Task

_OVERLAP = Wording(
    definition=(
        "A case is one lower third molar on a panoramic radiograph. Its label says whether the tooth is seen to "
        "overlap the mandibular canal on that radiograph."
    ),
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
        "Rubak J, et al. Deep learning-based assessment of the relation between the third molar and mandibular canal "
        "on panoramic radiographs using local, centralized, and federated learning. arXiv:2603.11850. 2026.",
    ),
)


def wording_of(task: Task) -> Wording:
    """Return the dental words for the paper's `task`, and no words of any field for another."""
    return _OVERLAP if task == OVERLAP else Wording()
