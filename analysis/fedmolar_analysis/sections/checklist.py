"""A draft reporting checklist: where this report speaks to each topic, and what only its authors can supply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from fedmolar_analysis.render.document import Paragraph, ReportTable, Section, numbered
from fedmolar_analysis.sections.reference_standard import TITLE as STANDARD
from fedmolar_analysis.sections.references import references_section
from fedmolar_analysis.sections.terms import terms_section

TRAINING_METHODS = "Data and training"  # The heading under Methods that only a report on its own training has.
_CLAIM, _TRIPOD, _BOTH = "CLAIM", "TRIPOD+AI", "Both"
_TRAINING = f"Methods: {TRAINING_METHODS}"


class Topic(NamedTuple):
    """`places` are sections by their titles, and tables and figures by their names."""

    name: str
    guideline: str
    places: tuple[str, ...]
    for_authors: str = ""


_TOPICS = (
    Topic("Title and abstract", _BOTH, (), "Name the task, the patients and the kind of model, and sum up the study."),
    Topic("Background and intended use", _BOTH, (), "Who would use the model, on whom, and at which step of care."),
    Topic(
        "Aims and hypotheses", _BOTH, ("hypotheses",), "The aims, when they were fixed, and why this margin, if any."
    ),
    Topic("Design, setting and dates", _BOTH, (), "Whether images were gathered for this study, and where and when."),
    Topic("Eligibility", _BOTH, (), "Who was included or excluded, how they were sampled, and any earlier treatment."),
    Topic("Acquisition of images", _CLAIM, (), "Devices, exposure settings and resolution at each site."),
    Topic("De-identification", _CLAIM, (), "How identifying details were taken from the images and tables."),
    Topic("Preparation of images", _BOTH, (_TRAINING, "models"), "How crops were placed, and any earlier processing."),
    Topic("Missing data and exclusions", _BOTH, ("flow",), "Cases lost before the data reached this tool, and why."),
    Topic(
        "Reference standard",
        _BOTH,
        (STANDARD,),
        "Why this standard; the raters' experience, instructions and blinding; how disagreements were settled.",
    ),
    Topic("Agreement between and within raters", _CLAIM, ("rater-agreement",)),
    Topic("Partition of the data", _BOTH, (_TRAINING, "split-counts"), "Why these proportions."),
    Topic("Size of the study", _BOTH, ("counts",), "How the size was decided, before any result was seen."),
    Topic("Model and initial weights", _BOTH, (_TRAINING, "models"), "Why this model, and what it was pretrained on."),
    Topic(
        "Training and class imbalance", _BOTH, (_TRAINING, "training-curves", "settings"), "Any settings tried earlier."
    ),
    Topic("Choice of the final model", _BOTH, (_TRAINING, "leaderboard"), "Which model file is put forward for use."),
    Topic(
        "Output and threshold", _TRIPOD, ("thresholds", "models"), "Why this trade of missed cases for false alarms."
    ),
    Topic("Statistical methods", _BOTH, ("Methods: Statistics",)),
    Topic("Software", _CLAIM, (_TRAINING, "Provenance")),
    Topic("Flow of cases", _BOTH, ("flow", "counts"), "The steps before the first box."),
    Topic(
        "Characteristics of the patients",
        _BOTH,
        ("cohort", "cohort-by-site", "cohort-by-split"),
        "Age, sex and clinical findings, unless a table has them.",
    ),
    Topic("Discrimination, with uncertainty", _BOTH, ("pooled-test", "roc-pooled", "auc-summary")),
    Topic("Accuracy at a threshold", _CLAIM, ("pooled-test", "pooled-counts", "predictive-values")),
    Topic("Calibration", _TRIPOD, ("calibration",)),
    Topic("Clinical usefulness", _TRIPOD, ("decision-curve",), "The range of risks at which clinicians would act."),
    Topic("Differences between sites", _TRIPOD, ("forest-by-site", "sites-test")),
    Topic("Subgroups and fairness", _TRIPOD, ("Subgroups",), "Which groups could be served worse, and what was done."),
    Topic("Robustness", _CLAIM, ("out-of-fold", "variants"), "Any test with other devices or poorer images."),
    Topic(
        "External testing",
        _BOTH,
        ("beside-home", "site-left-out-mean"),
        "Whether any test site is independent of the training sites; if none is, why.",
    ),
    Topic("Updating of the model", _TRIPOD, ("recalibrated",), "Whether the model was changed after it was tested."),
    Topic(
        "Explanation of the model", _CLAIM, ("gradcam-means", "gradcam-checks"), "A clinician's reading of any maps."
    ),
    Topic(
        "Analysis of errors", _CLAIM, ("predictive-values", "gradcam-examples"), "What the wrong calls have in common."
    ),
    Topic("Limitations", _BOTH, ("Limits",), "Those of the sampling, the images and the raters."),
    Topic("Meaning for practice", _BOTH, (), "Comparison with other studies; what use would demand; what to do next."),
    Topic("Ethics and consent", _TRIPOD, (), "The approving board, and the patients' consent or its waiver."),
    Topic("Involvement of patients and the public", _TRIPOD, (), "How they took part, or that they did not."),
    Topic("Protocol and registration", _BOTH, (), "Where each can be found, or that there is none."),
    Topic("Access to data, code and models", _BOTH, (), "What is shared, where, and on what terms."),
    Topic("Funding and competing interests", _BOTH, (), "The funders, their role, and every author's interests."),
)
_INTRODUCTION = (
    "These topics follow CLAIM (Tejani et al., 2024) and TRIPOD+AI (Collins et al., 2024), reworded and regrouped. "
    "The list shows where to look. It is neither guideline's own form, and makes no claim that the study meets "
    "them: fill in the form that your journal asks for."
)


def with_back_matter(sections: Sequence[Section]) -> list[Section]:
    """The sections of a report, followed by its terms, its checklist and its references."""
    first, *rest = sections
    if (terms := terms_section(sections)).blocks:
        pointer = Paragraph(f"Words and abbreviations are explained under {terms.title}, near the end.", kind="note")
        first = replace(first, blocks=[*first.blocks, pointer])
    sections = [first, *rest, terms, checklist_section(sections)]
    return [*sections, references_section(sections)]


def checklist_section(sections: Sequence[Section]) -> Section:
    found: dict[str, list[str]] = {section.title: [section.title] for section in sections if section.blocks}
    for block, number in numbered(sections).items():
        found.setdefault(block.name, []).append(number)
    for section in sections:
        leads = (f"{section.title}: {each.lead.rstrip('.')}" for each in section.blocks if isinstance(each, Paragraph))
        found |= {lead: [section.title] for lead in leads}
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
    return Section("Draft checklist", [Paragraph(_INTRODUCTION), ReportTable(table, "checklist", caption, shown)])
