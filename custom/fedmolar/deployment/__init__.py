"""Real federations: startup kits, the check before a site joins, submitting a study, and the trial on loopback."""
