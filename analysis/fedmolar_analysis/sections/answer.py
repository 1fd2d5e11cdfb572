"""The study's answer: a claim on each hypothesis, in the reader's words, and the first screen that gives them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from fedmolar_analysis.evidence.protocol import over_sites
from fedmolar_analysis.plots.forests import Panel, forest
from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import (
    capital,
    count,
    in_prose,
    listing,
    p_value,
    percent,
    sentence,
    sentences,
    with_interval,
)
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import pooled_auc
from fedmolar_analysis.roles import COMBINED, LOCAL, POOLED
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.verdicts import Verdict

HOME, AWAY, POOLING = "local, at its own site", "local, at all sites", "centralized"
# For each rival: the question, and what the federated model is compared with.
_QUESTIONS = {
    HOME: ("Does federated training beat a site's own model at that site?", "each site's own model at that site"),
    AWAY: ("Does it beat the average local model on all sites' cases?", "the average local model on all sites' cases"),
    POOLING: ("Is federated training non-inferior to pooling the data?", "the centralized model"),
}
# For each outcome: the reply, and the verb of a paper's sentence.
_OUTCOMES = {
    "better": ("Yes.", "was better than"),
    "non-inferior": ("Yes.", "was non-inferior to"),
    "worse": ("No, it is worse.", "was worse than"),
    "inferior": ("No, it is inferior.", "was inferior to"),
    "inconclusive": ("Inconclusive.", "was not shown to be better or worse than"),
    "undecided": ("Inconclusive.", "was not shown to be non-inferior to"),
    "not estimable": ("It cannot be tested.", "could not be compared with"),
    "failed": ("No answer, since training failed.", "could not be compared, since training failed, with"),
    "same": ("The two are the same.", "had the same AUC as"),
    "partly": ("On average, but not at every site.", "was better on average, though not at every site, than"),
    "guessing": ("It is ahead of models that may only guess.", "was ahead of"),
}
_MOST_NAMED = 4


class Claim(NamedTuple):
    """What the study shows of the federated model against one rival.

    Attributes:
        rival: `HOME`, `AWAY` or `POOLING`.
        outcome: The verdict's, or a finer one.
        verdict: The test.
        difference: The federated model's AUC minus the rival's.
        tally: A sentence on the single sites or local models behind a mean.
    """

    rival: str
    outcome: str
    verdict: Verdict
    difference: Estimate
    tally: str

    @property
    def against(self) -> str:
        """The rival, in a sentence."""
        return _QUESTIONS[self.rival][1]

    @property
    def clause(self) -> str:
        """What follows "The federated model"."""
        return f"{_OUTCOMES[self.outcome][1]} {self.against}"


def claims(findings: Findings, failed: Collection[str] = ()) -> list[Claim]:
    """Return a claim on each hypothesis that `findings` can test. None is made of arms whose training `failed`."""
    if (found := findings.hypotheses) is None:
        return []
    # A mean can hide sites at which the arm is behind, so they are counted.
    ahead = [lead > 0 for each in found.home_by_site.values() if (lead := each.estimate.value) is not None]
    better, worse = (sum(each.outcome == wanted for each in found.away.values()) for wanted in ("better", "worse"))
    tallies = {
        HOME: f"It was ahead at {sum(ahead) or 'none'} of the {len(ahead)} sites." * (len(ahead) > 1),
        AWAY: f"Singly, it was significantly better than {better or 'none'} of the {len(found.away)} local models"
        + (f", and worse than {worse}." if worse else "."),
        POOLING: "This compares mean AUCs within sites." * found.pooling_within_sites,
    }
    made = []
    for rival, verdict in {HOME: found.home, AWAY: found.away_mean, POOLING: found.pooling}.items():
        if verdict:
            gap, arm = verdict.estimate, findings.shown.roles.centralized if rival == POOLING else LOCAL
            finer = {
                "failed": found.arm in failed or arm in failed,
                "same": verdict.alike
                or (verdict.outcome == "non-inferior" and max(-(gap.low or 0), gap.high or 0) < 0.001),
                "guessing": verdict.outcome == "better" and verdict.at_chance,
                "partly": verdict.outcome == "better" and rival == HOME and not all(ahead),
                "undecided": verdict.outcome == "inconclusive" and rival == POOLING,
            }
            outcome = next((name for name, holds in finer.items() if holds), verdict.outcome)
            turned = Estimate(gap.value and -gap.value, gap.variance, gap.reasons) if rival == POOLING else gap
            made.append(Claim(rival, outcome, verdict, turned, tallies[rival] * (verdict.p is not None)))
    return made


def names_of(findings: Findings) -> dict[str, str]:
    """Return what the manuscript calls each arm and local model of `findings`, the leading arm first.

    A centralized model that equals the federated one shares its name, and has no entry of its own.
    """
    roles = findings.shown.roles
    arms = list(dict.fromkeys([*roles.federated[:1], *(roles.featured if len(roles.arms) > 6 else roles.arms)]))
    kinds = [roles.kind_of(arm) for arm in roles.arms]
    names = {arm: roles.kind_of(arm) for arm in arms}
    names |= {arm: f"{kind} ({arm})" for arm, kind in names.items() if kinds.count(kind) > 1}
    names |= {arm: arm for arm in arms if arm in roles.other}
    if any(claim.rival == POOLING and claim.outcome == "same" for claim in claims(findings)):
        names[arms[0]] += f" = {names.pop(roles.centralized or '')}"
    return names | {model: f"local, {site}" for site, model in roles.local.items()}


def the_model(findings: Findings, arm: str, both: bool = False) -> str:
    """Return an `arm` of `findings` as a noun, such as "the federated model", or `both` it and one that it equals."""
    name, twin, _ = names_of(findings).get(arm, arm).partition(" = ")
    if arm in findings.shown.roles.other and arm != COMBINED:
        return "the model" if len(findings.shown.roles.models) == 1 else f"the model {arm}"
    return f"both the {name} and the centralized model" if twin and both else f"the {name} model"


def arm_aucs(findings: Findings) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Return the test AUCs that `findings` have of the named arms: pooled, and as the mean within sites."""
    evidence = findings.shown
    arms = [arm for arm in names_of(findings) if arm in evidence.roles.arms]
    return (
        {arm: auc for arm in arms if (auc := pooled_auc(evidence, arm)).value is not None},
        {arm: auc for arm in arms if (auc := over_sites(evidence.site_aucs(arm))).value is not None},
    )


def aucs_in_prose(findings: Findings, most: int = _MOST_NAMED) -> str:
    """Return a sentence or two on the test AUCs of at `most` that many arms of `findings`."""
    sample, sites, (pooled, within) = (
        findings.shown.sample("test"),
        dict(findings.shown.by_site("test")),
        arm_aucs(findings),
    )
    cases = f"about {sample.cases:,} held-out patients" if sample.noisy else count(sample.cases, "test case")
    cases += f" from {count(len(sites), 'site')}" * (len(sites) > 1)
    if not (aucs := dict(list((pooled or within).items())[:most])):
        return f"There is no AUC on the {cases}: {sample.auc(*findings.shown.roles.models[:1] or ['']).note}."
    nouns = {arm: the_model(findings, arm, both=True) for arm in aucs}
    if len(findings.shown.roles.local) > 1:
        nouns[LOCAL] = "the average local model" if pooled else "the sites' own models"
    weak = [nouns[arm] for arm, auc in aucs.items() if auc.low is not None and auc.low <= 0.5]
    return sentences(
        f"On {cases}, the {'mean ' * (not (pooled and sample.binary))}AUC{' within a site' * (not pooled)} was "
        f"{listing(f'{in_prose(auc)} for {nouns[arm]}' for arm, auc in aucs.items())}.",
        not sample.binary and (note := next(iter(aucs.values())).note) and sentence(note),
        weak and f"That is not shown to beat chance{f' for {listing(weak)}' * (len(aucs) > len(weak))}.",
        pooled
        and sample.ranked_cases < sample.cases
        and f"It covers only the {sample.ranked_cases:,} with histograms.",
    )


def calls_in_prose(findings: Findings, model: str | None = None) -> str:
    """Return a sentence on the cases that a `model` of `findings`, or else the leading one, calls rightly, or ""."""
    model = model or findings.shown.roles.leader
    rows = findings.metrics.where(split="test", site=POOLED, model=model).rows[findings.shown]
    if not model or not rows or (cells := rows[0]).get("tp") is None:
        return ""
    negative, positive = findings.endpoint.names
    kinds = (("found", cells["tp"], cells["fn"], positive), ("cleared", cells["tn"], cells["fp"], negative))
    calls = listing(
        f"{verb} {percent(right / (right + wrong))} of the {name} cases"
        + f" ({right:,} of {right + wrong:,})" * (not findings.shown.sample("test").noisy)
        for verb, right, wrong, name in kinds
        if right + wrong
    )
    return f"At its threshold, {the_model(findings, model)} {calls}."


def answer_blocks(findings: Findings, failed: Collection[str] = ()) -> list[Block]:
    """Return the answer that `findings` give to the study's question, knowing the arms whose training `failed`."""
    evidence, roles = findings.shown, findings.shown.roles
    if findings.entries and not findings.ranked:
        return [Paragraph("Every variant leaves a site out. The results at those sites are in the supplement.")]
    if not evidence.sample("test").cases:
        return [
            Paragraph(
                "No site shared test results, so there is no answer. A site withholds them if a class has too few "
                "cases.",
                kind="answer",
            )
        ]
    made, withheld = claims(findings, failed), evidence.withheld("test")
    overview = sentences(
        roles.primary in failed and "The federated training failed, so its figures say nothing about the method.",
        aucs_in_prose(findings, 1 if made else _MOST_NAMED),
        roles.primary not in failed and calls_in_prose(findings),
        withheld
        and f"Left out of these results: {listing(withheld)}, with {listing(dict.fromkeys(withheld.values()))}.",
    )
    return [
        Paragraph(overview, kind="answer"),
        *([_reply(each, findings.options.margin) for each in made] if roles.primary else _plain_comparisons(findings)),
        *_figure(findings, made),
    ]


def _reply(claim: Claim, margin: float) -> Paragraph:
    against = f", against a margin of {margin:g}" if claim.rival == POOLING else ""
    text = sentences(
        claim.outcome not in ("same", "failed")
        and f"Difference in AUC: {in_prose(claim.difference, signed=True)}{against}.",
        claim.rival == HOME and claim.outcome != "failed" and claim.tally,
    )
    return Paragraph(text, f"{_QUESTIONS[claim.rival][0]} {_OUTCOMES[claim.outcome][0]}", "answer")


def conclusion(findings: Findings, failed: Collection[str]) -> str:
    """Return what a paper may conclude from `findings`, knowing the arms whose training `failed`."""
    made, primary = claims(findings, failed), findings.shown.roles.primary
    if primary in failed:
        return "The federated training failed, so nothing can be concluded about it."
    if not made or not primary:
        pooled, within = arm_aucs(findings)
        return sentences(
            *(
                f"{capital(the_model(findings, arm))} {'did' if (auc.low or 0) > 0.5 else 'was not shown to do'} "
                "better than chance."
                for arm, auc in list((pooled or within).items())[:_MOST_NAMED]
            ),
            primary
            and ("What the sites sent does" if findings.shown.sample("test").noisy else "These results do")
            + " not show whether local or centralized training would do better.",
        )
    by_outcome = groupby(made, key=lambda claim: _OUTCOMES[claim.outcome][1])
    clauses = (f"{verb} {listing(claim.against for claim in own)}" for verb, own in by_outcome)
    return f"{capital(the_model(findings, primary))} {'. It '.join(clauses)}."


def _figure(findings: Findings, made: list[Claim]) -> Iterator[Figure]:
    evidence, names, (pooled, within) = findings.shown, names_of(findings), arm_aucs(findings)
    aucs: Mapping[str, Estimate] = pooled if len(pooled) >= len(within) else within
    local = (
        map(evidence.sample("test").auc, evidence.roles.local.values())
        if aucs is pooled
        else evidence.site_aucs(LOCAL).values()
    )
    left = Panel(
        "AUC, pooled test set" if aucs is pooled else "Mean AUC within sites",
        {names[arm]: {arm: auc} for arm, auc in aucs.items()},
        ticks={LOCAL: [auc.value for auc in local]},
    )
    gaps = {
        claim.rival: {evidence.roles.primary or "": claim.difference}
        for claim in made
        if claim.outcome not in ("same", "failed")
    }
    right = Panel("Federated minus each, in AUC", gaps, True, {POOLING: -findings.options.margin})
    caption = sentences(
        "Test AUCs with 95% confidence intervals; 0.5 is guessing and 1 is perfect.",
        LOCAL in aucs and len(evidence.roles.local) > 1 and "Ticks are single local models.",
        gaps and "On the right, values above zero favour federated training.",
        POOLING in gaps and "The dashed line is the margin of non-inferiority.",
    )
    if len(aucs) > 1 or (aucs and gaps):
        yield Figure(forest(Palette(evidence.roles.models), left, right), "answer", caption)


def p_in_prose(p: float) -> str:
    """Return "p = 0.0123" or "p < 0.0001" for this `p`."""
    return f"p = {p_value(p)}".replace("= <", "< ")


def _plain_comparisons(findings: Findings) -> list[Paragraph]:
    """With no federated arm there is no hypothesis, only pairs."""
    test = "obuchowski" if findings.shown.sample("test").patients_repeat else "delong"
    pairs = findings.comparisons.where(lambda row, _: row["p"] is not None, test=test, site=POOLED).shown
    if len(pairs) > _MOST_NAMED:
        return [
            Paragraph(
                f"{pairs['significant'].sum()} of {len(pairs)} pairs of models differ after Bonferroni correction.",
                kind="answer",
            )
        ]
    return [
        Paragraph(
            f"The first minus the second was {with_interval(pair.difference, pair.low, pair.high, True)}".replace(
                "(", "(95% CI "
            )
            + f"; {p_in_prose(pair.p)}, α = {pair.alpha:.3g}.",
            f"Do {pair.first} and {pair.second} differ in AUC? {'Yes.' if pair.significant else 'Inconclusive.'}",
            "answer",
        )
        for pair in pairs.itertuples()
    ]
