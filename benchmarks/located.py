"""Crops of labelled radiographs from a locator's boxes, where no locator has seen the patient whose molars it finds.

    python benchmarks/located.py RADIOGRAPHS LABELS BOXED... --out DIR

RADIOGRAPHS and the sheet LABELS are as for `fedmolar crop`. Each BOXED folder has radiographs and a boxes.csv. A file's
name, which must be a number, stands for its patient. One locator learns from even numbers and cuts the odd ones, and
another the reverse. DIR/0/crops and DIR/1/crops are joined in DIR/manifest.csv. A stopped run goes on.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

LEARNS_FROM = 250  # Radiographs, as docs/how-to/locator.md advises.


def fedmolar(*words):
    subprocess.run([sys.executable, "-m", "fedmolar", *map(str, words)], check=True)


def half_of(names):
    return names.map(lambda name: int(Path(name).stem) % 2)


def copied(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


def learn(boxed, half, out):
    tables = [pd.read_csv(folder / "boxes.csv", dtype=str).assign(folder=folder) for folder in boxed]
    boxes = pd.concat(tables).loc[lambda rows: half_of(rows["image"]) != half]
    chosen = boxes.drop_duplicates("image").sample(LEARNS_FROM, random_state=0)
    seen = copied(chosen["folder"] / chosen["image"], out / "seen")
    boxes[boxes["image"].isin(chosen["image"])].drop(columns="folder").to_csv(seen / "boxes.csv", index=False)
    fedmolar("locator", seen, "--format", "boxes", "--out", out / "locator.safetensors")


def cut(radiographs, sheet, half, out):
    labels = pd.read_csv(sheet, dtype=str).loc[lambda rows: half_of(rows["radiograph"]) == half]
    labels.to_csv(out / "labels.csv", index=False)
    unseen = copied({radiographs / name for name in labels["radiograph"]}, out / "unseen")
    fedmolar(
        "crop", unseen, "--locator", out / "locator.safetensors", "--labels", out / "labels.csv", "--out", out / "crops"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("radiographs", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("boxed", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    options, parts = parser.parse_args(), []
    for half in (0, 1):
        out = options.out / str(half)
        if not (out / "locator.safetensors").exists():
            learn(options.boxed, half, out)
        if not (out / "crops" / "manifest.csv").exists():
            cut(options.radiographs, options.labels, half, out)
        parts.append(pd.read_csv(out / "crops" / "manifest.csv", dtype=str))
        parts[-1][["image", "image_roots"]] = f"{half}/crops/" + parts[-1][["image", "image_roots"]]
    pd.concat(parts).to_csv(options.out / "manifest.csv", index=False)
    print(f"{sum(map(len, parts))} of {len(pd.read_csv(options.labels))} labelled molars were found.")


if __name__ == "__main__":
    main()
