"""Doubts about a study's results, which a reader must see before them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator

import pandas as pd

from fedmolar.runs.folder import RunInfo
from fedmolar.settings.growth import additions
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.render.wording import applicable, listing
from fedmolar_analysis.roles import DEFAULT

REVIEWED = (
    "Some labels were read again because a model contradicted them. Wrong labels that it agreed with stayed, "
    "so this test result is optimistic. Confirm it on cases that were not reviewed."
)
# A model that guesses has a loss of 0.69. One that overfits may reach 5, and an early spike may pass.
_LAST_LOSS, _ANY_LOSS = 20, 1e4
_QUESTIONS = {
    "margin": "the margin",
    "threshold_rule": "the threshold's rule",
    "threshold_data": "the threshold's data",
    "sensitivity": "the target sensitivity",
    "subgroups": "the subgroups",
}


def cautions_of(info: RunInfo, history: pd.DataFrame | None) -> list[str]:
    """Return the doubts that `info` records, any divergence in the training's `history`, and what was added later."""
    return applicable(*info.cautions, _divergence(history), *_later_additions(info))


def diverged(history: pd.DataFrame | None, variant: str | None = None) -> dict[tuple[str, str], float]:
    """Return the highest loss of each model and variant that diverged in a training `history`, or in one `variant`."""
    if history is None or history.empty:
        return {}
    losses = history.sort_values("epoch").groupby(["model", "variant", "fold", "seed", "site"])[
        ["train_loss", "validation_loss"]
    ]
    last, peak = losses.last().max(axis=1), losses.max().max(axis=1)
    peaks = peak[(last > _LAST_LOSS) | (peak > _ANY_LOSS)].groupby(["model", "variant"]).max()
    return {key: loss for key, loss in peaks.items() if variant in (None, key[1])}


def _divergence(history: pd.DataFrame | None) -> str:
    if not (peaks := diverged(history)):
        return ""
    names = (model if variant == DEFAULT else f"{model} ({variant})" for model, variant in peaks)
    reached = f"reached {highest:.2g}" if math.isfinite(highest := max(peaks.values())) else "overflowed"
    return (
        f"Training diverged for {listing(names, 5)}: the loss {reached}, where guessing gives 0.69. "
        "Those results say nothing about the method. Lower the learning rate and run again."
    )


def _later_additions(info: RunInfo) -> Iterator[str]:
    """What is decided after a study was declared can be fitted to its results."""
    grown = [*(stage.settings for stage in info.stages), info.settings][1:]
    for stage, after in zip(info.stages, grown, strict=True):
        added, when = additions(stage.settings, after), "its results were seen" if stage.finished else "it had begun"
        yield f"Added to the study on {stage.until[:10]}, after {when}: {listing(added, len(added))}."


def changed_questions(declared: AnalysisOptions, asked: AnalysisOptions) -> str:
    """Return a sentence on how the analysis that is `asked` for differs from the `declared` one, or ""."""
    changes = [
        f"{_QUESTIONS.get(name, name)}, {_shown(value)} (declared: {_shown(getattr(declared, name))})"
        for name, value in asked.model_dump(exclude={"pictures"}).items()
        if value != getattr(declared, name)
    ]
    if not changes:
        return ""
    return (
        f"Chosen after the results were seen: {listing(changes, len(changes))}. What depends on that is exploratory. "
        "The model files and their card keep the declared choices."
    )


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
