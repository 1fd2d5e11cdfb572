"""A site's memory of one training. It lives on disk, so any process can take the next round and a resume is exact."""

from __future__ import annotations

from pathlib import Path

from fedmolar.models.tensor_files import DamagedFile, load_arrays, prefixed, save_arrays, under
from fedmolar.protocol.envelopes import SendableError
from fedmolar.site.context import Order
from fedmolar_analysis.files import safe_name


class SiteState:
    """What a site holds of one model after the round that `order` names. A later one may never have reached the server.

    Attributes:
        strategy: Its strategy's state.
        optimizers: Their state.
        kept: The weights that it has kept for its final model.
        own_model: The file with the final weights of the site's own model.
    """

    def __init__(self, order: Order) -> None:
        key, self._round = order.request.training.key, order.request.state_round
        self._folder = order.context.state_folder / key / safe_name(order.site)
        self.own_model = self._folder / "final.safetensors"
        try:
            arrays = {} if self._round is None else load_arrays(self._file(self._round))
        except (FileNotFoundError, DamagedFile) as error:
            how = "damaged" if isinstance(error, DamagedFile) else "gone from its disk"
            raise SendableError(
                f"its state after round {self._round + 1} is {how}. Delete work/records/{key} in the study's folder at "
                "the server, and --resume trains that one model again."
            ) from None
        self.strategy, self.optimizers, self.kept = (under(part, arrays) for part in ("strategy", "optimizers", "kept"))

    def save(self, round: int) -> None:
        """Write it as the state after `round`. The one before stays, until the server has accepted this one."""
        for stale in set(self._folder.glob("round-*")) - {self._file(self._round)}:
            stale.unlink()
        parts = prefixed("strategy", self.strategy) | prefixed("optimizers", self.optimizers)
        save_arrays(self._file(round), parts | prefixed("kept", self.kept))

    def _file(self, round: int | None) -> Path:
        return self._folder / f"round-{round}.safetensors"
