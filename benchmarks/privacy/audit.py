"""What a coordinator can learn about one patient from all that it receives.

    python benchmarks/privacy/audit.py
    python benchmarks/privacy/audit.py MANIFEST --features FILE.npy

Without a manifest, it plants a patient among phantoms at one of three real sites in this process. The server changes
its requests so that the patient moves every sum as far as can be, knows all other patients, and is helped by a second
hospital. The exit status is 1 unless the epsilon that this proves stays within the study's, and passes it with a tenth
of the noise. With a manifest, two tests try to tell its training cases from the others, with and without privacy.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

sys.path += [str(Path(__file__).parent), str(Path(__file__).parents[2] / "tests")]

import accuracy

from fedmolar.data.splits import TRAIN, assign_splits
from fedmolar.dental.phantoms import write_cohort
from fedmolar.privacy.noise import with_noise
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from fedmolar.site import noisy_sums
from fedmolar.site.head_sums import SiteSums
from fedmolar.training.head import fit_head, logits_of
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN

HONEST = SITES[:2]


def sharpen(exchange):
    """A tiny radius puts every patient at the clipping bound, and a head of zeros all their cases into one bin."""
    for name, array in exchange.sent.arrays.items() if exchange.kind in ("SumOverCases", "Score") else ():
        array[...] = 1e-6 if name.endswith("radius") else 0
    if exchange.kind == "Score":
        exchange.request["edges"] = list(range(7))


def received(folder, manifests, plan):
    """Conduct the study. Return each honest site's sums before their noise, and all else that the planted one sent."""
    hospitals, sums, asked = Hospitals(folder, manifests, require_approval=True), {site: [] for site in SITES}, []

    def before(exchange):
        asked[:] = exchange.sites
        sharpen(exchange)

    def noted(values, deviation):
        sums[asked[0]].append((values, deviation))
        return with_noise(values, deviation)

    hospitals.conduct(plan)
    hospitals.approve()
    with patch.object(noisy_sums, "with_noise", noted):
        if failure := hospitals.conduct(plan, before):
            raise RuntimeError(failure)
    answers = [one for one in hospitals.federation.log if one.sites == [HONEST[0]] and one.kind != "OfferKey"]
    rest = [(one.answered.record, [array.shape for array in one.answered.arrays.values()]) for one in answers]
    return [sums[site] for site in HONEST], json.dumps(rest)


def evidence(world, absent, present, trials, noise):
    """The log of the likelihood ratio, up to a constant, in each of so many studies of the sums in `world`."""
    total = np.zeros(trials)
    for step, ((without, deviation), (planted, _)) in enumerate(zip(absent[0], present[0], strict=True)):
        for values, own in (site[step] for site in world):
            draws = with_noise(np.tile(values, trials), own * noise).reshape(trials, -1)
            total += draws @ (planted - without) / deviation**2
    return total


def proven(absent, present, delta):
    """The epsilon that holds with 95% confidence. One half of the trials chooses the threshold, the other counts."""

    def epsilon(half, threshold):
        trials = len(absent[half::2])
        alarms, hits = (absent[half::2] > threshold).sum(), (present[half::2] > threshold).sum()
        least_hits = beta.ppf(0.025, hits, trials - hits + 1) if hits else 0
        most_alarms = beta.ppf(0.975, alarms + 1, trials - alarms) if alarms < trials else 1
        return np.log(max(least_hits - delta, 1e-9) / most_alarms)

    return epsilon(1, max(np.linspace(absent.min(), present.max(), 100), key=lambda at: epsilon(0, at)))


def planted(folder, trials, steps=20):
    """Return a row for a patient of eight images who is trained on, and for one who is held out."""
    phantoms = PhantomSettings(sites=4, scale=0.1)
    manifests = {site: write_cohort(folder / site, phantoms, only=[site]) for site in [*SITES, "site-4"]}
    own, others = (pd.read_csv(manifests[site], dtype=str) for site in (HONEST[0], "site-4"))
    patient = others.head(8).assign(site=HONEST[0], patient="planted", label="2A", tooth="")
    patient = patient.assign(**{name: "../site-4/" + patient[name] for name in patient.filter(regex="^image")})
    privacy = load_settings("private").privacy.model_dump() | {"steps": steps}
    plan = study(**FROZEN, arms=["exact"], privacy=privacy)
    absent, rest = received(folder / "absent", manifests, plan)
    rows = {}
    for split in ("train", "test"):
        pd.concat([own, patient.assign(split=split)]).to_csv(more := folder / HONEST[0] / f"{split}.csv", index=False)
        present, their_rest = received(folder / split, manifests | {HONEST[0]: more}, plan)
        moves = [np.linalg.norm(after - before) for (before, _), (after, _) in zip(absent[0], present[0], strict=True)]
        rows[split] = {"all else is the same": rest == their_rest, "sums moved": sum(np.array(moves) > 1e-6)}
        rows[split] |= {"least move": min(move for move in moves if move > 1e-6), "largest move": max(moves)}
        for name, noise in {"proven epsilon": 1, "with a tenth of the noise": 0.1}.items():
            worlds = (evidence(world, absent, present, trials, noise) for world in (absent, present))
            rows[split][name] = proven(*worlds, privacy["delta"])
    return pd.DataFrame.from_dict(rows, orient="index")


def membership(cases, features, settings):
    """Yield each test's AUC on one split. The server has the first site's own sums in `exact`, and else the totals."""
    trains, labels = (
        assign_splits(cases, settings.split, 0, bounded=True).eq(TRAIN).to_numpy(),
        cases["label"].to_numpy(),
    )
    rows, at_first = np.flatnonzero(trains), cases["site"].eq(cases["site"].min()).to_numpy()
    first, seen = SiteSums(features, labels, rows[at_first[rows]], rows[:0]), {"exact": [], "private": []}

    class Overheard(SiteSums):
        def training_sums(self, head, scaling, penalty):
            seen["exact"].append(first.training_sums(head, scaling, penalty)[1:-1])
            return super().training_sums(head, scaling, penalty)

    def noted(values, deviation):
        total = with_noise(values, deviation)
        seen["private"] += [total[:-1]] * (len(total) == features.shape[1] + 1)
        return total

    plain = fit_head(Overheard(features, labels, rows, rows[:0]), settings.strategy.penalties, {})
    with patch.object(accuracy, "with_noise", noted):
        private = accuracy.private_fit(cases[trains], features[trains], settings, cases["site"].nunique())
    for name, head, center, among in ("exact", plain.head, 0, at_first), ("private", *private[:2], slice(None)):
        candidates = features[among] - center
        within = np.linalg.norm(candidates @ orth(np.transpose(seen[name])), axis=1) / np.linalg.norm(
            candidates, axis=1
        )
        yield name, "span", roc_auc_score(trains[among], within)
        yield name, "loss", roc_auc_score(trains, logits_of(features, head) * (2 * labels - 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path, nargs="?")
    parser.add_argument("--features", type=Path, help="as for accuracy.py")
    parser.add_argument("--trials", type=int, default=10_000)
    options = parser.parse_args()
    if options.manifest:
        cases, features = accuracy.encoded(options.manifest, load_settings("private"), options.features)
        splits = [load_settings("private", {"split.seed": seed}) for seed in range(5)]
        rows = [row for settings in splits for row in membership(cases, features.astype(np.float64), settings)]
        print(pd.DataFrame(rows, columns=["study", "test", "AUC"]).pivot_table("AUC", "study", "test").round(3))
        return
    with TemporaryDirectory() as folder:
        found = planted(Path(folder), options.trials)
    print(found.round(3).to_string())
    epsilon = load_settings("private").privacy.epsilon
    holds = found["all else is the same"] & (found["proven epsilon"] <= epsilon)
    sys.exit(not (holds & (found["with a tenth of the noise"] > epsilon)).all())


if __name__ == "__main__":
    main()
