"""What the preset `private` scores over the split seeds 0 to 9, and how often its interval covers the truth.

    python benchmarks/privacy/accuracy.py MANIFEST --features FILE.npy [--draws 5] [--set KEY=VALUE]
    python benchmarks/privacy/accuracy.py --coverage

The images are encoded once, into FILE.npy. The product's split, sums, noise, fit and interval then run on those
features in this process, with every site adding its share of the noise. Masks cancel exactly, and are left out.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

from fedmolar.data.splits import TRAIN, assign_splits
from fedmolar.dental.study_data import load_data
from fedmolar.privacy.bins import Binormal, histogram_parts
from fedmolar.privacy.noise import clipped_sum, with_noise
from fedmolar.privacy.private_head import fit_private_head, held_out_query, patient_parts
from fedmolar.settings import load_settings
from fedmolar.settings.loading import variants_of
from fedmolar.site.head_sums import SiteSums
from fedmolar.training.head import fit_head, logits_of
from fedmolar_analysis.evidence.noisy import noisy_auc


def encoded(manifest, settings, file):
    """Return the manifest's cases and their features, which are kept in `file`."""
    if not file.exists():
        from fedmolar.data.images.cache import cached_images
        from fedmolar.models.weights import initial_network
        from fedmolar.training.scoring import features

        snapshot = load_data([manifest], settings)
        (variant,) = variants_of(settings, snapshot.view).values()
        with TemporaryDirectory() as cache:
            images = cached_images(snapshot.cases["image"].tolist(), snapshot.hashes, variant.image, Path(cache))
            np.save(file, features(initial_network(variant.model, 0, 2), images))
        snapshot.cases[["site", "patient", "label", "split"]].to_csv(file.with_suffix(".csv"), index=False)
    return pd.read_csv(file.with_suffix(".csv"), dtype={"patient": str}, keep_default_na=False), np.load(file)


def noises(sites):
    """How many times over a sum holds the noise that it needs."""
    return sites / (sites - 1) if sites >= 3 else sites


def patients_of(cases):
    return pd.factorize(cases["site"] + "/" + cases["patient"])[0]


def private_fit(cases, features, settings, sites):
    labels, patients, features = cases["label"].to_numpy(), patients_of(cases), features.astype(np.float64)

    def ask(query, arrays):
        total = clipped_sum(patient_parts(query, features, labels, patients, arrays))
        return with_noise(total, query.deviation * noises(sites) ** 0.5)

    return fit_private_head(ask, settings.privacy, features.shape[1], noises(sites), settings.model.grid)


def histogram(scores, labels, patients, edges, privacy, sites):
    deviation = held_out_query(privacy).deviation * noises(sites) ** 0.5
    counts = with_noise(clipped_sum(histogram_parts(scores, labels, patients, np.array(edges))), deviation)
    return counts.reshape(2, -1), deviation


def within_sites(cases, scores):
    return np.mean([roc_auc_score(own["label"], scores[rows]) for rows, own in by_site(cases)])


def by_site(cases):
    return [(rows, cases.iloc[rows]) for rows in cases.groupby("site").indices.values()]


def one_split(cases, features, settings, seed, draws):
    """Yield a row for each draw of the noise. The head without noise has the middle one of the preset's penalties."""
    split = settings.split.model_copy(update={"seed": seed})
    trains = assign_splits(cases, split, 0, bounded=True).eq(TRAIN).to_numpy()
    sites, test, labels = cases["site"].nunique(), cases[~trains], cases["label"].to_numpy()
    rows = np.flatnonzero(trains)
    plain = logits_of(features[~trains], fit_head(SiteSums(features, labels, rows, rows[:0]), [1.0], {}).head)
    for _ in range(draws):
        head, _, bins = private_fit(cases[trains], features[trains], settings, sites)
        scores = logits_of(features[~trains], head)
        counts, deviation = histogram(scores, labels[~trains], patients_of(test), bins.edges, settings.privacy, sites)
        told = noisy_auc(counts, deviation)
        yield {
            "seed": seed,
            "test AUC": roc_auc_score(test["label"], scores),
            "within sites": within_sites(test, scores),
            "reported AUC": told.value,
            "interval's width": told.high - told.low,
            "sensitivity": np.mean(scores[test["label"] == 1] >= bins.threshold),
            "specificity": np.mean(scores[test["label"] == 0] < bins.threshold),
            "no noise": roc_auc_score(test["label"], plain),
            "no noise, within sites": within_sites(test, plain),
        }


def coverage(privacy, patients, auc, sites, spread, paired, trials=2000):
    """The share of simulated studies whose interval holds the true `auc`.

    A share `paired` of the patients has two correlated cases, the positives' scores have this `spread`, and the bins
    are placed with an error.
    """
    rng, gap, covered = np.random.default_rng(0), ndtri(auc) * np.hypot(1, spread), 0
    for _ in range(trials):
        owners = np.repeat(np.arange(patients), 1 + (rng.random(patients) < paired))
        latent, scores = 0.8 * rng.normal(size=(2, patients))[:, owners] + 0.6 * rng.normal(size=(2, len(owners)))
        labels = (latent > 0.41).astype(int)
        edges = Binormal(gap / 2 + rng.normal(0, 0.25), np.exp(rng.normal(0, 0.2)), gap, 0).edges(None)
        told = noisy_auc(
            *histogram(np.where(labels, gap + spread * scores, scores), labels, owners, edges, privacy, sites)
        )
        covered += told.low <= auc <= told.high
    return covered / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path, nargs="?")
    parser.add_argument("--features", type=Path)
    parser.add_argument("--draws", type=int, default=5, help="of the noise, for each split")
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--set", action="append", default=[], help="as for fedmolar run")
    options = parser.parse_args()
    settings = load_settings("private", options.set)
    if options.coverage:
        print("patients, AUC, sites, spread, share with two cases: coverage")
        for design in [(54, 0.65, 3, 1, 0.7), (135, 0.77, 4, 1, 0.7), (135, 0.77, 4, 1.4, 0), (950, 0.9, 8, 1, 0.7)]:
            print(*design, coverage(settings.privacy, *design))
        return
    cases, features = encoded(options.manifest, settings, options.features)
    rows = pd.DataFrame(row for seed in range(10) for row in one_split(cases, features, settings, seed, options.draws))
    splits = rows.groupby("seed").mean()
    print(splits.round(3).to_string(), splits.agg(["mean", "sem"]).round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main()
