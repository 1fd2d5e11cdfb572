"""A bounded study at real sites: all that they send is accounted for, or the same whoever their patients are."""

import json
import math
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import fedmolar
from fedmolar.api.validate import read_models
from fedmolar.errors import InputError
from fedmolar.models.tensor_files import load_arrays
from fedmolar.protocol.envelopes import Envelope, SiteFailure
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import read_model_info
from fedmolar.runs.records import Records
from fedmolar.settings import load_settings
from fedmolar.site import sharing
from support.commands import table
from support.figures import leave_undrawn
from support.finished import finished_model
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN, failing_after, run_in_memory

BOUNDED = FROZEN | {"arms": ["local", "exact"], "privacy": {"bounded": True, "epsilon": 4, "secure_sum": True}}
BOUNDED |= {"privacy__steps": 2}
MODEL = "exact-default-fold0-seed0"


def sent(hospitals, site="site-1"):
    return [json.loads(line) for line in (hospitals.own_folder(site) / "sent.jsonl").read_text().splitlines()]


def approved(folder, manifests, plan, **options):
    """The most open policy there is, so that only the study's own rules hold anything back."""
    policy = {"require_approval": True, "sharing": "cases", "share_local_models": True, "min_cases": 0}
    hospitals = Hospitals(folder, manifests, **policy)
    assert "has not approved" in hospitals.conduct(plan)
    hospitals.approve()
    assert hospitals.conduct(plan, **options) is None
    return hospitals


def epsilon_in(log, delta=1e-5):
    """By Balle and Wang's (2018) formula, for the split whose patients have paid most."""
    assert all(("weights" in entry) == ("noise" in entry) for entry in log)
    steps = {(one["split"], one["model"], one["step"]): one for entry in log for one in entry.get("noise", ())}
    costs = Counter()
    for (split, *_), one in steps.items():
        costs[split] += 1 / (one["sharers"] * one["deviation"] ** 2)

    def excess(epsilon, mu):
        return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu) - delta

    return {split: brentq(excess, 0, 300, (math.sqrt(cost),)) for split, cost in costs.items()}


def unaccounted(log):
    """All of a log but the clock, the random keys, and the values of the noisy sums."""
    kept = json.loads(json.dumps(log))
    for entry in kept:
        del entry["time"]
        entry["sent"].pop("offer", None)
        if "noise" in entry:
            del entry["weights"]["sha256"]
        if "--approve" in entry["sent"].get("error", ""):  # Its code is a hash of the plan and the random keys.
            entry["sent"]["error"] = entry["sent"]["error"].partition("--approve")[0]
    return kept


@pytest.fixture(scope="module")
def other_patients(manifests):
    """At site-1, a few other images, of one class and all in training. Any trace of the data would differ."""
    cases = pd.read_csv(manifests["site-2"], dtype=str).assign(site="site-1", split="train")
    cases[cases["label"] == "2A"].head(7).to_csv(other := manifests["site-2"].with_name("other.csv"), index=False)
    return manifests | {"site-1": other}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, manifests):
    with pytest.MonkeyPatch.context() as patch:
        leave_undrawn(patch)
        return approved(tmp_path_factory.mktemp("bounded"), manifests, study(**BOUNDED), reports=True)


def test_each_sites_log_gives_its_epsilon_and_its_sums_hold_that_noise(finished):
    residuals = []
    for site in SITES:
        log, folder = sent(finished, site), finished.federation.clients[site].noisy_folder(site, MODEL)
        assert epsilon_in(log) == pytest.approx({"train": 4, "test": 4})
        noises = {one["step"]: one for entry in log for one in entry.get("noise", ())}
        assert {one["sharers"] for one in noises.values()} == {len(SITES) - 1}
        # All but a few bins of the two histograms of lengths are empty, and so hold noise alone.
        residuals += [load_arrays(folder / f"{n}.safetensors")["sums"][-30:] / noises[n]["deviation"] for n in (0, 2)]
        assert len((finished.own_folder(site) / "ledger.jsonl").read_text().splitlines()) == 1
    assert np.std(residuals) == pytest.approx(1, rel=0.27)
    assert not finished.federation.scalars


def test_all_else_that_a_site_sends_is_the_same_for_other_patients(finished, tmp_path, other_patients, undrawn):
    other = approved(tmp_path, other_patients, study(**BOUNDED), reports=True)
    assert unaccounted(sent(other)) == unaccounted(sent(finished))
    # The log is all that travelled.
    wire = [one.answered for one in finished.federation.log if one.sites == ["site-1"]]
    logged = sent(finished)[-len(wire) :]
    for packet, entry in zip(wire, logged, strict=True):
        reply = {name: part for name, part in packet.record["site-1"]["reply"].items() if part not in (None, [])}
        assert reply == {name: part for name, part in entry["sent"].items() if part != []}
        assert len(packet.arrays) == entry.get("weights", {}).get("arrays", 0)


def test_that_comparison_finds_a_part_that_gets_out(finished, tmp_path, manifests, monkeypatch):
    leaky = sharing.PARTS["counts"]._replace(even_under=sharing.PARTS["cost"].even_under)
    monkeypatch.setitem(sharing.PARTS, "counts", leaky)
    assert unaccounted(sent(approved(tmp_path, manifests, study(**BOUNDED)))) != unaccounted(sent(finished))


def test_the_audit_finds_a_planted_patient_within_the_epsilon_but_not_with_less_noise(tmp_path):
    audit = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "privacy" / "audit.py"))
    found = audit["planted"](tmp_path, trials=4000, steps=1)
    assert found["all else is the same"].all() and found["sums moved"].tolist() == [5, 1]
    np.testing.assert_allclose(found[["least move", "largest move"]], 1, atol=1e-3)
    assert (found["proven epsilon"] < 4).all() and (found["with a tenth of the noise"] > 4).all()


def true_histogram(hospitals, sites, edges):
    counts = np.zeros((2, len(edges) + 1))
    for site in sites:
        context = hospitals.federation.clients[site]
        (result,) = (one for one in Records(context.run_folder(site)).results() if not one.training.home)
        cases = context.data(site).cases.iloc[result.scores[site].case].assign(logit=result.scores[site].logit)
        for case in cases.assign(weight=1 / cases.groupby("patient")["label"].transform("size")).itertuples():
            counts[case.label, sum(case.logit >= edge for edge in edges)] += case.weight
    return counts


@pytest.mark.parametrize(("sites", "test_only", "variance"), [(4, ["site-4"], 3 / 2 + 1), (2, [], 2)])
def test_the_server_gets_all_held_out_patients_with_the_noise_that_it_reports(
    tmp_path, manifests, sites, test_only, variance
):
    """A site that only tests adds all the noise, and so do two sites, who have no secure sums."""
    plan = study(tuple(manifests)[:sites], **BOUNDED, federation__test_only=test_only, privacy__epsilon=7.9)
    hospitals = approved(tmp_path, manifests, plan)
    told = hospitals.run.read_info().released["exact"]
    assert told.deviation == pytest.approx(0.6066 * variance**0.5, rel=1e-3) and told.threshold in told.edges
    errors = (told.counts - true_histogram(hospitals, plan.sites, told.edges)) / told.deviation
    assert 0.3 < errors.std() < 2
    assert epsilon_in(sent(hospitals, plan.sites[-1]))["test"] == pytest.approx(7.9)


def test_a_resumed_study_is_told_the_same_and_a_second_histogram_is_refused(tmp_path, manifests):
    hospitals = approved(tmp_path, manifests, plan := study(**BOUNDED))
    first, exchanges = hospitals.run.read_info().released, len(hospitals.federation.log)
    (Records(hospitals.run).folder / MODEL / "result.json").unlink()
    assert "lost its connection" in hospitals.conduct(plan, failing_after(exchanges - 5))
    assert hospitals.conduct(plan) is None
    assert hospitals.run.read_info().released == first and epsilon_in(sent(hospitals))["test"] == pytest.approx(4)
    score = Envelope.unpack(hospitals.federation.exchanges("Score")[0].sent)
    with pytest.raises(SiteFailure, match="changed request"):
        hospitals.ask("site-1", score.request.model_copy(update={"edges": list(range(7))}), score.arrays)


def test_weights_that_give_no_number_get_an_answer_like_any_other(hospitals):
    def spoil(exchange):
        if exchange.kind == "Score":
            exchange.sent.arrays["model/head.weight"][:] = np.nan

    assert hospitals.conduct(study(SITES[:1], **BOUNDED), spoil) is None
    (result,) = Records(hospitals.federation.clients["site-1"].run_folder("site-1")).results()
    assert set(result.scores["site-1"].logit) == {0}


def test_a_head_that_would_add_up_all_held_out_cases_is_refused(hospitals):
    """In three dimensions it would put every patient into a bin that any one of them could choose."""

    def widen(exchange):
        if exchange.kind == "Score":
            arrays, site = exchange.sent.arrays, hospitals.federation.clients["site-1"].data("site-1")
            shape = (arrays["model/head.weight"].size, np.sum(site.splits[0] == "test"), 1)
            arrays["model/head.weight"], arrays["model/head.bias"] = np.ones(shape), np.zeros(shape).T

    assert "is not told why" in hospitals.conduct(study(SITES[:1], **BOUNDED), widen)
    assert "does not fit the study's features" in hospitals.last_error("site-1")


def test_a_site_with_two_kinds_of_image_refuses_since_it_tells_its_kind(tmp_path, manifests):
    cases = pd.read_csv(manifests["site-1"], dtype=str)
    cases["source"] = ["", *["Phantom"] * (len(cases) - 1)]
    cases.to_csv(mixed := manifests["site-1"].with_name("mixed.csv"), index=False)
    hospitals = Hospitals(tmp_path, {"site-1": mixed})
    assert "is not told why" in hospitals.conduct(study(SITES[:1], **BOUNDED))
    assert "no phantoms among real images" in hospitals.last_error("site-1")


def test_the_coordinator_gets_an_auc_a_threshold_and_a_model(finished, tmp_path):
    complete_run(finished.run, out := RunFolder(tmp_path), finished.run.read_info())
    (row,), (path,) = fedmolar.open_run(tmp_path).metrics.itertuples(), out.models.glob("*.safetensors")
    model, told = read_model_info(path), out.read_info().released["exact"]
    assert row.auc_low < row.auc_high and model.at_home.auc.value == pytest.approx(row.auc)
    assert (model.threshold, model.epsilon, model.appearance, model.phantoms) == (told.threshold, 4, None, True)
    page = (tmp_path / "report.html").read_text()
    assert "at most one helps the coordinator" in page and "answered only at the hospitals" in page
    assert not (tmp_path / "predictions.csv").exists()
    assert table(tmp_path, "tables/thresholds.csv").dropna(subset="tp")["rule"].tolist() == ["youden"]


def test_a_hospital_compares_three_heads_at_home(finished):
    folder = finished.federation.clients["site-1"].study_folder
    scores = table(folder, "predictions.csv").pivot(index=["case", "label"], columns="model", values="logit")
    np.testing.assert_allclose(scores["combined"], (scores["exact"] + scores["local:site-1"]) / 2, atol=1e-4)
    aucs = {model: roc_auc_score(scores.index.get_level_values("label"), own) for model, own in scores.items()}
    assert table(folder, "tables/choice.csv").set_index("model")["auc"].to_dict() == pytest.approx(aucs)
    assert "Which model?" in (folder / "report.html").read_text()
    epsilons = {info.model: info.epsilon for info in map(read_model_info, folder.glob("models/*.safetensors"))}
    assert epsilons == {"exact": 4, "local:site-1": None, "combined": None}


def test_a_validation_is_one_more_histogram_on_the_ledger(tmp_path, manifests, undrawn):
    ((path, model),) = read_models([finished_model(tmp_path, manifests["site-4"])], ()).items()
    changes = {"federation.test_only": SITES, "privacy": {"bounded": True, "epsilon": 4}}
    plan = StudyPlan(id="study", sites=SITES, settings=load_settings(overrides=changes), models=[model])
    hospitals = approved(tmp_path / "sites", manifests, plan, files={model.file_name: path})
    told = hospitals.run.read_info().released[model.name]
    assert 0.3 < ((told.counts - true_histogram(hospitals, SITES, told.edges)) / told.deviation).std() < 2
    assert epsilon_in(sent(hospitals)) == pytest.approx({"test": 4}) and model.threshold in told.edges
    assert json.loads((hospitals.own_folder("site-1") / "ledger.jsonl").read_text())["epsilon"] == 4
    complete_run(hospitals.run, RunFolder(tmp_path / "out"), hospitals.run.read_info())
    assert fedmolar.open_run(tmp_path / "out").metrics["auc_low"].notna().tolist() == [True]


def test_a_simulation_also_shows_what_privacy_cost(tmp_path, undrawn):
    run_in_memory(tmp_path, report=True, **BOUNDED)
    scores, costs = table(tmp_path, "predictions.csv"), table(tmp_path, "tables/cost-of-privacy.csv").set_index("model")
    assert list(costs.index) == ["exact", "centralized", "local", "combined"]
    for model in ("exact", "centralized"):
        own = scores[scores["model"] == model]
        assert costs.loc[model, "auc"] == pytest.approx(roc_auc_score(own["label"], own["logit"]))
    assert set(table(tmp_path, "split.csv")["split"]) == {"train", "test"}


@pytest.mark.parametrize(
    "change",
    [{"seeds": [0, 1]}, {"split__fold": "all"}, {"variants": {"a": {}, "b": {}}}, {"privacy__epsilon": None}],
)
def test_what_would_spend_the_epsilon_twice_is_refused(change):
    with pytest.raises(InputError, match="A bounded study"):
        study(**BOUNDED | change).check()
