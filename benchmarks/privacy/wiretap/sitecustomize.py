"""Python imports this at its start. In the benchmark's own server, it keeps every array that a site sends."""

import os
import sys
from collections import Counter
from pathlib import Path

if "nvflare.private.fed.app.server.runner_process" in sys.orig_argv:
    from fedmolar.flare.federation import FlareFederation
    from fedmolar.models.tensor_files import save_arrays

    exchange, received = FlareFederation.exchange, Counter()

    def recorded(self, task, sites, packet):
        answer = exchange(self, task, sites, packet)
        if answer.arrays:
            (site,) = sites
            received[site] += 1
            save_arrays(Path(os.environ["WIRETAP"]) / f"{site}-{received[site]:06}.safetensors", answer.arrays)
        return answer

    FlareFederation.exchange = recorded
