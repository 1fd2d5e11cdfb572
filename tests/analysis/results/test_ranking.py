import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar_analysis.results.ranking import holm, leaderboard
from fedmolar_analysis.stats.roc import estimate_aucs
from site_scores import cohort, findings_of, folded, score

CASES = cohort()


def board(predictions, models=None):
    kinds = None if models is None else dict(zip(models["model"], models["kind"], strict=True))
    return leaderboard(findings_of(predictions, kinds=kinds).ranked, models)


def held_out(predictions, model):
    return predictions[(predictions["model"] == model) & (predictions["split"] == "test")]


def auc_of(rows):
    return roc_auc_score(rows["label"], rows["logit"])


def test_holm_by_eye():
    # Five tests: in rising order they are multiplied by 5, 4, 3, 2 and 1, and may never fall.
    adjusted = holm([0.01, 0.04, np.nan, 0.03, 0.005, 0.6])
    assert adjusted == pytest.approx([0.04, 0.09, np.nan, 0.09, 0.025, 0.6], nan_ok=True)


def test_only_validation_data_sets_the_rank():
    predictions = score(CASES, {"fedavg": 0.5, "fedprox": 3})
    sabotaged = (predictions["model"] == "fedprox") & (predictions["split"] == "test")
    predictions.loc[sabotaged, "logit"] *= -1
    table = board(predictions)
    assert (list(table["arm"]), list(table["rank"])) == (["fedprox", "fedavg"], [1, 2])
    assert table["auc"][0] < 0.5 < table["auc"][1]


def test_without_validation_data_nothing_is_ranked():
    table = board(score(cohort(splits=["test"]), {"fedavg": 0.5, "fedprox": 3}))
    assert list(table["arm"]) == ["fedavg", "fedprox"]
    assert table["rank"].isna().all()
    assert set(table["note"]) == {"not ranked: no validation data"}


@pytest.mark.parametrize("molars", [1, 2])
def test_one_fold_and_seed_give_the_plain_paired_test(molars):
    predictions = score(cohort(molars=molars), {"centralized": 1.5, "fedavg": 1})
    row = board(predictions).set_index("arm").loc["fedavg"]
    first, second = held_out(predictions, "fedavg"), held_out(predictions, "centralized")
    scores, patients = np.column_stack([first["logit"], second["logit"]]), first["patient"].to_numpy(str)
    direct = estimate_aucs(first["label"].to_numpy(), scores, patients if molars > 1 else None)
    assert (row["auc"], row["auc_low"]) == pytest.approx((auc_of(first), direct.auc(0).low))
    assert (row["difference"], row["p"]) == pytest.approx((auc_of(first) - auc_of(second), direct.contrast([1, -1]).p))
    by_site = {site: auc_of(rows) for site, rows in first.groupby("site")}
    assert (row["worst_site"], row["worst_site_auc"]) == (
        min(by_site, key=by_site.get),
        pytest.approx(min(by_site.values())),
    )


def test_repeating_a_seed_does_not_narrow_the_interval():
    one = score(CASES, {"centralized": 1.5, "fedavg": 1})
    five = pd.concat([one.assign(seed=seed) for seed in range(5)])
    columns = ["auc", "auc_low", "auc_high", "low"]
    pd.testing.assert_frame_equal(board(five)[columns], board(one)[columns])


def test_the_auc_is_the_mean_over_folds_seeds_and_local_models():
    skills = {"local:site-1": 0.5, "local:site-2": 1.5}
    predictions = pd.concat(
        [score(cases, skills, fold=fold, seed=seed) for fold, cases in folded(CASES) for seed in (0, 1)]
    )
    each = [auc_of(rows) for _, rows in predictions[predictions["split"] == "test"].groupby(["model", "fold", "seed"])]
    (row,) = board(predictions).to_dict("records")
    assert (row["arm"], row["folds"], row["seeds"], row["personalised"]) == ("local", 3, 2, False)
    assert row["auc"] == pytest.approx(np.mean(each))


def test_a_variant_is_held_against_its_own_centralized_model_or_else_the_best():
    variants = {"weak": {"centralized": 0.2, "fedavg": 1}, "strong": {"centralized": 3}, "bare": {"fedavg": 1}}
    table = board(pd.concat([score(CASES, skills, variant) for variant, skills in variants.items()]))
    federated = table[table["arm"] == "fedavg"].set_index("variant")
    assert dict(federated["centralized_variant"]) == {"weak": "weak", "bare": "strong"}
    assert federated["difference"]["weak"] > 0 > federated["difference"]["bare"]
    assert federated["p_holm"].min() == pytest.approx(2 * federated["p"].min())


def test_costs_add_over_local_models_and_personalised_arms_are_marked():
    predictions = pd.concat([score(CASES, {"local": 1, "ditto": 1, "fedavg": 1}, seed=seed) for seed in (0, 1)])
    models = predictions[["model", "variant", "fold", "seed"]].drop_duplicates()
    kinds = models["model"].map({"ditto": "personalised", "fedavg": "federated"}).fillna("local")
    models = models.assign(kind=kinds, megabytes=7.0 * (kinds != "local"), seconds=10.0 + 2 * models["seed"])
    table = board(predictions, models).set_index("arm")
    assert dict(table["seconds"]) == {"local": 44, "ditto": 11, "fedavg": 11}
    assert dict(table["megabytes"]) == {"local": 0, "ditto": 7, "fedavg": 7}
    assert dict(table["personalised"]) == {"local": True, "ditto": True, "fedavg": False}
    assert "own model" in table["note"]["ditto"]


def test_variants_that_leave_a_site_out_stay_off_the_board():
    names = ["without:site-1", "fast/without:site-2", "fast"]
    predictions = pd.concat([score(CASES, {"fedavg": 1}, variant) for variant in names])
    assert list(board(predictions)["variant"]) == ["fast"]
    assert board(predictions[predictions["variant"] != "fast"]).empty


def test_what_cannot_be_tested_is_empty_with_its_reason():
    centralized = score(CASES, {"centralized": 1})
    twin, elsewhere = centralized.assign(model="fedavg"), score(cohort(cases=30), {"fedprox": 1}, "other")
    table = board(pd.concat([centralized, twin, elsewhere])).set_index("arm")
    assert table[["p", "p_holm", "significant"]].isna().all(axis=None)
    assert "variance is zero" in table["note"]["fedavg"]
    assert "different cases" in table["note"]["fedprox"]
