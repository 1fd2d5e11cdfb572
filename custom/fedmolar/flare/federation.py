"""The study's `Federation` on NVFlare: one task to one client, with every way of failing turned into SiteFailure."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from threading import Event

from nvflare.apis.analytix import AnalyticsDataType
from nvflare.apis.controller_spec import ClientTask
from nvflare.apis.controller_spec import Task as FlareTask
from nvflare.apis.fl_constant import FLContextKey, ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.apis.utils.analytix_utils import create_analytic_dxo, send_analytic_dxo

from fedmolar.errors import JobAborted, RunFailed
from fedmolar.flare.clients import Clients, SimulatorProcesses
from fedmolar.flare.heartbeat import watch_transfers
from fedmolar.flare.transfers import poll_seconds
from fedmolar.flare.wire import pack, unpack
from fedmolar.protocol.envelopes import OUT_OF_MEMORY, Packet, SiteFailure
from fedmolar.protocol.plan import StudyPlan

_WATCH_SECONDS = 0.25


class FlareFederation:
    """The clients of one job.

    Args:
        controller: Sends the tasks.
        study: The plan.
        simulated: Whether the job runs in the simulator.
        fl_ctx: The controller's context.
        abort: NVFlare's signal that the job is to end.
        say: Shows a line of progress.
    """

    def __init__(
        self,
        controller: Controller,
        study: StudyPlan,
        simulated: bool,
        fl_ctx: FLContext,
        abort: Signal,
        say: Callable[[str], None],
    ) -> None:
        self._controller, self._study, self._abort = controller, study, abort
        self._say = say
        self._engine = fl_ctx.get_engine()
        self._stopped = Event()
        self._processes = SimulatorProcesses() if simulated else None
        # With fewer threads than clients, the simulator runs clients in turn, each time in a new process.
        self._take_turns = simulated and fl_ctx.get_prop(FLContextKey.ARGS).threads != len(study.clients)
        self.clients = Clients(study.clients)
        self._simulated, self._last_issued = simulated, time.monotonic()
        if not simulated:
            watch_transfers(self._engine.get_cell(), self.clients.heard_from)

    def exchange(self, task: str, sites: Sequence[str], packet: Packet) -> Packet:
        """Send the `packet` of a `task` to a free client that answers for `sites`, and return its answer."""
        candidates = self._study.workers or sites
        while True:
            self._raise_if_stopped()
            with self.clients.reserve(candidates, self._raise_if_stopped) as client:
                if client is None:
                    causes = filter(None, map(self.clients.lost.get, candidates))
                    raise SiteFailure(sites, next(causes, "is lost."))
                retired_before = len(self.clients.retired)
                reply = self._unpacked(self._send_and_wait(task, pack(packet), client, sites), sites)
                if not self._tries_again(reply, client, retired_before):
                    return reply

    def _tries_again(self, reply: Packet, client: str, retired_before: int) -> bool:
        """A worker that ran out of memory has let go of what it held, and leaves its work to the others."""
        # Under secure sums a site answers a round once, even if nothing came of it.
        others_can = self._study.workers and not self._study.secure
        if not others_can or all(sent.get("error") != OUT_OF_MEMORY for sent in reply.record.values()):
            return False
        if left := self.clients.retire(client):
            self._say(f"Warning: A site process ran out of memory. Carrying on with {left}.")
        # The last one may have run out only because another had not yet let go.
        return len(self.clients.retired) > retired_before

    def _unpacked(self, result: Shareable, sites: Sequence[str]) -> Packet:
        if (code := result.get_return_code()) != ReturnCode.OK:
            raise SiteFailure(sites, f"failed with NVFlare's code {code}. Its log has the cause.")
        try:
            return unpack(result)
        except ValueError as error:
            raise SiteFailure(sites, "sent a reply that is not fedmolar's.", "rejected") from error

    def log_scalars(self, run: str, figures: dict[str, float], step: int) -> None:
        """Add `figures` to a `run` of TensorBoard, at `step`."""
        with self._engine.new_context() as fl_ctx:
            for name, value in figures.items():
                dxo = create_analytic_dxo(name, value, AnalyticsDataType.SCALAR, global_step=step, run=run)
                send_analytic_dxo(self._controller, dxo, fl_ctx)

    def polled(self, fl_ctx: FLContext) -> None:
        """Note that the site of `fl_ctx` asks for a task. NVFlare's answer will also tell it when to ask again."""
        self.clients.heard_from(fl_ctx.get_peer_context().get_identity_name())
        if not self._simulated:
            seconds = poll_seconds(time.monotonic() - self._last_issued, len(self._study.clients))
            fl_ctx.get_prop(FLContextKey.RUNNER).config.task_request_interval = seconds

    def stop(self) -> None:
        """Make every waiting and later `exchange` raise."""
        self._stopped.set()

    def _raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise RunFailed("The study was stopped.")

    def _send_and_wait(self, name: str, data: Shareable, client: str, sites: Sequence[str]) -> Shareable:
        results: list[Shareable] = []
        arrived = Event()

        def receive(client_task: ClientTask, fl_ctx: FLContext) -> None:
            results.append(client_task.result)
            client_task.result = None
            arrived.set()

        if client not in {connected.name for connected in self._engine.get_clients()}:
            raise SiteFailure(sites, "is not connected to this job.")
        task, since = FlareTask(name, data, result_received_cb=receive), time.monotonic()
        self._last_issued = since
        with self._engine.new_context() as fl_ctx:
            self._controller.send(task, fl_ctx, targets=[client])
        try:
            while not arrived.wait(_WATCH_SECONDS):
                self._raise_if_stopped()
                if (cause := self._why_lost(client, task, since)) and not arrived.is_set():
                    self.clients.lost[client] = cause
                    raise SiteFailure(sites, cause)
                if self._abort.triggered:
                    raise JobAborted(f"NVFlare aborted the job while it was waiting for site {', '.join(sites)}.")
        finally:
            if not arrived.is_set():
                self._controller.cancel_task(task)
            # NVFlare's tasks refer to themselves in a cycle, which would keep a model alive for each.
            task.data = Shareable()
        self.clients.heard_from(client)
        return results.pop()

    def _why_lost(self, client: str, task: FlareTask, since: float) -> str | None:
        awaits_turn = self._take_turns and not task.client_tasks
        if self._processes and not awaits_turn and (death := self._processes.death_of(client)):
            return death
        if task.completion_status is not None or self._controller.get_client_disconnect_time(client):
            return "lost its connection."
        timeout = self._study.settings.federation.timeout
        if min(time.monotonic() - since, self.clients.silent_seconds(None if awaits_turn else client)) > timeout:
            return f"gave no sign of life for {timeout} s (federation.timeout)."
        return None
