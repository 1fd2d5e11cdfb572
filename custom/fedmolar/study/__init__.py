"""A study as the coordinator sees it: what to train, in which order, and the run folder."""
