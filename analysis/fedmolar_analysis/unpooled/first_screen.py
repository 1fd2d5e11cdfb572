"""The study's question, answered from what the sites sent."""

from __future__ import annotations

from dataclasses import replace

from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.wording import count, in_prose, listing
from fedmolar_analysis.roles import LOCAL
from fedmolar_analysis.sections.answer import against_pooling, answer_paragraph
from fedmolar_analysis.stats.estimates import ALPHA
from fedmolar_analysis.stats.verdicts import non_inferiority, superiority
from fedmolar_analysis.unpooled.evidence import Evidence
from fedmolar_analysis.unpooled.figures import site_forest

MOST_SITES_ON_FIRST_SCREEN = 8
NOTHING_SHARED = (
    "No site shared test results, so there is no answer. A site withholds them when it has too few test cases of a "
    "class; a larger test share (a lower split.folds) gives it more."
)


def featured_arms(evidence: Evidence) -> list[str]:
    roles = evidence.roles
    return [arm for arm in roles.arms if arm in (roles.centralized, roles.primary, LOCAL)]


def answer_blocks(evidence: Evidence, margin: float) -> list[Block]:
    sites, arm = list(evidence.summaries["test"]), evidence.roles.primary
    if not sites:
        return [Paragraph(NOTHING_SHARED, kind="answer")]
    blocks: list[Block] = [_overview(evidence)]
    if arm is not None:
        blocks += [_at_home(evidence, arm), *_away(evidence, arm), _pooling(evidence, arm, margin)]
    if personalised := sorted(evidence.roles.personalised):
        blocks.append(Paragraph(f"For {listing(personalised)}, each site's cases were scored by its own model."))
    if withheld := evidence.withheld["test"]:
        text = f"Left out of these results: {listing(withheld)}, with {listing(dict.fromkeys(withheld.values()))}."
        blocks.append(Paragraph(text, kind="warning"))
    figure = site_forest(evidence, featured_arms(evidence), sites if len(sites) <= MOST_SITES_ON_FIRST_SCREEN else [])
    caption = "Test AUCs with 95% confidence intervals. A local model is scored at its own site."
    return [*blocks, Figure(figure, "answer", caption)]


def _overview(evidence: Evidence) -> Paragraph:
    sites, pooled, arm = evidence.summaries["test"], evidence.pooled, evidence.roles.primary
    means = []
    for each in featured_arms(evidence):
        scored = len(evidence.aucs(each))
        where = f" (at {count(scored, 'site')})" if scored < len(sites) else ""
        means.append(f"{in_prose(evidence.mean_auc(each))} for {'the local models' if each == LOCAL else each}{where}")
    positives = sum(summary.positives for summary in sites.values())
    text = (
        f"On {count(evidence.test_cases, 'test case')} ({positives:,} positive) that stayed at "
        f"{count(len(sites), 'site')}, the mean AUC within a site was {listing(means)}."
    )
    if pooled is not None and arm in pooled.models:
        where = "all of them" if pooled.cases == evidence.test_cases else f"the {pooled.cases:,} with histograms"
        text += f" Pooled over {where}, {arm} had an AUC of {in_prose(pooled.auc(arm))}."
    return Paragraph(text)


def _at_home(evidence: Evidence, arm: str) -> Paragraph:
    by_site = evidence.differences(arm, LOCAL)
    if not by_site:
        return Paragraph(f"No site shared results for a local model, so there is none to compare {arm} with.")
    cases = sum(evidence.summaries["test"][site].cases for site in by_site)
    verdict = superiority(evidence.mean_difference(arm, LOCAL), cases)
    ahead = sum(each.value is not None and each.value > 1e-12 for each in by_site.values())
    text = (
        f"Against each site's own model on that site's test cases, the mean difference in AUC was "
        f"{in_prose(verdict.estimate, signed=True)}. It was ahead at {ahead} of {count(len(by_site), 'site')}."
    )
    if verdict.estimate.note and verdict.low is not None:
        text += f" ({verdict.estimate.note}.)"
    return answer_paragraph(f"Is {arm} better than local training at home?", verdict, text)


def _away(evidence: Evidence, arm: str) -> list[Paragraph]:
    pooled = evidence.pooled
    travellers = [model for model in evidence.roles.local.values() if pooled and model in pooled.models]
    if pooled is None or not travellers or len(pooled.sites) < 2:
        text = "How local models do away from home is not known: that needs histograms, and sites that share a model."
        return [Paragraph(text, kind="note")] if evidence.roles.local else []
    verdicts = [
        superiority(evidence.pooled_difference(arm, model), pooled.cases, ALPHA / len(travellers))
        for model in travellers
    ]
    outcomes = [verdict.outcome for verdict in verdicts]
    text = (
        f"On the pooled test set, after Bonferroni correction, {arm} beat {outcomes.count('better')} of the "
        f"{count(len(travellers), 'local model')} that sites shared, and lost to {outcomes.count('worse')}."
    )
    if set(outcomes) == {"not estimable"}:
        text = f"It cannot be tested: {verdicts[0].note}."
    return [Paragraph(text, "Is it better than local models away from home?", "answer")]


def _pooling(evidence: Evidence, arm: str, margin: float) -> Paragraph:
    centralized = evidence.roles.centralized
    if centralized is None:
        return Paragraph("No images were pooled, so there is no centralized model to compare with.", kind="note")
    gap, cases, basis = evidence.mean_difference(centralized, arm), evidence.test_cases, "the mean AUC within sites"
    if evidence.pooled is not None and (overall := evidence.pooled_difference(centralized, arm)).variance is not None:
        gap, cases, basis = overall, evidence.pooled.cases, "the pooled AUC"
    paragraph = against_pooling(arm, non_inferiority(gap, margin, cases), margin)
    return replace(paragraph, text=f"{paragraph.text} This compares {basis}.")
