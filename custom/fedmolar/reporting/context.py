"""What a reader must know about a run besides its results: exclusions, provenance and limits."""

from __future__ import annotations

import json

import pandas as pd

from fedmolar import __version__
from fedmolar.reporting.cohort import cohort_of, flow_of
from fedmolar.reporting.privacy import guarantees, privacy_limits, rounded_up, withholds_training_cases
from fedmolar.reporting.run_data import RunData
from fedmolar.settings.loading import flattened
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.evidence.predictions import SPLITS
from fedmolar_analysis.render.document import Block, Bullets, Heading, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import count, listing
from fedmolar_analysis.sections.data_flow import data_blocks

NOT_A_DEVICE = "This is a research tool, not a medical device. Its models must not guide the care of a patient."
LABEL_IS_OVERLAP = (
    "The label is overlap as seen on a panoramic radiograph. It is not contact with the canal on CBCT, nor injury to "
    "the nerve."
)
PHANTOMS = (
    "These results come from phantoms, drawn by code. They show that the software works and say nothing about patients."
)


def data_section(run: RunData) -> Section:
    info = run.info
    withheld = withheld_counts(run)
    blocks = [*case_counts(run), *flow_of(run, withheld), *cohort_of(run), Heading("Exclusions and checks")]
    if withheld:
        blocks.insert(1, Paragraph(withheld, kind="warning"))
    blocks.append(Paragraph(_exclusions(run)))
    blocks += [Paragraph(warning, "Warning.", "warning") for warning in info.warnings]
    return Section("Data", [*blocks, *([Bullets(info.notes)] if info.notes else [])])


def case_counts(run: RunData) -> list[Block]:
    """A sentence on the cases and their split, then their tables."""
    return data_blocks(run.cases, run.info.classes, run.shown["fold"], len(run.info.settings.split.chosen_folds))


def withheld_counts(run: RunData) -> str:
    """A sentence on the sites whose counts are missing for some split, or ""."""
    # A site's own report names its images, and has all of them.
    if withholds_training_cases(run.info) and (run.split is None or run.split["image"].eq("").all()):
        return "These counts are incomplete: under differential privacy, sites do not count their training cases."
    if run.split is not None:
        return ""
    cases, test_only = run.cases, run.test_only
    sent = set(zip(cases.get("site", ()), cases.get("split", ()), strict=True))
    sites = [
        site
        for site in run.info.sites
        if any((site, split) not in sent for split in (["test"] if site in test_only else SPLITS))
    ]
    return f"These counts are incomplete: {listing(sites)} sent none for one or more splits." if sites else ""


def _exclusions(run: RunData) -> str:
    if (tested := run.findings.example.sample("test").per_case) is None:
        return "Sites shared no single cases. What each one sent, and what it withheld, is listed below."
    cases = run.cases
    planned = cases.assign(n=cases.get("n", 1)).query("split == 'test'").groupby("site")["n"].sum()
    scored = tested.table["site"].value_counts()
    missing = planned.sub(scored, fill_value=0).loc[lambda gap: gap > 0]
    if len(missing):
        return f"{count(int(missing.sum()), 'test case')} at {listing(missing.index)} had no scores and were excluded."
    return "No test case was excluded from the analysis. Cases left out before the manifest was written are not known."


def privacy_section(run: RunData) -> Section:
    table = pd.DataFrame(guarantees(run.info))
    if table.empty:
        return Section("Differential privacy", [])
    shown = {
        **{"Covers": table["covers"], "Models": table["models"]},
        **{"Epsilon": table["epsilon"].map(rounded_up), "Delta": table["delta"].map("{:g}".format)},
    }
    if table["epsilon_against_one_site"].notna().all():
        shown["Epsilon if one site colludes"] = table["epsilon_against_one_site"].map(rounded_up)
    caption = "For one training patient with all their images. Limits, below, says what is outside the guarantee."
    return Section("Differential privacy", [ReportTable(table, "privacy", caption, pd.DataFrame(shown))])


def provenance_section(run: RunData) -> Section:
    info = run.info
    hardware = dict.fromkeys(
        f"{site.device}, {site.precision}, {count(site.threads, 'thread')}" for site in info.sites.values()
    )
    facts = {
        "Started (UTC)": info.started,
        "Sites": "simulated on one machine" if info.simulated else "provisioned, in separate processes",
        "Hardware at the sites": "; ".join(hardware),
        "Data (SHA-256)": info.data_hash,
        "Crop recipe": info.crop_recipe,
        "Trained with": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "Report built with": f"fedmolar {__version__}",
        "Wall time": ", ".join(f"{phase} {seconds:,.0f} s" for phase, seconds in info.seconds.items()),
    }
    settings = [
        (key, value if isinstance(value, str) else json.dumps(value)) for key, value in flattened(info.settings)
    ]
    caption = "Every setting, also those that this run had no use for. Methods says what was done."
    blocks: list[Block] = [
        Bullets([f"{name}: {value}" for name, value in facts.items() if value]),
        ReportTable(pd.DataFrame(settings, columns=["setting", "value"]), "settings", caption, display="folded"),
    ]
    return Section("Provenance", blocks)


def run_limits(run: RunData) -> list[str]:
    """The limits that follow from the run's data and settings."""
    info, settings = run.info, run.info.settings
    filters = any(variant.privacy.filter != "none" for variant in run.variants.values())
    limits = [
        (info.phantoms, PHANTOMS),
        (info.classes == MOLAR_CLASSES, LABEL_IS_OVERLAP),
        (settings.data.sites, "The sites were dealt from one dataset, so they differ less than real clinics do."),
        (
            info.simulated,
            "The federation was simulated on one machine, so it shows nothing of real networks or of data staying at "
            "its site.",
        ),
        (
            not run.test_only and not settings.split.leave_site_out,
            "Test cases come from the sites that gave the training data. This is internal validation.",
        ),
        (
            run.test_only,
            f"No model was trained at {listing(sorted(run.test_only))}, so the results there are external validation.",
        ),
        (
            run.test_only and info.sites.keys() - run.test_only,
            "The results at the sites that trained are internal validation, and pooled results mix the two kinds.",
        ),
        (
            run.settings.train.final == "best_validation",
            "The final weights were chosen on validation data, so every validation figure is optimistic.",
        ),
        (
            run.settings.model.frozen and len(run.settings.strategy.penalties) > 1 and not run.settings.privacy.epsilon,
            "The regression's penalty was chosen on validation data, so validation figures are a little optimistic.",
        ),
        (filters, "A privacy filter was used, but no privacy budget was accounted, and none is claimed."),
        *((True, limit) for limit in privacy_limits(info)),
        (True, NOT_A_DEVICE),
    ]
    return [text for applies, text in limits if applies]
