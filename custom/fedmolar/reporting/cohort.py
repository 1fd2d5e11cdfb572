"""What a run knows of its cases besides their scores: their flow, their characteristics, and who labelled them."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from fedmolar.data.reference_standard import read_standard
from fedmolar.data.tables.labels import is_label, read_labels
from fedmolar.data.tables.missing import is_missing, says_unknown
from fedmolar.data.tables.reading import InputTable, column_key, map_texts
from fedmolar.data.tables.roles import has_role, names_a_rater
from fedmolar.reporting.run_data import RunData
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.reference_standard import ReferenceStandard
from fedmolar_analysis.render.document import Block, Paragraph, Section
from fedmolar_analysis.render.wording import listing
from fedmolar_analysis.sections.cohort import cohort_blocks
from fedmolar_analysis.sections.flow import flow_blocks
from fedmolar_analysis.sections.reference_standard import agreement_of_raters, standard_section

# Columns of split.csv that say nothing of a patient.
_BOOKKEEPING = re.compile(
    r"(manifest_)*(case|image|patient|label|split|fold|subclass|model|variant|seed|logit|score)"
    r"|site|roi_.*|crop_recipe|radiograph|labelled_by|decided_by"
)
_OVERLAP = (
    "A case is one lower third molar on a panoramic radiograph. Its label says whether the tooth is seen to overlap "
    "the mandibular canal on that radiograph."
)


def flow_of(run: RunData, remark: str = "") -> list[Block]:
    tested = run.findings.shown.sample("test")
    return flow_blocks(run.cases_by_fold, tested, run.info.classes, _recorded(run), remark)


def cohort_of(run: RunData) -> list[Block]:
    if (cases := _manifest(run)) is None:
        return [Paragraph("There is no table of the cohort: columns such as age and sex stay at the sites.")]
    chosen = [name for name in cases if column_key(name) in map(column_key, run.info.settings.analysis.subgroups)]
    others = [name for name in cases if not (_BOOKKEEPING.fullmatch(name) or _is_about_people(name))]
    described = cases[[name for name in cases if name in others or name in chosen]]
    # "None" or "unknown" may be a category's name, so only what programs write counts as missing.
    described = described.astype(str).apply(map_texts, args=(lambda text: "" if is_missing(text) else text,))
    if len(run.info.settings.split.chosen_folds) > 1:
        cases = cases.drop(columns="split")
    text = "The manifest has no columns that describe the patients. Columns such as age and sex would be tabled here."
    return cohort_blocks(cases, described, run.info.classes, chosen) or [Paragraph(text)]


def reference_standard_of(run: RunData) -> Section:
    negative, positive = run.info.classes
    definition = (
        _OVERLAP if run.info.classes == MOLAR_CLASSES else f"A case is one image, labelled {negative} or {positive}."
    )
    standards = _recorded(run)
    if run.info.phantoms and not standards:
        standards.append(ReferenceStandard(description="A phantom's label is that of the code that drew it."))
    if (cases := _manifest(run)) is not None and len(labels := _raters_labels(cases, run.info.classes).T) > 1:
        definition += f" The manifest has the readings of {len(labels)} raters, in the columns {listing(labels.index)}."
        standards.append(agreement_of_raters(labels.T))
    return standard_section(definition, standards, list(run.info.sites))


def _recorded(run: RunData) -> list[ReferenceStandard]:
    """A record in the run folder itself is the authors' last word, and the way for real sites, which send none."""
    own = read_standard(run.folder.path)
    return [own] if own else list(run.info.reference_standards)


def _manifest(run: RunData) -> pd.DataFrame | None:
    """Each case once, where the manifest's own columns reached this folder."""
    if run.split is None or not (run.split["image"].any() or run.split.columns[-1] != "subclass"):
        return None
    return run.split[run.split["fold"] == run.shown["fold"]]


def _is_about_people(title: str) -> bool:
    return names_a_rater(title) or has_role(title, "patient") or has_role(title, "counter")


def _raters_labels(cases: pd.DataFrame, classes: tuple[str, str]) -> pd.DataFrame:
    """The columns that hold one rater's labels each, as 0 and 1, with -1 for no reading."""
    own = None if classes == MOLAR_CLASSES else classes
    columns = {}
    for name in filter(names_a_rater, cases):
        texts = map_texts(cases[name], lambda text: "" if says_unknown(text) and not is_label(text, own) else text)
        if texts.any() and all(is_label(text, own) for text in set(texts) - {""}):
            columns[name] = texts
    if not columns:
        return pd.DataFrame()
    # Read together, since "1" means opposite things in two schemes and one rater's column may not show which.
    stacked = pd.concat(columns.values(), ignore_index=True).to_frame("label")
    labels = read_labels(InputTable(Path("split.csv"), stacked, {}), own)
    if labels.problems:
        return pd.DataFrame()
    return pd.DataFrame(labels.values.to_numpy().reshape(len(columns), -1).T, columns=list(columns))
