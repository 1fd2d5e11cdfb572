"""The first screen: the study's question answered in plain sentences, above one figure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fedmolar_analysis.evidence.protocol import over_sites
from fedmolar_analysis.plots.forests import answer_figure
from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import (
    applicable,
    cases_in_round_figures,
    count,
    folds_and_seeds,
    in_prose,
    listing,
    number,
    p_value,
    percent,
    sentence,
    sentences,
)
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.hypotheses import Hypotheses
from fedmolar_analysis.results.metrics import pooled_auc, prevalence_auc
from fedmolar_analysis.results.rows import Row
from fedmolar_analysis.roles import DEFAULT, FEDERATED_KINDS, LOCAL, POOLED, Roles
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.verdicts import Verdict
from fedmolar_analysis.task import Endpoint

_NOTHING_SHARED = (
    "No site shared test results, so there is no answer. A site withholds them when it has too few test cases of a "
    "class; a larger test share (a lower split.folds) gives it more."
)
_ANSWERS = {
    **dict.fromkeys(["better", "non-inferior"], "Yes."),
    "worse": "No, it is worse.",
    "inferior": "No, it is inferior.",
    "inconclusive": "Inconclusive.",
    "not estimable": "It cannot be tested.",
}
_MOST_NAMED = 4
# From this AUC of the site alone, the pooled AUC is no longer given by itself.
_TELLING_SITES = 0.55


def answer_blocks(findings: Findings) -> list[Block]:
    """Return the answer that `findings` give to the study's question."""
    evidence, found = findings.shown, findings.hypotheses
    if findings.entries and not findings.ranked:
        return [Paragraph("Every variant leaves a site out. The results are in the section on those sites.")]
    if not evidence.sample("test").cases:
        return [Paragraph(_NOTHING_SHARED, kind="answer")]
    pooled = {arm: pooled_auc(evidence, arm) for arm in evidence.roles.arms}
    within = {arm: over_sites(evidence.site_aucs(arm)) for arm in evidence.roles.arms}
    blocks: list[Block] = [Paragraph(sentences(_overview(findings, pooled, within), _choice(findings)))]
    blocks += _verdicts(findings, found) if found else _plain_comparisons(findings)
    blocks += _at_threshold(findings)
    if withheld := evidence.withheld("test"):
        text = f"Left out of these results: {listing(withheld)}, with {listing(dict.fromkeys(withheld.values()))}."
        blocks.append(Paragraph(text, kind="warning"))
    return [*blocks, *_figure(findings, _known(pooled), _known(within))]


def _figure(findings: Findings, pooled: Mapping[str, Estimate], within: Mapping[str, Estimate]) -> list[Figure]:
    evidence, found = findings.shown, findings.hypotheses
    title, aucs, local = "Mean within sites", within, list(evidence.site_aucs(LOCAL).values())
    if len(pooled) >= len(within):
        title, aucs, local = (
            "Pooled test set",
            pooled,
            [*map(evidence.sample("test").auc, evidence.roles.local.values())],
        )
    if not aucs:
        return []
    verdicts = [each for each in (found.home, found.away_mean, found.pooling) if each] if found else []
    caption = sentences(
        "Test AUCs with 95% confidence intervals.",
        found and verdicts and f"In the right panel, values above zero favour {found.arm}.",
        any(each.estimate.low is None for each in verdicts) and "A hollow point has no interval.",
    )
    figure = answer_figure(title, aucs, local, found, findings.options.margin, Palette(evidence.roles.models))
    return [Figure(figure, "answer", caption)]


def calls_in_prose(cells: Row, endpoint: Endpoint) -> str:
    """Return what a model with the counts in `cells` does with the cases of each class, to follow its name."""
    kinds = (
        ("finds", cells["tp"], cells["fn"], endpoint.positive),
        ("clears", cells["tn"], cells["fp"], endpoint.negative),
    )
    return listing(
        f"{verb} {right:,} of the {right + wrong:,} {name} cases ({percent(right / (right + wrong))})"
        for verb, right, wrong, name in kinds
        if right + wrong
    )


def _at_threshold(findings: Findings) -> list[Paragraph]:
    """A clinician asks how many cases would be missed, which an AUC does not say."""
    evidence = findings.shown
    model = evidence.roles.primary or evidence.roles.centralized
    rows = findings.metrics.where(split="test", site=POOLED, model=model).rows[evidence]
    if not rows or rows[0]["tp"] is None:
        return []
    seed = f" with seed {min(best.by_seed)}" if (best := findings.best) and len(best.by_seed) > 1 else ""
    return [Paragraph(f"At its threshold, {model}{seed} {calls_in_prose(rows[0], findings.endpoint)}.")]


def _known(aucs: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return {arm: auc for arm, auc in aucs.items() if auc.value is not None}


def _overview(findings: Findings, pooled: Mapping[str, Estimate], within: Mapping[str, Estimate]) -> str:
    evidence, sample = findings.shown, findings.shown.sample("test")
    sites, best = len(list(evidence.by_site("test"))), findings.best
    repeats = best and folds_and_seeds(best.folds, len(best.by_seed))
    cases = count(sample.cases, "test case") + (f" from {count(sites, 'site')}" if sites else "")
    cases += f" ({sample.positives:,} {findings.endpoint.positive})" + (f", over {repeats}" if repeats else "")
    overall = _listed(evidence.roles, _known(pooled), "the average local model")
    at_home = _listed(evidence.roles, _known(within), "the sites' own models")
    if not overall and not at_home:
        return f"There is no AUC on the {cases}: {next((auc.note for auc in pooled.values()), '')}."
    aucs = pooled if overall else within
    weak = [arm for arm in evidence.roles.shared[:2] if (low := aucs[arm].low) is not None and low <= 0.5]
    partial, baseline = overall and sample.ranked_cases < sample.cases, prevalence_auc(evidence) or 0
    telling = overall and at_home and sites > 1 and baseline >= _TELLING_SITES
    both = overall and at_home and (telling or partial or _known(within).keys() - _known(pooled).keys())
    return sentences(
        f"On {cases}, the {'AUC' if overall else 'mean AUC within a site'} was {overall or at_home}.",
        weak and f"So {listing(weak)} {'is' if len(weak) == 1 else 'are'} not shown to beat chance.",
        partial and f"The pooled AUC covers only the {sample.ranked_cases:,} with histograms.",
        telling
        and f"Knowing only a case's site gives an AUC of {number(baseline)}, which can flatter a pooled figure.",
        both and f"Within a site, the mean AUC was {at_home}.",
    )


def _listed(roles: Roles, aucs: Mapping[str, Estimate], local: str) -> str:
    """Arms with the same figures share them. A name such as exact does not say what kind of arm it is."""
    names = {LOCAL: local} | {arm: f"{arm} (federated)" for arm in roles.federated if "fed" not in arm}
    alike: dict[str, list[str]] = {}
    for arm in roles.featured if len(roles.arms) > _MOST_NAMED else roles.arms:
        if arm in aucs:
            alike.setdefault(in_prose(aucs[arm]), []).append(names.get(arm, arm))
    return listing(f"{auc} for {'both ' * (len(own) == 2)}{listing(own)}" for auc, own in alike.items())


def _choice(findings: Findings) -> str:
    """Which of several variants and arms the answer is about, and why."""
    if (best := findings.best) is None:
        return ""
    rivals = [
        each for each in findings.ranked if each.kind in FEDERATED_KINDS and each.personalised == best.personalised
    ]
    kind = "personalised" if best.personalised else "single-model federated"
    chosen, blind = (
        len(rivals) > 1 and best.validation.value is not None,
        len(rivals) > 1 and best.validation.value is None,
    )
    return sentences(
        best.variant != DEFAULT and f"This is the variant {best.variant}.",
        blind and f"With no validation data to choose by, {best.name} stands for {len(rivals)} entries.",
        chosen and f"Of {len(rivals)} {kind} entries, {rivals[0].name} did best on validation data.",
        chosen and rivals[0] is not best and f"The answer stays about {best.name}, as the study declared.",
        *(
            f"The {each.arm} arm is that of the variant {each.variant}."
            for each in findings.lineup
            if each.variant != best.variant
        ),
    )


def _verdicts(findings: Findings, found: Hypotheses) -> list[Paragraph]:
    roles = findings.shown.roles
    answers = [
        found.home and _at_home(found, found.home),
        found.away_mean and _away(found, found.away_mean),
        found.pooling and _against_pooling(found, found.pooling, findings.options.margin),
    ]
    absent = [name for name, arm in (("local", roles.local), ("centralized", roles.centralized)) if not arm]
    unknown = roles.local and not found.away_mean and len(findings.shown.sites) > 1
    remarks = applicable(
        unknown and "How local models do away from home is not known: that needs them scored on a pooled test set.",
        absent and f"There is no {' or '.join(absent)} model to compare {found.arm} with.",
        found.arm in roles.personalised
        and f"{found.arm} is personalised: each site's cases are scored by its own model.",
    )
    return [*filter(None, answers), *map(Paragraph, remarks)]


def _answer(question: str, verdict: Verdict, what: str, remark: str = "", behind_is_worse: bool = True) -> Paragraph:
    """`what` leads up to the estimate, and `remark` follows it in the same sentence."""
    estimate, lead = verdict.estimate, _ANSWERS[verdict.outcome]
    if verdict.alike:
        text = f"{what} zero. The two rank the cases alike, so there is no difference to test."
        return Paragraph(text, f"{question} The two are the same.", "answer")
    text = f"{what} {in_prose(estimate, signed=True)}{remark}."
    if estimate.note and estimate.low is not None:
        text += f" ({sentence(estimate.note)})"
    if verdict.at_chance:
        ahead = verdict.outcome == "better"
        text += (
            f" But {verdict.at_chance} is not shown to beat chance, "
            f"so {'that lead' if ahead else 'this'} says little about the method."
        )
        lead = "It is ahead of models that may only guess." if ahead else lead
    elif verdict.cases_needed:
        size = cases_in_round_figures(verdict.cases_needed)
        result = "show it to be worse" if behind_is_worse and (estimate.value or 0) < 0 else "decide it"
        text += f" If that is the true value, {size} test cases would {result} (80% power)."
    elif verdict.outcome == "inconclusive":
        text += f" {verdict.note.capitalize()}, so a larger test set is unlikely to give a yes."
    return Paragraph(text, f"{question} {lead}", "answer")


def _at_home(found: Hypotheses, mean: Verdict) -> Paragraph:
    """A mean can hide sites at which the arm is behind, so they are counted."""
    question = f"Is {found.arm} better than local training at home?"
    what = "Against each site's own model on that site's test cases, the mean difference in AUC was"
    answer = _answer(question, mean, what)
    gaps = [gap for each in found.home_by_site.values() if (gap := each.estimate.value) is not None]
    if len(gaps) < 2 or mean.p is None:
        return answer
    ahead = sum(gap > 0 for gap in gaps)
    on_average = mean.outcome == "better" and ahead < len(gaps) and not mean.at_chance
    lead = f"{question} On average, but not at every site." if on_average else answer.lead
    return Paragraph(f"{answer.text} It was ahead at {ahead} of the {len(gaps)} sites.", lead, "answer")


def _away(found: Hypotheses, mean: Verdict) -> Paragraph:
    outcomes = [verdict.outcome for verdict in found.away.values()]
    total, better, worse = len(outcomes), outcomes.count("better"), outcomes.count("worse")
    question = "Is it better than local models away from home?"
    answer = _answer(question, mean, "On the pooled test set, its difference from their mean AUC was")
    if mean.p is None:
        return answer
    counted = f"significantly better than {better} of the" if better else "not significantly better than any of the"
    counted = "significantly better than each of the" if better == total else counted
    text = f"{answer.text} Tested singly, with Bonferroni correction, it was {counted} {total}"
    text += f", and was worse than {worse}." if worse else "."
    if mean.outcome in ("better", "worse") and outcomes.count(mean.outcome) < total and not mean.at_chance:
        return Paragraph(text, f"{question} {mean.outcome.capitalize()} than their average.", "answer")
    return replace(answer, text=text)


def _against_pooling(found: Hypotheses, verdict: Verdict, margin: float) -> Paragraph:
    low, high, remark = verdict.low, verdict.high, ""
    if low is not None and high is not None:
        where = "the upper limit is below" if high < margin else "the interval includes"
        remark = f"; {'the whole interval is above' if low > margin else where} the margin of {margin:g}"
        if max(high, -low) < 0.001:
            remark += ". The two are practically the same"
        elif 0 < low <= margin:
            remark += ". It excludes zero, so centralized is significantly ahead"
    what = f"{'Within sites, c' if found.pooling_within_sites else 'C'}entralized minus {found.arm} was"
    return _answer("Is it non-inferior to centralized training?", verdict, what, remark, behind_is_worse=False)


def _plain_comparisons(findings: Findings) -> list[Paragraph]:
    """With no federated arm there is no hypothesis, only pairs."""
    test = "obuchowski" if findings.shown.sample("test").patients_repeat else "delong"
    pairs = findings.comparisons.where(lambda row, _: row["p"] is not None, test=test, site=POOLED).shown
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
