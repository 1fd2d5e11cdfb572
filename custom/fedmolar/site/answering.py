"""A site's front door: admit a request, perform it, and let the reply out through the sharing gate."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fedmolar.protocol.envelopes import OUT_OF_MEMORY, Envelope, pack_answers, pack_fault
from fedmolar.protocol.federation import Packet
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import ModelReply
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import keep_details, sendable_cause
from fedmolar.site.sharing import Outgoing
from fedmolar.site.tasks import SiteTasks
from fedmolar_analysis.roles import POOLED

# Takes the TensorBoard run, figures by name, and their epoch.
LogScalars = Callable[[str, dict[str, float], int], None]

logger = logging.getLogger(__name__)


def answer(tasks: SiteTasks, packet: Packet, job: str, log_scalars: LogScalars) -> Packet:
    """Answer for each site that the packet names. It never raises, as an error's text may name a patient."""
    context, site = tasks.context, packet.record["sites"][0]
    heading: dict[str, object] = {"job": job}  # What the log of sent messages says of this task.
    try:
        envelope = Envelope.unpack(packet)
        heading["task"] = envelope.request.task
        context.admit(envelope)
        if len(trainings := envelope.request.trainings) == 1:
            heading |= trainings[0].columns
        for folder in context.state_folder.glob("*"):
            if folder.name in envelope.finished:
                shutil.rmtree(folder, ignore_errors=True)
        answers = {}
        for site in envelope.sites:
            stream = partial(_stream, context, site, heading, log_scalars)
            outgoing = tasks.perform(envelope.request, site, envelope.arrays, stream)
            answers[site] = context.gate.release(outgoing, heading, pooled=context.simulated and site == POOLED)
        return pack_answers(answers)
    except Exception as error:
        cause = explain_fault(error, context.simulated, Path(context.policy.folder))
    if cause == OUT_OF_MEMORY:
        tasks.release_memory()  # Only now is the error gone, whose frames hold the task's tensors.
    return pack_fault(site, context.gate.release_fault(cause, heading))


def explain_fault(error: Exception, simulated: bool, folder: Path) -> str:
    """Keep an error's details where the site's own people find them, and return what the server may be told."""
    if simulated:
        logger.error("A task failed.", exc_info=error)
    else:
        keep_details(error, folder)
    return sendable_cause(error, simulated)


def _stream(
    context: SiteContext,
    site: str,
    heading: dict[str, object],
    log_scalars: LogScalars,
    training: Training,
    outgoing: Outgoing,
) -> None:
    reply = context.gate.release(outgoing, heading | {"task": "tensorboard"}).reply
    assert isinstance(reply, ModelReply)
    for point in reply.curve:
        log_scalars(context.plan.tensorboard_run(training, site), point.figures, point.epoch)
