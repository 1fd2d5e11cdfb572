"""From a run folder to its tables, figures, report and model cards."""
