"""The statistical methods as used on these predictions, and the limits that follow from them."""

from __future__ import annotations

from collections.abc import Sequence

from fedmolar_analysis.options import THRESHOLD_DATA, AnalysisOptions
from fedmolar_analysis.render.document import Bullets, Paragraph
from fedmolar_analysis.render.wording import Wording, applicable, count, listing, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.hypotheses import Hypotheses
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
    """Return the paragraph on the statistical methods behind `findings`."""
    evidence, found = findings.shown, findings.hypotheses
    variance = "DeLong's variance (DeLong et al., 1988)"
    if any(sample.patients_repeat for sample in (evidence.sample("test"), *dict(evidence.by_site("test")).values())):
        variance = "a variance for clustered data (Obuchowski, 1997), with the patient as the cluster"
    splits = listing(dict.fromkeys(row["split"] for row in findings.comparisons.where(test="wilcoxon").rows[evidence]))
    text = sentences(
        "Discrimination was measured by the area under the ROC curve (AUC) on held-out test cases.",
        f"Its 95% intervals and two-sided paired z tests used {variance}.",
        "An AUC's interval was formed on the logit scale with a t quantile, or by the score method at an AUC of 0 or "
        "1 (Newcombe, 2006). A difference had Wald's interval.",
        evidence.method,
        findings.best
        and "AUCs were averaged over folds and seeds, with each case counted once in the variance. Variants and arms "
        "were ranked on validation data.",
        found and _hypothesis_methods(found, findings.options.margin),
        splits
        and f"Arms were also compared across the sites' {splits} AUCs by exact Wilcoxon signed-rank tests (Wilcoxon, "
        "1945) with Bonferroni correction, and the differences were checked for normality (Shapiro and Wilk, 1965).",
        _operating_point_methods(findings),
    )
    return [Paragraph(text, "Statistics.")]


def _hypothesis_methods(found: Hypotheses, margin: float) -> str:
    return sentences(
        found.home
        and f"At home, {found.arm} was compared with each site's own model on that site's test cases, and the "
        "differences were averaged with equal weights.",
        found.away
        and "Away, it was compared with each local model on the pooled test set, with Bonferroni correction for "
        f"{count(len(found.away), 'comparison')}, and with their mean AUC.",
        found.pooling
        and "Non-inferiority was declared if the upper limit of the two-sided 95% interval for centralized minus "
        f"{found.arm} was below {margin:g}; this primary comparison was not corrected.",
    )


def _operating_point_methods(findings: Findings) -> str:
    evidence, options, models = findings.shown, findings.options, findings.shown.roles.models
    per_case, data = evidence.sample("test").per_case, THRESHOLD_DATA[options.threshold_data]
    chosen = not evidence.frozen and any(evidence.threshold(model).by_fold for model in models)
    fitted = not evidence.frozen and any(
        fit.slope is not None for model in models for fit in evidence.platt(model).values()
    )
    own = ", that of its own site for a local model" if evidence.roles.local else ""
    clustered = ", on the effective sample size where patients repeat (Rao and Scott, 1992)" if per_case else ""
    return sentences(
        evidence.frozen
        and "Each model kept the threshold and calibration in its file; neither was fitted on these cases.",
        chosen and f"Each model's threshold {threshold_rule(options)} on {data} data{own}.",
        chosen and options.threshold_rule in _RULES and "J is sensitivity plus specificity, less one (Youden, 1950).",
        (chosen or evidence.frozen)
        and "Sensitivity, specificity and the positive and negative predictive values have score intervals "
        f"(Wilson, 1927){clustered}.",
        fitted
        and "Probabilities were recalibrated by Platt scaling on validation data (Platt, 1999), shrunk towards no "
        "change (van Houwelingen and le Cessie, 1990).",
        per_case
        and evidence.scale != "rank"
        and "Calibration was assessed by the Brier score (Brier, 1950), the expected calibration error (ECE) over ten "
        "bins of equal width, and the calibration slope and intercept (Van Calster et al., 2019). Clinical "
        "usefulness was assessed by decision curves (Vickers and Elkin, 2006).",
    )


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


def limit_blocks(findings: Findings, wording: Wording, limits: Sequence[str]) -> list[Bullets]:
    """Return the limits that follow from `findings`, those of the label in `wording`, and the study's own `limits`."""
    return [Bullets([*statistical_limits(findings), *wording.limits, *limits])]
