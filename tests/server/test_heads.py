"""The exact arms, through the product's own server and sites."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError, RunFailed
from fedmolar.models.tensor_files import load_arrays
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings.schema import PhantomSettings
from support.commands import logits, run_info, table
from support.memory import FROZEN, failing_after, run_in_memory

ALL_ARMS = ["local", "centralized", "exact", "exact_personal"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Three sites of phantoms, and a fourth with one class only."""
    path = write_cohort(tmp_path_factory.mktemp("cohort"), PhantomSettings(sites=4, scale=0.15))
    cases = pd.read_csv(path, dtype=str)
    cases = cases[(cases["site"] != "site-4") | (cases["label"] == "1")]
    cases.drop(cases.index[0]).to_csv(path, index=False)  # So that no two sites are of one size.
    return path


@pytest.fixture(scope="module")
def study(tmp_path_factory, manifest):
    run = tmp_path_factory.mktemp("exact")
    federation = run_in_memory(run, manifest, **FROZEN, arms=ALL_ARMS, run__cache=str(run.parent / f"{run.name}-cache"))
    return run, federation


@pytest.fixture(scope="module")
def cases(study):
    """The split with each case's features, which the sites' files give by their number of rows."""
    run, _ = study
    files = (run.parent / f"{run.name}-cache").glob("*.safetensors")
    by_size = {len(rows): rows for rows in (load_arrays(path)["features"] for path in files)}
    split = table(run, "split.csv").set_index("case")
    features = np.zeros((len(split), next(iter(by_size.values())).shape[1]))
    for places in split.groupby("site").indices.values():
        features[places] = by_size[len(places)]
    assert len(by_size) == 4
    return split.assign(positive=split["label"] == 1), features


def scikit_head(features, labels, penalty):
    return LogisticRegression(C=1 / (penalty * len(labels)), tol=1e-12, max_iter=10_000).fit(features, labels)


def penalty_of(run, model):
    return table(run, "training/models.csv").set_index("model").loc[model, "penalty"]


def assert_same_logits(run, model, other_run, other_model, variant="default"):
    first, second = logits(run, model, variant), logits(other_run, other_model)
    assert (first - second[first.index]).abs().max() < 1e-3 < first.std()


def test_exact_is_the_pooled_head_even_with_a_site_of_one_class(study, cases):
    assert cases[0].query("site == 'site-4'")["label"].nunique() == 1
    assert_same_logits(study[0], "exact", study[0], "centralized")


def test_the_head_and_its_penalty_are_those_of_scikit_learn(study, cases):
    split, features = cases
    train, validation = (split["split"] == "train").to_numpy(), (split["split"] == "validation").to_numpy()
    features, labels = StandardScaler().fit(features[train]).transform(features), split["positive"].to_numpy()
    penalties = run_info(study[0])["settings"]["strategy"]["penalties"]
    heads = {penalty: scikit_head(features[train], labels[train], penalty) for penalty in penalties}
    best = min(
        heads, key=lambda penalty: log_loss(labels[validation], heads[penalty].predict_proba(features[validation]))
    )
    assert penalty_of(study[0], "exact") == best
    expected = pd.Series(heads[best].decision_function(features), split.index)
    found = logits(study[0], "exact")
    assert found.to_numpy() == pytest.approx(expected[found.index].to_numpy(), abs=1e-3)


def test_the_personal_heads_are_one_regression_with_a_block_of_features_for_each_site(study, cases):
    split, features = cases
    train = (split["split"] == "train").to_numpy()
    shared = StandardScaler().fit(features[train]).transform(features)
    strength = run_info(study[0])["settings"]["strategy"]["deviation_penalty"]
    own = np.column_stack([shared, np.ones(len(split))]) / np.sqrt(strength)
    blocks = np.hstack([shared, *(own * (split[["site"]].to_numpy() == site) for site in split["site"].unique())])
    head = scikit_head(blocks[train], split["positive"][train], penalty_of(study[0], "exact_personal"))
    expected, found = pd.Series(head.decision_function(blocks), split.index), logits(study[0], "exact_personal")
    assert found.to_numpy() == pytest.approx(expected[found.index].to_numpy(), abs=1e-3)


def test_the_shared_head_does_not_claim_the_results_of_the_personal_ones(study):
    files = {info.site: info for info in map(read_model_info, study[0].glob("models/exact_personal-*"))}
    shared = files.pop(None)
    assert shared.at_home is None and "shared model" in shared.note
    assert len(files) == 4 and all(info.at_home and not info.note for info in files.values())


def test_the_encoder_travels_once_and_nothing_larger_than_two_rows_of_features_comes_back(study, cases):
    _, federation = study
    largest = 2 * cases[1].shape[1] + 1
    with_encoder = [e for e in federation.log if any("encoder." in name for name in e.sent.arrays)]
    assert [(e.kind, len(e.sites)) for e in with_encoder] == [("Encode", 4)]
    assert max(array.size for e in federation.log for array in e.answered.arrays.values()) == largest


def test_folds_share_their_exchanges(tmp_path, manifest):
    federation = run_in_memory(tmp_path, manifest, **FROZEN, arms=["exact"], split__fold="all")
    asked = [
        question["training"]["fold"]
        for e in federation.exchanges("SumOverCases")
        for question in e.request["questions"]
    ]
    assert len(federation.exchanges("SumOverCases")) == np.bincount(asked).max() < len(asked) / 2


def test_a_broken_fit_resumes_to_the_same_bytes(tmp_path, manifest, study):
    settings = FROZEN | {"arms": ["exact"]}
    for _ in range(2):
        with pytest.raises(RunFailed, match="lost its connection"):
            run_in_memory(tmp_path, manifest, resume=True, before=failing_after(30), **settings)
    assert run_info(tmp_path)["rounds_done"] > 1
    shutil.rmtree(tmp_path / "work" / "sites" / "cache")
    run_in_memory(tmp_path, manifest, resume=True, **settings)
    assert logits(tmp_path, "exact").equals(logits(study[0], "exact"))


def test_a_site_left_out_or_lost_leaves_the_pooled_head_of_the_others(tmp_path, manifest):
    pooled, left_out, lost = tmp_path / "pooled", tmp_path / "left-out", tmp_path / "lost"
    run_in_memory(pooled, manifest, **FROZEN, arms=["centralized"], federation__test_only=["site-2"])
    run_in_memory(left_out, manifest, **FROZEN, arms=["exact"], split__leave_site_out=True)
    assert_same_logits(left_out, "exact", pooled, "centralized", variant="without:site-2")

    answered = iter(range(12))

    def lose_site_2(exchange):
        if exchange.kind == "SumOverCases" and exchange.sites == ["site-2"] and next(answered, None) is None:
            raise SiteFailure(exchange.sites, "lost its connection.")

    run_in_memory(lost, manifest, before=lose_site_2, **FROZEN, arms=["exact"], federation__quorum=3)
    assert_same_logits(lost, "exact", pooled, "centralized")
    assert "Site site-2 failed. The fit of exact went on without it." in run_info(lost)["incidents"]


def test_at_the_level_summaries_no_score_leaves(tmp_path, manifest):
    federation = run_in_memory(tmp_path, manifest, **FROZEN, arms=["exact"], federation__sharing="summaries")
    assert not any('"logit"' in json.dumps(exchange.answered.record) for exchange in federation.log)
    assert list(tmp_path.glob("models/exact-*")) and not (tmp_path / "predictions.csv").exists()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"arms": ["exact"]}, "Use --config exact"),
        (FROZEN | {"arms": ["fedavg"]}, "Use the arm exact"),
        (FROZEN | {"arms": ["exact"], "federation__fraction": 0.5}, "every site's whole sums"),
    ],
)
def test_an_arm_that_does_not_suit_the_model_is_refused_with_advice(tmp_path, settings, advice):
    with pytest.raises(InputError, match=advice):
        run_in_memory(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
