"""NVFlare's TensorBoard receiver, writing one run for each arm and site into the run folder."""

from __future__ import annotations

from nvflare.apis.analytix import AnalyticsData
from nvflare.apis.dxo import from_shareable
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.app_opt.tracking.tb.tb_receiver import TBAnalyticsReceiver

from fedmolar.flare.job_context import JobContext

_OPEN_RUNS = 96  # Each holds a thread and a file, and a study may have thousands.


class RunReceiver(TBAnalyticsReceiver):
    def initialize(self, fl_ctx: FLContext) -> None:
        folder = JobContext.of(fl_ctx).run.tensorboard
        folder.mkdir(parents=True, exist_ok=True)
        self.root_log_dir = str(folder)

    def save(self, fl_ctx: FLContext, shareable: Shareable, record_origin: str) -> None:
        run = AnalyticsData.from_dxo(from_shareable(shareable)).kwargs["run"]
        super().save(fl_ctx, shareable, run)
        self.writers_table[run].flush()
        if len(self.writers_table) > _OPEN_RUNS:
            self.writers_table.pop(next(iter(self.writers_table))).close()
