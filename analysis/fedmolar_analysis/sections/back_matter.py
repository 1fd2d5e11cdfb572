"""What a reader looks up: the terms and references that a report uses, and a draft checklist for its authors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fedmolar_analysis.render.document import (
    Block,
    Bullets,
    Paragraph,
    ReportTable,
    Section,
    blocks_in,
    numbered,
)
from fedmolar_analysis.render.wording import Wording, heading_of, sentences

# One work a line.
_WORKS = """
Abadi M, Chu A, Goodfellow I, et al. Deep learning with differential privacy. Proceedings of ACM CCS. 2016:308–318.
Adebayo J, Gilmer J, Muelly M, et al. Sanity checks for saliency maps. Proceedings of NeurIPS. 2018.
Bonawitz K, Ivanov V, Kreuter B, et al. Practical secure aggregation for privacy-preserving machine learning. \
Proceedings of ACM CCS. 2017:1175–1191.
Brier GW. Verification of forecasts expressed in terms of probability. Mon Weather Rev. 1950;78:1–3.
Cardoso MJ, Li W, Brown R, et al. MONAI: an open-source framework for deep learning in healthcare. \
arXiv:2211.02701. 2022.
Chang K, Balachandar N, Lam C, et al. Distributed deep learning networks among institutions for medical imaging. \
J Am Med Inform Assoc. 2018;25:945–954.
Cohen J. A coefficient of agreement for nominal scales. Educ Psychol Meas. 1960;20:37–46.
Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance for reporting clinical prediction \
models that use regression or machine learning methods. BMJ. 2024;385:e078378.
DeLong ER, DeLong DM, Clarke-Pearson DL. Comparing the areas under two or more correlated receiver operating \
characteristic curves: a nonparametric approach. Biometrics. 1988;44:837–845.
Fleiss JL, Cohen J, Everitt BS. Large sample standard errors of kappa and weighted kappa. Psychol Bull. 1969;72:323–327.
He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. Proceedings of CVPR. 2016:770–778.
Hodges JL, Lehmann EL. Estimates of location based on rank tests. Ann Math Stat. 1963;34:598–611.
Holm S. A simple sequentially rejective multiple test procedure. Scand J Stat. 1979;6:65–70.
Hsu TMH, Qi H, Brown M. Measuring the effects of non-identical data distribution for federated visual classification. \
arXiv:1909.06335. 2019.
Karimireddy SP, Kale S, Mohri M, et al. SCAFFOLD: stochastic controlled averaging for federated learning. \
Proceedings of ICML. 2020.
Li T, Sahu AK, Zaheer M, et al. Federated optimization in heterogeneous networks. Proceedings of MLSys. 2020.
Li T, Hu S, Beirami A, Smith V. Ditto: fair and robust federated learning through personalization. \
Proceedings of ICML. 2021a.
Li X, Jiang M, Zhang X, et al. FedBN: federated learning on non-IID features via local batch normalization. \
Proceedings of ICLR. 2021b.
Liu DC, Nocedal J. On the limited memory BFGS method for large scale optimization. Math Program. 1989;45:503–528.
Loshchilov I, Hutter F. Decoupled weight decay regularization. Proceedings of ICLR. 2019.
McMahan B, Moore E, Ramage D, et al. Communication-efficient learning of deep networks from decentralized data. \
Proceedings of AISTATS. 2017.
Newcombe RG. Confidence intervals for an effect size measure based on the Mann-Whitney statistic. Part 2: asymptotic \
methods and evaluation. Stat Med. 2006;25:559–573.
Obuchowski NA. Nonparametric analysis of clustered ROC curve data. Biometrics. 1997;53:567–578.
Oquab M, Darcet T, Moutakanni T, et al. DINOv2: learning robust visual features without supervision. \
arXiv:2304.07193. 2023.
Paszke A, Gross S, Massa F, et al. PyTorch: an imperative style, high-performance deep learning library. \
Proceedings of NeurIPS. 2019.
Platt JC. Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods. \
Advances in Large Margin Classifiers. 1999:61–74.
Rao JNK, Scott AJ. A simple method for the analysis of clustered binary data. Biometrics. 1992;48:577–585.
Reddi S, Charles Z, Zaheer M, et al. Adaptive federated optimization. Proceedings of ICLR. 2021.
Roth HR, Cheng Y, Wen Y, et al. NVIDIA FLARE: federated learning from simulation to real-world. arXiv:2210.13291. 2022.
Selvaraju RR, Cogswell M, Das A, et al. Grad-CAM: visual explanations from deep networks via gradient-based \
localization. Proceedings of ICCV. 2017:618–626.
Shapiro SS, Wilk MB. An analysis of variance test for normality (complete samples). Biometrika. 1965;52:591–611.
Tejani AS, Klontzas ME, Gatti AA, et al. Checklist for Artificial Intelligence in Medical Imaging (CLAIM): 2024 \
update. Radiol Artif Intell. 2024;6:e240300.
Van Calster B, McLernon DJ, van Smeden M, et al. Calibration: the Achilles heel of predictive analytics. \
BMC Med. 2019;17:230.
van Houwelingen JC, le Cessie S. Predictive value of statistical models. Stat Med. 1990;9:1303–1325.
Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. \
Med Decis Making. 2006;26:565–574.
Wilcoxon F. Individual comparisons by ranking methods. Biometrics Bull. 1945;1:80–83.
Wilson EB. Probable inference, the law of succession, and statistical inference. J Am Stat Assoc. 1927;22:209–212.
Yin D, Chen Y, Ramchandran K, Bartlett P. Byzantine-robust distributed learning: towards optimal statistical rates. \
Proceedings of ICML. 2018.
Youden WJ. Index for rating diagnostic tests. Cancer. 1950;3:32–35.
Zhong J, Chen HY, Chao WL. Making batch normalization great in federated deep learning. arXiv:2303.06530. 2023.
Zou GY, Donner A. Construction of confidence limits about effect measures: a general approach. \
Stat Med. 2008;27:1693–1702.
Zuiderveld K. Contrast limited adaptive histogram equalization. Graphics Gems IV. 1994:474–485.
"""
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
}


_CLAIM, _TRIPOD, _BOTH = "CLAIM", "TRIPOD+AI", "Both"
# Each topic's name and guideline, the sections, tables and figures that speak to it, and what its authors must add.
_TOPICS: tuple[tuple[Any, ...], ...] = (
    ("Title and abstract", _BOTH, ("Abstract",), "The background, the patients and the setting."),
    ("Background and intended use", _BOTH, (), "Who would use the model, on whom, and at which step of care."),
    ("Aims and hypotheses", _BOTH, ("hypotheses",), "The aims, when they were fixed, and why this margin, if any."),
    ("Design, setting and dates", _BOTH, (), "Whether images were gathered for this study, and where and when."),
    ("Eligibility", _BOTH, (), "Who was included or excluded, how they were sampled, and any earlier treatment."),
    ("Acquisition of images", _CLAIM, (), "Devices, exposure settings and resolution at each site."),
    ("De-identification", _CLAIM, (), "How identifying details were taken from the images and tables."),
    ("Preparation of images", _BOTH, ("Methods", "models"), "How crops were placed, and any earlier processing."),
    ("Missing data and exclusions", _BOTH, ("flow",), "Cases lost before the data reached this tool, and why."),
    (
        "Reference standard",
        _BOTH,
        ("Methods", "Reference standard"),
        "Why this standard; the raters' experience, instructions and blinding; how disagreements were settled.",
    ),
    ("Agreement between and within raters", _CLAIM, ("rater-agreement",)),
    ("Partition of the data", _BOTH, ("Methods", "split-counts"), "Why these proportions."),
    ("Size of the study", _BOTH, ("counts",), "How the size was decided, before any result was seen."),
    ("Model and initial weights", _BOTH, ("Methods", "models"), "Why this model, and what it was pretrained on."),
    ("Training and class imbalance", _BOTH, ("Methods", "training-curves", "settings"), "Any settings tried earlier."),
    ("Choice of the final model", _BOTH, ("Methods", "leaderboard"), "Which model file is put forward for use."),
    ("Output and threshold", _TRIPOD, ("thresholds", "models"), "Why this trade of missed cases for false alarms."),
    (
        "Statistical methods",
        _BOTH,
        (
            "Methods",
            "Further methods",
        ),
    ),
    ("Software", _CLAIM, ("Methods", "Provenance")),
    ("Flow of cases", _BOTH, ("flow", "counts"), "The steps before the first box."),
    (
        "Characteristics of the patients",
        _BOTH,
        ("cohort", "cohort-by-site", "cohort-by-split"),
        "Age, sex and clinical findings, unless a table has them.",
    ),
    ("Discrimination, with uncertainty", _BOTH, ("results", "pooled-test", "roc-pooled", "auc-summary")),
    ("Accuracy at a threshold", _CLAIM, ("pooled-test", "pooled-counts", "predictive-values")),
    ("Calibration", _TRIPOD, ("calibration",)),
    ("Clinical usefulness", _TRIPOD, ("decision-curve",), "The range of risks at which clinicians would act."),
    ("Differences between sites", _TRIPOD, ("forest-by-site", "sites-test")),
    ("Subgroups and fairness", _TRIPOD, ("Subgroups",), "Which groups could be served worse, and what was done."),
    ("Robustness", _CLAIM, ("out-of-fold", "variants"), "Any test with other devices or poorer images."),
    (
        "External testing",
        _BOTH,
        ("beside-home", "site-left-out-mean"),
        "Whether any test site is independent of the training sites; if none is, why.",
    ),
    ("Updating of the model", _TRIPOD, ("recalibrated",), "Whether the model was changed after it was tested."),
    ("Explanation of the model", _CLAIM, ("gradcam-means", "gradcam-checks"), "A clinician's reading of any maps."),
    ("Analysis of errors", _CLAIM, ("predictive-values", "Heat maps"), "What the wrong calls have in common."),
    ("Limitations", _BOTH, ("Limitations", "Further limits"), "Those of the sampling, the images and the raters."),
    ("Meaning for practice", _BOTH, ("What to do next",), "Comparison with other studies; what use would demand."),
    ("Ethics and consent", _TRIPOD, (), "The approving board, and the patients' consent or its waiver."),
    ("Involvement of patients and the public", _TRIPOD, (), "How they took part, or that they did not."),
    ("Protocol and registration", _BOTH, (), "Where each can be found, or that there is none."),
    ("Access to data, code and models", _BOTH, (), "What is shared, where, and on what terms."),
    ("Funding and competing interests", _BOTH, (), "The funders, their role, and every author's interests."),
)


def checklist_blocks(sections: Sequence[Section]) -> list[Block]:
    """Return where `sections` speak to each topic of the reporting guidelines."""
    found = [
        *((section.title, section.title) for section in sections),
        *((block.name, label) for block, label in numbered(sections).items()),
    ]
    rows = []
    for topic, guideline, names, *for_authors in _TOPICS:
        places = ", ".join(dict.fromkeys(place for name in names for key, place in found if key == name))
        open_work = sentences(names and not places and "Report it, or say why it does not apply.", *for_authors)
        rows.append((topic, guideline, places, open_work))
    table = pd.DataFrame(rows, columns=["topic", "guideline", "in_this_report", "for_the_authors"])
    shown = table.replace({"in_this_report": {"": "Not covered"}}).rename(columns=heading_of)
    return [
        Paragraph(
            "These topics follow CLAIM (Tejani et al., 2024) and TRIPOD+AI (Collins et al., 2024), reworded and "
            "regrouped. The list shows where to look. It is neither guideline's own form, and makes no claim that "
            "the study meets them: fill in the form that your journal asks for."
        ),
        ReportTable(
            table, "checklist", "Where this report speaks to each topic, and what only the authors can add.", shown
        ),
    ]


def term_blocks(sections: Sequence[Section], wording: Wording) -> list[Paragraph]:
    """Return the meaning of each term that `sections` use, with those of the field's `wording`."""
    headings = [
        str(name) for table in blocks_in(sections, ReportTable) if table.shown is not None for name in table.shown
    ]
    text = " ".join([*_prose(sections), *headings])
    terms = _TERMS | {term: (rf"\b{re.escape(term)}\b", meaning) for term, meaning in wording.terms.items()}
    return [Paragraph(meaning, f"{term}:") for term, (sign, meaning) in terms.items() if re.search(sign, text)]


def reference_blocks(sections: Sequence[Section], wording: Wording) -> list[Block]:
    """Return each work that `sections` cite, as in "(Platt, 1999)", with those of the field's `wording`."""
    text, works = "\n".join(_prose(sections)), [*_WORKS.strip().splitlines(), *wording.works]
    cited = sorted((work for work in works if _citation(work) in text), key=str.casefold)
    return [Bullets(cited)] if cited else []


def _citation(work: str) -> str:
    """Such as "Platt, 1999", "Rao and Scott, 1992" or "Li et al., 2020"."""
    authors = [author.rpartition(" ")[0] for author in work.partition(". ")[0].split(", ")]
    (year,) = re.findall(r"\. ((?:19|20)\d\d[a-z]?)[;:.]", work)
    return f"{' and '.join(authors) if len(authors) < 3 and 'et' not in authors else f'{authors[0]} et al.'}, {year}"


def _prose(sections: Sequence[Section]) -> list[str]:
    return [
        *(paragraph.text for paragraph in blocks_in(sections, Paragraph)),
        *(item for bullets in blocks_in(sections, Bullets) for item in bullets.items),
        *(block.caption for block in numbered(sections)),
    ]
