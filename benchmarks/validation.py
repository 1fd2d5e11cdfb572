"""Train `exact` without one site, and score that site three ways: `predict`, `validate`, and as a provisioned site."""

import argparse
import json
from pathlib import Path

import pandas as pd
from sklearn.metrics import confusion_matrix, roc_auc_score

import fedmolar
from fedmolar.deploy.loopback import LoopbackFederation
from fedmolar.settings.schema import PhantomSettings

COUNTS = ["tn", "fp", "fn", "tp"]
NO_PICTURES = ["analysis.pictures=false"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a CSV with the columns image, label (0 or 1), site and patient")
    parser.add_argument("site", help="the site to leave out")
    parser.add_argument("--out", type=Path, default=Path("runs/validation"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for the training")
    given = parser.parse_args()
    out = given.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    cases = pd.read_csv(given.manifest, dtype=str)
    cases["image"] = [given.manifest.resolve().parent / name for name in cases["image"]]
    new = cases[cases["site"] == given.site]
    new.to_csv(out / "new.csv", index=False)
    cases.drop(new.index).to_csv(out / "home.csv", index=False)

    settings = [*NO_PICTURES, *given.set]
    study = fedmolar.run_study(out / "home.csv", out / "study", config="exact", settings=settings, resume=True)
    model = study.models["exact-default-fold0-seed0"]

    loaded, labels = fedmolar.load_model(model), new["label"].astype(int)
    scores = loaded.predict(new["image"].tolist())
    scores.to_csv(out / "predict.csv", index=False)
    print(f"predict makes no decision on {scores['decision'].isna().sum()} of {len(scores)} images.")
    called = scores["decision"].fillna((scores["probability"] >= loaded.threshold).astype(int)).astype(int)
    counts = confusion_matrix(labels, called).ravel().tolist()
    found = {"predict": dict(zip(COUNTS, counts, strict=True)) | {"auc": roc_auc_score(labels, scores["logit"])}}
    here = fedmolar.validate(model, out / "new.csv", out / "here")
    policy = {"threads": 1, "require_approval": False, "allow_unbounded": True}
    with LoopbackFederation(out / "federation", PhantomSettings(sites=1, scale=0.1), policy) as federation:
        federation.change_policy(federation.kits.sites[0], manifest=str(out / "new.csv"))
        federation.start()
        there = fedmolar.validate(model, out=out / "there", kit=federation.kits.admins[0], settings=NO_PICTURES)
    for way, results in (("validate", here), ("validate --kit", there)):
        (found[way],) = results.metrics.query("site != 'all'")[[*COUNTS, "auc"]].to_dict("records")

    print(here.table("beside-home").to_string(index=False))
    print(json.dumps(found, indent=2))
    if len({tuple(figures[name] for name in COUNTS) for figures in found.values()}) > 1:
        raise SystemExit("The confusion counts differ.")


if __name__ == "__main__":
    main()
