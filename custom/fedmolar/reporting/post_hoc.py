"""What was decided after a study was declared. A reader must know, since such choices can be fitted to the results."""

from __future__ import annotations

import json

from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.growth import additions
from fedmolar_analysis.render.wording import listing


def later_additions(info: RunInfo) -> str:
    sentences, grown = [], [*(stage.settings for stage in info.stages), info.settings][1:]
    for stage, after in zip(info.stages, grown, strict=True):
        added, when = additions(stage.settings, after), "its results were seen" if stage.finished else "it had begun"
        sentences.append(f"Added to the study on {stage.until[:10]}, after {when}: {listing(added, len(added))}.")
    return " ".join(sentences)


def changed_questions(run: RunData) -> str:
    declared = run.declared.analysis.model_dump(exclude={"pictures"})
    changes = [
        f"analysis.{name} = {_shown(value)} (declared: {_shown(declared[name])})"
        for name, value in run.info.settings.analysis.model_dump(exclude={"pictures"}).items()
        if value != declared[name]
    ]
    if not changes:
        return ""
    return (
        f"Chosen after the results were seen: {listing(changes, len(changes))}. What depends on that is exploratory. "
        "The model files and their card keep the declared choices."
    )


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
