import json
import re
import shutil

import pandas as pd
import pytest

from fedmolar.errors import InputError
from fedmolar.reporting.build import build_report
from fedmolar.runs.folder import RunFolder
from site_scores import share
from support.browser import chromium
from synthetic_run import cases_at, predictions_for, write_run

SITES = ("<script>alert(1)</script>", "=1+1 $\\x$ |")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = write_run(tmp_path_factory.mktemp("run"), SITES, overrides=["analysis.subgroups=[Age_Group]"], images=True)
    build_report(path)
    return path


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


def visible_text(run):
    pages = "".join((run / name).read_text() for name in ("report.html", "supplement.html"))
    return re.sub(r"<style>.*?</style>|<[^>]*>", " ", pages, flags=re.DOTALL)


def test_the_report_is_whole(run):
    text = visible_text(run)
    assert "No pictures of patients" in text and "non-inferior to pooling" in text and "32 × 32 pixels" in text
    assert not re.search(r"\b(nan|NaN|None)\b", text)
    figures = {"answer", "roc-pooled", "roc-by-site", "forest-by-site", "model-by-site", "training-curves"}
    figures |= {"j-curves", "calibration", "decision-curve", "gradcam-means"}
    for suffix in ("png", "pdf"):
        assert figures <= {path.stem for path in run.glob(f"figures/*.{suffix}")}
    assert {path.stem for path in run.glob("tables/*.csv")} == {path.stem for path in run.glob("tables/*.tex")}
    assert list(pd.read_csv(run / "tables/counts.csv").total) == [60, 60, 120]
    assert set(pd.read_csv(run / "tables/subgroups-age_group.csv").group) == {"young", "old"}


def test_gradcam_sorts_the_cases_as_the_confusion_matrix_does(run):
    checks, pooled = (pd.read_csv(run / f"tables/{name}.csv") for name in ("gradcam-checks", "pooled-test"))
    kinds = ["true_positives", "false_positives", "true_negatives", "false_negatives"]
    assert checks[kinds].to_numpy().tolist() == pooled[["tp", "fp", "tn", "fn"]].to_numpy().tolist()
    assert set(checks.region_area.dropna()) == {0.25} and checks.heat_in_region.dropna().between(0, 1).all()


def test_the_model_card_has_the_results_and_the_limits(run):
    card, first = (run / "model-card.md").read_text(), pd.read_csv(run / "tables/pooled-test.csv").iloc[0]
    assert f"{first.auc:.3f} ({first.auc_low:.3f} to {first.auc_high:.3f})" in card
    assert all(text in card for text in ("not a medical device", "CBCT", "fedavg-default-fold0-seed0.safetensors"))
    assert "<script>" not in card and r"=1+1 \$\\x\$ \|" in card


def test_the_page_loads_in_a_browser_with_no_error_and_no_request(run):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        events, address = [], (run / "supplement.html").as_uri()
        for name in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(name, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address)
        assert events == [address]
        assert page.evaluate("document.images.length > 6 && [...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.scripts.length") == 0 and SITES[0] in page.inner_text("#table-counts")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        page.set_viewport_size({"width": 390, "height": 800})
        page.click("nav summary")
        assert page.locator("nav a:visible").count() == page.locator("section").count() + 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins.
        assert page.evaluate("document.documentElement.scrollWidth") <= 688


def test_a_rebuild_without_pictures_removes_them_and_changes_no_result(run, copy, undrawn):
    (copy / "figures/gradcam-mine.png").write_text("keep")
    (copy / ".report-files").unlink()
    build_report(copy, pictures=False)
    assert [path.name for path in copy.glob("figures/gradcam*")] == ["gradcam-mine.png"]
    assert not (copy / "patients").exists() and "gradcam" not in visible_text(copy)
    for name in ("tables/metrics.csv", "tables/comparisons.csv", "model-card.md"):
        assert (copy / name).read_bytes() == (run / name).read_bytes()


def test_test_cases_that_got_no_score_are_reported_as_excluded(tmp_path, undrawn):
    predictions = pd.read_csv(write_run(tmp_path, overrides=["arms=[fedavg]"]) / "predictions.csv")
    predictions.query("site == 'north'").to_csv(tmp_path / "predictions.csv", index=False)
    build_report(tmp_path)
    assert "20 test cases at south had no scores and were excluded." in visible_text(tmp_path)


def first_screen(run):
    return visible_text(run).partition("Objective.")[0]


def test_the_first_screen_spells_out_cautions_and_divergence(tmp_path, undrawn):
    cautions = ["The starting weights may have seen these test cases.", "A <second> doubt."]
    history = pd.read_csv(write_run(tmp_path, overrides=["arms=[fedavg]"], cautions=cautions) / "training/history.csv")
    history.assign(validation_loss=1.8e11).to_csv(tmp_path / "training/history.csv", index=False)
    build_report(tmp_path)
    for text in (first_screen(tmp_path), (tmp_path / "model-card.md").read_text()):
        assert cautions[0] in text and "A &lt;second&gt; doubt." in text
        assert "Training diverged for fedavg: the loss reached 1.8e+11" in text
    assert "Repeat the failed training." in first_screen(tmp_path)
    abstract = visible_text(tmp_path).partition("Objective.")[2].partition("Conclusions.")[0]
    assert "Training failed for the federated model." in abstract and "At its threshold" not in abstract


def test_an_arm_that_equals_centralized_and_has_no_history_gets_a_plain_report(tmp_path, undrawn):
    write_run(tmp_path, overrides=["arms=[centralized,exact]", "model.layer=layer2"])
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    predictions["logit"] = predictions.groupby("case")["logit"].transform("first") + 1e-5 * (predictions.index % 3)
    predictions.to_csv(tmp_path / "predictions.csv", index=False)
    pd.read_csv(tmp_path / "training/history.csv").head(0).to_csv(tmp_path / "training/history.csv", index=False)
    page = build_report(tmp_path).with_name("supplement.html").read_text()
    assert "non-inferior to pooling the data? The two are the same." in first_screen(tmp_path)
    assert "for both the federated and the centralized model" in first_screen(tmp_path)
    assert "training-curves" not in page and not re.search(r"\b(nan|NaN|None)\b|diverged", visible_text(tmp_path))


def test_a_study_with_variants_folds_and_sites_left_out_keeps_them_apart(tmp_path, undrawn):
    overrides = ["variants={slow: {}, fast: {train.lr: 0.1, arms: [fedprox]}}", "analysis.subgroups=[age_group]"]
    cases, arms = cases_at(["north", "south"]), {"slow": ["centralized", "fedavg"], "fast": ["fedprox"]}
    tables = [predictions_for(cases, arms[name], 0, name, fold) for name in arms for fold in (0, 1)]
    tables.append(
        predictions_for(cases.query("site == 'south'").assign(split="test"), ["fedavg"], 0, "slow/without:south")
    )
    pd.concat(tables).to_csv(write_run(tmp_path, overrides=overrides) / "predictions.csv", index=False)
    build_report(tmp_path)
    pooled = pd.read_csv(tmp_path / "tables/metrics.csv").query("site == 'all' and split == 'test'")
    assert list(pooled.n) == [40] * 6 + [60]
    text = visible_text(tmp_path)
    assert "those of the variant slow" in text and "The variant fast instead had" in text
    assert not re.search(r"\b(nan|NaN|None)\b", text)


def test_a_run_that_shared_only_summaries_has_a_report_and_a_card(tmp_path, undrawn):
    write_run(
        tmp_path,
        each=150,
        overrides=["arms=[local,fedavg]", "data.classes=[healthy,sick]"],
        classes=("healthy", "sick"),
    )
    predictions = RunFolder(tmp_path).read_table("predictions.csv")
    predictions = predictions[(predictions.model == "fedavg") | (predictions.model == "local:" + predictions.site)]
    (tmp_path / "shared.json").write_text(json.dumps(share(predictions, "summaries")))
    for name in ("predictions.csv", "split.csv"):
        (tmp_path / name).unlink()
    info = RunFolder(tmp_path).read_info()
    for site, splits in (("north", ["train", "validation", "test"]), ("south", ["train"])):
        info.sites[site].counts = [
            {"fold": 0, "split": split, "label": 1, "n": 20 if site == "north" else 10} for split in splits
        ]
    RunFolder(tmp_path).write_info(info)
    build_report(tmp_path)
    text, card = visible_text(tmp_path), (tmp_path / "model-card.md").read_text()
    assert "The images stayed at their sites" in text and "figures/training-curves.pdf" in text
    assert re.search(r"\| north.* \| local:north \| \d+/\d+ \| 0\.\d{3} \(", card)
    assert (
        "The sites reported 70 cases at 2 sites" in text
        and "incomplete: south sent none" in text
        and "incomplete" in card
    )
    assert not re.search(r"CBCT|overlap|\bnan\b", text + card)


def test_an_unfinished_run_is_refused_with_the_cause(tmp_path):
    (write_run(tmp_path) / "predictions.csv").unlink()
    with pytest.raises(InputError, match="status is running"):
        build_report(tmp_path)
