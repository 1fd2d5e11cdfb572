"""A site's memory of one training. It lives on disk, so any process can take the next round and a resume is exact."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from fedmolar.models.tensor_files import Arrays, load_arrays, prefixed, save_arrays, under
from fedmolar.site.faults import SiteFault
from fedmolar_analysis.files import safe_name


@dataclass
class SiteState:
    folder: Path
    round: int | None
    strategy: Arrays = field(default_factory=dict)
    optimizers: Arrays = field(default_factory=dict)
    kept: Arrays = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path, site: str, round: int | None) -> SiteState:
        """The state after `round`, which the server names: a later one on disk may belong to a round it never saved."""
        state = cls(folder / safe_name(site), round)
        if round is not None:
            if not state._file(round).exists():
                raise SiteFault(f"its state after round {round + 1} is gone from its disk. Start a new study.")
            arrays = load_arrays(state._file(round))
            state.strategy, state.optimizers = under("strategy", arrays), under("optimizers", arrays)
            state.kept = under("kept", arrays)
        return state

    @property
    def own_model_file(self) -> Path:
        return self.folder / "final.safetensors"

    def save(self, round: int) -> None:
        for stale in set(self.folder.glob("round-*")) - {self._file(self.round)}:
            stale.unlink()
        parts = prefixed("strategy", self.strategy) | prefixed("optimizers", self.optimizers)
        save_arrays(self._file(round), parts | prefixed("kept", self.kept))

    def _file(self, round: int | None) -> Path:
        return self.folder / f"round-{round}.safetensors"
