"""What a server can see of its sites during training. The tables are the run folder's training/*.csv.

- `flags.flag_sites(history, updates) -> list[Flag]`: unusual sites, each with `site` and `sentence`.
- `section.monitoring_section(history, updates, similarity) -> Section`: no blocks without a federated arm.
- `section.alerts(history, updates) -> list[str]`: flagged and absent sites, for the report's first screen.
"""
