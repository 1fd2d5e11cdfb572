"""How often 95% intervals hold a known true AUC. Run this file for the figures in docs/results.md."""

from collections import defaultdict

import numpy as np
from scipy.stats import norm

from fedmolar_analysis.stats.estimates import mean_over_sites
from fedmolar_analysis.stats.roc import estimate_aucs

TRUE_AUCS = np.array([0.83, 0.76])


def draw(rng, patients, molars, aucs=TRUE_AUCS):
    """Binormal scores of two correlated models. A patient's molars share part of their risk and of their errors."""
    patient = np.repeat(np.arange(patients), molars)

    def shared_by_patient(share, *shape):
        own = rng.normal(size=(len(patient), *shape))
        return share**0.5 * rng.normal(size=(patients, *shape))[patient] + (1 - share) ** 0.5 * own

    labels = (shared_by_patient(0.65) > norm.ppf(0.66)).astype(int)
    noise = (shared_by_patient(0.7, 1) + shared_by_patient(0.7, 2)) / 2**0.5
    return labels, labels[:, None] * 2**0.5 * norm.ppf(aucs) + noise, patient


def coverage(patients, molars, trials, sites=1, aucs=TRUE_AUCS):
    """With several sites, the intervals are those of the mean over sites."""
    rng, hits = np.random.default_rng(0), defaultdict(list)
    for _ in range(trials):
        samples = [draw(rng, patients, molars, aucs) for _ in range(sites)]
        plain = [estimate_aucs(labels, scores) for labels, scores, _ in samples]
        fitting = [estimate_aucs(*sample) for sample in samples] if molars > 1 else plain
        for name, truth, estimates in (
            ("auc", aucs[0], [each.auc(0) for each in fitting]),
            ("difference", aucs[0] - aucs[1], [each.contrast([1, -1]) for each in fitting]),
            ("auc, ignoring patients", aucs[0], [each.auc(0) for each in plain]),
        ):
            low, high = mean_over_sites(estimates).interval()
            if low is not None:
                hits[name].append(low <= truth <= high)
    return {name: float(np.mean(values)) for name, values in hits.items()}


if __name__ == "__main__":
    sizes = ((540, 1, 1), (270, 2, 1), (34, 2, 8), (14, 2, 8), (34, 2, 1), (14, 2, 1), (14, 1, 1), (6, 10, 1))
    for aucs, (patients, molars, sites) in [*((TRUE_AUCS, size) for size in sizes), ([0.95, 0.9], (34, 2, 1))]:
        shares = {name: f"{share:.1%}" for name, share in coverage(patients, molars, 4000, sites, aucs).items()}
        print(f"AUC {aucs[0]}, {sites} x {patients} patients x {molars}:", shares)
