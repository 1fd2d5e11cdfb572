"""A local model is the same whichever other site is left out, so it is trained once and then only scored."""

from __future__ import annotations

from fedmolar.protocol.plan import Training
from fedmolar.runs.records import Records
from fedmolar.server.evaluation import evaluate_global
from fedmolar.server.model_job import ModelJob
from fedmolar.server.roster import Roster


def shared_twin(training: Training, roster: Roster) -> Training | None:
    """The training that gives the same network, if its site lets the server have it. A head is quicker to fit anew."""
    plan = roster.plan
    if plan.variants[training.variant].model.frozen or not (training.home and roster.shares_models(training.home)):
        return None
    return plan.twin_of(training)


def can_copy(training: Training, roster: Roster, records: Records) -> bool:
    """The twin may have failed, or be from before the study grew, and a model that was begun goes on."""
    twin = shared_twin(training, roster)
    finished = twin is not None and twin.key in roster.finished and records.has_model(twin)
    return finished and not records.checkpoint(training).exists()


class CopyOfTwin(ModelJob):
    def run(self) -> None:
        plan, rounds = self.roster.plan, self.settings.train.rounds
        twin = plan.twin_of(self.training)
        trained = self.records.read_result(twin) if twin else None
        assert twin and trained
        ((_, weights),) = self.records.models(twin)
        self.result.curves, self.result.rounds_done = trained.curves, rounds
        for site, curve in trained.curves.items():
            for epoch, figures in sorted(curve.items()):
                self.roster.federation.log_scalars(plan.tensorboard_run(self.training, site), figures, epoch)
        evaluate_global(self, weights, list(self.roster.sites))
        self.count_round(rounds)
        self.announce(f"site {self.training.home}, already trained", work=rounds)
        self.finish()
