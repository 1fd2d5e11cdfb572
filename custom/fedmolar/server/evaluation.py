"""A final model is kept, and scored at every site that may have it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fedmolar.models.tensor_files import Arrays, prefixed, under
from fedmolar.protocol.envelopes import Answer
from fedmolar.protocol.messages import MODEL
from fedmolar.protocol.tasks import ModelReply, Score
from fedmolar.server.model_job import ModelJob
from fedmolar.server.updates import checked

# Has a site settle its own model, and gives its answer.
Settle = Callable[[str], Answer[ModelReply]]


def evaluate_global(job: ModelJob, weights: Arrays, sites: Sequence[str], validate_first: bool = False) -> None:
    job.records.write_model(job.training, weights)
    _score(job, sites, weights, validate_first)


def evaluate_own_models(job: ModelJob, settle: Settle, like: Arrays) -> None:
    """Score the model of each training site. `like` has the entries and shapes that such a model must have."""
    roster, home = job.roster, job.training.home

    def evaluate(site: str) -> None:
        answer = settle(site)
        job.note({site: answer})
        if roster.shares_models(site):
            weights = checked(site, under(MODEL, answer.arrays), like)
            if home:
                evaluate_global(job, weights, list(roster.sites))
                return
            job.records.write_model(job.training, weights, site)
        _score(job, [site], weights=None)

    if home:
        evaluate(home)
    else:
        job.result.has_site_models = True
        consequence = f"It has no {job.training.model} model."
        roster.at_once(lambda site: roster.tolerating(lambda: evaluate(site), consequence), list(job.cases))


def _score(job: ModelJob, sites: Sequence[str], weights: Arrays | None, validate_first: bool = False) -> None:
    """With `weights=None`, a site scores with the model that it settled."""
    if not job.settings.split.holds_out:
        return
    request = Score(
        training=job.training,
        architecture=job.initial.architecture,
        encoder=job.initial.encoder,
        rounds_done=job.result.rounds_done,
        validate_first=validate_first,
        weights="own" if weights is None else "sent",
        appearance=job.appearance,
    )
    answers = job.roster.ask_all(
        request, sites, "Its cases are left out of the results.", prefixed(MODEL, weights or {})
    )
    job.note(answers)
    with job.lock:
        job.result.scored_at = sorted({*job.result.scored_at, *answers})
        job.result.scores |= {site: answer.reply.scores for site, answer in answers.items() if answer.reply.scores}
