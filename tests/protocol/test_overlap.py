"""Starting from an earlier fedmolar model, which may have trained on this study's test cases."""

import itertools
import shutil

import pandas as pd
import pytest

from fedmolar.data.splits import assign_splits
from fedmolar.errors import InputError
from fedmolar.models.model_file import Origin, SiteUse
from fedmolar.models.tensor_files import load_record
from fedmolar.protocol.messages import Description
from fedmolar.protocol.overlap import check_overlap
from fedmolar.settings import load_settings
from support.commands import RELEASE_1, run_info
from support.memory import run_in_memory

MANIFEST = RELEASE_1 / "cohort/manifest.csv"
RELEASED_MODEL = RELEASE_1 / "cases/models/fedavg-default-fold0-seed0.safetensors"
QUICK = {"arms": ["fedavg"], "train__rounds": 1, "model__name": "small_resnet"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of fold 0, and away from its run folder."""
    folder = tmp_path_factory.mktemp("earlier")
    run_in_memory(folder / "run", MANIFEST, **QUICK)
    return shutil.copy(next(folder.glob("run/models/*")), folder / "start.safetensors")


@pytest.mark.parametrize("change", [{"split__fold": 1}, {"split__seed": 1}, {"split__leave_site_out": True}])
def test_the_same_data_with_another_split_are_refused(tmp_path, model, change):
    for start in (model, RELEASED_MODEL):
        with pytest.raises(InputError, match="was trained on cases that this study would test on"):
            run_in_memory(tmp_path / "run", MANIFEST, model__weights=str(start), **QUICK, **change)
        assert not (tmp_path / "run").exists()


def test_the_same_split_goes_on_without_a_word(tmp_path, model):
    run_in_memory(tmp_path, MANIFEST, model__weights=str(model), **QUICK)
    assert run_info(tmp_path)["cautions"] == []


def test_other_data_go_on_with_a_caution_and_the_first_data_stay_known(tmp_path, model):
    run_in_memory(tmp_path / "other", model__weights=str(model), **QUICK)
    assert "not known which cases trained it" in run_info(tmp_path / "other")["cautions"][0]
    second = str(next(tmp_path.glob("other/models/*")))
    with pytest.raises(InputError, match="would test on"):
        run_in_memory(tmp_path / "again", MANIFEST, model__weights=second, split__fold=1, **QUICK)


def test_a_model_file_holds_hashes_of_whole_sites_only(model):
    origin = load_record(model)["origin"]
    assert [use["data_hash"] for use in origin["sites"]] == [
        site["data_hash"] for site in run_info(RELEASE_1 / "cases")["sites"].values()
    ]
    assert "s1p0001" not in str(load_record(model))


def test_a_split_is_refused_exactly_when_the_cases_overlap():
    cases = pd.DataFrame({"site": "a", "patient": list(map(str, range(120))), "label": [0, 0, 1] * 40, "split": ""})
    about = {"sharing": "cases", "shares_models": True, "classes": ("n", "p"), "phantoms": True, "fixed_split": False}
    site = Description(training_cases={0: 1}, data_hash="h", **about)
    ways = {
        (seed, folds, fold): load_settings("demo", [f"split={{seed: {seed}, folds: {folds}, fold: {fold}}}"])
        for seed, folds, fold in itertools.product((0, 1), (3, 4, 6), (0, 1))
    }
    splits = {way: assign_splits(cases, settings.split, way[2]) for way, settings in ways.items()}
    for then, now in itertools.product(ways, repeat=2):
        origin = Origin(sites=(SiteUse(data_hash="h", site="a", seed=then[0], folds=then[1], fold=then[2]),))
        if ((splits[then] == "train") & (splits[now] == "test")).any():
            with pytest.raises(InputError):
                check_overlap(origin, ways[now], {"a": site})
        else:
            assert check_overlap(origin, ways[now], {"a": site}) is None
