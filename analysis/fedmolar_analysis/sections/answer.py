"""The first screen: the study's question answered in plain sentences, above one figure."""

from __future__ import annotations

from dataclasses import replace

from fedmolar_analysis.plots.forests import answer_figure
from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.wording import count, in_prose, listing, number, p_value
from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.hypotheses import Hypotheses
from fedmolar_analysis.roles import LOCAL
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import AUC_BOUNDS
from fedmolar_analysis.stats.verdicts import Verdict

_ANSWERS = {
    **dict.fromkeys(["better", "non-inferior"], "Yes."),
    "worse": "No, it is worse.",
    "inferior": "No, it is inferior.",
    "inconclusive": "Inconclusive.",
    "not estimable": "It cannot be tested.",
}
_MOST_NAMED = 4


def answer_blocks(findings: Findings, figure_name: str = "answer") -> list[Block]:
    replicate, found, aucs = findings.shown, findings.hypotheses, pooled_aucs(findings.shown)
    blocks: list[Block] = [*answers(findings)]
    if any(auc.value is not None for auc in aucs.values()):
        caption = "Test AUCs with 95% confidence intervals."
        if found and (found.home or found.away_mean or found.pooling):
            caption += f" In the right panel, values above zero favour {found.arm}."
        blocks.append(Figure(answer_figure(replicate, aucs, found, findings.options.margin), figure_name, caption))
    return blocks


def pooled_aucs(replicate: Replicate) -> dict[str, Estimate]:
    """By arm. The local arm's is the mean over its models."""
    pooled = replicate.sample("test")
    aucs = {model: pooled.auc(model) for model in replicate.roles.shared}
    if local := [model for model in replicate.roles.local.values() if model in pooled.scores]:
        aucs[LOCAL] = replace(pooled.contrast(dict.fromkeys(local, 1 / len(local))), bounds=AUC_BOUNDS)
    return aucs


def answers(findings: Findings) -> list[Paragraph]:
    found, roles = findings.hypotheses, findings.shown.roles
    paragraphs = [_overview(findings)]
    if found is None:
        return paragraphs + _plain_comparisons(findings)
    if found.home:
        paragraphs.append(_at_home(found, found.home))
    if found.away_mean:
        paragraphs.append(_away(found, found.away_mean))
    if found.pooling:
        paragraphs.append(against_pooling(found.arm, found.pooling, findings.options.margin))
    if absent := [name for name, arm in (("local", roles.local), ("centralized", roles.centralized)) if not arm]:
        paragraphs.append(Paragraph(f"There is no {' or '.join(absent)} model to compare {found.arm} with."))
    if found.arm in roles.personalised:
        paragraphs.append(Paragraph(f"{found.arm} is personalised: each site's cases are scored by its own model."))
    return paragraphs


def _overview(findings: Findings) -> Paragraph:
    replicate, aucs = findings.shown, pooled_aucs(findings.shown)
    labels = replicate.sample("test").labels
    where = f" from {count(len(list(replicate.by_site('test'))), 'site')}" if replicate.sites else ""
    start = f"{count(len(labels), 'test case')}{where} ({labels.sum():,} {findings.classes[1]})"
    if not any(auc.value is not None for auc in aucs.values()):
        reason = next((auc.note for auc in aucs.values()), "each model was scored only at its own site")
        return Paragraph(f"There is no pooled AUC on the {start}: {reason}.")
    named = findings.featured if len(aucs) > _MOST_NAMED else aucs
    parts = [
        f"{in_prose(aucs[arm])} for {'the average local model' if arm == LOCAL else arm}"
        for arm in named
        if arm in aucs
    ]
    primary = aucs.get(replicate.roles.primary or "")
    at_chance = primary is not None and primary.low is not None and primary.low <= 0.5
    caution = f" So {replicate.roles.primary} is not shown to beat chance." * at_chance
    return Paragraph(f"On {start}, the AUC was {listing(parts)}.{caution}")


def answer_paragraph(question: str, verdict: Verdict, text: str, behind: bool = False) -> Paragraph:
    if verdict.cases_needed:
        # Two significant figures, rounded up: the estimate bears no more.
        step = 10 ** max(0, len(str(verdict.cases_needed)) - 2)
        size = -(-verdict.cases_needed // step) * step
        result = "show it to be worse" if behind else "decide it"
        text += f" If that is the true value, about {size:,} test cases would {result} (80% power)."
    elif verdict.outcome == "inconclusive":
        text += f" {verdict.note.capitalize()}, so a larger test set is unlikely to give a yes."
    return Paragraph(text, f"{question} {_ANSWERS[verdict.outcome]}", "answer")


def _at_home(found: Hypotheses, verdict: Verdict) -> Paragraph:
    text = "Against each site's own model on that site's test cases, the mean difference in AUC was "
    text += f"{in_prose(verdict.estimate, True)}."
    if verdict.estimate.note and verdict.low is not None:
        text += f" ({verdict.estimate.note}.)"
    return answer_paragraph(
        f"Is {found.arm} better than local training at home?", verdict, text, (verdict.estimate.value or 0) < 0
    )


def _away(found: Hypotheses, mean: Verdict) -> Paragraph:
    outcomes = [verdict.outcome for verdict in found.away.values()]
    total, better, worse = len(outcomes), outcomes.count("better"), outcomes.count("worse")
    question = "Is it better than local models away from home?"
    singly = (
        f" Tested singly, with Bonferroni correction, it was significantly better than {better or 'none'} "
        f"of the {total}"
        f"{f' and worse than {worse}' if worse else ''}."
    )
    text = f"On the pooled test set, its difference from their mean AUC was {in_prose(mean.estimate, True)}."
    if mean.outcome in ("better", "worse") and outcomes.count(mean.outcome) < total:
        lead = f"{mean.outcome.capitalize()} than their average."
        return Paragraph(text + singly, f"{question} {lead}", "answer")
    answer = answer_paragraph(question, mean, text, (mean.estimate.value or 0) < 0)
    return replace(answer, text=answer.text + singly * (mean.p is not None))


def against_pooling(arm: str, verdict: Verdict, margin: float) -> Paragraph:
    text = f"Centralized minus {arm} was {in_prose(verdict.estimate, True)}"
    limit = {
        "non-inferior": f"; the upper limit is below the margin of {margin:g}",
        "inferior": f"; the whole interval is above the margin of {margin:g}",
        "inconclusive": f"; the interval includes the margin of {margin:g}",
    }
    text += f"{limit.get(verdict.outcome, '')}."
    if verdict.outcome != "inferior" and (verdict.low or 0) > 0:
        text += " It excludes zero, so centralized is significantly ahead."
    return answer_paragraph("Is it non-inferior to centralized training?", verdict, text)


def _plain_comparisons(findings: Findings) -> list[Paragraph]:
    """With no federated arm there is no hypothesis, only pairs."""
    test = "delong" if findings.shown.sample("test").patients is None else "obuchowski"
    pairs = findings.select(findings.comparisons, test=test).dropna(subset="p")
    paragraphs = []
    if len(pairs) > _MOST_NAMED:
        text = f"{pairs['significant'].sum()} of {len(pairs)} pairs of models differ after Bonferroni correction."
        paragraphs.append(Paragraph(text, kind="answer"))
    for pair in pairs.itertuples() if len(pairs) <= _MOST_NAMED else ():
        difference, low, high = (number(value, signed=True) for value in (pair.difference, pair.low, pair.high))
        p = p_value(pair.p).replace("<", "< ") if pair.p < 0.0001 else f"= {p_value(pair.p)}"
        text = f"The first minus the second was {difference} (95% CI {low} to {high}; p {p}, α = {pair.alpha:.3g})."
        lead = f"Do {pair.first} and {pair.second} differ in AUC? {'Yes.' if pair.significant else 'Inconclusive.'}"
        paragraphs.append(Paragraph(text, lead, "answer"))
    note = "No model is known to be federated, so federated training is not tested against local or centralized."
    return [*paragraphs, Paragraph(note, kind="note")]
