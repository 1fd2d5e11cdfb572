from itertools import product

import pandas as pd
import pytest

from fedmolar.reporting.context import further_limits, main_limits
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.files import write_json
from fedmolar_analysis.render.document import Section
from fedmolar_analysis.sections.sites import subgroup_blocks
from site_scores import LEVELS, share, table_named
from synthetic_run import cases_at, predictions_for, write_run


def read(path):
    return RunData.read(RunFolder(path))


def limits_in(folder):
    run = read(folder)
    return " ".join([*main_limits(run), *further_limits(run)])


@pytest.mark.parametrize(("asked", "header"), [("Tooth", "tooth"), ("Tooth", "Tooth"), ("tooth", "TOOTH ")])
def test_a_subgroup_is_found_however_it_is_spelled(tmp_path, asked, header):
    split = pd.read_csv(write_run(tmp_path, overrides=[f"analysis.subgroups=[{asked}]"]) / "split.csv")
    split[header] = ["38", "48", "48", "48"] * 30
    split.to_csv(tmp_path / "split.csv", index=False)
    rows = table_named("subgroups-tooth", [Section("", subgroup_blocks(read(tmp_path).findings))]).query(
        "model == 'fedavg'"
    )
    expected = split.query("split == 'test'").groupby(header)["label"].agg(["size", "sum"])
    assert list(rows["group"]) == ["38", "48"]
    assert rows[["n", "positives"]].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(("record", "level"), list(product(["settings", "policy"], LEVELS)))
def test_a_site_that_never_trains_is_not_reported_as_internal(tmp_path, record, level):
    folder = RunFolder(write_run(tmp_path))
    assert "This is internal validation" in limits_in(tmp_path)
    if record == "settings":
        write_run(tmp_path, overrides=["federation.test_only=[south]"])
    else:
        info = folder.read_info()
        info.sites["south"].trains = False
        folder.write_info(info)
    if level != "cases":
        write_json(tmp_path / "shared.json", share(folder.read_table("predictions.csv"), level))
        for name in ("predictions.csv", "split.csv"):
            (tmp_path / name).unlink()
    text = limits_in(tmp_path)
    assert "Only the results at south, where nothing was trained, are external" in text
    assert "This is internal validation" not in text


def test_the_site_left_out_comes_from_the_runs_record_and_not_from_a_name(tmp_path):
    write_run(tmp_path, overrides=['variants={"without:flips": {}}', "split.leave_site_out=true"])
    variants = ["without:flips", "without:flips/without:south"]
    tables = [predictions_for(cases_at(["north", "south"]), ["fedavg"], variant=name) for name in variants]
    pd.concat(tables).to_csv(tmp_path / "predictions.csv", index=False)
    found = {(entry.variant, entry.left_out) for entry in read(tmp_path).findings.entries}
    assert found == {("without:flips", None), ("without:flips", "south")}


def test_the_first_federated_arm_in_the_settings_is_primary(tmp_path):
    data = read(write_run(tmp_path, overrides=["arms=[local,ditto,fedavg]"]))
    assert (data.roles.primary, data.roles.personalised) == ("ditto", {"ditto"})
