import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from fedmolar.data.manifest import read_manifests
from fedmolar.dental.classes import OVERLAP
from fedmolar.errors import InputError
from fedmolar.reporting.build import study_of
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.settings.loading import load_settings
from fedmolar_analysis.render.document import Section
from fedmolar_analysis.sections.cohort import cohort_blocks
from fedmolar_analysis.sections.reference_standard import standard_blocks, task_blocks
from site_scores import page_text, table_named
from synthetic_run import write_run

PAIR = {"first": "Secret A", "second": "Secret B", "cases": 40, "agreed": 35, "kappa": 0.8, "low": 0.7, "high": 0.9}
RECORD = {
    **{"task": "classes", "scale": ["1", "2", "3"], "description": "2 raters labelled 2 crops.", "cases": 2},
    **{
        "raters": [{"name": "Secret A"}, {"name": "Secret B"}],
        "between_raters": {"pairs": [PAIR | {"label_kappa": 0.75}]},
    },
}


def reference_standard_of(run):
    study = study_of(run)
    in_methods = task_blocks(study.findings, study.wording, study.standards)
    return Section("", [*in_methods, *standard_blocks(study.standards, study.sites)])


def cohort_of(run):
    return cohort_blocks(study_of(run).cohort)


def run_with(path, **columns):
    split = pd.read_csv(write_run(path) / "split.csv")
    split.assign(**columns, image="x.png").to_csv(path / "split.csv", index=False)
    return RunData.read(RunFolder(path))


def standards_of(folder, text, merged=None):
    """Of a manifest with this text, beside the record of a merge that wrote `merged`."""
    for name in "ab":
        (folder / f"{name}.png").touch()
    (folder / "manifest.csv").write_text(text, newline="")
    record = RECORD | {"sha256": hashlib.sha256((merged or text).encode()).hexdigest()}
    (folder / "reference_standard.json").write_text(json.dumps(record))
    return read_manifests(
        [folder / "manifest.csv"], OVERLAP, load_settings(overrides=["data.one_image_per_patient=true"]).data
    ).standards


def test_a_merges_record_reaches_the_report_without_the_raters_names(tmp_path):
    merged = "image,label,site,decided_by\na.png,0,north,majority\nb.png,1,north,majority\n"
    write_run(tmp_path / "run", reference_standards=standards_of(tmp_path, merged))
    text = page_text(reference_standard_of(RunData.read(RunFolder(tmp_path / "run"))))
    assert "At north: 2 raters labelled 2 crops." in text and "made at south is not recorded" in text
    assert "Raters 1 and 2 | 40 | 35 (88%) | 0.75 | 0.80 (0.70 to 0.90)" in text
    assert "Secret" not in text + (tmp_path / "run/run.json").read_text()
    assert [each.edited for each in standards_of(tmp_path, merged.replace("a.png,0", "a.png,0 "), merged)] == [True]
    assert standards_of(tmp_path, "image,label\na.png,0\nb.png,1\n", merged) == []


def test_authors_can_describe_the_standard_of_a_finished_run(tmp_path):
    run = run_with(tmp_path)
    assert "[Authors: state who made the labels" in page_text(reference_standard_of(run))
    (tmp_path / "reference_standard.json").write_text('{"description": "One dentist."}', "utf-8-sig")
    assert "One dentist." in (text := page_text(reference_standard_of(run))) and "[Authors" not in text
    for damaged in ("{", "[]", '{"description": 1}'):
        (tmp_path / "reference_standard.json").write_text(damaged)
        with pytest.raises(InputError, match=r"reference_standard\.json cannot be read"):
            reference_standard_of(run)


def test_raters_columns_give_scikit_learns_kappa_and_stay_out_of_the_cohort(tmp_path):
    rng = np.random.default_rng(0)
    first = rng.choice(["1", "2A", "3B"], 120)
    second = np.where(rng.random(120) < 0.3, rng.choice(["1", "2B", "NA"], 120), first)
    run = run_with(tmp_path, rater_1=first, **{"reader b": second}, dentist="Secret", labelled_by="Secret", sex="NA")
    (row,) = table_named("rater-agreement", [reference_standard_of(run)]).itertuples()
    both = second != "NA"
    assert row.cases == both.sum() < 120
    assert row.label_kappa == pytest.approx(cohen_kappa_score(first[both] != "1", second[both] != "1"))
    assert set(cohort_of(run)[0].frame.column) == {"age_group"} and "Secret" not in page_text(cohort_of(run))
