"""The statistical methods as used on these predictions, and the limits that follow from them."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar_analysis.evidence.noisy import CROWDED
from fedmolar_analysis.options import THRESHOLD_DATA, AnalysisOptions
from fedmolar_analysis.render.document import Bullets, Paragraph
from fedmolar_analysis.render.wording import Wording, applicable, count, folds_and_seeds, listing, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.roles import home_of

_FEW_CASES = 30
_RULES = {
    "youden": "maximised Youden's J",
    "mean_j": "maximised the mean of the sites' Youden's J",
    "median_j": "maximised the median of the sites' Youden's J",
    "worst_j": "maximised the lowest of the sites' Youden's J",
}


def threshold_rule(options: AnalysisOptions) -> str:
    """Return what follows "the threshold" in a sentence on the rule in `options`."""
    return _RULES.get(options.threshold_rule, f"was the highest with a sensitivity of {100 * options.sensitivity:g}%")


def statistics_blocks(findings: Findings) -> list[Paragraph]:
    """Return the manuscript's paragraph on the statistical methods behind `findings`."""
    evidence, found, options, best = findings.shown, findings.hypotheses, findings.options, findings.best
    samples, repeats = (
        [evidence.sample("test"), *dict(evidence.by_site("test")).values()],
        best and folds_and_seeds(best.folds, len(best.by_seed)),
    )
    variance = (
        "allowed for several cases in a patient (Obuchowski, 1997)"
        if any(sample.patients_repeat for sample in samples)
        else "used DeLong's variance (DeLong et al., 1988)"
    )
    chosen = not (evidence.frozen or samples[0].noisy) and any(
        evidence.threshold(model).by_fold for model in evidence.roles.models
    )
    text = sentences(
        "Discrimination was measured by the area under the ROC curve (AUC)"
        + (f", averaged over {repeats}." if repeats else "."),
        not findings.task.binary
        and "Every AUC is a mean over endpoints: "
        + (
            "each grade and worse against the milder ones." if findings.task.ordered else "each class against the rest."
        ),
        "Its 95% confidence interval (CI) covers both sampling and the added noise."
        if samples[0].noisy
        else f"Its 95% confidence intervals (CI) and paired tests (two-sided, at 5%) {variance}.",
        found and found.home and "Differences from the sites' own models were averaged with equal weights.",
        found and found.away and "Tests against single local models had Bonferroni's correction.",
        found
        and found.pooling
        and f"Non-inferiority required the lower limit of federated minus centralized to exceed −{options.margin:g}.",
        chosen
        and f"Each model's threshold {threshold_rule(options)} on {THRESHOLD_DATA[options.threshold_data]} data.",
        evidence.frozen
        and "Each model kept the threshold and calibration in its file; neither was fitted on these cases.",
        "The supplement has further methods.",
    )
    return [Paragraph(text, "Statistics.")]


def further_statistics_blocks(findings: Findings) -> list[Paragraph]:
    """Return the statistical methods behind `findings` that only the supplement needs."""
    evidence, models, sample = findings.shown, findings.shown.roles.models, findings.shown.sample("test")
    splits = listing(dict.fromkeys(row["split"] for row in findings.comparisons.where(test="wilcoxon").rows[evidence]))
    fits = [fit.slope for model in models for fit in evidence.platt(model).values() if not evidence.frozen]
    clustered = ", on the effective sample size where patients repeat (Rao and Scott, 1992)" * bool(sample.per_case)
    text = sentences(
        "An AUC's interval was formed on the logit scale with a t quantile, or by the score method at an AUC of 0 or "
        "1 (Newcombe, 2006). A difference had Wald's interval. Sensitivity, specificity and the predictive values have "
        f"score intervals (Wilson, 1927){clustered}. J is sensitivity plus specificity, less one (Youden, 1950).",
        evidence.roles.local and "A local model's threshold was chosen at its own site.",
        findings.best
        and "Over folds and seeds, each case counted once in the variance. Variants and arms were ranked on "
        "validation data.",
        splits
        and f"Arms were also compared across the sites' {splits} AUCs by exact Wilcoxon signed-rank tests (Wilcoxon, "
        "1945) with Bonferroni correction, and the differences were checked for normality (Shapiro and Wilk, 1965).",
        any(fits)
        and "Probabilities were recalibrated by Platt scaling on validation data (Platt, 1999), shrunk towards no "
        "change (van Houwelingen and le Cessie, 1990).",
        sample.per_case
        and evidence.scale != "rank"
        and "Calibration was assessed by the Brier score (Brier, 1950), the expected calibration error (ECE) over ten "
        "bins of equal width, and the calibration slope and intercept (Van Calster et al., 2019). Clinical "
        "usefulness was assessed by decision curves (Vickers and Elkin, 2006).",
    )
    return [Paragraph(sentences(not sample.noisy and text, evidence.method), "Statistics.")]


def statistical_limits(findings: Findings) -> list[str]:
    """Return a sentence on each limit that follows from `findings` alone."""
    evidence, trained, personalised = findings.shown, not findings.shown.frozen, findings.shown.roles.personalised
    homebound = [model for model in evidence.roles.models if model not in evidence.sample("test").models]
    where = "at their own site only" if all(map(home_of, homebound)) else "at some sites only"
    return applicable(
        *evidence.limits,
        evidence.scale == "rank"
        and "Some scores lie outside 0 to 1, so they are not probabilities and only their order is used. There is no "
        "calibration, Brier score or decision curve. If they are logits, call the column logit.",
        trained
        and len({each.seed for each in findings.trainings}) == 1
        and "There is one training seed. The intervals describe the sampling of test cases for these trained models, "
        "not how much another training run would differ.",
        trained and findings.options.threshold_data == "validation" and _few_for_a_threshold(findings),
        len(evidence.sites) > 1
        and "Sites are treated as fixed: the intervals speak for these sites, not for a new one.",
        homebound and f"These models were scored {where}, and have no pooled results: {listing(homebound, 5)}.",
        personalised
        and f"A personalised arm ({listing(sorted(personalised))}) scores each site's cases with that site's model, so "
        "its pooled results mix several models.",
        trained
        and "validation" not in evidence.splits
        and not evidence.sample("test").noisy
        and "There are no validation cases, and no threshold or Platt scaling is ever fitted on test cases.",
    )


def _few_for_a_threshold(findings: Findings) -> str:
    trainings = findings.best.trainings if findings.best else [findings.example]
    samples = {each.fold: each.sample("validation") for each in trainings}
    rarer = {fold: min(own.positives, own.cases - own.positives) for fold, own in samples.items() if own.cases}
    if not rarer or not 0 < rarer[fold := min(rarer, key=rarer.__getitem__)] < _FEW_CASES:
        return ""
    return (
        f"Thresholds and calibration rest on validation data with only {count(rarer[fold], 'case')} of one class"
        f"{f' in fold {fold}' if len(samples) > 1 else ''}. Other validation cases could give quite different ones, "
        "and the intervals leave that out."
    )


def limitation_blocks(findings: Findings, wording: Wording, limits: Sequence[str]) -> list[Bullets]:
    """Return the manuscript's limitations: the study's own `limits`, a small test in `findings`, and `wording`'s."""
    rarer = min(
        min(own.positives, own.cases - own.positives)
        for own in (part.sample("test") for part in findings.shown.endpoints)
    )
    few = (
        f"The test had only {'about ' * findings.shown.sample('test').noisy}{count(rarer, 'case')} of one class, "
        "so its results are uncertain."
    )
    doubts = (CROWDED in findings.shown.limits and CROWDED, 0 < rarer < _FEW_CASES and few)
    return [Bullets(applicable(*limits[:1], *doubts, *wording.limits, *limits[1:]))]


def further_limit_blocks(findings: Findings, limits: Sequence[str]) -> list[Bullets]:
    """Return the limits that follow from `findings`, and the study's own lesser `limits`."""
    return [Bullets(items)] if (items := [*statistical_limits(findings), *limits]) else []
