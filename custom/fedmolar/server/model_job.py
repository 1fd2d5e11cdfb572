"""What the server holds of one model while it trains, whichever way it is trained."""

from __future__ import annotations

from collections.abc import Mapping
from threading import Lock

from fedmolar.data.images.appearance import Appearance, pool
from fedmolar.errors import RunFailed
from fedmolar.models.origin import Origin, SiteUse
from fedmolar.models.tensor_files import Arrays, save_arrays
from fedmolar.protocol.envelopes import Answer
from fedmolar.protocol.federation import SiteFailure
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import ModelReply
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records, Result
from fedmolar.server.initial import initial_model
from fedmolar.server.roster import Roster
from fedmolar.settings.loading import sets_epsilon
from fedmolar_analysis.roles import POOLED


class ModelJob:
    def __init__(self, training: Training, roster: Roster, run: RunFolder) -> None:
        self.training, self.roster, self.records = training, roster, Records(run)
        self.settings = roster.plan.variants[training.variant]
        self.cases = roster.training_cases(training)
        self.initial = initial_model(run, self.settings.model, training.seed)
        self.result = Result.begin(training, self.settings)
        self.lock = Lock()  # Around changes to `result`, which the threads of several sites make.

    @property
    def untrained_sites(self) -> list[str]:
        return [site for site in self.roster.sites if site not in self.cases]

    @property
    def appearance(self) -> Appearance | None:
        """What the model's training images look like, from the sites that described theirs."""
        if self.roster.plan.is_noisy(self.training):  # Simulated sites describe them for the variants without noise.
            return None
        fold, described = self.training.fold, self.roster.appearances
        return pool(described[site][fold] for site in self._data_sites() if fold in described.get(site, {}))

    def note(self, answers: Mapping[str, Answer[ModelReply]]) -> None:
        """Record the curves and costs in these answers."""
        for site, answer in answers.items():
            cost = answer.reply.cost
            with self.lock:
                self.result.add_curve(site, answer.reply.curve)
                self.result.seconds += cost.seconds
                self.result.training_seconds += cost.training_seconds
                self.result.images += cost.images
            self.roster.progress.note_cost(site, cost)

    def announce(self, step: str, work: float) -> None:
        training = self.training
        text = f"{training.model.partition(':')[0]}: {step}"
        if self.roster.plan.has_replicates:
            text += f" ({training.variant}, fold {training.fold}, seed {training.seed})"
        self.roster.progress.say(text, work)

    def go_on_without(self, failures: Mapping[str, SiteFailure], asked: int, step: str) -> None:
        """Record the sites that failed a step, or end the study if too few are left."""
        if asked - len(failures) < min(self.roster.quorum or 0, asked):
            if self.training.home:
                raise failures[self.training.home]
            causes = " ".join(map(str, failures.values()))
            raise RunFailed(f"{step} of {self.training.model} fell short of the quorum. {causes}")
        for site, failure in failures.items():
            row = {"round": self.result.rounds_done + 1, "site": site, "status": failure.status, "note": failure.cause}
            self.result.updates.append(row)
            self.roster.progress.warn(f"{failure} {step} of {self.training.model} went on without it.")

    def save_round(self, arrays: Arrays) -> None:
        save_arrays(self.records.checkpoint(self.training), arrays, self.result.model_dump(mode="json"))
        self.count_round()

    def count_round(self, rounds: int = 1) -> None:
        with self.roster.progress.updating() as info:
            info.rounds_done += rounds

    def finish(self) -> None:
        """Write the result, which marks the model as done."""
        self.result.design, self.result.origin = self.initial.architecture, self._origin()
        self.result.encoder, self.result.appearance = self.initial.encoder, self.appearance
        self.records.write_result(self.result)
        self.records.checkpoint(self.training).unlink(missing_ok=True)
        self.roster.finished.append(self.training.key)

    def _data_sites(self) -> list[str]:
        """The sites whose cases the model learns from."""
        plan = self.roster.plan
        return list(
            plan.training_sites(self.training.variant, plan.sites) if self.training.home == POOLED else self.cases
        )

    def _origin(self) -> Origin:
        roster, split, inherited = self.roster, self.settings.split, self.initial.origin or Origin()
        if roster.plan.is_noisy(self.training):  # A hash of its data would undo the noise.
            return Origin(sites=inherited.sites, complete=False)
        how = {"seed": split.seed, "folds": split.folds, "by_hash": sets_epsilon(roster.plan.settings)}
        sites = self._data_sites()
        uses = [
            SiteUse(data_hash=about.data_hash, site=site, fold=self.training.fold, **how)
            for site, about in roster.sites.items()
            if site in sites and about.training_cases
        ]
        complete = inherited.complete and set(sites) <= set(roster.sites)
        return Origin(sites=tuple(dict.fromkeys([*inherited.sites, *uses])), complete=complete)
