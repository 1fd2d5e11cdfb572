import re
from pathlib import Path

import pandas as pd

from fedmolar_analysis.render.document import Paragraph, ReportTable, Section
from fedmolar_analysis.sections.checklist import _TOPICS, with_back_matter
from fedmolar_analysis.sections.references import WORKS

ROOT = Path(__file__).parents[3]
FOLDERS = ("custom/fedmolar/reporting", "analysis/fedmolar_analysis/sections")
SOURCE = "\n".join(
    path.read_text() for folder in FOLDERS for path in (ROOT / folder).glob("*.py") if path.name != "references.py"
)


def test_every_citation_has_its_reference():
    cited = re.findall(r"(?:Van )?[A-Z]\w+(?: et al\.| and [A-Z]\w+)?, (?:19|20)\d\d[a-z]?", SOURCE)
    assert len(set(cited)) > 30 and not set(cited) - set(WORKS)


def test_the_checklist_points_only_at_what_some_report_has():
    elsewhere = SOURCE.replace((ROOT / FOLDERS[1] / "checklist.py").read_text(), "")
    built_from_parts = {"cohort-by-site", "cohort-by-split", "sites-test", "gradcam-means", "gradcam-examples"}
    places = {place for topic in _TOPICS for place in topic.places if ":" not in place} - built_from_parts
    assert not [place for place in places if f'"{place}' not in elsewhere]


def test_the_checklist_and_references_follow_what_this_report_has():
    table = pd.DataFrame({"a": [1]})
    tables = [
        ReportTable(table, "hidden", "", display="file"),
        ReportTable(table, "x", ""),
        ReportTable(table, "calibration", ""),
    ]
    methods = Section("Methods", [Paragraph("Scaled (Platt, 1999).", "Statistics.")])
    *_, checklist, references = with_back_matter([Section("Results", tables), Section("Subgroups", []), methods])
    rows = checklist.blocks[1].frame.set_index("topic")
    assert rows.in_this_report[lambda places: places != ""].to_dict() == {
        "Statistical methods": "Methods",
        "Calibration": "Table 2",
    }
    assert (rows.for_the_authors[rows.in_this_report == ""] != "").all()
    assert [work.split()[0] for work in references.blocks[0].items] == ["Collins", "Platt", "Tejani"]


def test_only_the_terms_that_a_report_uses_are_explained():
    table = ReportTable(pd.DataFrame(), "t", "", pd.DataFrame({"ECE": [0.1]}))
    answer, _, terms, *_ = with_back_matter([Section("A", [Paragraph("The AUC of a farm.")]), Section("B", [table])])
    assert [block.lead for block in terms.blocks] == ["AUC:", "Brier score, ECE:"]
    assert "under Terms" in answer.blocks[-1].text
