"""The methods on data and training, written from a run's own settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from fedmolar.imports import HUGGING_FACE, TIMM, is_import_path
from fedmolar.protocol.learners import learner_of
from fedmolar.reporting.privacy import privacy_methods, private_fit
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import differing_keys, flattened, sets_epsilon, variants_of
from fedmolar.settings.schema import WIDE, AugmentSettings, ModelSettings, Settings
from fedmolar.strategies import CENTRALIZED, EXACT, LOCAL, describe, model_name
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
_NETWORKS = {"ResNet-": "He et al., 2016", "DINOv2-": "Oquab et al., 2023"}
_SPELLINGS = {
    r"^resnet(?=\d+$)": "ResNet-",
    "^hf:facebook/dinov2-": "DINOv2-",
    "^small_resnet$": "small ResNet",
    "^(hf|timm):": "",
}
_SOFTWARE = {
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
    if (
        not isinstance(value, str)
        or value in ("imagenet", "none")
        or (_PUBLISHED.fullmatch(value) and not Path(value.partition(":")[2]).is_dir())
    ):
        return value
    is_path = _HOLDS_A_PATH.search(key) or value.startswith((HUGGING_FACE, TIMM, "/", "~"))
    return "a local file" if is_path or (_HOLDS_ANY_TEXT.search(key) and _LIKE_A_PATH.search(value)) else value


def methods_of(info: RunInfo, settings: Settings) -> dict[str, str]:
    """Return the manuscript's paragraphs by their leads, for the variant with these `settings` of the run in `info`."""
    in_rounds, private = learner_of(settings.model).in_rounds, bool(settings.privacy.epsilon)
    arms = (
        private_fit(settings.privacy)
        if arm == EXACT and private
        else describe(arm).removesuffix(".") + f" ({_CITATIONS.get(arm)})" * (arm in _CITATIONS) + "."
        for arm in settings.arms
        if arm != LOCAL or not info.released
    )
    return {
        "Data.": _data(info, settings),
        "Model.": sentences(_images(info, settings), _training(settings) if in_rounds else _head(settings)),
        "Training.": sentences(
            *arms,
            settings.privacy.bounded
            and not info.released
            and LOCAL in settings.arms
            and "This hospital's own head had no noise. The combined model takes the mean of the two heads' logits.",
            in_rounds and set(settings.arms) - {LOCAL, CENTRALIZED} and _federation(settings),
            privacy_methods(info),
            {"fedmolar", "nvflare"} <= info.versions.keys()
            and "The study ran in fedmolar {fedmolar} on NVFlare {nvflare} (Roth et al., 2022).".format(
                **info.versions
            ),
        ),
    }


def further_methods(info: RunInfo, settings: Settings) -> str:
    """Return what `methods_of` leaves to the supplement, for the same `info` and `settings`."""
    software = listing(text.format(info.versions[key]) for key, text in _SOFTWARE.items() if key in info.versions)
    quorum, penalties = settings.federation.quorum, [f"{penalty:g}" for penalty in settings.strategy.penalties]
    return sentences(
        not learner_of(settings.model).in_rounds
        and not info.released
        and "A head without differential privacy was fitted by L-BFGS (Liu and Nocedal, 1989). Its penalty was the one "
        f"of {listing(penalties, len(penalties))} with the least log-loss on the validation cases, or the middle one "
        "where none could be used.",
        quorum and f"Training went on without a site that was lost, if at least {quorum} were left.",
        *(_parameters(settings, arm) for arm in settings.arms),
        *_variants(info, settings),
        software and f"The networks ran on {software}.",
    )


def training_methods(info: RunInfo, settings: Settings) -> str:
    """Return all the methods in one paragraph, for the variant with these `settings` of the run in `info`."""
    return sentences(*methods_of(info, settings).values(), further_methods(info, settings))


def design_of(info: RunInfo, settings: Settings) -> str:
    """Return the abstract's sentences on what the run in `info` trained, with these `settings`, and how it tested."""
    split, network = settings.split, network_name(settings.model.name)
    model = network if learner_of(settings.model).in_rounds else f"logistic regression on features from {network}"
    tested = (
        f"by {split.folds}-fold cross-validation by patient"
        if len(split.chosen_folds) == split.folds
        else "on held-out patients"
    )
    return sentences(
        info.phantoms and "The images were synthetic.",
        f"A {model} was trained{' under differential privacy' * bool(settings.privacy.epsilon)}"
        f"{', in a simulated federation,' * info.simulated} and tested {tested}.",
    )


def _data(info: RunInfo, settings: Settings) -> str:
    split, data, folds = settings.split, settings.data, settings.split.chosen_folds
    skew = "evenly" if data.skew == "none" else f"with a Dirichlet {data.skew} skew (concentration {data.alpha:g})"
    tested = "each in turn" if len(folds) == split.folds else f"{len(folds)} of them in turn" if folds[1:] else "one"
    how = "by a hash of their id" if sets_epsilon(info.settings) else "stratified by label"
    return sentences(
        info.phantoms and "The images were phantoms: synthetic pictures drawn by code.",
        data.sites and f"Patients were dealt into {data.sites} simulated sites, {skew}.",
        "At each site, a hash of the patient's id held out about 30% of the patients for testing, and the rest trained."
        if settings.privacy.bounded
        else f"At each site, patients were divided into {split.folds} parts, {how}, with {tested} as the test set. "
        "A ninth of the other patients served for validation, and the rest for training.",
        "A patient's cases stayed together, and any split that came with the data was kept.",
        settings.federation.test_only and f"{listing(settings.federation.test_only)} gave test data only.",
        split.leave_site_out and "Training was also repeated without each site in turn, and tested at that site.",
    )


def _images(info: RunInfo, settings: Settings) -> str:
    image = settings.image
    tiles = f"{image.clahe_tiles} × {image.clahe_tiles} tiles"
    steps = applicable(
        info.view != WIDE and f"cut to a window on the {info.view}",
        "scaled to 8 bits without its extreme pixels" if image.scaling == "robust" else "scaled to 8 bits",
        image.clahe_clip and f"equalised by CLAHE (clip limit {image.clahe_clip:g}, {tiles}; Zuiderveld, 1994)",
        f"resized to {image.size} × {image.size} pixels",
        "normalised as the network expects",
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


def network_name(name: str) -> str:
    """Return the `name` that the settings give a network as a paper would write it, and with no path."""
    return reduce(
        lambda text, rule: re.sub(rule[0], rule[1], text), _SPELLINGS.items(), without_paths("model.name", name)
    )


def _network(model: ModelSettings) -> str:
    name = network_name(model.name)
    return name + "".join(f" ({work})" for start, work in _NETWORKS.items() if name.startswith(start))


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
    model = settings.model
    layer = f"block {model.layer}" if isinstance(model.layer, int) else f"the layer {model.layer}"
    opening = "Except under differential privacy, the" if settings.privacy.epsilon else "The"
    return sentences(
        f"The encoder was a frozen {_network(model)} with {_initial_weights(model)}.",
        f"The {'central ' * (model.centre < 1)}output of {layer} was averaged into {model.grid} × {model.grid} cells, "
        "as features for a logistic regression (the head).",
        not (settings.privacy.bounded or (settings.privacy.epsilon and settings.arms == (EXACT,)))
        and f"{opening} features were standardised, and the head's L2 penalty was chosen on validation data.",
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
        f"The network was a {_network(model)}, initialised from {_initial_weights(model)}.",
        f"Every model started from the same weights and trained for {count(train.epochs, 'epoch')} with binary "
        f"cross-entropy and AdamW (learning rate {rate}, weight decay {train.weight_decay:g}, batches of "
        f"{train.batch_size}; Loshchilov and Hutter, 2019), with "
        f"{'seed' if len(settings.seeds) == 1 else 'each of the seeds'} {listing(settings.seeds, 20)}.",
        train.epoch_images
        and f"Each site's epoch was cut to {train.epoch_images} random images, so the models did not see equally many.",
        train.freeze and f"The weights of {listing(train.freeze, len(train.freeze))} were not trained.",
        "The weights with the best validation AUC were kept." if train.final == "best_validation" else last,
    )


def _parameters(settings: Settings, arm: str) -> str:
    names = ("options",) if is_import_path(arm) and settings.strategy.options else _STRATEGY_SETTINGS.get(arm, ())
    values = listing(f"{name} = {without_paths(name, getattr(settings.strategy, name))}" for name in names)
    return values and f"The arm {model_name(arm)} had {values}."


def _federation(settings: Settings) -> str:
    federation, train, privacy = settings.federation, settings.train, settings.privacy
    arguments = ", ".join(f"{name} = {value}" for name, value in privacy.args.items()) or "default arguments"
    return sentences(
        f"Federated training took {count(train.rounds, 'round')} "
        f"of {count(train.local_epochs, 'local epoch')}, with sites weighted "
        f"{'by their training cases' if federation.weighting == 'size' else 'equally'} and the optimizer "
        f"{'kept between rounds' if federation.keep_optimizer else 'reset each round'}.",
        federation.fraction < 1 and f"In each round {100 * federation.fraction:g}% of the sites trained.",
        privacy.filter != "none" and f"Updates passed through NVFlare's {privacy.filter} privacy filter ({arguments}).",
    )


def _variants(info: RunInfo, shown: Settings) -> Iterator[str]:
    for name, variant in variants_of(info.settings, info.view).items():
        values = dict(flattened(variant))
        if changes := [f"{key} = {without_paths(key, values[key])}" for key in differing_keys(shown, variant)]:
            yield f"The variant {name} instead had {listing(changes, len(changes))}."
