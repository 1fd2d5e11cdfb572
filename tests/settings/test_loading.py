import pytest

from fedmolar.errors import InputError
from fedmolar.settings import Settings, load_settings
from fedmolar.settings.loading import variants_of


def test_paper_preset_is_section_2_4_and_the_default():
    paper = load_settings("paper")
    assert (paper.model.name, paper.model.weights, paper.image.size) == ("resnet34", "imagenet", 224)
    assert (paper.train.rounds, paper.train.local_epochs, paper.train.batch_size) == (5, 2, 32)
    assert (paper.train.lr, paper.train.weight_decay) == (1e-4, 1e-5)
    assert paper.arms == ("local", "centralized", "fedavg")
    assert paper == Settings()


def test_values_are_yaml():
    settings = load_settings("demo", ["arms=[local,fedavg]", "train.lr=1e-3", "split.fold=[0, 2]", "split.folds=5"])
    assert (settings.arms, settings.train.lr, settings.split.chosen_folds) == (("local", "fedavg"), 0.001, (0, 2))


def test_a_file_extends_a_preset_and_may_mix_dotted_and_nested_keys(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("\ufeffextends: demo\r\ntrain.rounds: 7\r\ntrain: {lr: 0.5}\r\n", encoding="utf-8")
    settings = load_settings(path)
    assert (settings.train.rounds, settings.train.lr, settings.model.name) == (7, 0.5, "small_resnet")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.round=3", "Unknown setting train.round. Did you mean train.rounds?"),
        ("trian.rounds=3", "Unknown setting trian.rounds. Did you mean train.rounds?"),
        ("train.rounds=0", "train.rounds=0"),
        ("train.lr=.nan", "train.lr"),
        ("train.rounds", "KEY=VALUE"),
        ("arms=fedavg", r"Write a list as \[a,b\]"),
        ("arms=[fedavg", "not valid YAML"),
        ("seeds=[1,1]", "each value may appear once"),
        ("split.fold=10", "from 0 to 9"),
        ("variants={a: {split.seed: 1}}", "Variant a changes split.seed"),
        ("variants={a: {train.lrr: 1}}", "Variant a: Unknown setting train.lrr"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_settings("paper", [override])


def test_variants_change_only_what_they_name():
    variants = variants_of(load_settings("demo", ["variants={lr0.1: {train.lr: 1.0e-5}, plain: {}}"]))
    assert (variants["lr0.1"].train.lr, variants["lr0.1"].train.schedule) == (1e-5, "cosine")
    assert variants["plain"] == load_settings("demo")


@pytest.mark.parametrize(
    "names", ["no,yes", "off,On", "FALSE,true", "01,010", "1.10,1.1", "0x1,1_000", "12:30,2024-01-31", "null,1e3"]
)
def test_names_stay_as_they_were_typed(tmp_path, names):
    expected = tuple(names.split(","))
    (tmp_path / "s.yaml").write_text(f"data:\n  classes: [{names}]\nfederation.test_only: [{names}]\n")
    overrides = [f"data={{classes: [{names}]}}", f"federation.test_only=[{names}]"]
    for settings in (load_settings(tmp_path / "s.yaml"), load_settings("paper", overrides)):
        assert settings.data.classes == settings.federation.test_only == expected


def test_what_is_no_name_is_still_yaml():
    variants = "variants={no: {train.freeze: [01], strategy.options: {a: off}}, 1.10: {<<: {train.lr: 1.10}}}"
    settings = load_settings("demo", [variants, "analysis.pictures=no", "run.cache=null", "data.classes="])
    assert (settings.analysis.pictures, settings.run.cache, settings.data.classes) == (False, None, None)
    variants = variants_of(settings)
    assert (variants["no"].train.freeze, variants["no"].strategy.options) == (("01",), {"a": False})
    assert variants["1.10"].train.lr == 1.1


def test_none_changes_nothing():
    assert load_settings("demo", None) == load_settings("demo")


def test_a_columns_title_is_text_and_nothing_is_no_column():
    settings = load_settings("demo", ["data.columns={patient: no, image: 01}", "data.columns.site="])
    assert settings.data.columns == {"patient": "no", "image": "01", "site": ""}
