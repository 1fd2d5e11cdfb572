"""The methods paragraph on data and training, written from a run's own settings."""

from __future__ import annotations

from fedmolar.imports import is_import_path
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import differing_keys, flattened, variants_of
from fedmolar.settings.schema import AugmentSettings, Settings
from fedmolar.strategies import CENTRALIZED, LOCAL, describe
from fedmolar_analysis.render.wording import count, listing

_ADAPTIVE = ("adaptive_lr", "beta1", "beta2", "tau")
_STRATEGY_SETTINGS = {
    **{"fedprox": ("mu",), "fedavgm": ("momentum", "momentum_lr"), "trimmed_mean": ("trim",)},
    **{"fedadam": _ADAPTIVE, "fedyogi": _ADAPTIVE, "fedadagrad": ("adaptive_lr", "tau")},
    **{"fixbn": ("freeze_after",), "finetune": ("finetune_rounds",), "ditto": ("ditto_lambda",)},
}
_BALANCE = {
    "upsample": "The minority class of the training data was upsampled at random to the size of the majority.",
    "weighted_loss": "The loss was weighted so that both classes counted equally.",
    "none": "The classes were not balanced.",
}


def training_methods(info: RunInfo, settings: Settings) -> str:
    parts = [
        *_data(info, settings),
        *_images(settings),
        *_training(settings),
        *(describe_arm(settings, arm) for arm in settings.arms),
    ]
    return " ".join(filter(None, [*parts, *_federation(info, settings), *_variants(info, settings), _software(info)]))


def _data(info: RunInfo, settings: Settings) -> list[str]:
    split, data = settings.split, settings.data
    skew = "evenly" if data.skew == "none" else f"with a Dirichlet {data.skew} skew (concentration {data.alpha:g})"
    folds = split.chosen_folds
    tested = f"part {folds[0]}, counting from 0, was" if len(folds) == 1 else f"{len(folds)} of them in turn were"
    return [
        "The images were phantoms: synthetic pictures drawn by code." * info.phantoms,
        f"Patients were dealt into {data.sites} simulated sites, {skew}." if data.sites else "",
        f"Within each site, patients with no split in the manifest were divided, whole and stratified by label, into "
        f"{split.folds} parts (seed {split.seed}); {tested} the test set, and a ninth of the remaining patients the "
        "validation set.",
        f"{listing(settings.federation.test_only)} gave test data only." * bool(settings.federation.test_only),
        "Training was also repeated without each site in turn, and tested at that site." * split.leave_site_out,
    ]


def _images(settings: Settings) -> list[str]:
    image, augment = settings.image, settings.augment
    clahe = f", equalised by CLAHE (clip limit {image.clahe_clip:g}, {image.clahe_tiles} × {image.clahe_tiles} tiles)"
    augmented = augment.images == "all" or (augment.images == "copies" and settings.train.balance == "upsample")
    subject = "All training images" if augment.images == "all" else "The added copies"
    steps = _augmentations(augment) if augmented else []
    return [
        f"Each image was scaled to 8 bits{clahe * bool(image.clahe_clip)}, resized to {image.size} × {image.size} "
        "pixels and normalised with ImageNet's statistics.",
        _BALANCE[settings.train.balance],
        f"{subject} were augmented by {listing(steps)}." if steps else "No augmentation was used.",
    ]


def _augmentations(augment: AugmentSettings) -> list[str]:
    steps = [
        (augment.flip_probability, f"horizontal flips (probability {augment.flip_probability:g})"),
        (augment.rotation, f"rotations of up to {augment.rotation:g}°"),
        (augment.shift, f"shifts of up to {100 * augment.shift:g}%"),
        (augment.scale, f"zooms of up to {100 * augment.scale:g}%"),
        (augment.jitter, f"brightness and contrast changes of up to {100 * augment.jitter:g}%"),
        (
            augment.blur_probability,
            f"Gaussian blur (sigma {augment.blur_sigma:g}, probability {augment.blur_probability:g})",
        ),
    ]
    return [text for amount, text in steps if amount]


def network_sentence(settings: Settings) -> str:
    weights = {"imagenet": "torchvision's ImageNet weights", "none": "random weights"}
    start = weights.get(settings.model.weights, f"the weights {settings.model.weights}")
    return f"The network was {settings.model.name} with two output units, initialised from {start}."


def _training(settings: Settings) -> list[str]:
    train = settings.train
    cut = f"Each site's epoch was cut to {train.epoch_images} random images, so the arms did not see equally many."
    final = "The last weights were kept"
    if train.final == "best_validation":
        final = "The weights with the best validation AUC were kept"
    elif train.average_last > 1:
        final = f"The weights of the last {train.average_last} rounds were averaged"
    return [
        network_sentence(settings),
        f"Every arm started from the same weights and trained for {count(train.epochs, 'epoch')} with binary "
        f"cross-entropy and AdamW (learning rate {train.lr:g}{' with cosine decay' * (train.schedule == 'cosine')}, "
        f"weight decay {train.weight_decay:g}, batches of {train.batch_size}), with "
        f"{'seed' if len(settings.seeds) == 1 else 'each of the seeds'} {listing(settings.seeds, 20)}.",
        cut * bool(train.epoch_images),
        f"The weights of {listing(train.freeze, len(train.freeze))} were not trained." if train.freeze else "",
        f"{final}.",
    ]


def describe_arm(settings: Settings, arm: str) -> str:
    names = ("options",) if is_import_path(arm) and settings.strategy.options else _STRATEGY_SETTINGS.get(arm, ())
    values = ", ".join(f"{name} = {getattr(settings.strategy, name)}" for name in names)
    return f"{describe(arm).removesuffix('.')} ({values})." if values else describe(arm)


def _federation(info: RunInfo, settings: Settings) -> list[str]:
    if set(settings.arms) <= {LOCAL, CENTRALIZED}:
        return []
    federation, train, privacy = settings.federation, settings.train, settings.privacy
    arguments = ", ".join(f"{name} = {value}" for name, value in privacy.args.items()) or "default arguments"
    return [
        f"Federated training {'was simulated on one machine and ' * info.simulated}took {count(train.rounds, 'round')} "
        f"of {count(train.local_epochs, 'local epoch')}, with sites weighted "
        f"{'by their training cases' if federation.weighting == 'size' else 'equally'} and the optimizer "
        f"{'kept between rounds' if federation.keep_optimizer else 'reset each round'}.",
        f"In each round {100 * federation.fraction:g}% of the sites trained." * (federation.fraction < 1),
        f"A round went ahead if at least {federation.quorum} of the sites answered." * bool(federation.quorum),
        f"Updates passed through NVFlare's {privacy.filter} privacy filter ({arguments})." * (privacy.filter != "none"),
    ]


def _variants(info: RunInfo, shown: Settings) -> list[str]:
    sentences = []
    for name, variant in variants_of(info.settings).items():
        values = dict(flattened(variant))
        if changes := [f"{key} = {values[key]}" for key in differing_keys(shown, variant)]:
            sentences.append(f"The variant {name} instead had {listing(changes, len(changes))}.")
    return sentences


def _software(info: RunInfo) -> str:
    names = {"fedmolar": "fedmolar", "nvflare": "NVFlare", "torch": "PyTorch", "monai": "MONAI"}
    used = [f"{name} {info.versions[key]}" for key, name in names.items() if key in info.versions]
    return f"The software was {listing(used)}." if used else ""
