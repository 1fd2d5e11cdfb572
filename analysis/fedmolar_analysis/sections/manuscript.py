"""The manuscript's abstract, its one table of results with their prose, and what to do next."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import pandas as pd

from fedmolar_analysis.render.document import Block, Paragraph, ReportTable
from fedmolar_analysis.render.wording import (
    Wording,
    capital,
    cases_in_round_figures,
    in_prose,
    listing,
    number,
    sentence,
    sentences,
)
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import prevalence_auc
from fedmolar_analysis.results.rows import Row, difference_cells, estimate_cells, to_frame
from fedmolar_analysis.roles import DEFAULT, FEDERATED_KINDS, LOCAL, POOLED
from fedmolar_analysis.sections import answer
from fedmolar_analysis.sections.answer import AWAY, HOME, POOLING, Claim
from fedmolar_analysis.sections.columns import interval_column
from fedmolar_analysis.sections.data import cases_in_prose, one_fold
from fedmolar_analysis.stats.estimates import Estimate

# From this AUC of the site alone, the pooled AUC is no longer given by itself.
_TELLING_SITES = 0.55
VALIDATE = Paragraph(
    "Test the model, with its threshold fixed, on patients of a clinic that took no part (fedmolar validate).",
    "Validate at a new site.",
)
COMPLETE = Paragraph(
    "Add the introduction, the ethics approval, eligibility and the imaging devices, and check the references.",
    "Complete this draft.",
    see=("checklist",),
)


def task_in_prose(findings: Findings, wording: Wording) -> str:
    """Return what the models of `findings` do, in the user's or the field's `wording`, or else by its classes."""
    names, kind = findings.task.classes, "grades" if findings.task.ordered else "classes"
    plain = f"{names[1]} from {names[0]}" if findings.task.binary else f"the {kind} {listing(names, len(names))} apart"
    return wording.task.strip().rstrip(".") or f"telling {plain}"


def kinds_of_training(findings: Findings) -> list[str]:
    """Return which of federated, local and centralized training `findings` have."""
    return [kind for kind in ("federated", "local", "centralized") if getattr(findings.shown.roles, kind)]


def abstract_blocks(
    findings: Findings, wording: Wording, cases: pd.DataFrame, design: str, conclusion: str, failed: Collection[str]
) -> list[Paragraph]:
    """Return the structured abstract, or nothing for a study without results.

    Args:
        findings: The results.
        wording: It has the task.
        cases: As for `counts_blocks`.
        design: A sentence or two on what was trained and tested.
        conclusion: Another on what follows.
        failed: The arms whose training failed.
    """
    if not findings.shown.sample("test").cases:
        return []
    kinds = kinds_of_training(findings)
    subject = (
        f"{listing(kinds)} training"
        if kinds
        else "classifiers"
        if len(findings.shown.roles.models) > 1
        else "a classifier"
    )
    parts = {
        "Objective.": f"To {'validate' if findings.shown.frozen else 'compare' if kinds[1:] else 'evaluate'} {subject} "
        f"for one task: {task_in_prose(findings, wording)}.",
        "Methods.": sentences(cases_in_prose(findings, cases), design),
        "Results.": sentences(
            failed and f"Training failed for {listing(answer.the_model(findings, arm) for arm in sorted(failed))}.",
            answer.aucs_in_prose(findings),
            findings.shown.roles.leader not in failed and answer.calls_in_prose(findings),
        ),
        "Conclusions.": conclusion,
    }
    return [Paragraph(text, lead) for lead, text in parts.items() if text]


def result_blocks(findings: Findings, failed: Collection[str] = ()) -> list[Block]:
    """Return the results of `findings` in prose and in one table, knowing the arms whose training `failed`."""
    if not findings.shown.sample("test").cases or (findings.entries and not findings.ranked):
        return []
    evidence, roles, made = findings.shown, findings.shown.roles, answer.claims(findings, failed)
    pooled, within = answer.arm_aucs(findings)
    leader, baseline = next(iter(pooled), ""), prevalence_auc(evidence) or 0
    absent = [name for name, arm in (("local", roles.local), ("centralized", roles.centralized)) if not arm]
    discrimination = sentences(
        _choice(findings),
        answer.aucs_in_prose(findings, 1),
        len(evidence.sites) > 1 and leader in within and f"Within a site, the mean AUC was {in_prose(within[leader])}.",
        leader
        and baseline >= _TELLING_SITES
        and f"Knowing only a case's site gives an AUC of {number(baseline)}, which can flatter a pooled figure.",
    )
    comparisons = sentences(
        *(
            _in_prose(claim, "It" if place else capital(answer.the_model(findings, roles.primary or "")))
            for place, claim in enumerate(made)
            if roles.primary not in failed
        ),
        roles.primary in failed and "The federated training failed, so nothing can be compared with it.",
        not roles.primary and "No model is known to be federated, so federated training was not tested.",
        roles.primary and absent and f"There was no {' or '.join(absent)} model to compare it with.",
        roles.local
        and made
        and AWAY not in [claim.rival for claim in made]
        and len(evidence.sites) > 1
        and "Local models were not scored at other sites.",
        roles.primary in roles.personalised and "It is personalised: each site's cases are scored by its own model.",
    )
    return [
        Paragraph(discrimination, "Discrimination.", see=("results", "roc-pooled")),
        *_table(findings, made, failed),
        *[Paragraph(comparisons, "Comparisons.", see=("answer", "forest-by-site"))]
        * (not evidence.sample("test").noisy),
    ]


def _in_prose(claim: Claim, subject: str) -> str:
    verdict, gap = claim.verdict, claim.difference
    if claim.outcome in ("same", "failed"):
        return f"{subject} {claim.clause}{', to within 0.001' * (claim.outcome == 'same')}."
    p = f"; {answer.p_in_prose(verdict.p)}" if verdict.p is not None and claim.rival != POOLING else ""
    return sentences(
        f"{subject} {claim.clause}, with a difference in AUC of {in_prose(gap, signed=True).removesuffix(')')}{p}).",
        claim.tally,
        gap.low is not None and gap.note and sentence(gap.note),
        claim.outcome == "non-inferior"
        and (gap.high or 0) < 0
        and "Yet the centralized model was significantly ahead.",
        verdict.at_chance and "But one of the two is not shown to beat chance, so this says little about the method.",
    )


def _choice(findings: Findings) -> str:
    """Which of several variants and arms the answer is about, and why."""
    if (best := findings.best) is None:
        return ""
    rivals = [one for one in findings.ranked if one.kind in FEDERATED_KINDS and one.personalised == best.personalised]
    kind, chosen = "personalised" if best.personalised else "single-model federated", best.validation.value is not None
    return sentences(
        best.variant != DEFAULT and f"These results are those of the variant {best.variant}.",
        rivals[1:]
        and not chosen
        and f"With no validation data to choose by, {best.name} stands for {len(rivals)} entries.",
        rivals[1:] and chosen and f"Of {len(rivals)} {kind} entries, {rivals[0].name} did best on validation data.",
        rivals[1:]
        and chosen
        and rivals[0] is not best
        and f"The answer stays about {best.name}, as the study declared.",
        *(
            f"The {each.arm} arm is that of the variant {each.variant}."
            for each in findings.lineup
            if each.variant != best.variant
        ),
    )


def _rows(findings: Findings, made: list[Claim], failed: Collection[str]) -> Iterator[Row]:
    evidence, names, (pooled, within) = findings.shown, answer.names_of(findings), answer.arm_aucs(findings)
    tested, gaps = findings.metrics.where(split="test", site=POOLED), {each.rival: each.difference for each in made}
    for arm in (arm for arm in names if arm in pooled | within):
        for name in [names[arm]] if arm != LOCAL else [HOME, AWAY] if len(evidence.sites) != 1 else [HOME]:
            overall = pooled.get(arm) if name != HOME else None
            at_sites = within.get(arm) if name != AWAY and (len(evidence.sites) > 1 or not overall) else None
            cells = next(iter(tested.where(model=arm).rows[evidence]), {})
            if overall or at_sites:
                yield {
                    "name": name,
                    "model": arm,
                    **estimate_cells("auc", overall or Estimate(None)),
                    **estimate_cells("mean_within_site_auc", at_sites or Estimate(None)),
                    **{
                        rate + end: cells.get(rate + end)
                        for rate in ("sensitivity", "specificity")
                        for end in ("", "_low", "_high")
                    },
                    **difference_cells(gaps.get(name, Estimate(None))),
                    "site_alone_auc": prevalence_auc(evidence),
                    "note": (
                        "its training failed" * (arm in failed),
                        "the mean over the sites' models" * (arm == LOCAL and len(evidence.roles.local) > 1),
                    ),
                }


def _table(findings: Findings, made: list[Claim], failed: Collection[str]) -> Iterator[ReportTable]:
    if len(table := to_frame(_rows(findings, made, failed))):
        shown = {
            "Model": table["name"].map(capital),
            "AUC, pooled": interval_column(table, "auc"),
            "AUC, mean within sites": interval_column(table, "mean_within_site_auc"),
            **{name.capitalize(): interval_column(table, name, 2) for name in ("sensitivity", "specificity")},
            "note": table["note"],
        }
        yield ReportTable(table, "results", "Results on the test cases, with 95% intervals.", pd.DataFrame(shown))


def first_steps(findings: Findings, cases: pd.DataFrame, failed: Collection[str], phantoms: bool) -> list[Paragraph]:
    """Return what must be done before the study can be relied on, the most pressing first.

    Args:
        findings: The results.
        cases: As for `counts_blocks`.
        failed: The arms whose training failed.
        phantoms: Whether the images were drawn by code.
    """
    tested, made, (pooled, within) = (
        findings.shown.sample("test").cases,
        answer.claims(findings, failed),
        answer.arm_aucs(findings),
    )
    leader, everyone = (
        next(iter((pooled or within).values()), Estimate(None)),
        int(one_fold(findings, cases)["n"].sum()),
    )
    unsettled = [
        f"{cases_in_round_figures(needed)} test cases would "
        + (
            "show it to be worse than"
            if claim.rival != POOLING and (claim.difference.value or 0) < 0
            else "settle the comparison with"
        )
        + f" {claim.against}"
        for claim in made
        if claim.outcome in ("inconclusive", "undecided") and (needed := claim.verdict.cases_needed)
    ]
    more = (
        everyone > tested
        and "case" in cases
        and "validation" in findings.shown.splits
        and not findings.shown.frozen
        and f"Cross-validation would test all {everyone:,}."
    )
    steps = {
        "Repeat the failed training.": failed and "A lower learning rate is the usual remedy.",
        "Use real images.": phantoms and "Run the same study on labelled images of patients.",
        "Add patients.": findings.shown.sample("test").noisy
        and "The noise does not grow with their number, so more at each hospital help both the model and its test.",
        "Test on more cases.": (
            sentences(f"If the observed differences are true, {listing(unsettled)} (80% power).", more)
            if unsettled
            else (leader.low or 0) <= 0.5
            and not (failed or findings.shown.sample("test").noisy)
            and sentences("These do not show that a model beats chance; check the labels too.", more)
        ),
        "Try another federated method.": any(
            claim.outcome in ("worse", "inferior")
            or (claim.outcome == "undecided" and not claim.verdict.cases_needed and not claim.verdict.at_chance)
            for claim in made
        )
        and "This one fell behind, and a larger test set is unlikely to change that.",
    }
    return [Paragraph(text, lead) for lead, text in steps.items() if text and isinstance(text, str)]


def name_blocks(findings: Findings) -> list[Paragraph]:
    """Return the key from the manuscript's names for the models of `findings` to those of the tables and files."""
    roles = findings.shown.roles
    pairs = listing(
        (f"{arm} is {roles.kind_of(arm)}" for arm in roles.shared if roles.kind_of(arm) not in ("other", arm)), 20
    )
    return [Paragraph(f"Here and in the files, models go by the names of their arms: {pairs}.")] if pairs else []
