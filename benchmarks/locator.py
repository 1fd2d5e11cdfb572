"""How well the locator finds molars, how many radiographs it needs, and what its crops cost a classifier.

    python benchmarks/locator.py DATA --cache DIR [--labels MANIFEST] [--tuning]

DATA has a folder for each source, with radiographs and a boxes.csv. A quarter of each is held out. MANIFEST labels
molars of the first source, and names each crop RADIOGRAPH_TOOTH. DIR keeps the frozen encoder's outputs, 2 MB a
radiograph, so that the many locators here share them. It keeps each locator's head too, so a stopped run goes on:
delete DIR/heads after a change to the locator. Try changes with --tuning, which leaves the held-out quarter unread and
scores another. Times are CPU seconds on one thread.
"""

import argparse
import hashlib
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from fedmolar.data.images.borders import without_border
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.dental.cutting import cut_molar
from fedmolar.dental.locator.examples import Example, count_molars, read_examples
from fedmolar.dental.locator.fitting import TrainingSet, tally
from fedmolar.dental.locator.model import Locator
from fedmolar.dental.locator.network import Head, locator_hardware, new_encoder
from fedmolar.dental.shapes import SAME_TOOTH
from fedmolar.dental.study_data import read_data
from fedmolar.models.tensor_files import load_arrays, load_record, save_arrays
from fedmolar.models.weights import initial_network, load_weights, to_arrays
from fedmolar.seeds import generator
from fedmolar.settings import load_settings
from fedmolar.site.head_sums import SiteSums
from fedmolar.training.hardware import configure_process
from fedmolar.training.head import fit_head, logits_of
from fedmolar.training.scoring import features
from fedmolar_analysis.files import atomic
from fedmolar_analysis.stats.roc import estimate_aucs
from fedmolar_analysis.task import Task

QUARTERS, HELD_OUT, FOR_TUNING = 4, 0, 1
SIZES = (25, 50, 100, 250)
TIMED = 10  # Radiographs.


class Case(NamedTuple):
    source: str
    quarter: int
    example: Example
    image: np.ndarray

    def marked(self, tooth):
        box = self.example.boxes.get(tooth)
        return box and box.scaled(*self.image.shape[::-1])


def read_cases(data):
    cases = []
    for folder in sorted(path for path in data.iterdir() if path.is_dir()):
        names = sorted(set(pd.read_csv(folder / "boxes.csv")["image"]))
        quarter = dict(
            zip(names, generator(0, "quarters", folder.name).permutation(len(names)) % QUARTERS, strict=True)
        )
        examples, skipped = read_examples([folder], "boxes")
        print(f"{folder.name}: {len(examples)} radiographs; skipped: {skipped}")
        cases += [
            Case(folder.name, quarter[one.path.name], one, without_border(read_image(one.path))) for one in examples
        ]
    return cases


def cached(encoder, folder):
    encode = encoder.encode

    def from_cache(views, fast=False):
        files = [folder / f"{hashlib.sha256(view.pixels.tobytes()).hexdigest()}.npy" for view in views]
        if not all(file.exists() for file in files):
            for file, cells in zip(files, encode(views), strict=True):
                with atomic(file) as unfinished:
                    np.save(unfinished, cells.half().cpu().numpy())
        return torch.tensor(np.stack([np.load(file) for file in files]), device=encoder.hardware.device).float()

    folder.mkdir(parents=True, exist_ok=True)
    encoder.encode = from_cache
    return encoder


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def learn(title, cases, encoder, folder):
    examples = [case.example for case in cases]
    file = folder / "heads" / hashlib.sha256(str([one.checksum for one in examples]).encode()).hexdigest()
    if not file.exists():
        locator, seconds = timed(TrainingSet(examples, encoder, seed=0).locator)
        save_arrays(file, to_arrays(locator.head.state_dict()), {"seconds": seconds})
    head = Head(encoder.channels)
    load_weights(head, load_arrays(file))
    molars, seconds = count_molars(examples), load_record(file)["seconds"]
    print(f"{title}: {len(cases)} radiographs, {molars} molars, {seconds:.0f} s to fit the head", flush=True)
    return Locator(encoder, head.to(encoder.hardware.device).eval())


def sides_of(locator, cases):
    return [(case, find, case.marked(find.tooth)) for case in cases for find in locator.find(case.image)]


def report_speed(head, cases, hardware):
    """With no cache. Learning encodes twice as many views of a radiograph as this does."""
    locator = Locator(new_encoder("dinov2", hardware, 0), head)
    _, seconds = timed(lambda: [locator.find(read_image(case.example.path)) for case in cases])
    print(f"  reading a radiograph and finding its molars: {seconds / len(cases):.2f} s")


def report(title, sides):
    counts = tally([(find, marked) for _, find, marked in sides])
    wrong = [find for _, find, marked in sides if tally([(find, marked)])[:] not in ((0, 0, 0), (1, 1, 1))]
    overlaps = np.array([find.box.iou(marked) for _, find, marked in sides if find.found and marked])
    doubtful = sum(bool(find.doubt) for _, find, _ in sides)
    print(
        f"  {title}: recall {counts.hits / counts.marked:.3f}, "
        f"precision {counts.hits / counts.found:.3f} {tuple(counts)}, "
        f"mean IoU of hits {overlaps[overlaps >= SAME_TOOTH].mean():.2f}, "
        f"misplaced {np.sum(overlaps < SAME_TOOTH)}; doubtful: "
        f"{doubtful} of {len(sides)} sides, {sum(bool(find.doubt) for find in wrong)} of {len(wrong)} wrong ones",
        flush=True,
    )


def report_by_source(sides):
    for source in sorted({case.source for case, _, _ in sides}):
        report(source, [side for side in sides if side[0].source == source])
    report("together", sides)


def cost_to_a_classifier(sides, manifest, folder):
    """`exact` is fitted on outlined crops of three quarters, and scores both kinds of crop of the fourth."""
    settings = load_settings("exact", [])
    labelled = read_data([manifest], settings).cases
    labels = dict(zip((Path(image).stem for image in labelled["image"]), labelled["label"], strict=True))
    named = {f"{case.example.path.stem}_{find.tooth}": (case, find, box) for case, find, box in sides if box}
    molars = {name: named[name] for name in sorted(named) if name in labels}
    cases, finds, _ = zip(*molars.values(), strict=True)
    network = initial_network(settings.model, 0, Task().outputs)

    def encoded(boxes):
        crops = [cut_molar(case.image, box, 38, "authors").pixels for case, box in zip(cases, boxes, strict=True)]
        levels = np.stack([preprocess(crop, settings.image) for crop in crops])
        file = folder / f"{hashlib.sha256(str(settings.model).encode() + levels.tobytes()).hexdigest()}.npy"
        if not file.exists():
            with atomic(file) as unfinished:
                np.save(unfinished, features(network, levels))
        return np.load(file).astype(float)

    outlined, located = encoded([box for _, _, box in molars.values()]), encoded([find.box for find in finds])
    label, quarter = np.array([labels[name] for name in molars]), np.array([case.quarter for case in cases])
    patient = pd.factorize(pd.Series([case.example.patient for case in cases]))[0]
    scores = np.zeros((len(label), 2))
    for fold in range(QUARTERS):
        test, validation = quarter == fold, patient % 5 == fold
        sums = SiteSums(outlined, label, np.flatnonzero(~test & ~validation), np.flatnonzero(~test & validation))
        head = fit_head(sums, settings.strategy.penalties, {}).head
        scores[test] = np.column_stack([logits_of(outlined[test], head), logits_of(located[test], head)])
    found = np.array([find.found for find in finds])
    for title, chosen in (("found molars", found), ("all, by the likeliest box", np.ones_like(found))):
        aucs = estimate_aucs(label[chosen], scores[chosen], patient[chosen])
        low, high = aucs.contrast([-1, 1]).interval()
        print(
            f"  {title} ({chosen.sum()}): AUC {aucs.values[0]:.3f} outlined, {aucs.values[1]:.3f} located, "
            f"difference {aucs.contrast([-1, 1]).value:+.3f} ({low:+.3f} to {high:+.3f})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    hardware, cases, cache = locator_hardware(), read_cases(arguments.data), arguments.cache
    configure_process(hardware.device, threads=1)
    encoder = cached(new_encoder("dinov2", hardware, 0), cache)
    learned = partial(learn, encoder=encoder, folder=cache)
    sources, scored = sorted({case.source for case in cases}), HELD_OUT
    if arguments.tuning:
        cases, scored = [case for case in cases if case.quarter != HELD_OUT], FOR_TUNING
    training = [case for case in cases if case.quarter != scored]
    held_out = [case for case in cases if case.quarter == scored]

    alone = {}
    for source in sources:
        alone[source] = learned(f"Only {source}", [case for case in training if case.source == source])
        report_by_source(sides_of(alone[source], held_out))
    locator = learned("Both sources", training)
    sides = sides_of(locator, held_out)
    report_by_source(sides)
    report_speed(locator.head, held_out[:TIMED], hardware)
    if arguments.tuning:
        return
    order = generator(0, "sizes").permutation(len(training))
    for size in SIZES:
        report_by_source(sides_of(learned("Fewer", [training[index] for index in order[:size]]), held_out))
    for source in reversed(sources):
        print(f"Only {source}")
        others = sides_of(alone[source], [case for case in cases if case.source != source])
        report("all of the other source", others)
        if arguments.labels and source != sources[0]:
            cost_to_a_classifier([side for side in others if side[0].source == sources[0]], arguments.labels, cache)
    if arguments.labels:
        for quarter in sorted(set(range(QUARTERS)) - {HELD_OUT}):
            locator = learned(f"Without quarter {quarter}", [case for case in cases if case.quarter != quarter])
            sides += sides_of(locator, [case for case in cases if case.quarter == quarter])
        print("Cross-fitted")
        report_by_source(sides)
        cost_to_a_classifier([side for side in sides if side[0].source == sources[0]], arguments.labels, cache)


if __name__ == "__main__":
    main()
