"""A validation, as the server runs it: each site scores finished models, and shares what its level allows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from fedmolar.errors import RunFailed
from fedmolar.inference.suitability import refuse_other_recipes, validation_cautions
from fedmolar.models.tensor_files import load_arrays, save_arrays
from fedmolar.protocol.federation import Federation, SiteFailure
from fedmolar.protocol.messages import CaseList
from fedmolar.protocol.plan import StudyPlan
from fedmolar.protocol.tasks import Describe, ScoreFrozen
from fedmolar.protocol.validation import FrozenModel
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.validation import logits_file
from fedmolar.server.coordinator import Coordinator
from fedmolar.server.handshake import propose_study, record_sites
from fedmolar_analysis.files import write_json

_LEFT_OUT = "Its cases are left out."


class Validator(Coordinator):
    """`models` is the folder that holds the file of each of the plan's models."""

    def __init__(
        self, plan: StudyPlan, run: RunFolder, federation: Federation, progress: Progress, models: Path
    ) -> None:
        super().__init__(plan, run, federation, progress)
        self._models = models

    def run(self) -> None:
        roster, models = self._roster, self._plan.models
        propose_study(roster)
        replies = {
            site: answer.reply for site, answer in roster.ask_all(Describe(), self._plan.sites, _LEFT_OUT).items()
        }
        roster.sites = {site: reply.description for site, reply in replies.items()}
        self._require_quorum()
        for site, description in roster.sites.items():
            refuse_other_recipes(models, [description.crop_recipe], f"the images of site {site}")
        cases = {site: reply.cases for site, reply in replies.items() if reply.cases}
        self._progress.plan(work_total=len(models), work_done=0)
        for model in models:
            self._score(model, cases)
        record_sites(roster, self._run, {site: replies[site] for site in roster.sites})
        hashes = {site: description.data_hash for site, description in roster.sites.items()}
        with self._progress.updating() as info:
            info.cautions += validation_cautions(models, hashes, {each.crop_recipe for each in roster.sites.values()})
        if not roster.sites.keys() <= cases.keys():
            shared = self._gather_summaries()
            self._require_own_counts(shared)
            write_json(self._run.path / "shared.json", shared)
        self._ask_for_site_reports()
        write_json(self._records.completion_mark, {"models": [model.name for model in models]})

    def _score(self, model: FrozenModel, cases: dict[str, CaseList]) -> None:
        """A site that fails one model is dropped from all, since they must be compared on the same cases."""
        roster, weights = self._roster, load_arrays(self._models / model.file_name)
        answers = roster.ask_all(ScoreFrozen(model=model.name), list(roster.sites), _LEFT_OUT, weights)
        roster.sites = {site: roster.sites[site] for site in answers}
        self._require_quorum()
        logits = {}
        for site in answers.keys() & cases.keys():
            scores = answers[site].reply.scores
            if scores is None or not scores.case == list(range(len(scores.logit))) == list(
                range(len(cases[site].label))
            ):
                raise SiteFailure([site], "did not send one score for each of its cases.", "rejected")
            logits[site] = np.array(scores.logit)
        save_arrays(logits_file(self._run, model), logits)
        self._progress.say(f"{model.name}: scored at {', '.join(answers)}", work=1)

    def _require_quorum(self) -> None:
        if len(self._roster.sites) < (self._roster.quorum or 1):
            raise RunFailed(f"Too few sites answered: {', '.join(self._roster.sites) or 'none'}.")

    def _require_own_counts(self, shared: dict[str, dict[str, Any]]) -> None:
        wanted = {model.name: model.threshold for model in self._plan.models if model.threshold is not None}
        for site, sent in shared.items():
            for group in (group for group in sent["summaries"]["groups"] if "withheld" not in group):
                if {name: own["threshold"] for name, own in group["at_own_threshold"].items()} != wanted:
                    raise SiteFailure([site], "did not count its cases at each model's threshold.", "rejected")
