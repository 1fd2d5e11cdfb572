"""A labelling folder and answers that version 0.2.0 stored."""

import json
import shutil

import pandas as pd
import pytest

from support.commands import RELEASE_2
from support.raters import pictures, send_back

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASE_2 / "labelling", tmp_path / "stored")


def test_its_answers_merge_to_the_stored_result(cli, stored):
    assert cli("merge-labels", stored / "labelling", stored / "answers", "--out", stored / "again").code == 0
    tables = sorted(path.relative_to(stored / "merged") for path in (stored / "merged").rglob("*.csv"))
    assert len(tables) == 7
    for table in tables:
        assert (stored / "again" / table).read_text() == (stored / "merged" / table).read_text()
    then, now = (json.loads((stored / name / "reference_standard.json").read_text()) for name in ("merged", "again"))
    assert now | {"fedmolar": ""} == then | {"fedmolar": "", "ordered": True}


def test_it_gains_a_settling_pack_and_a_file_of_today_corrects_a_stored_one(cli, stored):
    folder = stored / "labelling"
    shared = min(set(pictures(folder, "A").values()) & set(pictures(folder, "B").values()))
    other = {"overlap": "1", "no-overlap": "3C"}[
        pd.read_csv(stored / "merged/manifest.csv").set_index("image").at[f"../crops/{shared}", "label"]
    ]
    next_second = int(pd.Timestamp("2026-01-01T12:00:01Z").timestamp() * 1000)
    back = stored / "answers/later.json"
    send_back(folder, "A", lambda _, name: other if name == shared else None, back, revision=next_second)
    assert "disagree on 1 crop" in cli("merge-labels", folder, stored / "answers", "--out", stored / "again").out
    assert pictures(folder, "settle.1") == {1: shared}
    assert (folder / "packs/settle.1/pictures/1.png").is_file()
