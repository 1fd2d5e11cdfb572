"""Studies of more than two classes, from the manifest to the model's use."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from scipy.special import logit, softmax
from sklearn.metrics import cohen_kappa_score, confusion_matrix, roc_auc_score

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.dental.phantoms.cohort import DEPTHS
from fedmolar.dental.phantoms.drawing import Scanner, draw_molar, random_anatomy
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.model_files import load_model
from support.commands import flags
from support.figures import leave_undrawn
from support.hospitals import Hospitals, study
from support.memory import FROZEN, run_in_memory

GRADES = {"data__classes": [1, 2, 3], "data__ordered": True}
HEADS = {"arms": ["centralized", "exact"], "strategy__penalties": [0.1], "split__folds": 2, **FROZEN, **GRADES}
LOGITS = ["logit_1", "logit_2", "logit_3"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Phantoms with more of the third grade than the paper's cohort has."""
    folder, rng = tmp_path_factory.mktemp("phantoms"), np.random.default_rng(0)
    rows = [
        (f"{number}.png", ("1", "2A", "3B")[number // 3 % 3], f"site-{number % 3}", number) for number in range(288)
    ]
    for image, label, *_ in rows:
        anatomy = random_anatomy(rng.uniform(*DEPTHS[label]), rng)
        Image.fromarray(draw_molar(anatomy, Scanner(1, 0.02, 1, 0.15), rng)).save(folder / image)
    pd.DataFrame(rows, columns=["image", "label", "site", "patient"]).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def run(tmp_path_factory, manifest):
    out = tmp_path_factory.mktemp("grades") / "run"
    with pytest.MonkeyPatch.context() as patch:
        leave_undrawn(patch)
        run_in_memory(out, manifest, report=True, split__fold="all", analysis__pictures=True, **HEADS)
    return out


def scores_of(run, model):
    return pd.read_csv(run / "predictions.csv").query("model == @model and split == 'test'").sort_values("case")


def test_the_exact_head_equals_the_pooled_one_and_the_report_has_scikit_learns_figures(run):
    exact = scores_of(run, "exact")
    chances = softmax(exact[LOGITS].to_numpy(), axis=1)
    np.testing.assert_allclose(chances, softmax(scores_of(run, "centralized")[LOGITS].to_numpy(), axis=1), atol=1e-4)
    worse = exact.assign(second=1 - chances[:, 0], third=chances[:, 2]).groupby("fold")
    aucs = [[roc_auc_score(own.label >= 2, own.second), roc_auc_score(own.label == 3, own.third)] for _, own in worse]
    table = {
        name: pd.read_csv(run / f"tables/{name}.csv").query("model == 'exact'")
        for name in ("results", "endpoints", "confusion-matrix", "likeliest-class")
    }
    assert table["results"].auc.item() == pytest.approx(np.mean(aucs))
    assert list(table["endpoints"].auc) == pytest.approx(np.mean(aucs, axis=0))
    calls = chances.argmax(axis=1) + 1
    assert list(table["confusion-matrix"].cases) == confusion_matrix(exact.label, calls).ravel().tolist()
    assert table["likeliest-class"].kappa.item() == pytest.approx(
        cohen_kappa_score(exact.label, calls, weights="quadratic")
    )
    assert pd.read_csv(run / "tables/learning-curve.csv").auc.iloc[-1] == pytest.approx(np.mean(aucs), abs=0.01)
    assert "the mean AUC was" in (run / "report.html").read_text()
    assert "softmax" in (card := (run / "model-card.md").read_text()) and "called positive" not in card
    assert pd.read_csv(run / "tables/gradcam-checks.csv").right_calls[1] == sum((calls == exact.label)[exact.fold == 0])


def test_the_model_predicts_exports_and_validates(run, manifest, cli, tmp_path, undrawn):
    model = run / "model.safetensors"
    images = [manifest.parent / name for name in pd.read_csv(manifest)["image"][:6]]
    assert cli("predict", model, *images, "--out", tmp_path / "p.csv", "--gradcam", tmp_path / "heat").code == 0
    table = pd.read_csv(tmp_path / "p.csv").dropna(subset="class")
    np.testing.assert_allclose(table.filter(like="probability_"), softmax(table[LOGITS].to_numpy(), axis=1), atol=1e-6)
    assert len(table) and list(table["class"]) == list(table[LOGITS].to_numpy().argmax(axis=1) + 1)
    assert (
        "takes no sensitivity" in cli("predict", model, *images, "--out", tmp_path / "q.csv", "--sensitivity", 0.9).err
    )

    assert cli("export", model, "--out", tmp_path / "m.onnx").code == 0
    network, info = load_model(model)
    inputs = network.prepare(np.stack([preprocess(read_image(Path(image)), info.image) for image in table["image"]]))
    (logits,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": inputs.contiguous().numpy()})
    np.testing.assert_allclose(logits, table[LOGITS], atol=1e-3)

    outcome = cli("validate", model, manifest, "--out", tmp_path / "v", "--allow-training-images")
    assert outcome.code == 0, outcome.text
    assert list(pd.read_csv(tmp_path / "v/tables/endpoints.csv").endpoint) == ["2 or worse", "3 or worse"]


def test_secure_sums_and_summaries_give_the_same_aucs_and_a_study_can_grow(run, manifest, tmp_path, undrawn):
    changes = HEADS | {"arms": ["exact"], "federation__sharing": "histograms"}
    run_in_memory(tmp_path / "sent", manifest, report=True, privacy__secure_sum=True, **changes)
    sent, exact = (
        pd.read_csv(each / "tables/metrics.csv").query("model == 'exact' and fold == 0 and split == 'test'")
        for each in (tmp_path / "sent", run)
    )
    assert sent.set_index("site").auc.to_dict() == pytest.approx(
        exact.set_index("site").auc.to_dict(), abs=0.002, nan_ok=True
    )

    run_in_memory(tmp_path / "grown", manifest, **HEADS | {"arms": ["exact"]})
    run_in_memory(tmp_path / "grown", manifest, resume=True, **HEADS | {"arms": ["exact", "exact_personal"]})
    np.testing.assert_allclose(
        scores_of(tmp_path / "grown", "exact")[LOGITS], scores_of(run, "exact").query("fold == 0")[LOGITS], atol=1e-4
    )
    assert len(scores_of(tmp_path / "grown", "exact_personal")) == len(scores_of(tmp_path / "grown", "exact"))


@pytest.mark.nvflare
def test_fedavg_learns_three_grades_in_a_real_job(manifest, cli, tmp_path, undrawn):
    changes = flags(arms=["fedavg"], image__size=48, train__rounds=4, train__local_epochs=5, **GRADES)
    outcome = cli("run", manifest, "--config", "demo", "--out", tmp_path / "run", *changes)
    assert outcome.code == 0, outcome.text
    assert (pd.read_csv(tmp_path / "run/tables/endpoints.csv").auc_low > 0.6).all()


def test_a_bounded_study_counts_each_endpoint_with_the_noise_that_it_reports(manifest, tmp_path, undrawn):
    cases = pd.read_csv(manifest).assign(image=lambda table: [manifest.parent / image for image in table.image])
    for site, own in cases.groupby("site"):
        own.to_csv(tmp_path / f"{site}.csv", index=False)
    hospitals = Hospitals(tmp_path, {site: tmp_path / f"{site}.csv" for site in cases.site.unique()})
    privacy = {"bounded": True, "epsilon": 4, "secure_sum": True, "steps": 4}
    plan = study(tuple(cases.site.unique()), arms=["local", "exact"], privacy=privacy, **FROZEN, **GRADES)
    assert hospitals.conduct(plan, reports=True) is None
    held_out = pd.concat(scores_of(hospitals.own_folder(site) / "studies/study", "exact") for site in plan.sites)
    told, chances = hospitals.run.read_info().released["exact"], softmax(held_out[LOGITS].to_numpy(), axis=1)
    for grade, part in enumerate(told.by_endpoint, 2):
        yes, edges = logit(chances[:, grade - 1 :].sum(axis=1)), [-np.inf, *part.edges, np.inf]
        true = [np.histogram(yes[(held_out.label >= grade) == answer], edges)[0] for answer in (False, True)]
        assert 0.3 < (np.subtract(part.counts, true) / told.deviation).std() < 2
    complete_run(hospitals.run, hospitals.run, hospitals.run.read_info())
    assert pd.read_csv(hospitals.run.path / "tables/endpoints.csv").auc_low.notna().sum() == 2


def test_a_simulated_bounded_study_says_what_privacy_cost_in_mean_auc(manifest, tmp_path, undrawn):
    privacy = {"privacy__bounded": True, "privacy__epsilon": 4, "privacy__secure_sum": True, "privacy__steps": 4}
    run_in_memory(tmp_path / "run", manifest, report=True, arms=["local", "exact"], **privacy, **FROZEN, **GRADES)
    exact = scores_of(tmp_path / "run", "exact")
    chances = softmax(exact[LOGITS].to_numpy(), axis=1)
    aucs = [roc_auc_score(exact.label >= 2, 1 - chances[:, 0]), roc_auc_score(exact.label == 3, chances[:, 2])]
    cost = pd.read_csv(tmp_path / "run/tables/cost-of-privacy.csv").set_index("model")
    assert cost.auc["exact"] == pytest.approx(np.mean(aucs)) and "combined" in cost.index
