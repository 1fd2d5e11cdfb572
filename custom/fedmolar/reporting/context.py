"""What a reader must know about a run besides its results: missing counts, guarantees, provenance and limits."""

from __future__ import annotations

import json

import pandas as pd

from fedmolar import __version__
from fedmolar.protocol.learners import learner_of
from fedmolar.reporting.cautions import REVIEWED, diverged
from fedmolar.reporting.methods import without_paths
from fedmolar.reporting.privacy import guarantees, privacy_limits, rounded_up
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import flattened, sets_epsilon
from fedmolar.settings.schema import Settings
from fedmolar_analysis.evidence.predictions import SPLITS
from fedmolar_analysis.render.document import ReportTable
from fedmolar_analysis.render.wording import applicable, count, listing
from fedmolar_analysis.sections.columns import text_column

NOT_A_DEVICE = "This is a research tool, not a medical device. Its models must not guide the care of a patient."
PHANTOMS = (
    "These results come from phantoms, drawn by code. They show that the software works and say nothing about patients."
)


def lacking_counts(run: RunData) -> str:
    """Return a sentence on the sites of a `run` whose counts are missing for some split, or ""."""
    if run.info.released and run.split is None:
        return "Counts are of held-out patients only, and have noise added."
    # A site's own report names its images, and has all of them.
    if (
        not run.info.simulated
        and sets_epsilon(run.info.settings)
        and (run.split is None or run.split["image"].eq("").all())
    ):
        return "These counts are incomplete: under differential privacy, sites do not count their training cases."
    if run.split is not None:
        return ""
    cases, test_only = run.of_shown(run.cases), run.test_only
    sent = set(zip(cases.get("site", ()), cases.get("split", ()), strict=True))
    sites = [
        site
        for site in run.info.sites
        if any((site, split) not in sent for split in (["test"] if site in test_only else SPLITS))
    ]
    return f"These counts are incomplete: {listing(sites)} sent none for one or more splits." if sites else ""


def guarantees_table(info: RunInfo) -> ReportTable | None:
    """Return what differential privacy covers in the run that `info` describes, or None if it has no epsilon."""
    table = pd.DataFrame(guarantees(info))
    if table.empty:
        return None
    shown = {
        "Covers": table["covers"],
        "Models": table["models"],
        "Epsilon": table["epsilon"].map(rounded_up),
        "Delta": table["delta"].map("{:g}".format),
        "Epsilon if one site colludes": text_column(table, "epsilon_against_one_site", rounded_up),
    }
    caption = f"For one {'' if info.settings.privacy.bounded else 'training '}patient with all their images."
    return ReportTable(
        table, "privacy", f"{caption} The limits say what is outside the guarantee.", pd.DataFrame(shown)
    )


def provenance(info: RunInfo) -> list[str]:
    """Return lines on when, where and with what the run that `info` describes was made."""
    hardware = dict.fromkeys(
        f"{site.device}, {site.precision}, {count(site.threads, 'thread')}" for site in info.sites.values()
    )
    facts = {
        "Started (UTC)": info.started,
        "Sites": "all on one machine" if info.simulated else "provisioned, in separate processes",
        "Hardware at the sites": "; ".join(hardware),
        "Data (SHA-256)": any(site.data_hash for site in info.sites.values()) and info.data_hash,
        "Crop recipe": info.crop_recipe,
        "Run with": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "Report built with": f"fedmolar {__version__}",
        "Wall time": ", ".join(f"{phase} {seconds:,.0f} s" for phase, seconds in info.seconds.items()),
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def settings_table(settings: Settings) -> ReportTable:
    """Return the table of all `settings`, with no path in it."""
    values = ((key, without_paths(key, value)) for key, value in flattened(settings))
    rows = [(key, value if isinstance(value, str) else json.dumps(value)) for key, value in values]
    return ReportTable(
        pd.DataFrame(rows, columns=["setting", "value"]),
        "settings",
        "Every setting, also those that this run had no use for. Methods says what was done.",
        display="folded",
    )


def main_limits(run: RunData) -> list[str]:
    """Return the limits of a `run` that its manuscript must state, the weightiest first."""
    info, settings, test_only = run.info, run.info.settings, run.test_only
    if info.models:
        return applicable(
            info.phantoms and PHANTOMS,
            "A change from a model's own study can come from the patients, the images or the labelling, and these "
            "results do not tell which.",
            "Patients were not matched with those of a model's own study: another image of the same person goes "
            "unnoticed.",
            REVIEWED in info.cautions and REVIEWED,
        )
    return applicable(
        diverged(run.history, run.shown["variant"]) and "Some training failed, so the comparison is incomplete.",
        info.phantoms and PHANTOMS,
        info.released
        and "Noise for privacy lowers the model's AUC, and blurs every test figure. It weighs most in a small study.",
        settings.data.sites and "The sites were dealt from one dataset, so they differ less than real clinics do.",
        not (test_only or settings.split.leave_site_out)
        and "This is internal validation: the test cases come from the sites that trained the models, so results at a "
        "new clinic may be worse.",
        test_only
        and f"Only the results at {listing(sorted(test_only))}, where nothing was trained, are external validation.",
        settings.split.leave_site_out
        and "These results are from sites that trained the models. The supplement has those with each site left out.",
        REVIEWED in info.cautions and REVIEWED,
        info.simulated and "The federation was simulated on one machine, so no data had to stay at a site.",
        *privacy_limits(info)[:1],
    )


def further_limits(run: RunData) -> list[str]:
    """Return the limits of a `run` that only its supplement states."""
    shown, trained = run.settings, not run.info.models
    chose_penalty = (
        not learner_of(shown.model).in_rounds and len(shown.strategy.penalties) > 1 and not shown.privacy.epsilon
    )
    return applicable(
        trained
        and shown.train.final == "best_validation"
        and "The final weights were chosen on validation data, so every validation figure is optimistic.",
        trained
        and chose_penalty
        and "The regression's penalty was chosen on validation data, so validation figures are a little optimistic.",
        any(variant.privacy.filter != "none" for variant in run.variants.values())
        and "A privacy filter was used, but no privacy budget was accounted, and none is claimed.",
        *privacy_limits(run.info)[int(trained) :],
    )
