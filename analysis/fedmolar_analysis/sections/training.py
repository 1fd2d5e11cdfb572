"""How training went: each arm's curves (the paper's Figure 3), and what the server saw of each site."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import starmap

import pandas as pd

from fedmolar_analysis.plots.matrix import similarity_figure
from fedmolar_analysis.plots.training import PANELS, signals_figure, training_curves
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable
from fedmolar_analysis.render.style import Palette, arm_of
from fedmolar_analysis.render.wording import listing, number, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.monitoring import MIN_SITES, TRAINING, absences, flag_sites, site_summaries
from fedmolar_analysis.roles import LOCAL, Roles, training_order

_DEVIATIONS = {
    "validation_auc": "the model ranks its cases worse than chance, by validation AUC",
    "cosine_to_others": "its updates agree less with the others', by cosine",
    "first_epoch_loss": "the shared model fits its training data worse, by loss",
    "input_shift": "its images look different to the network, by input shift",
    "update_norm": "its updates are larger, by norm",
}


def training_blocks(findings: Findings, history: pd.DataFrame, roles: Roles) -> list[Figure]:
    """Return the curves of the models with these `roles`, from the `history` of the training that `findings` show."""
    if history.empty:
        return []
    history = history.assign(arm=history["model"].map(arm_of))
    present = set(history["arm"])
    rows = {arm: [arm] for arm in (LOCAL, roles.primary, roles.centralized) if arm is not None and arm in present}
    if others := sorted(present - set(rows)):
        rows["other arms" if len(others) > 1 else others[0]] = others
    caption = sentences(
        "Training curves on shared axes. Thin lines are sites, and thick lines their unweighted mean. A federated "
        "model is validated after each aggregation. Accuracy is at a probability of 0.5; test data plays no part.",
        findings.best and f"These are of {findings.example.name}.",
    )
    return [Figure(training_curves(history, rows, Palette([*roles.models, *present])), "training-curves", caption)]


def alerts(signals: pd.DataFrame) -> list[str]:
    """Return a sentence for each site that the rounds' `signals` flag, and for each that a round went without."""
    return [*starmap(_flag_sentence, flag_sites(signals).items()), *_absence_sentences(signals)]


def monitoring_blocks(signals: pd.DataFrame, similarity: pd.DataFrame) -> list[Block]:
    """Return the sites' `signals` in each round of a federated arm, and the `similarity` of their updates."""
    if signals.empty:
        return []
    trainings = list(signals[TRAINING].drop_duplicates().itertuples(index=False, name=None))
    shown = min(trainings, key=_priority)
    name = _training_name(*shown) if len(trainings) > 1 else shown[0]
    flagged, summaries = list(flag_sites(signals)), site_summaries(signals)
    caption = (
        f"What the server saw of each site in {name}. Validation figures are taken after each aggregation, "
        "accuracy at a probability of 0.5. Loss and accuracy also depend on a site's share of positive cases, "
        "and the update norm on its number of cases."
    )
    blocks = [
        *_flag_blocks(flagged, signals),
        Figure(signals_figure(_of(signals, shown), flagged), "monitoring-signals", caption),
    ]
    if len(similarity) and len(pairs := _of(similarity, shown).dropna(subset="cosine")):
        caption = (
            f"Cosine between the updates of each pair of sites in {name}. Below zero, they pull against each other."
        )
        blocks.append(Figure(similarity_figure(pairs), "monitoring-similarity", caption))
    caption = f"Each site's signals in {name}: mean (standard deviation) across rounds."
    return [
        *blocks,
        ReportTable(summaries, "monitoring-sites", caption, _readable(_of(summaries, shown)), "folded"),
        ReportTable(signals, "monitoring-rounds", "Each site's signals in every round.", display="file"),
    ]


def _priority(training: tuple[str, str, int, int]) -> tuple[object, ...]:
    model, variant, fold, seed = training
    return *training_order(variant, 0, 0), model != "fedavg", model, fold, seed


def _of(table: pd.DataFrame, training: tuple[str, str, int, int]) -> pd.DataFrame:
    return table[(table[TRAINING] == pd.Series(training, index=TRAINING)).all(axis="columns")]


def _flag_blocks(flagged: list[str], signals: pd.DataFrame) -> list[Block]:
    absent = absences(signals).rename(columns={"note": "cause"})
    text = sentences(
        "A flag is a reason to ask the site, not proof of a fault. It changed no training."
        if flagged
        else "No site was flagged. Monitoring sees gross faults only, and may miss a subtle one.",
        signals["site"].nunique() < MIN_SITES
        and f"With fewer than {MIN_SITES} sites there is no usual range to compare a site with, so the only check was "
        "whether the federated model does clearly worse than chance at one site while it works at the others.",
        absent.empty and "Every site that was asked for an update sent one, and none was rejected.",
    )
    return [
        *(Paragraph(alert, kind="warning") for alert in alerts(signals)),
        Paragraph(text),
        *([ReportTable(absent, "absences", "Missing and rejected updates.", display="folded")] if len(absent) else []),
    ]


def _readable(summaries: pd.DataFrame) -> pd.DataFrame:
    columns = {"site": list(summaries["site"]), "updates": list(summaries["updates"])}
    for signal, title in PANELS.items():
        columns[title.lower()] = [
            number(mean) + ("" if pd.isna(sd) else f" ({number(sd)})")
            for mean, sd in zip(summaries[signal], summaries[f"{signal}_sd"], strict=True)
        ]
    return pd.DataFrame(columns)


def _flag_sentence(site: str, deviations: list[tuple[str, float, float]]) -> str:
    found = (
        f"{_DEVIATIONS[signal]} ({number(own, 2)} against {number(others, 2)})" for signal, own, others in deviations
    )
    return f"{site} stands apart from the median of the other sites: {listing(found)}."


def _absence_sentences(signals: pd.DataFrame) -> Iterator[str]:
    several = len(signals[TRAINING].drop_duplicates()) > 1
    for (site, status), rows in absences(signals).groupby(["site", "status"], sort=False):
        places = []
        for key, part in rows.groupby(TRAINING, sort=False):
            rounds = f"round{'s' if len(part) > 1 else ''} {listing(part['round'])}"
            places.append(f"{rounds} of {_training_name(*key) if several else key[0]}")
        what = f"{site} was missing from" if status == "missing" else f"The update from {site} was rejected in"
        causes = listing(dict.fromkeys(note.rstrip(".") for note in rows["note"] if note), most=3)
        yield f"{what} {listing(places, most=3)}{f': {causes}' if causes else ''}."


def _training_name(model: str, variant: str, fold: int, seed: int) -> str:
    return f"{model} ({'' if variant == 'default' else f'variant {variant}, '}fold {fold}, seed {seed})"
