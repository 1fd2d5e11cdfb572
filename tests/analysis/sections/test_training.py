import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis.render.document import Section
from fedmolar_analysis.render.writing import write_report
from fedmolar_analysis.results.monitoring import round_signals
from fedmolar_analysis.sections.training import alerts, monitoring_blocks
from site_scores import page_text, table_named
from training_signals import change, federation


def monitoring_section(history, updates, similarity):
    return Section("Monitoring", monitoring_blocks(round_signals(history, updates), similarity))


def test_signals_are_summed_up_by_round_and_by_site():
    history, updates, similarity = federation(sites=2, rounds=2)
    history.loc[history["site"] == "site-1", "train_loss"] = [0.8, 0.6, 0.5, 0.3]
    updates.loc[updates["site"] == "site-1", "update_norm"] = [3.0, 1.0]
    section = monitoring_section(history, updates, similarity)
    rounds = table_named("monitoring-rounds", [section]).query("site == 'site-1'")
    site = table_named("monitoring-sites", [section]).iloc[0]
    assert list(rounds["train_loss"]) == pytest.approx([0.7, 0.4])
    assert (site["update_norm"], site["update_norm_sd"]) == pytest.approx((2, np.sqrt(2)))
    assert "fewer than 4 sites" in page_text(section)


def test_it_says_who_was_missing_or_rejected_in_which_round():
    history, updates, similarity = federation()
    lost = (updates["site"] == "site-2") & updates["round"].isin([2, 4])
    broken = (updates["site"] == "site-3") & (updates["round"] == 1)
    updates.loc[lost, ["status", "note"]] = ["missing", "no answer"]
    updates.loc[broken, ["status", "note"]] = ["rejected", "it holds NaN."]
    updates.loc[lost | broken, ["update_norm", "cosine_to_others", "cosine_to_aggregate"]] = np.nan
    assert alerts(round_signals(history, updates)) == [
        "site-2 was missing from rounds 2 and 4 of fedavg: no answer.",
        "The update from site-3 was rejected in round 1 of fedavg: it holds NaN.",
    ]
    assert len(table_named("absences", [monitoring_section(history, updates, similarity)])) == 3


def test_there_is_nothing_to_monitor_without_a_federated_arm():
    history, updates, similarity = federation(sites=2)
    assert monitoring_section(history, updates[:0], similarity[:0]).blocks == []


def test_one_site_and_one_round():
    history, updates, _ = federation(sites=1, rounds=1)
    assert "No site was flagged" in page_text(
        monitoring_section(history, updates.assign(cosine_to_others=np.nan), pd.DataFrame())
    )


def test_a_flagged_site_with_a_hostile_name(tmp_path):
    runs = [federation(sites=4, model=model) for model in ("fedprox", "fedavg")]
    tables = [pd.concat(each).replace("site-2", "<script>$\\frac$") for each in zip(*runs, strict=True)]
    change(tables[1], "<script>$\\frac$", cosine_to_others=-0.3)
    page = write_report([monitoring_section(*tables)], tmp_path, "Monitoring").read_text()
    assert "&lt;script&gt;$\\frac$ stands apart" in page
    assert "each site in fedavg (fold 0, seed 0)" in page
