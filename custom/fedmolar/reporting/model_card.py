"""model-card.md: what a run's model files are, how well they did, and what they must not be used for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from fedmolar.dental.classes import wording_of
from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo
from fedmolar.reporting.cautions import cautions_of
from fedmolar.reporting.context import NOT_A_DEVICE, PHANTOMS, further_limits, main_limits
from fedmolar.reporting.methods import training_methods
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunInfo
from fedmolar.runs.model_files import read_model_info
from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.outline import Study
from fedmolar_analysis.render.document import Block, Paragraph, ReportTable, Section, blocks_in
from fedmolar_analysis.render.grid import escape_markdown, to_markdown
from fedmolar_analysis.render.wording import in_prose, listing, number, probability_text, sentences
from fedmolar_analysis.results.ranking import Entry
from fedmolar_analysis.roles import POOLED, Roles
from fedmolar_analysis.sections.data import counts_blocks
from fedmolar_analysis.sections.labels import triage_blocks
from fedmolar_analysis.sections.pooled import scope_sentences
from fedmolar_analysis.sections.statement import statistical_limits

_Part = str | ReportTable
_REVEALS = (
    "A file without an epsilon holds exact weights, and may hold its training images' mean features and sums of their "
    "appearance. Whoever has it and an image can guess, better than by chance, whether that image trained it, above "
    "all for a model of one site. Share it as you would data on patients. For a file with an epsilon, the limits below "
    "say what that leaves out."
)


def model_card(run: RunData, study: Study, sections: Sequence[Section], files: Mapping[Path, ModelInfo]) -> str:
    """Return the card of a `run`'s model `files`. It repeats tables of the `sections` that its `study` gave."""
    tables = {table.name: table for table in blocks_in(sections, ReportTable)}
    names = ["pooled-test"] if run.findings.shown.pools and "pooled-test" in tables else ["pooled-test", "sites-test"]
    tested: list[_Part] = [tables[name] for name in [*names, "predictive-values", "endpoints"] if name in tables]
    tested += _triage(triage_blocks(run.findings, study.wording))
    data = counts_blocks(study.findings, study.cases, study.wording, study.lacking)
    to_use: list[_Part] = ["The folder has no model.safetensors, which only an arm with one model for all sites gives."]
    with suppress(InputError):
        to_use = _model_to_use(run.info, read_model_info(run.folder.model_file))
    chosen = "Test cases set the calibration." if run.info.settings.privacy.bounded else "No test data chose them."
    parts: dict[str, list[_Part]] = {
        "The model to use": to_use,
        "Data": [
            *(block.text for block in data if isinstance(block, Paragraph)),
            *([tables["counts"]] if "counts" in tables else []),
        ],
        "Arms and training": [training_methods(run.info, run.settings)],
        "Test results": [
            scope_sentences(run.findings) or f"For {run.findings.example.name}.",
            *(tested or ["There is no pooled test set."]),
            "The report, beside this card, has the full results.",
        ],
        "Files, thresholds and calibration": [
            _files(files, f"{chosen} Check threshold and calibration again at a new site.")
        ],
    }
    return _card(run.info, run.cautions, parts, _limits(run))


def final_model_card(run: RunData, entry: Entry, model: ModelInfo) -> str:
    """Return the card of a `model` of all the data, for which the `entry` of a cross-validated `run` trained again."""
    rows = [
        {"Site": site, "Cases": entry.cases(site), "AUC (95% CI)": in_prose(entry.auc(site))}
        for site in (POOLED, *entry.sites)
    ]
    caption = sentences(
        f"Mean over the {entry.folds} folds, each scored by a model that never saw it.",
        not entry.pools and f"Nothing was pooled, so the row {POOLED} is the mean of the sites' AUCs.",
    )
    folds = OutOfFold(Roles.of([entry.arm], {}), {entry.arm: entry.trainings})
    triage = _triage(triage_blocks(run.findings, wording_of(run.info.task), folds))
    parts: dict[str, list[_Part]] = {
        "The model to use": _model_to_use(run.info, model),
        "Out-of-fold results": [ReportTable(pd.DataFrame(rows), "out-of-fold", caption), *triage],
        "The cross-validation": [training_methods(run.info, run.variants[entry.variant])],
    }
    return _card(run.info, run.cautions, parts, _limits(run))


def untested_model_card(info: RunInfo, model: ModelInfo) -> str:
    """Return the card of the `model` of a run, described by `info`, that held no case out."""
    parts = {"The model to use": _model_to_use(info, model)}
    return _card(
        info, cautions_of(info, None), parts, ["No case was held out, so nothing is known of how well it does."]
    )


def _model_to_use(info: RunInfo, model: ModelInfo) -> list[_Part]:
    split, of_all = info.settings.split, model.fold == info.settings.split.folds
    arm = model.model + f" of the variant {model.variant}" * bool(info.settings.variants)
    what = sentences(
        f"model.safetensors is the arm {arm}, {_trained_at(info, model)}."
        if of_all
        else f"model.safetensors has the weights of models/{model.file_name}, which no test case trained.",
        not of_all and info.tests_all and "The command fedmolar finalize trains this arm on all the data.",
        of_all
        and split.holds_out
        and "No case was left to test this file: the results below are those of the same method on part of the data. "
        "Any threshold and calibration come from the out-of-fold scores, so no data have tested them.",
        of_all
        and split.holds_out
        and model.design
        and model.design.layer is not None
        and not model.epsilon
        and "Its penalty is the median of those that the folds chose.",
        model.slope is None and "It has no calibration.",
        model.at_home and model.at_home.roc and "For triage, fedmolar predict --sensitivity chooses another threshold.",
        model.epsilon and f"Its weights have an epsilon of {model.epsilon:g}.",
        model.epsilon and of_all and split.holds_out and "That comes on top of the cross-validation's.",
        f"It takes the {model.view} view at {model.image.size} pixels, and needs no other file.",
    )
    advice = "Check threshold and calibration at a new site with fedmolar validate."
    return [what, _files({Path("model.safetensors"): model}, advice)]


def _triage(blocks: Sequence[Block]) -> list[_Part]:
    """Their table, or else the sentence on why there is none."""
    return [
        block.text if isinstance(block, Paragraph) else block
        for block in blocks[-1:]
        if isinstance(block, Paragraph | ReportTable)
    ]


def _trained_at(info: RunInfo, model: ModelInfo) -> str:
    """By the file's own record, since under a quorum a site may have been lost."""
    testers = info.settings.federation.test_only
    asked = {site: own.data_hash for site, own in info.sites.items() if own.trains and site not in testers}
    uses = {(use.site, use.data_hash) for use in (model.origin.sites if model.origin else ()) if use.fold == use.folds}
    if not (sites := [site for site in asked if (site, asked[site]) in uses]):
        return "trained with no case held out, at the sites that stayed to the end"
    lost = [site for site in asked if site not in sites]
    return f"trained on every case of {listing(sites, len(sites))}" + (
        f", and on none of {listing(lost)}" if lost else ""
    )


def _limits(run: RunData) -> list[str]:
    return [
        *statistical_limits(run.findings),
        *wording_of(run.info.task).limits,
        *main_limits(run),
        *further_limits(run),
        NOT_A_DEVICE,
    ]


def _card(
    info: RunInfo, cautions: Sequence[str], parts: Mapping[str, Iterable[_Part]], known_limits: Sequence[str]
) -> str:
    """`parts` are by heading. Every card has the same opening, and ends with its limits."""
    task = [
        f"A model tells {listing(info.classes, len(info.classes))} apart in one cropped image"
        + f"; the positive class is {info.classes[1]}" * (len(info.classes) == 2)
        + ". It is meant for research on images like its training data.",
        f"The crops were cut with the recipe {info.crop_recipe}; cut new ones the same way." * bool(info.crop_recipe),
    ]
    lines = ["# Model card", f"**{NOT_A_DEVICE}**", PHANTOMS * info.phantoms, *map(escape_markdown, cautions)]
    for heading, own in {"Task": task, **parts, "What a model file can reveal": [_REVEALS]}.items():
        lines += [
            f"## {heading}",
            *(escape_markdown(part) if isinstance(part, str) else to_markdown(part) for part in own),
        ]
    lines += ["## Limits", "\n".join(f"- {escape_markdown(limit)}" for limit in known_limits)]
    return "\n\n".join(filter(None, lines)) + "\n"


def _files(files: Mapping[Path, ModelInfo], advice: str) -> _Part:
    rows = [
        {
            "File": path.name,
            "Model": info.model,
            "Site": info.site,
            "Threshold": "" if info.threshold_probability is None else probability_text(info.threshold_probability),
            "Platt slope": number(info.slope, 4),
            "Platt intercept": number(info.intercept, 4),
            "note": info.note,
        }
        for path, info in files.items()
    ]
    caption = (
        "A case is called positive when its probability, as fedmolar predict gives it, reaches the threshold. That "
        "probability is sigmoid(slope × logit + intercept), or sigmoid(logit) where there is no slope. " + advice
        if all(info.task.binary for info in files.values())
        else "The decision is the likeliest class. The probabilities are the softmax of the logits, uncalibrated, so "
        "check them at a new site with fedmolar validate."
    )
    return ReportTable(pd.DataFrame(rows), "files", caption) if rows else "This folder holds no model files."
