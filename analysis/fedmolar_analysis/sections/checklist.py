"""A draft reporting checklist: where this report speaks to each topic, and what only its authors can supply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from fedmolar_analysis.render.document import Block, Paragraph, ReportTable, Section, numbered

_CLAIM, _TRIPOD, _BOTH = "CLAIM", "TRIPOD+AI", "Both"
_TRAINING = "Methods"


class _Topic(NamedTuple):
    """`places` are sections by their titles, and tables and figures by their names."""

    name: str
    guideline: str
    places: tuple[str, ...]
    for_authors: str = ""


_TOPICS = (
    _Topic("Title and abstract", _BOTH, ("Abstract",), "The background, the patients and the setting."),
    _Topic("Background and intended use", _BOTH, (), "Who would use the model, on whom, and at which step of care."),
    _Topic(
        "Aims and hypotheses", _BOTH, ("hypotheses",), "The aims, when they were fixed, and why this margin, if any."
    ),
    _Topic("Design, setting and dates", _BOTH, (), "Whether images were gathered for this study, and where and when."),
    _Topic("Eligibility", _BOTH, (), "Who was included or excluded, how they were sampled, and any earlier treatment."),
    _Topic("Acquisition of images", _CLAIM, (), "Devices, exposure settings and resolution at each site."),
    _Topic("De-identification", _CLAIM, (), "How identifying details were taken from the images and tables."),
    _Topic("Preparation of images", _BOTH, (_TRAINING, "models"), "How crops were placed, and any earlier processing."),
    _Topic("Missing data and exclusions", _BOTH, ("flow",), "Cases lost before the data reached this tool, and why."),
    _Topic(
        "Reference standard",
        _BOTH,
        ("Methods", "Reference standard"),
        "Why this standard; the raters' experience, instructions and blinding; how disagreements were settled.",
    ),
    _Topic("Agreement between and within raters", _CLAIM, ("rater-agreement",)),
    _Topic("Partition of the data", _BOTH, (_TRAINING, "split-counts"), "Why these proportions."),
    _Topic("Size of the study", _BOTH, ("counts",), "How the size was decided, before any result was seen."),
    _Topic("Model and initial weights", _BOTH, (_TRAINING, "models"), "Why this model, and what it was pretrained on."),
    _Topic(
        "Training and class imbalance", _BOTH, (_TRAINING, "training-curves", "settings"), "Any settings tried earlier."
    ),
    _Topic("Choice of the final model", _BOTH, (_TRAINING, "leaderboard"), "Which model file is put forward for use."),
    _Topic(
        "Output and threshold", _TRIPOD, ("thresholds", "models"), "Why this trade of missed cases for false alarms."
    ),
    _Topic(
        "Statistical methods",
        _BOTH,
        (
            "Methods",
            "Further methods",
        ),
    ),
    _Topic("Software", _CLAIM, (_TRAINING, "Provenance")),
    _Topic("Flow of cases", _BOTH, ("flow", "counts"), "The steps before the first box."),
    _Topic(
        "Characteristics of the patients",
        _BOTH,
        ("cohort", "cohort-by-site", "cohort-by-split"),
        "Age, sex and clinical findings, unless a table has them.",
    ),
    _Topic("Discrimination, with uncertainty", _BOTH, ("results", "pooled-test", "roc-pooled", "auc-summary")),
    _Topic("Accuracy at a threshold", _CLAIM, ("pooled-test", "pooled-counts", "predictive-values")),
    _Topic("Calibration", _TRIPOD, ("calibration",)),
    _Topic("Clinical usefulness", _TRIPOD, ("decision-curve",), "The range of risks at which clinicians would act."),
    _Topic("Differences between sites", _TRIPOD, ("forest-by-site", "sites-test")),
    _Topic("Subgroups and fairness", _TRIPOD, ("Subgroups",), "Which groups could be served worse, and what was done."),
    _Topic("Robustness", _CLAIM, ("out-of-fold", "variants"), "Any test with other devices or poorer images."),
    _Topic(
        "External testing",
        _BOTH,
        ("beside-home", "site-left-out-mean"),
        "Whether any test site is independent of the training sites; if none is, why.",
    ),
    _Topic("Updating of the model", _TRIPOD, ("recalibrated",), "Whether the model was changed after it was tested."),
    _Topic(
        "Explanation of the model", _CLAIM, ("gradcam-means", "gradcam-checks"), "A clinician's reading of any maps."
    ),
    _Topic("Analysis of errors", _CLAIM, ("predictive-values", "Heat maps"), "What the wrong calls have in common."),
    _Topic(
        "Limitations", _BOTH, ("Limitations", "Further limits"), "Those of the sampling, the images and the raters."
    ),
    _Topic(
        "Meaning for practice", _BOTH, ("What to do next",), "Comparison with other studies; what use would demand."
    ),
    _Topic("Ethics and consent", _TRIPOD, (), "The approving board, and the patients' consent or its waiver."),
    _Topic("Involvement of patients and the public", _TRIPOD, (), "How they took part, or that they did not."),
    _Topic("Protocol and registration", _BOTH, (), "Where each can be found, or that there is none."),
    _Topic("Access to data, code and models", _BOTH, (), "What is shared, where, and on what terms."),
    _Topic("Funding and competing interests", _BOTH, (), "The funders, their role, and every author's interests."),
)
_INTRODUCTION = (
    "These topics follow CLAIM (Tejani et al., 2024) and TRIPOD+AI (Collins et al., 2024), reworded and regrouped. "
    "The list shows where to look. It is neither guideline's own form, and makes no claim that the study meets "
    "them: fill in the form that your journal asks for."
)


def checklist_blocks(sections: Sequence[Section]) -> list[Block]:
    """Return where `sections` speak to each topic of the reporting guidelines."""
    found: dict[str, list[str]] = {section.title: [section.title] for section in sections}
    for block, number in numbered(sections).items():
        found.setdefault(block.name, []).append(number)
    rows = []
    for topic in _TOPICS:
        places = ", ".join(dict.fromkeys(place for name in topic.places for place in found.get(name, ())))
        open_work = topic.for_authors
        if topic.places and not places:
            open_work = f"Report it, or say why it does not apply. {open_work}".strip()
        rows.append((topic.name, topic.guideline, places, open_work))
    table = pd.DataFrame(rows, columns=["topic", "guideline", "in_this_report", "for_the_authors"])
    shown = table.set_axis(["Topic", "Guideline", "In this report", "For the authors"], axis=1)
    shown["In this report"] = shown["In this report"].replace("", "Not covered")
    caption = "Where this report speaks to each topic, and what only the authors can add."
    return [Paragraph(_INTRODUCTION), ReportTable(table, "checklist", caption, shown)]
