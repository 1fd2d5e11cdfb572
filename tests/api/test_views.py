"""A study takes the roots where its data have them, and a model decides on its own view alone."""

import numpy as np
import pandas as pd
import pytest

import fedmolar
from fedmolar.data.images.reading import read_picture
from fedmolar.dental.cutting import cut_molar
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.commands import table
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN, run_in_memory

STUDY = FROZEN | {"arms": ["exact"], "strategy__penalties": [0.1], "view": {"name": "roots", "size": 48, "centre": 0.6}}
FILE = "models/exact-default-fold0-seed0.safetensors"
pytestmark = pytest.mark.filterwarnings("ignore:This model")


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """The folder of both.csv and wide.csv, with a run of each under its name."""
    folder = tmp_path_factory.mktemp("views")
    cases = pd.read_csv(write_cohort(folder, PhantomSettings(sites=2, scale=0.1)), dtype=str)
    for name, own in {"both": cases, "wide": cases.drop(columns="image_roots")}.items():
        own.to_csv(folder / f"{name}.csv", index=False)
        run_in_memory(folder / name, folder / f"{name}.csv", **STUDY)
    return folder


def test_the_window_lies_on_the_root_tips_and_48_is_mirrored():
    radiograph = np.random.default_rng(0).integers(1, 255, (512, 1024), np.uint8)
    # 1.5 * sqrt(40 * 90) is 90. The centre is 28 from the mesial edge, and 13.5 above the lower one.
    left = cut_molar(radiograph, Box(700, 210.5, 740, 300.5), 38, "roots")
    assert np.array_equal(left.pixels, radiograph[242:332, 683:773])
    right = cut_molar(radiograph[:, ::-1], Box(284, 210.5, 324, 300.5), 48, "roots")
    assert np.array_equal(right.pixels, left.pixels)


@pytest.mark.parametrize(
    ("changes", "found", "size", "centre"),
    [
        ([], "roots", 168, 0.67),
        ([], "wide", 224, 1),
        (["view.name=wide"], "wide", 224, 1),
        (["image.size=224"], "roots", 224, 0.67),
        (["variants={default: {image.size: 112, model.centre: 1}}"], "roots", 112, 1),
    ],
)
def test_a_views_values_apply_in_it_and_give_way_to_the_users_own(changes, found, size, centre):
    plan = StudyPlan(settings=load_settings("exact", changes), sites=("a",))
    assert plan.variants and plan.in_view(found).terms == plan.terms
    settings = plan.in_view(found).variants["default"]
    assert (settings.image.size, settings.model.centre) == (size, centre)


def test_the_study_takes_the_roots_where_there_are_any_on_the_same_split(studies):
    roots, wide = (read_model_info(studies / name / FILE) for name in ("both", "wide"))
    assert (roots.view, roots.image.size, roots.design.centre) == ("roots", 48, 0.6)
    assert (wide.view, wide.image.size, wide.design.centre) == ("wide", 32, 1)
    roots, wide = (table(studies / name, "split.csv") for name in ("both", "wide"))
    assert roots["split"].equals(wide["split"]) and roots["image_wide"].equals(wide["image"])
    assert read_picture(studies / roots["image"][0]).view == "roots"


@pytest.mark.parametrize(("name", "own"), [("both", "image"), ("wide", "image_wide")])
def test_a_model_scores_its_view_as_its_study_did_and_decides_on_no_other(studies, name, own):
    scores = table(studies / name, "predictions.csv").merge(table(studies / "both", "split.csv"), on="case")[:8]
    model = fedmolar.load_model(studies / name / FILE)
    for column in ("image", "image_wide"):
        given = model.predict(scores[column])
        if column == own:
            assert given["logit"].tolist() == pytest.approx(scores["logit"].tolist(), abs=1e-4)
            assert given["decision"].notna().any()
        else:
            assert given["decision"].isna().all() and given["note"].str.contains("shows the view").all()


def test_a_validation_takes_the_models_view_or_refuses(studies, tmp_path, undrawn):
    model, quiet = studies / "both" / FILE, {"allow_training_images": True, "progress": False}
    results = fedmolar.validate(
        model, studies / "both.csv", tmp_path / "a", settings="analysis.pictures=false", **quiet
    )
    assert results.predictions["image"].str.contains("/roots/").all()
    for models, manifest in ((model, "wide.csv"), ([model, studies / "wide" / FILE], "both.csv")):
        with pytest.raises(InputError, match="takes the view"):
            fedmolar.validate(models, studies / manifest, tmp_path / "b", **quiet)


def test_views_are_never_mixed(studies, tmp_path):
    cases = pd.read_csv(studies / "both.csv", dtype=str)
    cases.assign(image_roots=[cases["image"][0], *cases["image_roots"][1:]]).to_csv(studies / "mixed.csv", index=False)
    with pytest.raises(InputError, match="row 2: the image is not marked as the view roots"):
        run_in_memory(tmp_path, studies / "mixed.csv", **STUDY)


@pytest.mark.parametrize(
    "privacy", [{"secure_sum": True}, {"bounded": True, "epsilon": 4, "secure_sum": True}], ids=["plain", "bounded"]
)
def test_real_sites_each_find_their_view_and_must_agree(tmp_path, privacy):
    manifests = {
        site: write_cohort(tmp_path / "data" / site, PhantomSettings(sites=3, scale=0.1), [site]) for site in SITES
    }
    hospitals = Hospitals(tmp_path, manifests)

    def conduct(name, without_roots):
        for site in without_roots:
            pd.read_csv(manifests[site], dtype=str).drop(columns="image_roots").to_csv(manifests[site], index=False)
        failure = hospitals.conduct(study(id=name, **STUDY, privacy=privacy))
        sizes = {np.load(path).shape[-1] for path in hospitals.own_folder(SITES[0]).rglob("*.npy")}
        return failure or (hospitals.run.read_info().view, sizes)

    assert conduct("roots", []) == ("roots", {48})
    assert "site-1: wide, site-2: roots" in conduct("mixed", SITES[:1])
    assert conduct("wide", SITES[1:]) == ("wide", {48, 32})
