"""Studies with several variants, folds, seeds or federated arms.

`predictions` and `models` are the run folder's predictions.csv and training/models.csv; `models` may be None.

- `study.is_experiment(predictions) -> bool`: whether there is more to say than one variant, fold and seed hold.
- `sections.answer(predictions, models, options) -> list[Block]`: the first screen, over all folds and seeds.
- `sections.results(predictions, models, filters, options) -> list[Section]`: leaderboard, folds and seeds, sites left
  out, and the cost of privacy filters. `filters` maps a variant to its filter's name. Unused sections are empty.
- `leaderboard.leaderboard(predictions, models=None) -> DataFrame`, and `leaderboard.readable(table)` for print.
"""
