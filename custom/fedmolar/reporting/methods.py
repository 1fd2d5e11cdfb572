"""The methods paragraph on data and training, written from a run's own settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedmolar.imports import HUGGING_FACE, TIMM, is_import_path
from fedmolar.protocol.learners import learner_of
from fedmolar.reporting.privacy import privacy_methods, private_fit
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import differing_keys, flattened, sets_epsilon, variants_of
from fedmolar.settings.schema import AugmentSettings, ModelSettings, Settings
from fedmolar.strategies import CENTRALIZED, EXACT, LOCAL, describe, is_exact
from fedmolar_analysis.render.wording import applicable, count, listing, sentences

_ADAPTIVE = ("adaptive_lr", "beta1", "beta2", "tau")
_STRATEGY_SETTINGS = {
    "fedprox": ("mu",),
    "fedavgm": ("momentum", "momentum_lr"),
    "trimmed_mean": ("trim",),
    "fedadam": _ADAPTIVE,
    "fedyogi": _ADAPTIVE,
    "fedadagrad": ("adaptive_lr", "tau"),
    "fixbn": ("freeze_after",),
    "finetune": ("finetune_rounds",),
    "ditto": ("ditto_lambda",),
    "exact_personal": ("deviation_penalty",),
}
# Each is in the analysis's list of references.
_CITATIONS = {
    "fedavg": "McMahan et al., 2017",
    "fedprox": "Li et al., 2020",
    "scaffold": "Karimireddy et al., 2020",
    "ditto": "Li et al., 2021a",
    "fedbn": "Li et al., 2021b",
    "fixbn": "Zhong et al., 2023",
    "cyclic": "Chang et al., 2018",
    "fedavgm": "Hsu et al., 2019",
    **dict.fromkeys(("fedadam", "fedyogi", "fedadagrad"), "Reddi et al., 2021"),
    **dict.fromkeys(("median", "trimmed_mean"), "Yin et al., 2018"),
}
_NETWORKS = {r"resnet\d+": "He et al., 2016", r"hf:facebook/dinov2-.*": "Oquab et al., 2023"}
_SOFTWARE = {
    "fedmolar": "fedmolar {}",
    "nvflare": "NVFlare {} (Roth et al., 2022)",
    "torch": "PyTorch {} (Paszke et al., 2019)",
    "monai": "MONAI {} (Cardoso et al., 2022)",
}
_PUBLISHED = re.compile(r"(hf:|timm:hf[-_]hub:)(\w[\w.-]*/)?\w[\w.@-]*|timm:\w[\w.-]*")
_HOLDS_A_PATH = re.compile(r"(model\.weights|run\.cache)$")
_HOLDS_ANY_TEXT, _LIKE_A_PATH = re.compile(r"\b(args|options)\b"), re.compile(r"[/\\]|\.[A-Za-z]\w*$")
_BALANCE = {
    "upsample": "The minority class of the training data was upsampled at random to the size of the majority.",
    "weighted_loss": "The loss was weighted so that both classes counted equally.",
    "none": "The classes were not balanced.",
}


def without_paths(key: str, value: Any) -> Any:
    """Return the `value` of the setting `key` as a report may print it: with words in place of any path."""
    if isinstance(value, dict):
        return {name: without_paths(f"{key}.{name}", each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(key, each) for each in value]
    if not isinstance(value, str) or value in ("imagenet", "none"):
        return value
    if _PUBLISHED.fullmatch(value) and not Path(value.partition(":")[2]).is_dir():
        return value
    is_path = _HOLDS_A_PATH.search(key) or value.startswith((HUGGING_FACE, TIMM, "/", "~"))
    return "a local file" if is_path or (_HOLDS_ANY_TEXT.search(key) and _LIKE_A_PATH.search(value)) else value


def training_methods(info: RunInfo, settings: Settings) -> str:
    """Return the paragraph on the run that `info` describes, for the variant with these `settings`."""
    in_rounds = learner_of(settings.model).in_rounds
    software = listing(text.format(info.versions[key]) for key, text in _SOFTWARE.items() if key in info.versions)
    return sentences(
        _data(info, settings),
        _images(settings),
        _training(settings) if in_rounds else _head(settings),
        *(_describe_arm(settings, arm) for arm in settings.arms),
        _federation(info, settings) if in_rounds else _federated_head(info, settings),
        *privacy_methods(info),
        *_variants(info, settings),
        software and f"The software was {software}.",
    )


def _data(info: RunInfo, settings: Settings) -> str:
    split, data, folds = settings.split, settings.data, settings.split.chosen_folds
    skew = "evenly" if data.skew == "none" else f"with a Dirichlet {data.skew} skew (concentration {data.alpha:g})"
    tested = f"part {folds[0]}, counting from 0, was" if len(folds) == 1 else f"{len(folds)} of them in turn were"
    tested = "each in turn was" if len(folds) == split.folds > 1 else tested
    how = "by a hash of their id" if sets_epsilon(info.settings) else "stratified by label"
    return sentences(
        info.phantoms and "The images were phantoms: synthetic pictures drawn by code.",
        data.sites and f"Patients were dealt into {data.sites} simulated sites, {skew}.",
        f"Within each site, patients were divided into {split.folds} parts, {how} (seed {split.seed}), so that each "
        f"patient's cases stayed together; {tested} the test set, a ninth of the remaining patients the validation "
        "set, and the rest the training set. Any split given in the manifest was kept.",
        settings.federation.test_only and f"{listing(settings.federation.test_only)} gave test data only.",
        split.leave_site_out and "Training was also repeated without each site in turn, and tested at that site.",
    )


def _images(settings: Settings) -> str:
    image, published = settings.image, settings.model.name.startswith((HUGGING_FACE, TIMM))
    tiles = f"{image.clahe_tiles} × {image.clahe_tiles} tiles"
    steps = applicable(
        "scaled to 8 bits without its extreme pixels" if image.scaling == "robust" else "scaled to 8 bits",
        image.clahe_clip and f"equalised by CLAHE (clip limit {image.clahe_clip:g}, {tiles}; Zuiderveld, 1994)",
        f"resized to {image.size} × {image.size} pixels",
        "normalised with the network's published statistics" if published else "normalised with ImageNet's statistics",
    )
    return f"Each image was {listing(steps)}."


def _augmentation(augment: AugmentSettings, balance: str) -> str:
    steps = applicable(
        augment.flip_probability and f"horizontal flips (probability {augment.flip_probability:g})",
        augment.rotation and f"rotations of up to {augment.rotation:g}°",
        augment.shift and f"shifts of up to {100 * augment.shift:g}%",
        augment.scale and f"zooms of up to {100 * augment.scale:g}%",
        augment.jitter and f"brightness and contrast changes of up to {100 * augment.jitter:g}%",
        augment.blur_probability
        and f"Gaussian blur (sigma {augment.blur_sigma:g}, probability {augment.blur_probability:g})",
    )
    subject = {"all": "All training images", "copies": balance == "upsample" and "The added copies"}.get(augment.images)
    return f"{subject} were augmented by {listing(steps)}." if subject and steps else "No augmentation was used."


def _network(model: ModelSettings) -> str:
    works = [work for pattern, work in _NETWORKS.items() if re.fullmatch(pattern, model.name)]
    return without_paths("model.name", model.name) + "".join(f" ({work})" for work in works)


def _initial_weights(model: ModelSettings) -> str:
    if model.weights == "imagenet":
        published = model.name.startswith((HUGGING_FACE, TIMM))
        return "its published weights" if published else "torchvision's ImageNet weights"
    return (
        "random weights"
        if model.weights == "none"
        else f"the weights in {without_paths('model.weights', model.weights)}"
    )


def _head(settings: Settings) -> str:
    model, penalties = settings.model, [f"{penalty:g}" for penalty in settings.strategy.penalties]
    layer = f"block {model.layer}" if isinstance(model.layer, int) else f"the layer {model.layer}"
    encoder = (
        f"The encoder was {_network(model)} with {_initial_weights(model)}, and was not trained. The output of "
        f"{layer} was averaged into {model.grid} × {model.grid} cells"
    )
    if settings.privacy.epsilon and settings.arms == (EXACT,):
        return f"{encoder}, which were the features of a logistic regression."
    arms = " in the arms other than exact, to which the next two sentences apply" if settings.privacy.epsilon else ""
    return sentences(
        f"{encoder}, and each feature was standardised on the training cases{arms}.",
        "A logistic regression was fitted to these features by L-BFGS (Liu and Nocedal, 1989), with no augmentation "
        f"or class balancing. Its L2 penalty was the one of {listing(penalties, len(penalties))} with the least "
        "log-loss on the validation cases, or the middle one where none could be used.",
    )


def _federated_head(info: RunInfo, settings: Settings) -> str:
    exact, quorum = any(map(is_exact, settings.arms)), settings.federation.quorum
    return sentences(
        exact and info.simulated and "The federation was simulated on one machine.",
        exact and quorum and f"A fit began again without a site that was lost, if at least {quorum} were left.",
    )


def _training(settings: Settings) -> str:
    train, model = settings.train, settings.model
    rate = f"{train.lr:g} with cosine decay" if train.schedule == "cosine" else f"{train.lr:g}"
    last = (
        f"The weights of the last {train.average_last} rounds were averaged."
        if train.average_last > 1
        else "The last weights were kept."
    )
    return sentences(
        _BALANCE[train.balance],
        _augmentation(settings.augment, train.balance),
        f"The network was {_network(model)} with one output a class, initialised from {_initial_weights(model)}.",
        f"Every arm started from the same weights and trained for {count(train.epochs, 'epoch')} with binary "
        f"cross-entropy and AdamW (learning rate {rate}, weight decay {train.weight_decay:g}, batches of "
        f"{train.batch_size}; Loshchilov and Hutter, 2019), with "
        f"{'seed' if len(settings.seeds) == 1 else 'each of the seeds'} {listing(settings.seeds, 20)}.",
        train.epoch_images
        and f"Each site's epoch was cut to {train.epoch_images} random images, so the arms did not see equally many.",
        train.freeze and f"The weights of {listing(train.freeze, len(train.freeze))} were not trained.",
        "The weights with the best validation AUC were kept." if train.final == "best_validation" else last,
    )


def _describe_arm(settings: Settings, arm: str) -> str:
    if arm == EXACT and settings.privacy.epsilon:
        return private_fit(settings.privacy)
    names = ("options",) if is_import_path(arm) and settings.strategy.options else _STRATEGY_SETTINGS.get(arm, ())
    values = ", ".join(f"{name} = {without_paths(name, getattr(settings.strategy, name))}" for name in names)
    details = "".join(f" ({text})" for text in (values, _CITATIONS.get(arm)) if text)
    return f"{describe(arm).removesuffix('.')}{details}."


def _federation(info: RunInfo, settings: Settings) -> str:
    if set(settings.arms) <= {LOCAL, CENTRALIZED}:
        return ""
    federation, train, privacy = settings.federation, settings.train, settings.privacy
    took = "was simulated on one machine and took" if info.simulated else "took"
    arguments = ", ".join(f"{name} = {value}" for name, value in privacy.args.items()) or "default arguments"
    return sentences(
        f"Federated training {took} {count(train.rounds, 'round')} "
        f"of {count(train.local_epochs, 'local epoch')}, with sites weighted "
        f"{'by their training cases' if federation.weighting == 'size' else 'equally'} and the optimizer "
        f"{'kept between rounds' if federation.keep_optimizer else 'reset each round'}.",
        federation.fraction < 1 and f"In each round {100 * federation.fraction:g}% of the sites trained.",
        federation.quorum and f"A round went ahead if at least {federation.quorum} of the sites answered.",
        privacy.filter != "none" and f"Updates passed through NVFlare's {privacy.filter} privacy filter ({arguments}).",
    )


def _variants(info: RunInfo, shown: Settings) -> Iterator[str]:
    for name, variant in variants_of(info.settings).items():
        values = dict(flattened(variant))
        if changes := [f"{key} = {without_paths(key, values[key])}" for key in differing_keys(shown, variant)]:
            yield f"The variant {name} instead had {listing(changes, len(changes))}."
