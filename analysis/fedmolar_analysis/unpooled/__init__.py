"""Evaluation from what sites agree to send, when no test set can be pooled.

At the sites and the server, in `exchange`: `summarize_site`, `site_histograms`, `pool_histograms`, `placement_sums`
and `shared_thresholds`.

For the report, in `sections`, where `shared` is the run folder's shared.json and the optional `kinds` maps each model
to its kind in training/models.csv:

- `answer(shared, options, kinds) -> list[Block]`: the first screen.
- `results(shared, options, kinds) -> list[Section]`: what was shared, results and thresholds, with the tables
  `metrics` and `comparisons`.
- `limits(shared) -> list[str]` and `method(shared, options) -> str`: sentences for those parts of the report.
"""
