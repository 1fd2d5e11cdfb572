"""The one place where a site decides whether its study owes an answer to a request.

A plan leaves some things to the server: each model's encoder, the weights of each round, the final weights. A real site
pins each when it first sees it, together with its own data and the settings. So a study owes a fixed number of answers,
and asking again, in any job, gives nothing new. The exception is a noiseless exact fit, which has no set number of
steps, and whose sums give the training cases away however few they are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from filelock import FileLock

from fedmolar.data.fingerprint import arrays_hash, digest
from fedmolar.data.splits import TRAIN
from fedmolar.models.tensor_files import Arrays, load_arrays, load_record, save_arrays, under
from fedmolar.protocol import tasks
from fedmolar.protocol.envelopes import Envelope, SendableError
from fedmolar.protocol.messages import MODEL, SUMS, Message
from fedmolar.protocol.plan import StudyPlan, Training
from fedmolar.runs.upgrade import RELEASED_RECEIPT
from fedmolar.settings.loading import variants_of
from fedmolar.site.consent import check_consent, check_study, pay_once
from fedmolar.site.context import SiteContext
from fedmolar.site.folder import pinned
from fedmolar_analysis.files import read_json, safe_name

CHANGED_REQUEST = "it refuses a changed request for a step that it has answered. Start a new study."
_KEYS = tasks.OfferKey | tasks.AcceptRoster
_BOUNDED = (
    _KEYS | tasks.Propose | tasks.Describe | tasks.Encode | tasks.SumOverCases | tasks.Score | tasks.WriteOwnReport
)
# These may change when a study is resumed or extended: which models it trains, how it is carried out, and what a
# real site takes from its own policy.
_MAY_CHANGE: dict = dict.fromkeys(["arms", "seeds", "variants", "run"], True) | {
    "analysis": {"pictures"},
    "split": {"fold"},
    "federation": {"timeout", "quorum"},
    "data": {"columns", "one_image_per_patient", "ids_by_site"},
}


def admit(context: SiteContext, envelope: Envelope) -> None:
    """Raise SendableError unless the site of `context` has agreed to its study, and that owes what `envelope` asks.

    It looks at none of the site's data, so a refusal tells nothing of them.
    """
    plan, request = context.plan, envelope.request
    if not context.simulated:
        if list(envelope.sites) != [context.client] or plan.workers:
            raise SendableError("a real site answers only for itself.")
        check_study(context)
    _check_models(plan, envelope)
    # The keys of secure sums come before consent, because an approval covers them.
    if context.simulated or (plan.secure and isinstance(request, _KEYS)):
        return
    check_consent(context)
    if plan.bounded and not isinstance(request, _BOUNDED):
        raise SendableError(f"{request.task} is no task of a bounded study.")
    if needs_data(request):
        _check_turn(context, request)
        for name, value, refusal in _choices(context, envelope):
            _pin(context, name, value, refusal)
        # The first task that could give a figure decides whether the site's figures are its own or a pool's.
        if not isinstance(request, tasks.CheckSize):
            pool = request.sites if isinstance(request, tasks.SumCounts) else []
            context.gate.pool = pinned(context.privacy_folder(context.client) / "pool.json", pool)


def needs_data(request: tasks.Request) -> bool:
    """Return whether a site must look at its cases to answer `request`."""
    return not isinstance(request, _KEYS | tasks.Propose)


def check_data(context: SiteContext, site: str) -> None:
    """Raise SendableError if the cases of `site` are not those that the study of `context` counts on."""
    plan = context.plan
    if not context.simulated:
        # Two answers on different data would show, by subtraction, the cases that have come or gone.
        refusal = "its data have changed since this study began. Start a new one."
        _pin(context, "data", context.data(site).data_hash, refusal)
    if not (plan.secure and site in plan.roster):
        return
    # A bounded study may not learn that no case trains, and the site's noise still hides the others.
    if context.policy.test_only or not (plan.bounded or all(TRAIN in s for s in context.data(site).splits.values())):
        raise SendableError("it does not train, so it cannot be part of a secure sum. Name it in federation.test_only.")


def earlier_rounds(context: SiteContext, site: str, request: Message) -> list[str]:
    """Return the hashes of what `site` in `context` was asked in the rounds before `request`, if that is one."""
    if not isinstance(request, tasks.TrainRound):
        return []
    pins = (context.privacy_folder(site) / f"{_round(request, done)}.json" for done in range(request.rounds_done))
    return [read_json(pin) for pin in pins if pin.exists()]


def drawn_once(
    context: SiteContext,
    site: str,
    training: Training,
    name: str,
    asked: tuple[Message, Arrays],
    draw: Callable[[], np.ndarray],
) -> np.ndarray:
    """Return a noisy answer, which is paid for, drawn once and stored. Fresh noise could be averaged away.

    Args:
        context: The client's.
        site: The site that answers.
        training: The model, whose whole epsilon its first answer charges to the ledger.
        name: Which of the model's answers it is.
        asked: The request and its arrays. Under one name, any other is refused.
        draw: Computes the answer, with its noise.
    """
    folder = context.noisy_folder(site, training.key)
    if (folder / RELEASED_RECEIPT).exists():
        raise SendableError("this model's noisy fit began under version 0.2.0, and cannot go on. Start a new study.")
    folder.mkdir(parents=True, exist_ok=True)
    stored, request = folder / f"{name}.safetensors", request_hash(*asked)
    with FileLock(folder / "lock"):
        if not context.simulated:
            pay_once(context, training)
        if not stored.exists():
            save_arrays(stored, {SUMS: draw()}, request)
        elif load_record(stored) != request:
            raise SendableError(CHANGED_REQUEST)
        return load_arrays(stored)[SUMS]


def request_hash(request: Message, arrays: Arrays) -> str:
    """Return a hash of all that was asked: the `request`, and its `arrays` with their types and shapes."""
    layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    # The appearance only goes into the site's own model file, and changes if another site is lost.
    return digest([request.model_dump(mode="json", exclude={"appearance"}), layout, arrays_hash(arrays)])


def _check_models(plan: StudyPlan, envelope: Envelope) -> None:
    request, architecture = envelope.request, getattr(envelope.request, "architecture", None)
    for training in request.trainings:
        if training not in plan.planned:
            raise SendableError("the task names no model of this study.")
        if model := plan.finished.get(training):
            if not isinstance(request, tasks.Score) or (request.weights, architecture) != ("sent", model.design):
                raise SendableError("a finished model is only scored, and as the network that the study names.")
            if arrays_hash(under(MODEL, envelope.arrays)) != model.weights_hash:
                raise SendableError("the weights that it was sent are not those that the study names.")
        elif architecture and architecture.name != plan.settings_of(training).model.name:
            raise SendableError("the task names another network than the study does.")


def _check_turn(context: SiteContext, request: tasks.Request) -> None:
    """Any site may score any model, but it works only on those that it trains, and only in their rounds."""
    if not isinstance(request, tasks.ModelRequest) or isinstance(request, tasks.Score):
        return
    plan, training, done = context.plan, request.training, request.rounds_done
    homes = [None] if isinstance(request, tasks.Validate) else [None, context.client]
    if training.home not in homes or context.client not in plan.training_sites(training.variant, plan.sites):
        raise SendableError(f"{request.task} is not its part in this model.")
    rounds = range(plan.settings_of(training).train.rounds)
    if isinstance(request, tasks.Validate):
        is_planned = done - 1 in rounds
    else:  # Under secure sums no site misses a round, and the server must not pick the state that it goes on from.
        follows = not plan.secure or request.state_round == (done - 1 if done else None)
        is_planned = not isinstance(request, tasks.TrainRound) or (done in rounds and follows)
    if not is_planned:
        raise SendableError("the task names no round of this study.")


def _choices(context: SiteContext, envelope: Envelope) -> Iterator[tuple[str, Any, str]]:
    """All that the server has chosen in a request: its name in the site's records, its value, and the refusal."""
    plan, request = context.plan, envelope.request
    for name, variant in variants_of(plan.settings).items():
        terms = digest([plan.sites, context.policy.test_only, variant.model_dump(mode="json", exclude=_MAY_CHANGE)])
        yield f"settings-{safe_name(name)}", terms, "this study began with other settings or sites. Start a new one."
    # A bounded study cannot grow: a model of another seed, fold or name would have its noise drawn afresh.
    models = sorted(training.key for training in plan.planned) if plan.bounded else None
    yield "models", models, "this study began with another seed, model or privacy.bounded. Start a new study."
    if isinstance(request, tasks.SumOverCases):
        encoders = [(question.training, question.encoder) for question in request.questions]
    else:
        encoders = [(training, getattr(request, "encoder", "")) for training in request.trainings]
    for training, encoder in encoders:
        name = f"encoder-{safe_name(training.variant)}-seed{training.seed}"
        yield name, encoder, "it refuses a second encoder for a model. Start a new study."
    match request:
        case tasks.Describe() | tasks.Encode() | tasks.SumOverCases() | tasks.WriteOwnReport():
            return  # Nothing else in them bears on the answer, or `drawn_once` holds each question to its first form.
        case tasks.TrainRound() | tasks.Validate():
            step = _round(request, request.rounds_done)
        case tasks.ModelRequest():
            step = f"{request.training.key}/{request.task}"
        case _:  # About all the models, so a study that grows owes it again.
            step = f"{request.task}-{plan.terms[:32]}"
    yield step, request_hash(request, envelope.arrays), CHANGED_REQUEST


def _round(request: tasks.ModelRequest, done: int) -> str:
    return f"{request.training.key}/{request.task}-{done}"


def _pin(context: SiteContext, name: str, value: Any, refusal: str) -> None:
    if pinned(context.privacy_folder(context.client) / f"{name}.json", value) != value:
        raise SendableError(refusal)
