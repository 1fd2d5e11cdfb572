"""The report's section on monitoring."""

from __future__ import annotations

import pandas as pd

from fedmolar_analysis.monitoring.figures import PANELS, signals_figure, similarity_figure
from fedmolar_analysis.monitoring.flags import MIN_SITES, Flag, flag_sites
from fedmolar_analysis.monitoring.signals import (
    TRAINING,
    absence_sentences,
    absences,
    round_signals,
    site_summaries,
    training_name,
)
from fedmolar_analysis.render.document import Block, Bullets, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import number
from fedmolar_analysis.roles import training_order

TITLE = "Monitoring"


def alerts(history: pd.DataFrame | None, updates: pd.DataFrame | None) -> list[str]:
    """One sentence for each flagged site, and for each site that a round went without."""
    flags = [flag.sentence for flag in flag_sites(history, updates)]
    return [*flags, *absence_sentences(round_signals(history, updates))]


def monitoring_section(
    history: pd.DataFrame | None, updates: pd.DataFrame | None, similarity: pd.DataFrame | None
) -> Section:
    signals = round_signals(history, updates)
    if signals.empty:
        return Section(TITLE, [])
    trainings = list(signals[TRAINING].drop_duplicates().itertuples(index=False, name=None))
    shown = min(trainings, key=_priority)
    name = training_name(*shown) if len(trainings) > 1 else shown[0]
    flags, summaries = flag_sites(history, updates), site_summaries(signals)
    blocks = [*_flag_blocks(flags, signals["site"].nunique()), *_absence_blocks(signals)]
    blocks.append(
        Figure(
            signals_figure(_of(signals, shown), [flag.site for flag in flags]),
            "monitoring-signals",
            f"What the server saw of each site in {name}. Validation figures are taken after each aggregation, "
            "accuracy at a probability of 0.5. Loss and accuracy also depend on a site's share of positive cases, "
            "and the update norm on its number of cases.",
        )
    )
    pairs = None if similarity is None else _of(similarity, shown).dropna(subset="cosine")
    if pairs is not None and not pairs.empty:
        caption = (
            f"Cosine between the updates of each pair of sites in {name}. Below zero, they pull against each other."
        )
        blocks.append(Figure(similarity_figure(pairs), "monitoring-similarity", caption))
    caption = f"Each site's signals in {name}: mean (standard deviation) across rounds."
    blocks.append(ReportTable(summaries, "monitoring-sites", caption, _readable(_of(summaries, shown)), "folded"))
    blocks.append(ReportTable(signals, "monitoring-rounds", "Each site's signals in every round.", display="file"))
    return Section(TITLE, blocks)


def _priority(training: tuple[str, str, int, int]) -> tuple[object, ...]:
    model, variant, fold, seed = training
    return *training_order(variant, 0, 0), model != "fedavg", model, fold, seed


def _of(table: pd.DataFrame, training: tuple[str, str, int, int]) -> pd.DataFrame:
    return table[(table[TRAINING] == pd.Series(training, index=TRAINING)).all(axis="columns")]


def _flag_blocks(flags: list[Flag], sites: int) -> list[Block]:
    blocks: list[Block] = [Paragraph(flag.sentence, "Unusual site.", "warning") for flag in flags]
    if flags:
        blocks.append(Paragraph("A flag is a reason to ask the site, not proof of a fault. It changed no training."))
    else:
        blocks.append(Paragraph("No site was flagged. Monitoring sees gross faults only, and may miss a subtle one."))
    if sites < MIN_SITES:
        text = (
            f"With fewer than {MIN_SITES} sites there is no usual range to compare a site with, so the only check was "
            "whether the federated model does clearly worse than chance at one site while it works at the others."
        )
        blocks.append(Paragraph(text, kind="note"))
    return blocks


def _absence_blocks(signals: pd.DataFrame) -> list[Block]:
    absent = absences(signals)
    if absent.empty:
        return [Paragraph("Every site that was asked for an update sent one, and none was rejected.")]
    return [
        Paragraph("Some rounds went ahead without a site.", kind="warning"),
        Bullets(list(absence_sentences(signals))),
        ReportTable(
            absent.rename(columns={"note": "cause"}), "absences", "Missing and rejected updates.", display="folded"
        ),
    ]


def _readable(summaries: pd.DataFrame) -> pd.DataFrame:
    columns = {"site": list(summaries["site"]), "updates": list(summaries["updates"])}
    for signal, title in PANELS.items():
        pairs = zip(summaries[signal], summaries[f"{signal}_sd"], strict=True)
        columns[title.lower()] = [number(mean) + ("" if pd.isna(sd) else f" ({number(sd)})") for mean, sd in pairs]
    return pd.DataFrame(columns)
