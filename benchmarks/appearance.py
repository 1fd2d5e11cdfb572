"""Which images a model's `appearance` rejects.

    python benchmarks/appearance.py MANIFEST [FOLDER...]

A quarter of the manifest's patients are held out, and the appearance is that of the others' images. Each FOLDER is
searched for images. Noise, and scikit-learn's two photographs with squares cut from them, are always tried.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_images

from fedmolar.data.images.appearance import Appearance, traits_of
from fedmolar.data.images.picture import grey
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import read_image
from fedmolar.dental.study_data import read_data
from fedmolar.inference.prediction import list_images
from fedmolar.seeds import generator
from fedmolar.settings import load_settings


def traits(images):
    return np.array([traits_of(to_bytes(image, robust=True)) for image in images])


def photographs(rng):
    for photograph in map(grey, load_sample_images().images):
        yield photograph
        for side in rng.integers(150, 420, 49):
            top, left = rng.integers(0, np.array(photograph.shape) - side)
            yield photograph[top : top + side, left : left + side]


def noise(rng):
    for side in rng.integers(32, 512, 50):
        yield rng.random((side, side))
        yield rng.standard_normal((side, side))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("folders", type=Path, nargs="*")
    arguments = parser.parse_args()
    cases = read_data([arguments.manifest], load_settings("paper", [])).cases
    patients = sorted(set(cases["patient"]))
    quarter = dict(zip(patients, generator(0, "quarters", "crops").permutation(len(patients)) % 4, strict=True))
    held_out, own = cases["patient"].map(quarter).eq(0), traits(read_image(Path(path)) for path in cases["image"])
    appearance, rng = Appearance.of(own[~held_out]), generator(0, "foreign images")
    sets = {"held out": own[held_out], "photographs": traits(photographs(rng)), "noise": traits(noise(rng))}
    sets |= {str(folder): traits(map(read_image, list_images([folder]))) for folder in arguments.folders}
    print(f"Learned from {appearance.images} images.")
    for name, rows in sets.items():
        print(f"{name}: {np.sum(appearance.strangeness(rows) > 1)} of {len(rows)} rejected")


if __name__ == "__main__":
    main()
