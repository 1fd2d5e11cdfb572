"""The statistical methods as used on these predictions, and the limits that follow from them."""

from __future__ import annotations

from fedmolar_analysis.options import THRESHOLD_DATA, AnalysisOptions
from fedmolar_analysis.render.document import Paragraph
from fedmolar_analysis.render.wording import count, listing
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.roles import home_of

# Below this many test cases of a class, Wald intervals on an AUC cover less often than they claim.
FEW_CASES = 30
_NEAR_PERFECT = 0.95
_RULES = {
    "youden": "maximised Youden's J",
    "mean_j": "maximised the mean of the sites' Youden's J",
    "median_j": "maximised the median of the sites' Youden's J",
    "worst_j": "maximised the lowest of the sites' Youden's J",
}


def threshold_rule(options: AnalysisOptions) -> str:
    """What follows "the threshold" in a sentence."""
    return _RULES.get(options.threshold_rule, f"was the highest with a sensitivity of {100 * options.sensitivity:g}%")


def statistics_paragraph(findings: Findings) -> Paragraph:
    return Paragraph(statistical_methods(findings), "Statistics.")


def statistical_methods(findings: Findings) -> str:
    evidence, options, found = findings.shown, findings.options, findings.hypotheses
    sentences = ["Discrimination was measured by the area under the ROC curve (AUC) on held-out test cases."]
    variance = "DeLong's variance (DeLong et al., 1988)"
    if any(sample.patients_repeat for sample in (evidence.sample("test"), *dict(evidence.by_site("test")).values())):
        variance = "a variance for clustered data (Obuchowski, 1997), with the patient as the cluster"
    sentences.append(f"Its 95% Wald intervals and two-sided paired z tests used {variance}.")
    if evidence.method:
        sentences.append(evidence.method)
    if findings.best:
        sentences.append(
            "AUCs were averaged over folds and seeds, with each case counted once in the variance. Variants and arms "
            "were ranked on validation data."
        )
    if found and found.home:
        sentences.append(
            f"At home, {found.arm} was compared with each site's own model on that site's test cases, and the "
            "differences were averaged with equal weights."
        )
    if found and found.away:
        sentences.append(
            "Away, it was compared with each local model on the pooled test set, with Bonferroni correction for "
            f"{count(len(found.away), 'comparison')}, and with their mean AUC."
        )
    if found and found.pooling:
        sentences.append(
            "Non-inferiority was declared if the upper limit of the two-sided 95% interval for centralized minus "
            f"{found.arm} was below {options.margin:g}; this primary comparison was not corrected."
        )
    if not evidence.frozen and len(rows := findings.comparisons.where(test="wilcoxon").shown):
        sentences.append(
            f"Arms were also compared across the sites' {listing(rows['split'].unique())} AUCs by exact Wilcoxon "
            "signed-rank tests (Wilcoxon, 1945) with Bonferroni correction, and the differences were checked for "
            "normality (Shapiro and Wilk, 1965)."
        )
    return " ".join(sentences + _operating_point_methods(findings))


def _operating_point_methods(findings: Findings) -> list[str]:
    evidence, options, models = findings.shown, findings.options, findings.shown.roles.models
    rule = threshold_rule(options)
    per_case, sentences = evidence.sample("test").per_case, []
    if evidence.frozen:
        sentences.append(
            "Each model kept the threshold and calibration in its file; neither was fitted on these cases."
        )
    elif any(evidence.threshold(model).by_fold for model in models):
        own = ", that of its own site for a local model" if evidence.roles.local else ""
        sentences.append(f"Each model's threshold {rule} on {THRESHOLD_DATA[options.threshold_data]} data{own}.")
        if options.threshold_rule in _RULES:
            sentences.append("J is sensitivity plus specificity, less one (Youden, 1950).")
    if sentences:
        clustered = ", on the effective sample size where patients repeat (Rao and Scott, 1992)" if per_case else ""
        sentences.append(
            "Sensitivity, specificity and the positive and negative predictive values have score intervals "
            f"(Wilson, 1927){clustered}."
        )
    if not evidence.frozen and any(fit.slope is not None for model in models for fit in evidence.platt(model).values()):
        sentences.append("Probabilities were recalibrated by Platt scaling on validation data (Platt, 1999).")
    if per_case and evidence.scale != "rank":
        sentences.append(
            "Calibration was assessed by the Brier score (Brier, 1950), the expected calibration error (ECE) over ten "
            "bins of equal width, and the calibration slope and intercept (Van Calster et al., 2019). Clinical "
            "usefulness was assessed by decision curves (Vickers and Elkin, 2006)."
        )
    return sentences


def statistical_limits(findings: Findings) -> list[str]:
    evidence, pooled, limits = findings.shown, findings.shown.sample("test"), list(findings.shown.limits)
    if evidence.scale == "rank":
        limits.append(
            "Some scores lie outside 0 to 1, so they are not probabilities and only their order is used. There is no "
            "calibration, Brier score or decision curve. If they are logits, call the column logit."
        )
    if not evidence.frozen and len({each.seed for each in findings.trainings}) == 1:
        limits.append(
            "There is one training seed. The intervals describe the sampling of test cases for these trained models, "
            "not how much another training run would differ."
        )
    if (fewest := min(pooled.positives, pooled.cases - pooled.positives)) < FEW_CASES:
        limits.append(
            f"The test set has only {count(fewest, 'case')} of one class, so its intervals may be too narrow."
        )
    limits += _few_for_a_threshold(findings)
    small = [
        site for site, own in evidence.by_site("test") if min(own.positives, own.cases - own.positives) < FEW_CASES
    ]
    if small and len(evidence.sites) > 1:
        limits.append(
            f"There are fewer than {FEW_CASES} test cases of a class at {listing(small, 5)}. Intervals and tests "
            "for a single one of these sites are rough, and tend to be too narrow."
        )
    if any((pooled.auc(model).value or 0) > _NEAR_PERFECT for model in pooled.ranked):
        limits.append(
            f"Some AUCs are above {_NEAR_PERFECT}. So close to 1, intervals and tests rest on a few wrongly ranked "
            "cases, and the intervals tend to be too narrow."
        )
    if len(evidence.sites) > 1:
        limits.append("Sites are treated as fixed: the intervals speak for these sites, not for a new one.")
    if homebound := [model for model in evidence.roles.models if model not in pooled.models]:
        where = "at their own site only" if all(map(home_of, homebound)) else "at some sites only"
        limits.append(f"These models were scored {where}, and have no pooled results: {listing(homebound, 5)}.")
    if personalised := sorted(evidence.roles.personalised):
        limits.append(
            f"A personalised arm ({listing(personalised)}) scores each site's cases with that site's model, so its "
            "pooled results mix several models."
        )
    if not evidence.frozen and "validation" not in evidence.splits:
        limits.append("There are no validation cases, and no threshold or Platt scaling is ever fitted on test cases.")
    return limits


def _few_for_a_threshold(findings: Findings) -> list[str]:
    training = findings.example
    if training.frozen or findings.options.threshold_data != "validation":
        return []
    sample = training.sample("validation")
    if not 0 < (fewest := min(sample.positives, sample.cases - sample.positives)) < FEW_CASES:
        return []
    return [
        f"Thresholds and calibration rest on validation data with only {count(fewest, 'case')} of one class"
        f"{f' in fold {training.fold}' if findings.best and findings.best.folds > 1 else ''}. Other validation cases "
        "could give quite different ones, and the intervals leave that out."
    ]
