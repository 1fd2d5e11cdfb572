"""NVFlare's TensorBoard receiver, writing one run for each arm and site into the run folder."""

from __future__ import annotations

from nvflare.apis.analytix import AnalyticsData
from nvflare.apis.dxo import from_shareable
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.app_opt.tracking.tb.tb_receiver import TBAnalyticsReceiver

from fedmolar.flare.controller import Job

_OPEN_RUNS = 96  # Each holds a thread and a file, and a study may have thousands.


class RunReceiver(TBAnalyticsReceiver):
    """Files each scalar under the run that it names, where NVFlare would use the name of its sender."""

    def initialize(self, fl_ctx: FLContext) -> None:
        """Choose the folder for the job of `fl_ctx`."""
        folder = Job(fl_ctx).run.tensorboard
        folder.mkdir(parents=True, exist_ok=True)
        self.root_log_dir = str(folder)

    def save(self, fl_ctx: FLContext, shareable: Shareable, record_origin: str) -> None:
        """Write the scalar in `shareable`."""
        run = AnalyticsData.from_dxo(from_shareable(shareable)).kwargs["run"]
        super().save(fl_ctx, shareable, run)
        self.writers_table[run].flush()
        if len(self.writers_table) > _OPEN_RUNS:
            self.writers_table.pop(next(iter(self.writers_table))).close()
