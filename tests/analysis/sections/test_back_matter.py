import re
from pathlib import Path

import pandas as pd

from fedmolar_analysis.render.document import Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import Wording
from fedmolar_analysis.sections.back_matter import checklist_blocks, reference_blocks, term_blocks

ROOT = Path(__file__).parents[3]
FOLDERS = ("custom/fedmolar/reporting", "analysis/fedmolar_analysis/sections")


def test_every_citation_has_its_reference():
    files = [path for folder in FOLDERS for path in (ROOT / folder).glob("*.py") if path.name != "back_matter.py"]
    pattern = r"(?:[Vv]an )?[A-Z]\w+(?: et al\.| and (?:le )?[A-Z]\w+)?, (?:19|20)\d\d[a-z]?"
    cited = {each for path in files for each in re.findall(pattern, path.read_text())}
    found = {
        each: [work for block in reference_blocks([Section("", [Paragraph(each)])], Wording()) for work in block.items]
        for each in cited
    }
    assert len(found) > 30 and [each for each, works in found.items() if len(works) != 1] == []


def test_the_checklist_follows_what_this_report_has():
    table = pd.DataFrame({"a": [1]})
    tables = [
        ReportTable(table, "counts", "", display="file"),
        ReportTable(table, "x", ""),
        ReportTable(table, "calibration", ""),
    ]
    methods = Section("Abstract", [Paragraph("Scaled.")])
    rows = checklist_blocks([Section("Results", tables), methods])[1].frame.set_index("topic")
    covered = rows.in_this_report[lambda places: places != ""].to_dict()
    assert covered == {"Title and abstract": "Abstract", "Calibration": "Table 2"}
    assert (rows.for_the_authors[rows.in_this_report == ""] != "").all()


def test_only_the_terms_that_a_report_uses_are_explained():
    table = ReportTable(pd.DataFrame(), "t", "", pd.DataFrame({"ECE": [0.1]}))
    sections = [Section("A", [Paragraph("The AUC of a farm, by OCT.")]), Section("B", [table])]
    terms = term_blocks(sections, Wording(terms={"OCT": "A scan.", "MRI": "Another."}))
    assert [block.lead for block in terms] == ["AUC:", "Brier score, ECE:", "OCT:"]
