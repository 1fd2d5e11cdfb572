"""model-card.md: what a run's model files are, how well they did, and what they must not be used for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from fedmolar.dental.classes import wording_of
from fedmolar.models.model_file import ModelInfo
from fedmolar.protocol.learners import learner_of
from fedmolar.reporting.context import NOT_A_DEVICE, PHANTOMS, limits
from fedmolar.reporting.methods import training_methods
from fedmolar.reporting.run_data import RunData
from fedmolar.settings.schema import Settings
from fedmolar_analysis.outline import Study
from fedmolar_analysis.render.document import Paragraph, ReportTable, Section, blocks_in
from fedmolar_analysis.render.grid import escape_markdown, to_markdown
from fedmolar_analysis.render.wording import in_prose, listing, number, probability_text
from fedmolar_analysis.results.ranking import Entry
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.sections.data import counts_blocks
from fedmolar_analysis.sections.pooled import scope_sentences
from fedmolar_analysis.sections.statement import statistical_limits

_Part = str | ReportTable


def model_card(run: RunData, study: Study, sections: Sequence[Section], files: Mapping[Path, ModelInfo]) -> str:
    """Return the card of a `run`'s model `files`. It repeats tables of the `sections` that its `study` gave."""
    tables = {table.name: table for table in blocks_in(sections, ReportTable)}
    names = ["pooled-test"] if run.findings.shown.pools and "pooled-test" in tables else ["pooled-test", "sites-test"]
    tested: list[_Part] = [tables[name] for name in [*names, "predictive-values"] if name in tables]
    data = counts_blocks(study.findings, study.cases, study.wording, study.lacking)
    parts: dict[str, list[_Part]] = {
        "Data": [
            *(block.text for block in data if isinstance(block, Paragraph)),
            *([tables["counts"]] if "counts" in tables else []),
        ],
        "Arms and training": [study.training_methods or ""],
        "Test results": [
            scope_sentences(run.findings) or f"For {run.findings.example.name}.",
            *(tested or ["There is no pooled test set."]),
            "The report, beside this card, has the full results.",
        ],
        "Files, thresholds and calibration": [
            _files(files, "No test data chose them. Check threshold and calibration again at a new site.")
        ],
    }
    return _card(run, parts)


def final_model_card(run: RunData, entry: Entry, settings: Settings, path: Path, info: ModelInfo) -> str:
    """Return the card of a model that was trained on all the data.

    Args:
        run: The cross-validation.
        entry: The variant and arm of it that was trained again.
        settings: Those that it was trained with.
        path: The model's file.
        info: Its description.
    """
    rows = [
        {"Site": site, "Cases": entry.cases(site), "AUC (95% CI)": in_prose(entry.auc(site))}
        for site in (POOLED, *entry.sites)
    ]
    caption = f"Mean over the {entry.folds} folds, each scored by a model that never saw it."
    if not entry.pools:
        caption += f" Nothing was pooled, so the row {POOLED} is the mean of the sites' AUCs."
    fitted = "Its threshold and calibration were fitted on the out-of-fold scores, so no data have tested them."
    if info.slope is None:
        fitted = "It has no calibration. Any threshold comes from the out-of-fold results, so no data have tested it."
    if info.epsilon:
        fitted += (
            f" Its weights have an epsilon of {info.epsilon:g}, which comes on top of the cross-validation's below."
        )
    elif not learner_of(settings.model).in_rounds:
        fitted += f" Its penalty, {settings.strategy.penalties[0]:g}, is the median of those that the folds chose."
    parts: dict[str, list[_Part]] = {
        "Training": [f"It is the arm {entry.name}, {_trained_at(run, info)}. {fitted}"],
        "Out-of-fold results": [
            "No case was left to test this file. These are the results of the same method on part of the data.",
            ReportTable(pd.DataFrame(rows), "out-of-fold", caption),
        ],
        "The cross-validation": [training_methods(run.info, run.variants[entry.variant])],
        "File, threshold and calibration": [
            _files({path: info}, "Check threshold and calibration at a new site with fedmolar validate.")
        ],
    }
    return _card(run, parts)


def _trained_at(run: RunData, info: ModelInfo) -> str:
    """By the file's own record, since under a quorum a site may have been lost."""
    asked = {site: own.data_hash for site, own in run.info.sites.items() if site not in run.test_only}
    uses = {(use.site, use.data_hash) for use in (info.origin.sites if info.origin else ()) if use.fold == use.folds}
    if not (sites := [site for site in asked if (site, asked[site]) in uses]):
        return "trained with no case held out, at the sites that stayed to the end"
    lost = [site for site in asked if site not in sites]
    return f"trained on every case of {listing(sites, len(sites))}" + (
        f", and on none of {listing(lost)}" if lost else ""
    )


def _card(run: RunData, parts: Mapping[str, Iterable[_Part]]) -> str:
    """`parts` are by heading. Every card has the same opening, and ends with the run's limits."""
    info, endpoint = run.info, run.findings.endpoint
    task = [
        f"A model tells {endpoint.positive} (1) from {endpoint.negative} (0) in one cropped image. It is meant for "
        "research on images like its training data.",
        f"The crops were cut with the recipe {info.crop_recipe}; cut new ones the same way."
        if info.crop_recipe
        else "",
    ]
    lines = ["# Model card", f"**{NOT_A_DEVICE}**", PHANTOMS * info.phantoms, *map(escape_markdown, run.cautions)]
    for heading, own in {"Task": task, **parts}.items():
        lines += [
            f"## {heading}",
            *(escape_markdown(part) if isinstance(part, str) else to_markdown(part) for part in own),
        ]
    every_limit = [*statistical_limits(run.findings), *wording_of(info.task).limits, *limits(run)]
    lines += ["## Limits", "\n".join(f"- {escape_markdown(limit)}" for limit in every_limit)]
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
    )
    return ReportTable(pd.DataFrame(rows), "files", caption) if rows else "This folder holds no model files."
