"""The log of epochs that the peers and the bare loop write, from whichever process trains."""

import time
from pathlib import Path

import pandas as pd
import torch


def log_epoch(study: dict, images: int, started: float) -> None:
    with Path(study["epochs_log"]).open("a") as log:
        # Not print, which NVFlare's Client API redirects.
        log.write(f"{images},{started},{time.time() - started},{torch.get_num_threads()}\n")


def read_epochs(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, names=["images", "started", "seconds", "threads"])
