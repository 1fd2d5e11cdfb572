"""Centralized learning alone, on the textbook loop. If the study names fresh cases, it writes its logits for them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import textbook
import torch
from textbook import STUDY

if __name__ == "__main__":
    torch.manual_seed(STUDY["seed"])
    np.random.seed(STUDY["seed"])
    network = textbook.new_network()
    textbook.train(network, None, STUDY["rounds"] * STUDY["local_epochs"], validate=False)
    if "fresh" in STUDY:
        Path(STUDY["result"]).write_text(json.dumps(textbook.predict(network, pd.read_csv(STUDY["fresh"])).tolist()))
