import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import fedmolar
from fedmolar.api import validate as workflow
from fedmolar.api.in_process import conduct_here
from fedmolar.data.images.appearance import Appearance, traits_of
from fedmolar.dental.phantoms import write_cohort
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings.schema import PhantomSettings
from support.commands import RELEASE_1, table
from support.finished import confusion, finished_model, predicted, reported
from support.memory import TINY_NETWORK, run_in_memory

pytestmark = pytest.mark.usefixtures("undrawn")
NO_PICTURES = {"analysis.pictures": False}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("new"), PhantomSettings(sites=2, scale=0.1, seed=7))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("home") / "run"
    run_in_memory(out, arms=["local", "fedavg"], model__name="small_resnet", phantoms__sites=2, train__rounds=1)
    return out


def validate(models, manifest, out, **options):
    return fedmolar.validate(models, manifest, out, settings=NO_PICTURES, progress=False, **options)


def changed(manifest, folder, change):
    cases = pd.read_csv(manifest, dtype=str)
    cases["image"] = [manifest.parent / name for name in cases["image"]]
    change(cases).to_csv(folder / "changed.csv", index=False)
    return folder / "changed.csv"


def test_a_replaced_image_stops_a_validation_which_one_command_at_a_time_can_repeat(manifest, tmp_path, monkeypatch):
    data = shutil.copytree(manifest.parent, tmp_path / "data")
    first, second, *_ = sorted(data.glob("site-*/*.png"))
    model, before = finished_model(tmp_path, manifest), first.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "discard_work", lambda _: shutil.copy(second, first))
        with pytest.raises(fedmolar.RunFailed, match=f"{first.name} has changed since it was checked"):
            validate(model, data / manifest.name, tmp_path / "out")

    def second_command(*arguments):
        with pytest.raises(fedmolar.InputError, match="Another fedmolar command is writing"):
            validate(model, data / manifest.name, tmp_path / "out")
        conduct_here(*arguments)

    first.write_bytes(before)
    monkeypatch.setattr(workflow, "conduct_here", second_command)
    results = validate(model, data / manifest.name, tmp_path / "out")
    with pytest.raises(fedmolar.InputError, match="already holds another run or validation"):
        validate(model, data / manifest.name, tmp_path / "out")
    assert results.path.stat().st_mode & 0o777 == 0o700
    for name in ("run.json", "validation.json"):
        text = (results.path / name).read_text()
        assert not [word for word in (str(tmp_path), manifest.name, "s1p0") if word in text]


def test_two_models_get_the_calls_and_probabilities_of_predict(cli, manifest, tmp_path):
    models = {
        "fedavg": finished_model(tmp_path, manifest),
        "local-A": finished_model(tmp_path, manifest, seed=1, size=48, model="local:A", slope=0.7),
    }
    outcome = cli(
        "validate", *models.values(), manifest, "--out", tmp_path / "out", "--set", "analysis.subgroups=[tooth]"
    )
    assert outcome.code == 0 and "cannot be ruled out" in outcome.out, outcome.text
    results = fedmolar.open_run(tmp_path / "out")
    metrics, aucs = results.metrics, {}
    assert set(metrics["split"]) == {"test"} and len(metrics) == 2 * 3
    for name, file in models.items():
        expected, info = predicted(cli, file, manifest, tmp_path / f"{name}.csv"), read_model_info(file)
        own = results.predictions.query("model == @name")
        assert own["decision"].tolist() == expected["decision"].tolist()
        np.testing.assert_allclose(own["probability"], expected["probability"], atol=1e-6)
        for site, cases in [("all", expected), *expected.groupby("site")]:
            assert reported(metrics, name, site) == confusion(cases)
        row = metrics.query("model == @name and site == 'all'").iloc[0]
        aucs[name] = roc_auc_score(expected["label"], expected["logit"])
        assert row["auc"] == pytest.approx(aucs[name])
        assert row["brier"] == pytest.approx(brier_score_loss(expected["label"], expected["probability"]))
        assert row["threshold_probability"] == pytest.approx(expit(info.slope * info.threshold + info.intercept))
    assert results.table("comparisons")["difference"][0] == pytest.approx(aucs["fedavg"] - aucs["local-A"])
    assert results.table("gradcam-checks")["model"].tolist() == list(models)
    assert len(results.table("subgroups-tooth")) == 4 and len(results.table("decision-curve"))


def test_a_copy_is_calibrated_on_these_cases_and_says_so_wherever_it_goes(cli, manifest, tmp_path):
    model = finished_model(tmp_path, manifest, intercept=3.0)
    before = model.read_bytes()
    copy = validate(model, manifest, tmp_path / "first").path / "recalibrated" / "fedavg.safetensors"
    old, new = (predicted(cli, file, manifest, tmp_path / f"{file.stem}.csv") for file in (model, copy))
    assert model.read_bytes() == before and new["logit"].equals(old["logit"])
    assert new["probability"].mean() == pytest.approx(new["label"].mean(), abs=0.01)
    assert old["probability"].mean() > new["label"].mean() + 0.2
    with pytest.raises(fedmolar.InputError, match="trained or tuned on cases of site-1 and site-2"):
        validate(copy, manifest, tmp_path / "second")
    cautions = " ".join(validate(copy, manifest, tmp_path / "second", allow_training_images=True).cautions)
    assert "fitted on the cases of site-1 and site-2" in cautions and "have not been tested" in cautions


def test_images_that_predict_refuses_are_counted_with_a_warning_and_the_copy_takes_them(cli, manifest, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (120, 64, 64), np.uint8)
    model = finished_model(tmp_path, manifest, appearance=Appearance.of(np.stack([*map(traits_of, noise)])))
    refused = predicted(cli, model, manifest, tmp_path / "refused.csv")
    assert len(refused) >= 100 and refused["decision"].isna().all()

    results = validate(model, manifest, tmp_path / "out")
    called = refused.assign(decision=(refused["logit"].rank() > len(refused) // 2).astype(int))
    assert reported(results.metrics, "fedavg") == confusion(called)
    assert f"fedavg knows: {len(refused)} of {len(refused)}." in results.cautions[-1]
    copy = results.path / "recalibrated" / "fedavg.safetensors"
    assert predicted(cli, copy, manifest, tmp_path / "taken.csv")["decision"].notna().mean() > 0.95


def test_a_validation_of_one_class_has_counts_but_no_auc_and_is_not_taken_for_a_run(cli, manifest, tmp_path):
    model, out = finished_model(tmp_path, manifest), tmp_path / "out"
    cases = changed(
        manifest, tmp_path, lambda cases: cases[:20].assign(label="overlap").drop(columns="subclass", errors="ignore")
    )
    assert "model files first" in cli("validate", cases, model, "--out", out).err
    (pooled,) = validate(model, cases, out).metrics.query("site == 'all'").itertuples()
    assert np.isnan(pooled.auc) and pooled.tp == predicted(cli, model, cases, tmp_path / "p.csv")["decision"].sum()
    before = (out / "tables" / "metrics.csv").read_bytes()
    assert cli("report", out).code == 0 and (out / "tables" / "metrics.csv").read_bytes() == before
    for command in (["demo", "--out", out, "--resume"], ["finalize", out, "--out", tmp_path / "final"]):
        assert "holds a validation" in cli(*command).err


def test_a_model_file_holds_its_runs_test_figures_and_nothing_of_a_case(run):
    predictions = table(run, "predictions.csv").query("split == 'test'")
    for file, home in (("fedavg", predictions), ("local-site-2", predictions.query("site == 'site-2'"))):
        info = read_model_info(run / "models" / f"{file}-default-fold0-seed0.safetensors")
        own, figures = home[home["model"] == info.model], info.at_home
        assert (figures.cases, figures.positives) == (len(own), own["label"].sum())
        assert figures.auc.value == pytest.approx(roc_auc_score(own["label"], own["logit"]))
        assert figures.sensitivity.value == pytest.approx((own["logit"][own["label"] == 1] >= info.threshold).mean())
        assert not any(patient in info.model_dump_json() for patient in own["patient"])


def test_cases_from_a_models_own_study_are_refused_unless_allowed(cli, run, manifest, tmp_path):
    model, cohort = run / "models" / "fedavg-default-fold0-seed0.safetensors", run / "cohort" / "manifest.csv"
    fresh = validate(model, manifest, tmp_path / "fresh")
    assert not [text for text in fresh.cautions if ("these" in text and "Platt" not in text) or "cases of" in text]
    assert "None of these image files was at a training site" in fresh.report.with_name("supplement.html").read_text()
    home = fresh.table("beside-home").set_index("cases")["auc"]["at home"]
    assert home == pytest.approx(read_model_info(model).at_home.auc.value)

    some = changed(cohort, tmp_path, lambda cases: cases.head(20))
    used = (table(run, "split.csv").head(20)["split"] != "test").sum()
    command, words = (
        ["validate", model, some, "--out", tmp_path / "some"],
        f"trained or tuned on {used} of these images",
    )
    refused = cli(*command)
    assert (refused.code, words in refused.err, (tmp_path / "some").exists()) == (2, True, False)
    allowed = cli(*command, "--allow-training-images", "--set=analysis.pictures=false")
    assert (allowed.code, words in allowed.out) == (0, True)
    moved = shutil.copy(model, tmp_path)
    assert "cannot be ruled out" in validate(moved, some, tmp_path / "moved").cautions[0]
    with pytest.raises(fedmolar.InputError, match="trained or tuned on cases of site-1 and site-2"):
        validate(moved, cohort, tmp_path / "whole")


def test_a_released_file_validates_and_says_what_it_lacks(manifest, tmp_path):
    model = shutil.copy(RELEASE_1 / "summaries" / "models" / "fedavg-default-fold0-seed0.safetensors", tmp_path)
    page = fedmolar.validate(model, manifest, tmp_path / "out", allow_import=TINY_NETWORK).report.read_text()
    for words in ("holds no figures from its own study", "does not say which data", "has no calibration"):
        assert words in page


def test_one_class_and_no_threshold_leave_cells_empty(manifest, tmp_path):
    model = finished_model(tmp_path, manifest, threshold=None)
    positives = changed(manifest, tmp_path, lambda cases: cases[cases["label"] != "1"])
    results = validate(model, positives, tmp_path / "out")
    assert results.metrics[["auc", "tp"]].isna().all(axis=None) and results.predictions["decision"].isna().all()
    assert not (results.path / "recalibrated").exists()


@pytest.mark.parametrize(
    ("model", "columns", "more", "words"),
    [
        ({"crop_recipe": "paper"}, {"crop_recipe": "authors"}, [], "--recipe paper"),
        ({"classes": ("healthy", "glaucoma")}, {}, [], "Use 0/1, healthy/glaucoma"),
        ({}, {}, ["--set", "data.classes=[a,b]"], "only on its own task"),
        ({}, {}, ["--set", "image.size=64"], "image.size has no part"),
        ({}, {}, ["--set", "analysis.subgroups=[sex]"], "no column of the manifest"),
        ({}, {}, ["--kit", "kit"], "either a manifest"),
        ({"architecture": "support.own_code:tiny_network"}, {}, [], "--allow-import"),
    ],
)
def test_what_does_not_fit_is_refused_before_anything_is_written(cli, manifest, tmp_path, model, columns, more, words):
    file, cases = (
        finished_model(tmp_path, manifest, **model),
        changed(manifest, tmp_path, lambda c: c.assign(**columns)),
    )
    outcome = cli("validate", file, cases, "--out", tmp_path / "out", *more)
    assert (outcome.code, words in outcome.err) == (2, True), outcome.text
    assert not (tmp_path / "out").exists()
