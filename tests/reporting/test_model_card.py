from fedmolar.models.model_file import Origin, SiteUse
from fedmolar.reporting.model_card import final_model_card
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import read_model_info
from synthetic_run import write_run


def test_a_final_card_names_the_sites_that_trained_its_model_and_not_its_folder(tmp_path):
    run = RunData.read(RunFolder(write_run(tmp_path / "Hansen", overrides=["arms=[fedavg]"], images=True)))
    origin = Origin(sites=(SiteUse(data_hash="", site="north", seed=0, folds=3, fold=3),))
    info = read_model_info(next(run.folder.models.iterdir())).model_copy(
        update={"origin": origin, "fold": run.info.settings.split.folds}
    )
    card = final_model_card(run, run.findings.ranked[0], info)
    assert "trained on every case of north, and on none of south." in card and "Hansen" not in card
    assert "whether that image trained it" in card.partition("## What a model file can reveal")[2]
