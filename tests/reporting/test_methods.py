import pytest

from fedmolar.reporting.methods import training_methods, without_paths
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import load_settings, variants_of
from fedmolar.strategies import ARMS


def methods(*overrides):
    settings = load_settings("paper", overrides)
    return training_methods(RunInfo(settings=settings), settings)


@pytest.mark.parametrize(
    ("override", "before", "after"),
    [
        ("train.lr=0.003", "learning rate 0.0001", "learning rate 0.003"),
        ("train.rounds=3", "10 epochs", "3 rounds of 2 local epochs"),
        ("model.weights=none", "ImageNet weights", "random weights"),
        ("image.clahe_clip=0", "CLAHE", "8 bits, resized"),
        ("train.balance=none", "added copies were augmented", "No augmentation"),
        ("augment.flip_probability=0", "flips", "augmented by rotations"),
        ("federation.weighting=equal", "by their training cases", "weighted equally"),
        ("split.fold=all", "with one as", "each in turn as"),
        ("train.final=best_validation", "last weights", "best validation AUC"),
        ("arms=[fedprox]", "Centralized learning", "fedprox had mu = 0.01"),
        ("arms=[local]", "Federated training", "Local learning"),
    ],
)
def test_the_paragraph_follows_the_settings(override, before, after):
    assert before in methods()
    assert after in methods(override) and before not in methods(override)


@pytest.mark.parametrize(
    ("override", "sentence"),
    [
        ("train.freeze=[conv1, layer1]", "The weights of conv1 and layer1 were not trained."),
        (
            "train.epoch_images=64",
            "Each site's epoch was cut to 64 random images, so the models did not see equally many.",
        ),
    ],
)
def test_a_departure_from_full_training_is_stated(override, sentence):
    assert methods(override).replace(f" {sentence}", "") == methods() != methods(override)


def test_variants_are_described_by_what_they_change():
    settings = load_settings("paper", ["variants={plain: {}, fast: {train.lr: 0.01}}"])
    text = training_methods(RunInfo(settings=settings), variants_of(settings)["plain"])
    assert "The variant fast instead had train.lr = 0.01." in text and "variant plain" not in text


def test_a_view_is_described_and_is_no_variant():
    settings = load_settings("exact")
    text = training_methods(RunInfo(settings=settings, view="roots"), variants_of(settings, "roots")["default"])
    assert "window on the roots" in text and "168 × 168" in text and "variant" not in text


def test_a_head_is_described_by_its_fit_and_not_by_the_unused_training_settings():
    settings = load_settings("exact", [])
    text = training_methods(RunInfo(settings=settings), settings)
    assert f"The output of block {settings.model.layer} was averaged into 4 × 4 cells" in text
    assert "a frozen DINOv2-small (Oquab et al., 2023) with its published weights" in text
    assert not any(word in text for word in ("AdamW", "upsampled", "round", "ImageNet"))


def test_every_arm_is_described():
    text = methods(f"arms=[{','.join(ARMS)}]")
    assert all(strategy.description.rstrip(".") in text for strategy in ARMS.values())


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("model.weights", "imagenet", True),
        ("model.weights", "hf:facebook/dinov2-small", True),
        ("model.name", "timm:resnet50.a1_in1k", True),
        ("model.name", "my_package.nets:build", True),
        ("model.layer", "layer4.conv", True),
        ("data.classes", ["yes/no", "other"], True),
        ("model.weights", "mine", False),
        ("model.name", "hf:/home/me/encoder", False),
        ("model.name", "hf:./encoder", False),
        ("model.name", "timm:local-dir:encoder", False),
        ("run.cache", "cache", False),
        ("strategy.options", {"prior": ["priors.csv"]}, False),
        ("variants", {"own": {"model": {"weights": "mine"}}}, False),
        ("variants.own", {"model.args.file": r"C:\me\weights"}, False),
    ],
)
def test_a_setting_is_printed_unless_it_is_a_path(key, value, shown):
    assert without_paths(key, value) == value if shown else "a local file" in str(without_paths(key, value))
