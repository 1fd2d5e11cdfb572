"""A site's front door: admit a request, perform it, and let the reply out through the sharing gate.

An error's text may name a file or a patient, so a real site keeps the text and sends only the error's kind. Even
the kind can depend on one patient, so a bounded study learns only that there is no answer.
"""

from __future__ import annotations

import errno
import logging
import shutil
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from fedmolar.data.images.reading import ChangedImage
from fedmolar.errors import InputError, is_out_of_memory
from fedmolar.protocol.envelopes import (
    AWAITS_APPROVAL,
    OUT_OF_MEMORY,
    Envelope,
    Packet,
    SendableError,
    pack_answers,
    pack_error,
)
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import ModelReply, Reply, WriteOwnReport
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.folder import claim_site_folder, timestamp
from fedmolar.site.owed import admit, check_data, needs_data
from fedmolar.site.sharing import Outgoing
from fedmolar.site.tasks import perform
from fedmolar_analysis.roles import POOLED

NO_ANSWER = "it could not answer. A bounded study is not told why; the site has the reason in its errors.log."


def answer(
    context: SiteContext, packet: Packet, job: str, log_scalars: Callable[[str, dict[str, float], int], None]
) -> Packet:
    """Answer a request. It never raises, as NVFlare would copy an error's text to the server.

    Args:
        context: The client's.
        packet: The request, for one or several sites.
        job: NVFlare's id of the job, for the log of sent messages.
        log_scalars: Streams figures to a run of TensorBoard, at an epoch.

    Returns:
        Each site's answer, or the kind of the first error.
    """
    site = packet.record["sites"][0]
    heading: dict[str, object] = {"job": job}  # What the log of sent messages says of this task.
    hides_errors = False

    def stream(site: str, training: Training, outgoing: Outgoing) -> None:
        reply = context.gate.release(outgoing, heading | {"task": "tensorboard"}).reply
        for point in reply.curve if isinstance(reply, ModelReply) else ():
            log_scalars(context.plan.tensorboard_run(training, site), point.figures, point.epoch)

    try:
        envelope = Envelope.unpack(packet)
        heading["task"] = envelope.request.task
        admit(context, envelope)
        hides_errors = context.plan.bounded and not context.simulated and needs_data(envelope.request)
        if len(trainings := envelope.request.trainings) == 1:
            heading |= trainings[0].columns
        if needs_data(envelope.request):
            _turn_to_data(context, envelope)
        answers = {}
        for site in envelope.sites:
            outgoing = perform(Order(context, envelope.request, site, envelope.arrays, partial(stream, site)))
            answers[site] = context.gate.release(outgoing, heading, pooled=context.simulated and site == POOLED)
        return pack_answers(answers)
    except Exception as error:
        cause = explain_error(error, context.simulated, Path(context.policy.folder))
    if cause == OUT_OF_MEMORY:
        context.release_memory()  # Only now is the error gone, whose frames hold the task's tensors.
    if hides_errors and heading["task"] == WriteOwnReport.__name__:  # The study needs nothing of it.
        return pack_answers({site: context.gate.release(Outgoing(Reply()), heading)})
    return pack_error(site, context.gate.release_error(NO_ANSWER if hides_errors else cause, heading))


def _turn_to_data(context: SiteContext, envelope: Envelope) -> None:
    """Check the data, take the view that they offer, and drop the training state of finished models."""
    for site in envelope.sites:
        check_data(context, site)
    context.plan = context.plan.in_view(context.snapshot.view)
    for folder in context.state_folder.glob("*"):
        if folder.name in envelope.finished:
            shutil.rmtree(folder, ignore_errors=True)


def explain_error(error: Exception, simulated: bool, folder: Path) -> str:
    """Keep the details of `error` in the site's `folder`, or in the log if it is `simulated`. Return what may leave."""
    if simulated:
        logging.getLogger(__name__).error("A task failed.", exc_info=error)
    elif not str(error).startswith(AWAITS_APPROVAL):  # That is no fault, and is asked again for as long as it takes.
        with suppress(OSError, InputError):  # That the folder cannot be written may be the very error to report.
            claim_site_folder(folder)
            with (folder / "errors.log").open("a", encoding="utf-8") as log:
                print(timestamp(), file=log)
                traceback.print_exception(error, file=log)
    return sendable_cause(error, simulated)


def sendable_cause(error: BaseException, simulated: bool) -> str:
    """Return what the server is told of `error`: its kind, and its text only if the site is `simulated`."""
    if isinstance(error, SendableError):
        return str(error)
    causes = [cause for cause in (error, error.__cause__) if cause]
    if any(map(is_out_of_memory, causes)):
        return OUT_OF_MEMORY
    details = f": {error}" if simulated else ". The site has the details in its errors.log."
    if any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes):
        return f"disk full{details}"
    if isinstance(error, ChangedImage):
        return f"an image has changed since it was checked{details}"
    return ("its data or settings cannot be used" if isinstance(error, InputError) else type(error).__name__) + details
