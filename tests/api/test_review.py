from pathlib import Path

import pandas as pd
import pytest

from fedmolar.api.review import review
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.shapes import ROI_COLUMNS
from fedmolar.errors import InputError
from fedmolar.settings.schema import PhantomSettings
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN, run_in_memory
from support.raters import pictures, send_back

HEAD = {"arms": ["exact"], "strategy__penalties": [0.1], "split__fold": "all", **FROZEN}
ONE_FOLD = HEAD | {"split__fold": 0}


def test_doubtful_labels_are_read_again_blind_and_the_next_report_says_so(cli, tmp_path, undrawn):
    run_in_memory(run := tmp_path / "run", report=True, phantoms__scale=0.25, **HEAD)
    tested = (
        pd.read_csv(run / "predictions.csv")
        .query("split == 'test'")
        .merge(pd.read_csv(run / "split.csv")[["case", "image"]].drop_duplicates())
    )
    curve, triage = (pd.read_csv(run / f"tables/{name}.csv") for name in ("learning-curve", "triage"))
    assert curve.auc.iloc[-1] == pytest.approx(pd.read_csv(run / "tables/results.csv").auc.item(), abs=0.005)
    assert list(curve.patients / curve.patients.max()) == pytest.approx([1 / 8, 1 / 4, 1 / 2, 1], abs=0.02)
    assert list(triage.filter(like="missed_of_").sum(axis=1)) == list(triage.fn)
    assert "cleared per 100" in (run / "model-card.md").read_text()

    assert cli("review", run, "--out", tmp_path / "review", "--top", 6).code == 0
    doubtful = pd.read_csv(tmp_path / "review/doubtful.csv")
    ranked = tested.set_index(tested.image.map(lambda image: str(run / image))).loc[doubtful.image]
    for _, own in ranked.groupby(["fold", "label"]):  # Within these, the order is that of the raw scores.
        assert (own.logit * (2 * own.label - 1)).is_monotonic_increasing
    assert len(doubtful) == len(tested) and doubtful.doubt.is_monotonic_decreasing
    assert list(doubtful.reread[:6]) == ["doubtful"] * 6 and sum(doubtful.reread == "control") == 6

    packs = tmp_path / "packs"
    assert cli("label", tmp_path / "review", "--raters", "A", "--out", packs).code == 0
    assert set(pictures(packs, "A").values()) == set(doubtful.image[doubtful.reread.notna()])
    assert "doubt" not in (packs / "packs/A/open-me.html").read_text()
    answers = send_back(packs, "A", lambda *_: "3C", tmp_path / "answers.json")
    assert cli("merge-labels", packs, answers, "--out", tmp_path / "merged").code == 0
    merged = pd.read_csv(tmp_path / "merged/manifest.csv")
    assert list(merged.subclass[:12]) == ["3C"] * 12 and merged[["age_group", "image_roots"]].notna().all(axis=None)
    assert list(merged.label[12:]) == list(doubtful.label[doubtful.reread.isna()])

    run_in_memory(tmp_path / "again", tmp_path / "merged/manifest.csv", report=True, **ONE_FOLD)
    first, _, limits = (tmp_path / "again/report.html").read_text().partition("<h2>Limitations")
    assert "result is optimistic" in first and "result is optimistic" in limits
    assert "result is optimistic" not in (run / "report.html").read_text()


def test_a_run_on_the_wide_view_keeps_the_roots_and_a_diverged_one_is_refused(cli, tmp_path, undrawn):
    run_in_memory(run := tmp_path / "run", arms=["centralized"])
    assert cli("review", run, "--out", tmp_path / "review").code == 0
    doubtful = pd.read_csv(tmp_path / "review/doubtful.csv")
    for image, roots in zip(map(Path, doubtful.image), map(Path, doubtful.image_roots), strict=True):
        assert roots.is_file() and roots.name == image.name and roots != image

    history = pd.read_csv(run / "training/history.csv")
    history.assign(train_loss=1e9).to_csv(run / "training/history.csv", index=False)
    with pytest.raises(InputError, match="Training diverged for centralized"):
        review(run, tmp_path / "second")


def test_a_hospital_keeps_its_own_split_and_after_the_roots_the_wide_views_recipe_and_boxes(tmp_path, undrawn):
    cohort = PhantomSettings(sites=3, scale=0.1)
    manifests = {site: write_cohort(tmp_path / f"of-{site}", cohort, only=[site]) for site in SITES}
    own = pd.read_csv(manifest := manifests["site-1"]).assign(crop_recipe="wide")
    own["split"] = own.patient.isin(own.patient.unique()[::3]).map({True: "test", False: ""})
    own.to_csv(manifest, index=False)
    hospitals = Hospitals(tmp_path, manifests, min_cases=1, sharing="cases")
    assert not hospitals.conduct(study(**ONE_FOLD, view__name="roots"), reports=True)
    review(hospitals.own_folder("site-1") / "studies/study", tmp_path / "review")
    doubtful = pd.read_csv(tmp_path / "review/doubtful.csv", keep_default_na=False)
    own.index, columns = [str(manifest.parent / image) for image in own.image], ["split", "crop_recipe", *ROI_COLUMNS]
    assert doubtful[columns].values.tolist() == own.loc[doubtful.image, columns].values.tolist()


def test_a_simulated_private_study_is_refused(tmp_path):
    run_in_memory(run := tmp_path / "run", config="private", phantoms__scale=0.25, model__weights="none", **FROZEN)
    with pytest.raises(InputError, match="no single cases to rank"):
        review(run, tmp_path / "review")
