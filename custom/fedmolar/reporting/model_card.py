"""model-card.md: what the files in models/ are, how well they did, and what they must not be used for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fedmolar.models.model_file import ModelInfo
from fedmolar.reporting.context import NOT_A_DEVICE, PHANTOMS, case_counts, run_limits, withheld_counts
from fedmolar.reporting.methods import training_methods
from fedmolar.reporting.post_hoc import later_additions
from fedmolar.reporting.run_data import RunData
from fedmolar.settings.schema import Settings
from fedmolar_analysis.render.document import Paragraph, ReportTable, Section
from fedmolar_analysis.render.grid import to_grid
from fedmolar_analysis.render.wording import in_prose, listing, number, probability_text
from fedmolar_analysis.results.ranking import Entry
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.sections.pooled import scope_sentences
from fedmolar_analysis.sections.statement import statistical_limits


def model_card(run: RunData, results: Sequence[Section], files: dict[Path, ModelInfo], limits: Sequence[str]) -> str:
    """`results` are the report's sections, whose tables the card repeats."""
    info, (negative, positive) = run.info, run.info.classes
    tables = {block.name: block for section in results for block in section.blocks if isinstance(block, ReportTable)}
    names = ["pooled-test"] if run.findings.shown.pools and "pooled-test" in tables else ["pooled-test", "sites-test"]
    tested = [tables[name] for name in [*names, "predictive-values"] if name in tables]
    data = case_counts(run)[:2]
    scope = " ".join(scope_sentences(run.findings)) or f"For {run.findings.example.name}."
    recipe = f"The crops were cut with the recipe {info.crop_recipe}; cut new ones the same way."
    parts = [
        "# Model card",
        f"**{NOT_A_DEVICE}**",
        PHANTOMS if info.phantoms else "",
        *map(_text, run.cautions),
        "## Task",
        _text(f"Each model tells {positive} (1) from {negative} (0) in one cropped image. It is meant for research on")
        + " images like its training data. [The report](report.html) has the full results.",
        _text(recipe) if info.crop_recipe else "",
        "## Data",
        *(_text(block.text) for block in data if isinstance(block, Paragraph)),
        *(_table(block) for block in data if isinstance(block, ReportTable)),
        _text(withheld_counts(run)),
        "## Arms and training",
        _text(training_methods(info, run.settings)),
        "## Test results",
        _text(scope),
        *(map(_table, tested) if tested else ["There is no pooled test set. The report has the results by site."]),
        "## Files, thresholds and calibration",
        _files(files, "No test data chose them. Check threshold and calibration again at a new site."),
        "## Limits",
        "\n".join(f"- {_text(limit)}" for limit in limits),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def final_model_card(run: RunData, entry: Entry, settings: Settings, path: Path, info: ModelInfo) -> str:
    """For the model that `entry` of a cross-validated run gives when it is trained on all the data."""
    (negative, positive), sites = info.classes, [site for site in entry.sites if site not in run.test_only]
    rows = [
        {"Site": site, "Cases": entry.cases(site), "AUC (95% CI)": in_prose(entry.auc(site))}
        for site in (POOLED, *entry.sites)
    ]
    caption = f"Mean over the {entry.folds} folds of {run.folder.path.name}, each scored by a model that never saw it."
    if not entry.pools:
        caption += f" Nothing was pooled, so the row {POOLED} is the mean of the sites' AUCs."
    fitted = "Its threshold and calibration were fitted on the out-of-fold scores, so no data have tested them."
    if info.slope is None:
        fitted = "It has no calibration. Any threshold comes from the out-of-fold results, so no data have tested it."
    if info.epsilon:
        fitted += (
            f" Its weights have an epsilon of {info.epsilon:g}, which comes on top of the cross-validation's below."
        )
    elif settings.model.frozen:
        fitted += f" Its penalty, {settings.strategy.penalties[0]:g}, is the median of those that the folds chose."
    parts = [
        "# Model card",
        f"**{NOT_A_DEVICE}**",
        PHANTOMS if info.phantoms else "",
        *map(_text, [*run.cautions, later_additions(run.info)]),
        "## Task",
        _text(f"The model tells {positive} (1) from {negative} (0) in one cropped image."),
        _text(f"The crops were cut with the recipe {info.crop_recipe}.") if info.crop_recipe else "",
        "## Training",
        _text(f"It is the arm {entry.name}, trained on every case of {listing(sites, len(sites))}. {fitted}"),
        "## Out-of-fold results",
        "No case was left to test this file. These are the results of the same method on part of the data.",
        _table(ReportTable(pd.DataFrame(rows), "out-of-fold", caption)),
        "## The cross-validation",
        _text(training_methods(run.info, run.variants[entry.variant])),
        "## File, threshold and calibration",
        _files({path: info}, "Check threshold and calibration at a new site with fedmolar validate."),
        "## Limits",
        "\n".join(f"- {_text(limit)}" for limit in [*statistical_limits(run.findings), *run_limits(run)]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _files(files: dict[Path, ModelInfo], advice: str) -> str:
    if not files:
        return "This folder holds no model files."
    rows = [
        {
            **{"File": path.name, "Model": info.model, "Site": info.site},
            "Threshold": "" if info.threshold_probability is None else probability_text(info.threshold_probability),
            "Platt slope": number(info.slope, 4),
            **{"Platt intercept": number(info.intercept, 4), "note": info.note},
        }
        for path, info in files.items()
    ]
    caption = (
        "A case is called positive when its probability, as fedmolar predict gives it, reaches the threshold. That "
        "probability is sigmoid(slope × logit + intercept), or sigmoid(logit) where there is no slope. " + advice
    )
    return _table(ReportTable(pd.DataFrame(rows), "files", caption))


def _text(text: str) -> str:
    """Plain text on one line, with nothing that Markdown or HTML would act on."""
    escaped = re.sub(r"[\\`*\[\]|#$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _table(table: ReportTable) -> str:
    grid = to_grid(table)
    rows = [list(map(_text, row)) for row in grid.rows]
    for row, mark in zip(rows, grid.marks, strict=True):
        row[0] += f" ({mark})" if mark else ""
    rule = ["--:" if numeric else "---" for numeric in grid.numeric]
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (list(map(_text, grid.header)), rule, *rows))
    notes = [(f"({mark}) " if mark else "") + _text(note) for mark, note in grid.notes]
    return "\n\n".join([_text(table.caption), lines, *notes])
