"""Whether some cases can test a finished model, and what a reader of the results must be told. It needs no torch."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from fedmolar.errors import InputError
from fedmolar.protocol.plan import FinishedModel
from fedmolar.runs.model_files import Reuse
from fedmolar_analysis.render.wording import listing

_TOO_GOOD = "This is no external validation, and every figure is likely to be too good."


def refuse_other_views(models: Sequence[FinishedModel], view: str) -> None:
    """Raise InputError unless all `models` were trained on the `view` that the images show."""
    if other := next((model for model in models if model.info.view != view), None):
        raise InputError(
            f"{other.name} takes the view {other.info.view}, but the images show the view {view}. Give it a manifest "
            "that `fedmolar crop` wrote, in a validation without models of another view."
        )


def refuse_other_recipes(models: Sequence[FinishedModel], recipes: Collection[str | None], whose: str) -> None:
    """Raise InputError if one of the `models` learnt from crops of another recipe than `recipes`, which are `whose`."""
    for model in models:
        if (own := model.info.crop_recipe) and (others := sorted(set(filter(None, recipes)) - {own})):
            raise InputError(
                f"{model.name} was trained on crops of the recipe {own}, but {whose} were cut with {listing(others)}. "
                f"Cut them again with `fedmolar crop --recipe {own}`."
            )


def validation_cautions(
    models: Sequence[FinishedModel],
    data_hashes: Mapping[str, str],
    recipes: Collection[str | None],
    reuse: Mapping[str, Reuse | None] | None = None,
) -> list[str]:
    """`data_hashes` are by site. `reuse` is by model, where the image files themselves could be compared."""
    about: dict[str, list[str]] = {}
    for model in models:
        overlap = _overlap(model, data_hashes, (reuse or {}).get(model.name))
        for text in (*overlap, *_framing(model, recipes), *model.info.cautions):
            about.setdefault(text, []).append(model.name)
    return [text if len(models) == 1 else f"{listing(names, len(names))}: {text}" for text, names in about.items()]


def _overlap(model: FinishedModel, data_hashes: Mapping[str, str], reuse: Reuse | None) -> Iterator[str]:
    origin = model.info.origin
    if refitted := [site for site, known in data_hashes.items() if known in model.info.recalibrated_on]:
        yield f"This model's threshold and calibration were fitted on the cases of {listing(refitted)}. {_TOO_GOOD}"
    trainers = {use.data_hash for use in origin.sites} if origin else set()
    if reuse and reuse.trained:
        yield f"This model was trained or tuned on {reuse.trained:,} of these images. {_TOO_GOOD}"
    elif same := [site for site, known in data_hashes.items() if known in trainers]:
        yield f"This model was trained on cases of {listing(same)}: the same data were in its own study. {_TOO_GOOD}"
    elif reuse and reuse.tested:
        yield f"This model's own study already tested on {reuse.tested:,} of these images, so they are not new cases."
    elif not (reuse and reuse.complete):
        why = (
            "No site's data have the hash of those that did, but a part of them, or a copy elsewhere, has another."
            if origin and origin.complete
            else "Its file does not say which data did."
        )
        yield f"It cannot be ruled out that some of these cases trained this model. {why}"


def _framing(model: FinishedModel, recipes: Collection[str | None]) -> Iterator[str]:
    if (own := model.info.crop_recipe) and not all(recipes):
        yield f"This model takes crops of the recipe {own}, and it is not known how all of these were cut."
    elif not own and any(recipes):
        yield "This model's file names no crop recipe, so these crops may be framed otherwise than its own."
