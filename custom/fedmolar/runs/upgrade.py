"""The one place that knows what earlier versions stored. Everything behind these functions sees today's formats.

| Stored | Format | Differs from today's in that |
|---|---|---|
| Run folder | 1 | It has no mark, and `run.json` quotes the data checks, which name files and patients |
| Validation | 1 | It has only a `validation.json`, with the same texts |
| Model file | 1 | It describes neither its network nor the data that trained it |
| A site's folder | 1 | It has no mark, and keeps each job's snapshot and exchange keys. Its data's hash left plain |
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from fedmolar.data.snapshot import Snapshot
from fedmolar.dental.classes import OVERLAP
from fedmolar.imports import HUGGING_FACE, TIMM
from fedmolar.models.architecture import Architecture
from fedmolar.models.tensor_files import DamagedFile, load_arrays, load_record, rename_tensors
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import read_json, write_json
from fedmolar_analysis.folders import mark, marked_as

Record = dict[str, Any]
RUN_FORMAT = 2
TOLD_HASH = "told.json"  # In a study that knows a site by the plain hash of its data, and so must go on with that.
# Beside noisy answers that no pin ties to their plan. Sent under another, they could hold less noise than it claims.
RELEASED_RECEIPT = "paid.json"
_OF_FINALIZE = ("all-data", "one-penalty", "cache", "model-card.md", "model.safetensors")
_NOTES_WITHOUT_DATA = ("This is the own report of", "None of these image files was")


def run_record(folder: Path) -> Record:
    """Return the `run.json` of `folder` in today's format, or as it is if it has a later one."""
    if (folder / "validation.json").exists() and not (folder / "run.json").exists():
        record = read_json(folder / "validation.json") | {"status": "complete", "settings": {}, "simulated": False}
        record["models"] = [model | {"info": _with_design(model["info"])} for model in record["models"]]
    else:
        record = read_json(folder / "run.json")
    if record["format"] != 1:
        return record
    warnings = {"unspecified": len(record["warnings"])} if record.get("warnings") else {}
    notes = [note for note in record.get("notes", ()) if note.startswith(_NOTES_WITHOUT_DATA)]
    return record | {"format": RUN_FORMAT, "warnings": warnings, "notes": notes}


def model_record(path: Path, record: Record) -> Record:
    """Return the `record` of the model file at `path` in today's format."""
    record = _with_design(record)
    if record["format"] == 1 and (uses := _uses_in_run(path.resolve().parent.parent, record)):
        record["origin"] = {"sites": uses, "complete": False}
    return record


def initial_record(record: Record, name: str) -> Record:
    """Return the `record` of an interrupted run's initial weights in today's format. `name` is its `model.name`."""
    return {"architecture": {"name": name}, "origin": None, "encoder": "", "features": 0} | record


def is_released_site_folder(folder: Path) -> bool:
    """Return whether `folder`, which has no mark, is one in which an earlier version kept a site's records."""
    names = {entry.name for entry in folder.iterdir()}
    return bool(names & {"sent.jsonl", "ledger.jsonl"}) or names <= {"errors.log", "hash.key", "hash.lock"}


def upgrade_site_records(folder: Path) -> None:
    """Pin each study in a site's unmarked `folder` to the data that it began with, and delete its exchange keys."""
    for key in list(folder.glob("studies/*/work/*/keys/*.json")):
        key.unlink()
    sent = (folder / "sent.jsonl").read_text(encoding="utf-8") if (folder / "sent.jsonl").exists() else ""
    for file in sorted(folder.glob("studies/*/work/*/snapshot.json"), key=lambda file: -file.stat().st_mtime):
        (data,) = Snapshot.read(file).sites.values()
        for name in ["data.json", TOLD_HASH] if data.data_hash in sent else ["data.json"]:
            write_json(file.parents[1] / "privacy" / name, data.data_hash)


def mark_if_ours(folder: Path) -> None:
    """Mark `folder` if it has no mark, but plainly holds a run or the unfinished work of `finalize`."""
    if not folder.is_dir() or marked_as(folder):
        return
    if _is_run(folder):
        mark(folder, "run")
    elif all(part.name in _OF_FINALIZE for part in folder.iterdir()) and any(map(_is_run, folder.iterdir())):
        mark(folder, "final")


def rename_saved_tensors(work: Path, outputs: int) -> None:
    """Give the checkpoints in an interrupted run's `work` the names that the installed libraries give their tensors.

    Args:
        work: The run's work/ folder.
        outputs: How many outputs its networks have.
    """
    for initial in work.glob("initial/*.safetensors"):
        try:
            record = load_record(initial)
        except DamagedFile:
            continue  # It will be made again.
        if record.get("encoder") or not record.get("architecture", {}).get("name", "").startswith((HUGGING_FACE, TIMM)):
            continue
        from fedmolar.models.weights import renamings  # It loads PyTorch, which a server that reads runs does without.

        if names := renamings(Architecture.model_validate(record["architecture"]), load_arrays(initial), outputs):
            # The initial files come last, so that a command that is killed on the way finds the work still to do.
            for path in sorted(work.rglob("*.safetensors"), key=lambda path: path.parent == initial.parent):
                rename_tensors(path, names)


def _is_run(folder: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = read_json(folder / "run.json")
        return "fedmolar" in record["versions"] and "settings" in record
    return False


def _with_design(model: Record) -> Record:
    return {"classes": OVERLAP.classes} | model | {"design": model.get("design") or {"name": model.get("architecture")}}


def _uses_in_run(folder: Path, model: Record) -> list[Record]:
    """What trained a model, as far as the run folder that it still lies in tells."""
    if not _is_run(folder):
        return []
    run = run_record(folder)
    settings, sites = Settings.model_validate(run["settings"]), run.get("sites", {})
    trainers = [site for site, about in sites.items() if about.get("trains", True)]
    plan = StudyPlan(settings=settings, sites=tuple(sites) or ("",))
    for training in plan.trainings(trainers):
        if training.columns.items() <= model.items():
            used = [training.home] if training.home in trainers else plan.training_sites(training.variant, trainers)
            return [
                {
                    "data_hash": sites[site]["data_hash"],
                    "site": site,
                    "seed": settings.split.seed,
                    "folds": settings.split.folds,
                    "fold": training.fold,
                }
                for site in used
            ]
    return []
