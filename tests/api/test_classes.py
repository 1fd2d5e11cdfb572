"""Studies of more than two classes, from the manifest to the model's use."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score, confusion_matrix, roc_auc_score

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.runs.model_files import load_model
from support.memory import FROZEN, run_in_memory

GRADES = {"data__classes": [1, 2, 3], "data__ordered": True, "phantoms__scale": 0.25}
HEADS = {"arms": ["local", "centralized", "exact"], "strategy__penalties": [1, 0.1], **FROZEN, **GRADES}
LOGITS = ["logit_1", "logit_2", "logit_3"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("grades") / "run"
    run_in_memory(out, report=True, split__fold="all", analysis__pictures=True, **HEADS)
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
    assert "the mean AUC was" in (run / "report.html").read_text() and (run / "figures/gradcam-means.png").exists()


def test_the_model_predicts_exports_and_validates(run, cli, tmp_path, undrawn):
    model, manifest = run / "model.safetensors", run / "cohort/manifest.csv"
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
    inputs = network.prepare(np.stack([preprocess(read_image(image), info.image) for image in table["image"]]))
    (logits,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": inputs.contiguous().numpy()})
    np.testing.assert_allclose(logits, table[LOGITS], atol=1e-3)

    outcome = cli("validate", model, manifest, "--out", tmp_path / "v", "--allow-training-images")
    assert outcome.code == 0, outcome.text
    assert list(pd.read_csv(tmp_path / "v/tables/endpoints.csv").endpoint) == ["2 or worse", "3 or worse"]


def test_secure_sums_and_summaries_give_the_same_aucs_and_a_study_can_grow(run, tmp_path, undrawn):
    manifest, changes = run / "cohort/manifest.csv", HEADS | {"arms": ["exact"], "federation__sharing": "histograms"}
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
