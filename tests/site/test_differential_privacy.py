"""Real sites under `privacy.epsilon`: what they answer, what they conceal, and what they spend."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from fedmolar.data.splits import assign_splits
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.tensor_files import load_arrays, under
from fedmolar.protocol.envelopes import Envelope, SiteFailure
from fedmolar.protocol.tasks import Describe, Encode, Propose, SumOverCases
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import read_model_info
from fedmolar.site.features import FeatureStore
from support.commands import table
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN, failing_after

PRIVATE = FROZEN | {"arms": ["exact"], "privacy__epsilon": 4, "privacy__steps": 2}
SECURE = PRIVATE | {"privacy__secure_sum": True}
MODEL = "exact-default-fold0-seed0"
SIGMA = 1.0812  # Of one Gaussian release with epsilon 4 at delta 1e-5.


def ledger(hospitals):
    path = hospitals.own_folder("site-1") / "ledger.jsonl"
    return [json.loads(line)["model"] for line in path.read_text().splitlines()] if path.exists() else []


def noisy_folder(hospitals, site="site-1"):
    return hospitals.own_folder(site) / "studies" / "study" / "work" / "privacy" / MODEL / "noisy"


def requests(hospitals, kind):
    sent = [exchange.sent for exchange in hospitals.federation.exchanges(kind) if exchange.sites == ["site-1"]]
    return [Envelope.unpack(packet) for packet in sent]


def changed(envelope, **changes):
    return SumOverCases(questions=[envelope.request.questions[0].model_copy(update=changes)])


@pytest.mark.parametrize(
    ("settings", "approves", "share"), [(PRIVATE, True, 1), (SECURE, False, 1), (SECURE, True, 1 / 3)]
)
def test_a_site_adds_all_the_noise_unless_it_has_approved_the_roster_of_a_secure_sum(
    hospitals, settings, approves, share
):
    """The other sites on a roster that nobody here has checked may be invented, and add no noise at all."""
    for site in SITES:
        hospitals.set_policy(site, require_approval=approves)
    if approves:
        assert "has not approved" in hospitals.conduct(study(**settings))
        hospitals.approve(unbounded=True)
    assert hospitals.conduct(study(**settings)) is None
    # All but a few bins of the two histograms are empty, and so hold noise alone.
    bins = [load_arrays(noisy_folder(hospitals, site) / f"{step}.safetensors") for site in SITES for step in (0, 2)]
    empty = np.concatenate([stored["sums"][-30:] for stored in bins])
    assert empty.std() == pytest.approx(SIGMA * np.sqrt(share / 0.025), rel=0.27)
    assert ledger(hospitals) == [MODEL]


def test_a_site_answers_each_step_once_and_nothing_else(hospitals):
    assert hospitals.conduct(study(**PRIVATE)) is None
    last = requests(hospitals, "SumOverCases")[-1]

    def answer(request=last.request, **arrays):
        return hospitals.ask("site-1", request, last.arrays | {f"0/{name}": a for name, a in arrays.items()}).arrays

    first = answer()["0/sums"]
    assert np.array_equal(answer()["0/sums"], first) and ledger(hospitals) == [MODEL]
    for request, arrays, cause in [
        (last.request, {"radius": np.array(7.0)}, "changed request"),
        (changed(last, step=5), {}, "no step"),
        (changed(last, wanted="moments"), {}, "only noisy sums"),
        (last.request, {"center": np.zeros((30, len(first) - 1))}, "no step"),
    ]:
        with pytest.raises(SiteFailure, match=cause):
            answer(request, **arrays)

    shutil.rmtree(noisy_folder(hospitals))
    assert not np.array_equal(answer()["0/sums"], first) and ledger(hospitals) == [MODEL] * 2
    hospitals.start_job(study(**PRIVATE | {"privacy__epsilon": 100}))
    with pytest.raises(SiteFailure, match="other settings"):
        answer(changed(last, step=3))


def test_a_resumed_fit_costs_nothing_more(hospitals):
    assert "lost its connection" in hospitals.conduct(study(**SECURE), failing_after(31))
    assert (noisy_folder(hospitals) / "2.safetensors").exists()
    assert hospitals.conduct(study(**SECURE)) is None
    assert ledger(hospitals) == [MODEL]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"arms": ["fedavg"]}, "not accounted"),
        (PRIVATE | {"arms": ["exact", "local"]}, "not accounted"),
        (PRIVATE | {"variants": {"noisy": {}, "plain": {"privacy.epsilon": None}}}, "every variant must set"),
        (PRIVATE | {"model__layer": None}, "needs a frozen encoder"),
        (PRIVATE | {"analysis__threshold_data": "both"}, "no training case may be scored"),
        (PRIVATE | {"federation__test_only": ["site-1"]}, "not accounted"),
    ],
)
def test_a_site_with_a_budget_refuses_what_is_not_accounted(hospitals, settings, cause):
    hospitals.set_policy("site-1", max_epsilon=100)
    hospitals.start_job(study(**settings))
    with pytest.raises(SiteFailure, match=cause):
        hospitals.ask("site-1", Propose())


def test_an_encoder_that_fails_for_some_images_gives_no_sign_of_it(hospitals):
    hospitals.conduct(study(**PRIVATE))
    (encode,), last = requests(hospitals, "Encode"), requests(hospitals, "SumOverCases")[-1]
    assert isinstance(encode.request, Encode)
    for id, settings in (("private", PRIVATE), ("plain", FROZEN | {"arms": ["exact"]})):
        hospitals.start_job(study(id=id, **settings))
        hospitals.ask("site-1", encode.request, encode.arrays)
        store = hospitals.federation.clients["site-1"].kept(FeatureStore)
        store.read("site-1", encode.request.needed_by[0], encode.request.encoder)[::2] = np.nan
        if id == "plain":
            with pytest.raises(SiteFailure, match="the encoder gives NaN"):
                hospitals.ask("site-1", encode.request, encode.arrays)
        else:
            hospitals.ask("site-1", encode.request, encode.arrays)
            assert np.isfinite(under("0", hospitals.ask("site-1", last.request, last.arrays).arrays)["sums"]).all()


def test_each_image_is_encoded_alone_even_if_a_plain_study_has_left_its_features(hospitals, monkeypatch):
    batches, features = [], LinearProbe.features
    monkeypatch.setattr(LinearProbe, "features", lambda probe, x: batches.append(len(x)) or features(probe, x))
    hospitals.set_policy("site-1", min_cases=0)
    assert hospitals.conduct(study(SITES[:1], id="plain", **FROZEN, arms=["local"])) is None
    assert max(batches) > 1
    images = sum(batches)
    batches.clear()
    assert hospitals.conduct(study(SITES[:1], **PRIVATE)) is None
    assert batches == [1] * images


def without_a_training_patient(manifest, plan):
    cases = pd.read_csv(manifest, dtype=str)
    splits = assign_splits(cases.assign(split=""), plan.settings.split, fold=0, each_alone=True)
    fewer = manifest.with_name("fewer.csv")
    cases[cases["patient"] != cases["patient"][splits == "train"].iloc[0]].to_csv(fewer, index=False)
    return fewer


def test_but_for_its_noisy_sums_a_site_says_the_same_without_a_training_patient(tmp_path, manifests):
    plan = study(**PRIVATE, federation__sharing="histograms"), study(id="cases", **PRIVATE)
    fewer = manifests | {"site-1": without_a_training_patient(manifests["site-1"], plan[0])}
    both = [
        Hospitals(tmp_path / name, data, sharing="cases", min_cases=0)
        for name, data in (("a", manifests), ("b", fewer))
    ]
    for one in plan:
        assert both[0].conduct(one) is None
        both[1].start_job(one)
        compared = set()
        for exchange in (e for e in both[0].federation.log if e.sites == ["site-1"] and e.kind != "WriteOwnReport"):
            theirs = both[1].federation.exchange("", ["site-1"], exchange.sent)
            replies = [
                json.loads(
                    json.dumps(packet.record["site-1"]["reply"]), parse_float=lambda text: round(float(text), 12)
                )
                for packet in (exchange.answered, theirs)
            ]
            if exchange.kind == "Describe":
                plain = both[0].federation.clients["site-1"].data("site-1").data_hash
                assert plain not in [reply["description"].pop("data_hash") for reply in replies]
            assert replies[0] == replies[1] and not replies[0].get("appearance")
            assert bool(theirs.arrays) == (exchange.kind == "SumOverCases")
            compared.add(exchange.kind)
        assert compared >= {"Describe", "Encode", "SumOverCases", "Score"}
    for hospitals in both:
        hospitals.start_job(study(id="plain", **FROZEN, arms=["local"]))
    assert both[0].ask("site-1", Describe()).reply.counts != both[1].ask("site-1", Describe()).reply.counts


def test_the_report_attaches_scores_to_the_right_cases_and_states_the_guarantee(tmp_path, manifests, undrawn):
    hospitals = Hospitals(tmp_path, manifests, sharing="cases", share_local_models=True)
    assert hospitals.conduct(study(**SECURE | {"arms": ["local", "exact"]}, split__fold=[0, 1])) is None
    out = RunFolder(tmp_path / "out")
    complete_run(hospitals.run, out, hospitals.run.read_info())

    context = hospitals.federation.clients["site-1"]
    own = json.loads((context.study_folder / "work" / "records" / MODEL / "result.json").read_text())["scores"][
        "site-1"
    ]
    sent = table(out.path, "predictions.csv").query("site == 'site-1' and model == 'exact' and fold == 0")
    assert sent["label"].tolist() == context.data("site-1").labels[own["case"]].tolist()
    np.testing.assert_allclose(sent["logit"], own["logit"])

    assert table(out.path, "tables/privacy.csv")["epsilon"].round(2).tolist() == [4, 5.99]
    for pages in (("report.html", "supplement.html"), ["model-card.md"]):
        text = "".join((out.path / page).read_text() for page in pages)
        for words in ("epsilon is 4 at delta 1e-05, or 5.07 if", "threshold and calibration", "also scored as a test"):
            assert words in text
        assert "do not count their training cases" in text and "no outside audit" in text
    infos = [read_model_info(path) for path in out.models.glob("*.safetensors")]
    assert [(info.model, info.epsilon, info.origin.sites) for info in infos] == [("exact", 4, ())] * 2
