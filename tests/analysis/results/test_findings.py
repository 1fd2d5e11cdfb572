import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedmolar_analysis import choose_threshold
from fedmolar_analysis.evidence.protocol import over_sites
from fedmolar_analysis.results.metrics import prevalence_auc, rule_rows, site_threshold_rows
from fedmolar_analysis.results.probabilities import decision_curve_rows
from fedmolar_analysis.stats.thresholds import RULES
from references import EXPECTED, FIXTURES, TOLERANCE, long_scores
from site_scores import findings_of, operating_points
from synthetic_run import cases_at, predictions_for

TABLE = predictions_for(cases_at(["a", "b", "c"], 120))


def find(table=TABLE, **options):
    return findings_of(table, **options)


def auc_of(model, site):
    rows = TABLE.query("model == @model and site == @site and split == 'test'")
    return roc_auc_score(rows.label, rows.logit)


def test_the_tables_carry_procs_values_and_the_papers_families():
    names = {"CL": "centralized", "FL": "fedavg"} | {f"LL{k}": f"local:site{k}" for k in range(8)}
    expected, found = EXPECTED["scores"]["paper_shaped"], find(long_scores("paper_shaped").replace({"model": names}))
    metrics = found.metrics.every.query("site == 'all'").set_index("model")
    for model, values in expected["models"].items():
        cells = metrics.loc[names[model], ["auc", "brier"]]
        assert list(cells) == pytest.approx([values["auc"], values["brier"]], abs=TOLERANCE)
        half = 1.96 * values["obuchowski_var"] ** 0.5
        assert metrics.auc_high[names[model]] - metrics.auc_low[names[model]] == pytest.approx(2 * half, rel=0.01)
    assert list(metrics.auc_low) == list(metrics.auc_low_clustered)
    rows = found.comparisons.every.set_index(["test", "first", "second"]).sort_index()
    assert len(rows.loc["delong"]) == len(rows.loc["obuchowski"]) == 45
    for pair in expected["pairs"]:
        key = names[pair["first"]], names[pair["second"]]
        cells = rows.loc[("delong", *key), ["difference", "statistic", "p"]]
        assert list(cells) == pytest.approx([pair["diff"], pair["z"], pair["p"]], abs=TOLERANCE)
        assert rows.loc[("obuchowski", *key), "statistic"] == pytest.approx(
            pair["diff"] / pair["obuchowski_var_diff"] ** 0.5
        )
    names["LL"] = "local"
    for row in pd.read_csv(FIXTURES / "paper/significance.csv").itertuples():
        assert rows.loc[(row.test.lower(), names[row.first], names[row.second]), "alpha"] == pytest.approx(row.alpha)


def test_site_prevalence_alone_scores_0_58_on_the_papers_table_1():
    counts = pd.read_csv(FIXTURES / "paper/table1_counts.csv").head(8)
    cases = pd.DataFrame(
        {"site": site, "label": label}
        for site, *sizes in counts[["client", "no_overlap", "overlap"]].itertuples(index=False)
        for label in np.repeat([0, 1], sizes)
    )
    table = cases.assign(case=cases.index, model="m", score=cases.groupby("site").label.transform("mean"))
    evidence = find(table).shown
    assert round(prevalence_auc(evidence), 2) == 0.58
    assert over_sites(evidence.site_aucs("m")).value == 0.5


def test_home_and_away_compare_the_right_models_on_the_right_cases():
    found = find().hypotheses
    assert found.home.estimate.value == pytest.approx(
        np.mean([auc_of("fedavg", s) - auc_of(f"local:{s}", s) for s in "abc"])
    )
    pooled = {
        model: roc_auc_score(rows.label, rows.logit) for model, rows in TABLE.query("split == 'test'").groupby("model")
    }
    assert found.away["local:b"].estimate.value == pytest.approx(pooled["fedavg"] - pooled["local:b"])
    assert found.away["local:b"].alpha == 0.05 / 3
    assert found.pooling.estimate.value == pytest.approx(pooled["centralized"] - pooled["fedavg"])


def test_wilcoxon_says_when_it_cannot_succeed():
    for sites, hopeless in ((6, True), (7, False)):
        rows = find(predictions_for(cases_at(list("abcdefg")[:sites], 150))).comparisons.every.query(
            "test == 'wilcoxon'"
        )
        assert list(rows.hopeless) == [hopeless] * 3


@pytest.mark.parametrize("rule", RULES)
def test_nothing_is_fitted_on_test_data(rule):
    is_test = TABLE.split == "test"
    spoiled = TABLE.assign(logit=TABLE.logit.mask(is_test, -TABLE.logit), label=TABLE.label.mask(is_test, 0))
    first, second = (operating_points(findings_of(table, threshold_rule=rule)) for table in (spoiled, TABLE))
    assert first == second and first["fedavg", "default", 0, 0].threshold is not None


def test_thresholds_come_from_the_stated_data_and_match_the_model_files():
    found, points = find(), operating_points(findings_of(TABLE))
    validation = TABLE.query("split == 'validation'")
    for model, rows in (("fedavg", validation), ("local:b", validation.query("site == 'b'"))):
        expected = choose_threshold(*rows.loc[rows.model == model, ["label", "logit"]].to_numpy().T)
        assert (
            set(found.metrics.every.query("model == @model").threshold)
            == {expected}
            == {points[model, "default", 0, 0].threshold}
        )
    own = found.result(site_threshold_rows).every.query("arm == 'fedavg' and site == 'c'")
    rows = validation.query("model == 'fedavg' and site == 'c'")
    assert set(own.threshold) == {choose_threshold(rows.label, rows.logit)}
    optimistic = found.metrics.every[found.metrics.every.note.str.contains("optimistic")]
    assert set(optimistic.split) == {"validation"} and set(optimistic.query("model == 'local:b'").site) == {"all", "b"}


def test_training_rows_set_thresholds_when_asked():
    training = TABLE.query("split == 'validation'").assign(
        split="train", case=lambda t: "t" + t.case, logit=lambda t: t.logit + 9
    )
    shifted = find(pd.concat([TABLE, training], ignore_index=True), threshold_data="train").metrics.every
    assert list(shifted.threshold) == pytest.approx(list(find().metrics.every.threshold + 9))
    assert not shifted.note.str.contains("optimistic").any()


def test_with_no_validation_data_there_is_no_threshold():
    found = find(TABLE.query("split == 'test'"))
    assert (
        found.metrics.every.threshold.isna().all()
        and found.metrics.every.note.str.contains("no validation cases").all()
    )
    rules = found.result(rule_rows).every
    assert set(rules.dropna(subset="threshold").rule) == {"probability_0.5"}


def test_row_order_changes_no_table_and_a_monotone_change_no_comparison():
    shuffled = TABLE.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(find(shuffled).metrics.every, find().metrics.every, check_exact=True)
    changed, ranked = find(shuffled.assign(logit=np.sinh(shuffled.logit) + 1)), ["auc", "auc_low", "tp", "fp", "f1"]
    pd.testing.assert_frame_equal(changed.comparisons.every, find().comparisons.every, check_exact=True)
    pd.testing.assert_frame_equal(changed.metrics.every[ranked], find().metrics.every[ranked], check_exact=True)


def test_seeds_are_never_stacked_as_patients():
    stacked = find(pd.concat([TABLE, TABLE.assign(seed=1)], ignore_index=True))
    for name in ("metrics", "comparisons"):
        second = getattr(stacked, name).every.query("seed == 1").assign(seed=0).reset_index(drop=True)
        pd.testing.assert_frame_equal(second, getattr(find(), name).every)


def test_the_decision_curve_counts_referrals_and_misses():
    table = pd.DataFrame({"case": range(4), "model": "m", "label": [0, 1, 0, 1], "score": [0.1, 0.2, 0.6, 0.9]})
    found = find(table)
    rows = found.result(decision_curve_rows).every.query("risk == 0.25")
    assert list(rows.net_benefit) == pytest.approx([(2 - 2 / 3) / 4, 0, (1 - 1 / 3) / 4])
    assert rows[["avoided_per_100", "missed_per_100"]].to_numpy().tolist() == [[0, 0], [100, 50], [50, 25]]
