"""The report's words and abbreviations, explained for a clinician. A term is listed when the report uses it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fedmolar_analysis.render.document import Paragraph, ReportTable, Section
from fedmolar_analysis.sections.references import prose

TITLE = "Terms"
# Each term with the pattern that shows it to be in use, and its meaning.
_TERMS = {
    "Arm": (r"\b[Aa]rms?\b", "One way of training. The arms are compared on the same test cases."),
    "Local": (r"\b[Ll]ocal\b", "Trained on one site's cases alone. The model local:NAME is that of the site NAME."),
    "Centralized": (r"\b[Cc]entralized\b", "Trained on all sites' cases, gathered in one place."),
    "Federated": (r"\b[Ff]ederated\b", "Trained by the sites together, without sending their images."),
    "exact": (
        r"\bfor exact\b|\bExact federation\b",
        "A federated arm. It leaves a ready-made image network (the encoder) as it is, and fits only a logistic "
        "regression (the head) to what that network sees.",
    ),
    "fedavg": (r"\bfedavg\b", "A federated arm. Each site trains a copy of the network, and the copies are averaged."),
    "At home, away": (
        r"\b[Aa]t home\b.*\baway\b",
        "At home, a local model is tested on its own site's cases. Away, it is tested on those of all sites.",
    ),
    "Training, validation and test cases": (
        r"\bvalidation (data|cases)\b",
        "A model learns from the training cases. The validation cases serve to make choices, such as its threshold. "
        "The test cases serve only to measure it.",
    ),
    "Pooled test set": (r"\b[Pp]ooled test set\b", "The test cases of all sites together."),
    "Fold": (
        r"\b[Ff]olds?\b",
        "One split of the cases for training, validation and testing. Each fold has its own models. Folds are "
        "numbered from 0.",
    ),
    "Seed": (r"\b[Ss]eeds?\b", "The number that fixes the random draws, so that they can be repeated."),
    "Variant": (r"\b[Vv]ariants?\b", "The same study with some settings changed."),
    "AUC": (
        r"\bAUCs?\b",
        "The area under the receiver operating characteristic (ROC) curve: the chance that a positive case gets a "
        "higher score than a negative one. Guessing gives 0.5, and a perfect model 1.",
    ),
    "95% CI": (
        r"\b95% CI\b",
        "The 95% confidence interval: the true values that fit these test cases. Where it is clustered by patient, it "
        "allows for one patient's cases being alike.",
    ),
    "Non-inferior": (r"\b[Nn]on-inferior", "Shown to be worse by less than the margin, if it is worse at all."),
    "p and α": (
        "α",
        "A difference is significant when its p is below α. With several tests, Bonferroni's correction divides an α "
        "of 0.05 by the number of tests in their family.",
    ),
    "80% power": (r"80% power", "A study of that size would reach a verdict four times in five."),
    "Threshold": (
        r"\b[Tt]hresholds?\b",
        "The cut-off. A case is called positive when the model's output is at or above it.",
    ),
    "Pos./neg.": (r"Pos\./neg\.", "The numbers of cases that are positive and negative by their labels."),
    "Sensitivity, specificity": (
        r"\bSpecificity\b",
        "The share of positive cases that are called positive, and of negative cases that are called negative.",
    ),
    "Acc., Bal. acc., F1, J": (
        r"Bal\. acc\.",
        "Accuracy is the share of all calls that are right. Balanced accuracy is the mean of sensitivity and "
        "specificity, F1 the harmonic mean of sensitivity and PPV, and Youden's J is sensitivity plus specificity, "
        "less one. Each is 1 at best.",
    ),
    "Calibration": (
        r"\bPlatt\b",
        "A model is calibrated if, of the cases that it gives a probability of 0.3, about 30% are positive. Platt "
        "scaling adjusts the probabilities to that end, and keeps the order of the cases.",
    ),
    "Brier score, ECE": (
        r"\bECE\b",
        "The mean squared error of the probabilities, and their expected calibration error: the mean gap between the "
        "predicted and the observed share of positive cases. Both are 0 at best.",
    ),
    "Net benefit": (
        r"\b[Nn]et benefit\b",
        "The share of all cases that are rightly referred, less a penalty for those referred needlessly. To refer "
        "from a risk of 10% is to accept nine needless referrals for one that was needed.",
    ),
    "CBCT": (r"\bCBCT\b", "Cone-beam computed tomography."),
}


def terms_section(sections: Sequence[Section]) -> Section:
    tables = (block for section in sections for block in section.blocks if isinstance(block, ReportTable))
    headings = [str(name) for table in tables if table.shown is not None for name in table.shown]
    text = " ".join([*prose(sections), *headings])
    used = [Paragraph(meaning, f"{term}:") for term, (sign, meaning) in _TERMS.items() if re.search(sign, text)]
    return Section(TITLE, used)
