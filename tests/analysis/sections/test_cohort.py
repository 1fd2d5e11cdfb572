from dataclasses import replace

import numpy as np
import pandas as pd

from fedmolar_analysis.render.grid import to_grid
from fedmolar_analysis.sections.cohort import Cohort, cohort_blocks, count_cohort, first_table
from fedmolar_analysis.task import Endpoint, Task
from site_scores import findings_of, page_text
from synthetic_run import cases_at, predictions_for

CASES, CLASSES = cases_at(["a", "b"]), Endpoint("healthy", "sick")
FINDINGS = replace(findings_of(predictions_for(CASES)), task=Task(CLASSES.names))
PLACES = np.arange(len(CASES))


def blocks(chosen=(), cases=CASES, **columns):
    cohort = count_cohort(cases, pd.DataFrame(columns, cases.index).astype(str), CLASSES.names, chosen)
    return [*first_table(FINDINGS, cases.assign(fold=0), cohort, ""), *cohort_blocks(cohort)]


def test_numbers_get_quartiles_and_categories_get_counts():
    ages = [f"{20 + place // 2},5" if place < 116 else "" for place in PLACES]
    by_label, by_site, by_split = blocks(age=ages, tooth=np.where(PLACES % 4, "38", "48"))
    grid = to_grid(by_site)
    assert grid.header == ["Characteristic", "Value", "All (n = 120)", "a (n = 60)", "b (n = 60)"]
    assert grid.rows == [
        ["Age", "median (quartiles)", "49 (34.5 to 63.5)", "35 (27.5 to 42.5)", "64 (57.25 to 70.75)"],
        ["", "(missing)", "4 (3%)", "0 (0%)", "4 (7%)"],
        ["Tooth", "38", "90 (75%)", "45 (75%)", "45 (75%)"],
        ["", "48", "30 (25%)", "15 (25%)", "15 (25%)"],
    ]
    sick = by_label.frame.query("label == 'sick' and value == '48'")
    assert list(sick.cases) == [CASES.label[::4].sum()] and set(by_split.frame.split) == {"All", *CASES.split}


def test_nothing_that_could_identify_a_patient_is_shown():
    found = blocks(
        surname=np.where(PLACES < 60, "Secretsen", "Secretson"),
        who=[f"Secret {place // 2}" for place in PLACES],
        archive=7_000_000 + PLACES,
        record=5_000 + PLACES // 2,
        device=np.where(PLACES < 8, "Secret prototype", "Planmeca"),  # Eight cases, but four patients.
        age=np.where((PLACES < 60) | (PLACES == 119), 900 * (PLACES == 119) + PLACES % 20, ""),
    )
    text = page_text(found) + "".join(block.frame.to_csv(float_format="%.2f") for block in found[:-1])
    assert "Secret" not in text and "7000" not in text and "919" not in text
    assert "surname, who, archive and record" in text and "(rarer values) | 8 (7%)" in text


def test_a_subgroup_is_described_whatever_its_title_and_one_class_is_no_obstacle():
    found = blocks(["device name"], CASES.assign(label=0), **{"device name": np.where(PLACES % 2, "x", "y")})
    assert to_grid(found[0]).rows[2] == ["Device name", "x", "60 (50%)", "60 (50%)"]


def test_at_real_sites_the_first_table_comes_from_the_counts_that_were_sent():
    counts = pd.DataFrame({"site": ["a", "a", "b"], "fold": 0, "split": "test", "label": [0, 1, 0], "n": [30, 10, 60]})
    (table,) = first_table(FINDINGS, counts, Cohort(), "Some are missing.")
    assert to_grid(table).header[2:] == ["All (n = 100)", "healthy (n = 90)", "sick (n = 10)"]
    assert to_grid(table).rows == [
        ["Site", "a", "40 (40%)", "30 (33%)", "10 (100%)"],
        ["", "b", "60 (60%)", "60 (67%)", "0 (0%)"],
    ]
    assert "Some are missing." in table.caption
