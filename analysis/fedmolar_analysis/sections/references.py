"""The list of references. A work is listed when the report's text cites it, as "(Platt, 1999)"."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from fedmolar_analysis.render.document import Bullets, Figure, Paragraph, ReportTable, Section

# One work a line, from which `citation` follows.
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
Rubak J, et al. Deep learning-based assessment of the relation between the third molar and mandibular canal on \
panoramic radiographs using local, centralized, and federated learning. arXiv:2603.11850. 2026.
Selvaraju RR, Cogswell M, Das A, et al. Grad-CAM: visual explanations from deep networks via gradient-based \
localization. Proceedings of ICCV. 2017:618–626.
Shapiro SS, Wilk MB. An analysis of variance test for normality (complete samples). Biometrika. 1965;52:591–611.
Tejani AS, Klontzas ME, Gatti AA, et al. Checklist for Artificial Intelligence in Medical Imaging (CLAIM): 2024 \
update. Radiol Artif Intell. 2024;6:e240300.
Van Calster B, McLernon DJ, van Smeden M, et al. Calibration: the Achilles heel of predictive analytics. \
BMC Med. 2019;17:230.
Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. \
Med Decis Making. 2006;26:565–574.
Wilcoxon F. Individual comparisons by ranking methods. Biometrics Bull. 1945;1:80–83.
Wilson EB. Probable inference, the law of succession, and statistical inference. J Am Stat Assoc. 1927;22:209–212.
Yin D, Chen Y, Ramchandran K, Bartlett P. Byzantine-robust distributed learning: towards optimal statistical rates. \
Proceedings of ICML. 2018.
Youden WJ. Index for rating diagnostic tests. Cancer. 1950;3:32–35.
Zhong J, Chen HY, Chao WL. Making batch normalization great in federated deep learning. arXiv:2303.06530. 2023.
Zuiderveld K. Contrast limited adaptive histogram equalization. Graphics Gems IV. 1994:474–485.
"""


def citation(work: str) -> str:
    """Such as "Platt, 1999", "Rao and Scott, 1992" or "Li et al., 2020"."""
    authors = [author.rpartition(" ")[0] for author in work.partition(". ")[0].split(", ")]
    (year,) = re.findall(r"\. ((?:19|20)\d\d[a-z]?)[;:.]", work)
    return f"{' and '.join(authors) if len(authors) < 3 and 'et' not in authors else f'{authors[0]} et al.'}, {year}"


WORKS = {citation(work): work for work in _WORKS.strip().splitlines()}


def references_section(sections: Sequence[Section]) -> Section:
    text = "\n".join(prose(sections))
    cited = [work for name, work in WORKS.items() if name in text]
    advice = Paragraph("Check each against its publisher's record before you cite it.", kind="note")
    return Section("References", [Bullets(cited), advice] if cited else [])


def prose(sections: Sequence[Section]) -> Iterator[str]:
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Bullets):
            yield from block.items
        elif isinstance(block, Paragraph):
            yield block.text
        elif isinstance(block, ReportTable | Figure):
            yield block.caption
