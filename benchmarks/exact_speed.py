"""The preset `exact` over five folds against a bare script, and at ten times the cases. Run nothing else meanwhile.

    python benchmarks/exact_speed.py MANIFEST --out DIR [--only bare|scale]

MANIFEST is one that `fedmolar crop` wrote. The two sizes are 755 and 7,556 phantoms at four sites.
"""

import argparse
import sys
from pathlib import Path

from speed.measure import measure, processor

SCALE = 0.294


def bare(manifest: Path) -> None:
    """Encode the roots with transformers, and fit one pooled head with scikit-learn."""
    import numpy as np
    import pandas as pd
    import torch
    from PIL import Image
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler
    from transformers import AutoModel

    cases, features = pd.read_csv(manifest), []
    model = AutoModel.from_pretrained("facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056")
    model.encoder.layer, model.layernorm = model.encoder.layer[:8], torch.nn.Identity()
    images = np.stack([Image.open(manifest.parent / name).resize((168, 168)) for name in cases["image_roots"]])
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        for batch in torch.from_numpy(images).split(32):
            patches = model((batch[:, None] / 255 - mean) / std).last_hidden_state[:, 1:].mT.unflatten(2, (12, 12))
            features.append(torch.nn.functional.avg_pool2d(patches[..., 2:10, 2:10], 2).flatten(1))
    standardised = StandardScaler().fit_transform(torch.cat(features).numpy())
    LogisticRegression(C=1 / len(cases), max_iter=1000).fit(standardised, cases["label"])


def timed(name: str, command: list[object], out: Path) -> float:
    taken = measure([sys.executable, *command], out / f"{name}.log")
    folder = sum(path.stat().st_size for path in (out / name).rglob("*") if path.is_file()) / 1e6
    print(f"{name}: {taken.seconds:.0f} s ({taken.cpu_seconds:.0f} of CPU), {taken.peak_gb:.1f} GB, {folder:.0f} MB")
    return taken.seconds


def study(name: str, manifest: Path, out: Path) -> float:
    folds = ["--set=split.folds=5", "--set=split.fold=all"]
    return timed(name, ["-m", "fedmolar", "run", manifest, "--out", out / name, "--config", "exact", *folds], out)


def phantoms(name: str, scale: float, out: Path) -> float:
    from fedmolar.dental.phantoms import write_cohort
    from fedmolar.settings.schema import PhantomSettings

    return study(name, write_cohort(out / f"{name}-data", PhantomSettings(sites=4, scale=scale)), out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--out", type=Path, help="a new folder; without it, only the bare script runs, untimed")
    parser.add_argument("--only", choices=["bare", "scale"])
    options = parser.parse_args()
    if not (out := options.out):
        return bare(options.manifest)
    out.mkdir(parents=True)
    print(processor())
    if options.only != "scale":
        script = timed("bare", [__file__, options.manifest], out)
        print(f"The study takes {study('study', options.manifest, out) / script:.2f} times the bare script.")
    if options.only != "bare":
        small = phantoms("small", SCALE, out)
        print(f"Ten times the cases take {phantoms('large', 10 * SCALE, out) / small:.1f} times as long.")


if __name__ == "__main__":
    main()
